"""The PyTorch optimizer of an update rule."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from math import prod
from types import SimpleNamespace
from typing import Any, ClassVar, TypeAlias

import numpy as np
import torch

from ..runtime.autodiff import IndexedSlices
from ..runtime.core import InvalidArgumentError, op_class
from ..runtime.core.conversion import new_storage
from ..runtime.optimizers.building import require
from ..runtime.optimizers.rule import Rule
from .custom_op import SCOPE
from .function import class_of
from .tensors import as_array, as_tensor, check_tensor, torch_dtype
from .threads import torch_threads

Group: TypeAlias = dict[str, Any]
Parameters: TypeAlias = Iterable[torch.Tensor] | Iterable[Group]


class RuleOptimizer(torch.optim.Optimizer):  # type: ignore[misc]
    """Applies the update op that a subclass declares as `rule`.

    A parameter's state is the rule's slots and the count `step`. A sparse gradient moves only the
    rows that it lists. Hyper-parameters are read from the group at every step.
    """

    rule: ClassVar[Rule]
    class_defaults: ClassVar[Mapping[str, Any]] = {}
    _bounds: ClassVar[Mapping[str, str]] = {}

    def __init__(self, params: Parameters, lr: float | None = None, **hyperparameters: Any) -> None:
        given = {**self.class_defaults, **({} if lr is None else {"lr": lr}), **hyperparameters}
        self._check_names(given)
        super().__init__(params, {"maximize": False, **given})

    def add_param_group(self, param_group: Group) -> None:
        if isinstance(param_group, dict):
            self._check_group(self.defaults | param_group)
        super().add_param_group(param_group)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for group, saved in zip(self.param_groups, state_dict["param_groups"], strict=True):
            group.update(self.defaults | group)
            for param, number in zip(group["params"], saved["params"], strict=True):
                state = state_dict["state"].get(number, {})
                # PyTorch has cast each slot to its parameter's dtype, and may share its memory.
                for name in self.rule.slots.keys() & state.keys():
                    slot = self._new_slot(name, param, state[name].shape)
                    self.state[param][name] = slot.copy_(state[name])

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. Returns what `closure` does."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        self._update_all()
        return loss

    @torch._disable_dynamo  # type: ignore[untyped-decorator]
    def _update_all(self) -> None:
        work = [(p, g) for g in self.param_groups for p in g["params"] if p.grad is not None]
        for group in self.param_groups:
            self._check_group(group)
        for param, group in work:
            self._check_parameter(param, group)
        with torch.no_grad(), torch_threads:
            for param, group in work:
                self._update(param, group)

    def _update(self, param: torch.Tensor, group: Group) -> None:
        rule, where = self._rule_for(param), f"{type(self).__name__}: a parameter"
        state = self.state[param] or self._first_state(rule, param, group)
        step = int(state["step"]) + 1
        tensors = [param, *(state[name] for name in rule.slots)]
        arrays: list[Any] = [as_array(tensor, where) for tensor in tensors]
        gradient: Any
        if param.grad.is_sparse:
            gradient = _merged(param.grad, group["maximize"], where)
            arrays = [_as_rows(array, param.grad.sparse_dim(), where) for array in arrays]
        else:
            gradient = as_array(self._dense_gradient(param, group), where)
        arguments = self._arguments(group, step)
        arguments.update(zip(rule.slot_keys.values(), arrays[1:], strict=True))
        rule.apply(SCOPE, gradient, arrays[0], arguments, lazy=True)
        torch.autograd.graph.increment_version(tensors)
        state["step"] = step
        self.state[param] = state

    def _rule_for(self, param: torch.Tensor) -> Rule:
        return self.rule

    def _dense_gradient(self, param: torch.Tensor, group: Group) -> torch.Tensor:
        return -param.grad if group["maximize"] else param.grad

    def _arguments(self, group: Group, step: int) -> dict[str, Any]:
        """The rule's scalars and options for a step, which counts from 1."""
        values = {name: as_number(value) for name, value in group.items()}
        for name, base in self.rule.powers.items():
            values[name] = values[base] ** step
        if self.rule.step:
            values[self.rule.step] = step
        return values

    def _first_state(self, rule: Rule, param: torch.Tensor, group: Group) -> dict[str, Any]:
        state: dict[str, Any] = {"step": 0}
        for name in rule.slots:
            slot = self._new_slot(name, param, rule.slot_shape(name, _as_variable(param)))
            start = self.rule.initial.get(name, 0)
            state[name] = slot.fill_(group[start] if isinstance(start, str) else start)
        return state

    def _new_slot(self, name: str, param: torch.Tensor, shape: Iterable[int]) -> torch.Tensor:
        dtype, sizes = self.rule.dtype_of(self.rule.slots[name], _as_variable(param)), tuple(shape)
        if sizes == param.shape and not param.is_contiguous():
            return torch.empty_like(param, dtype=torch_dtype(dtype))
        return as_tensor(new_storage(sizes, dtype))  # on huge pages, which scattered rows need

    def _check_names(self, given: Group) -> None:
        rule, name = self.rule, type(self).__name__
        needed = set(rule.scalars) - {*rule.powers, rule.step}
        needed |= {start for start in rule.initial.values() if isinstance(start, str)}
        needed |= {key for key, attr in rule.attrs.items() if attr.role == "required"}
        known = sorted({*needed, *rule.attrs, "maximize"})
        if unknown := [key for key in given if key not in known]:
            raise InvalidArgumentError(
                f"{name} has no hyper-parameter {unknown[0]!r}; it has {known}"
            )
        if missing := sorted(needed - set(given)):
            raise InvalidArgumentError(f"{name} needs a value for each of {missing}")

    def _check_group(self, group: Group) -> None:
        for name, bound in self._bounds.items():
            if name in group:
                require(type(self).__name__, bound, **{name: as_number(group[name])})

    def _check_parameter(self, param: torch.Tensor, group: Group) -> None:
        name = type(self).__name__
        check_tensor(param, f"{name}: a parameter")
        if not param.grad.is_sparse:
            check_tensor(param.grad, f"{name}: a gradient")
            if self.rule._dense is None:
                raise InvalidArgumentError(f"{name}: {self.rule.op_type} takes no dense gradient")
        elif param.grad.sparse_dim() > 1 and self._rule_for(param).variable.shape is not None:
            raise InvalidArgumentError(
                f"{name} updates whole rows, but a gradient of shape {tuple(param.shape)} is"
                f" sparse in {param.grad.sparse_dim()} axes"
            )


def from_op(
    source: object,
    *,
    initial: Mapping[str, float | str] | None = None,
    powers: Mapping[str, str] | None = None,
    step: str | None = None,
    **defaults: Any,
) -> type[RuleOptimizer]:
    """The optimizer class of an update op, given as for `opwright.torch.op`.

    The first `ref` input is the parameter and the others are its state. Scalars and options are
    hyper-parameters, for which the remaining keywords give defaults.

    Args:
        initial: The state that does not start at zero, with a number or a hyper-parameter's name.
        powers: Scalars that are another to the power of the step number, as `{"b_power": "b"}`.
        step: The scalar that is the step number, from 1.
    """
    cls = class_of(source)
    # Schedulers know the rate only as `lr`.
    names = {arg.name: "lr" for arg in cls.DEFINITION.inputs if arg.name in ("lr", "learning_rate")}
    rule = Rule(cls, names=names, initial=initial, powers=powers, step=step)
    if not rule.takes_gradient:
        raise InvalidArgumentError(f"{rule.op_type} has no input that could be the gradient")
    name = rule.op_type.rpartition("Apply")[2] or rule.op_type
    return type(name, (RuleOptimizer,), {"rule": rule, "class_defaults": defaults})


def as_number(value: Any) -> Any:
    """A hyper-parameter may be a tensor of one element."""
    return value.item() if isinstance(value, torch.Tensor | np.generic) else value


def _as_variable(param: torch.Tensor) -> Any:
    """What a `Rule` reads of a variable to describe its slots."""
    dtype = check_tensor(param, "a parameter")
    return SimpleNamespace(name="parameter", shape=tuple(param.shape), dtype=dtype)


def _merged(gradient: torch.Tensor, negate: bool, where: str) -> IndexedSlices[Any]:
    """Each row once, the sparse axes counting as one. Coalescing would sort, and is far slower."""
    count = gradient.sparse_dim()
    sizes, indices = tuple(gradient.shape), as_array(gradient._indices(), where)
    ids: Any = indices[0] if count == 1 else np.ravel_multi_index(tuple(indices), sizes[:count])
    values: Any = as_array(gradient._values(), where)
    if not gradient.is_coalesced():
        ids, values = SCOPE.apply(op_class("MergeSlices").DEFINITION, (ids, values), {}).outputs
    if negate:
        values = SCOPE.apply(op_class("Neg").DEFINITION, (values,), {}).output(0)
    return IndexedSlices(values, ids, (prod(sizes[:count]), *sizes[count:]), is_merged=True)


def _as_rows(array: Any, count: int, where: str) -> Any:
    """A view in which the first `count` axes are one."""
    if count == 1:
        return array
    if not array.flags.c_contiguous:
        raise InvalidArgumentError(
            f"{where} must be contiguous to take a gradient that is sparse in {count} axes"
        )
    return array.reshape(prod(array.shape[:count]), *array.shape[count:])
