"""The PyTorch optimizer of an update rule."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar, TypeAlias

import numpy as np
import torch

from ..runtime.core import InvalidArgumentError, ShapeMismatchError
from ..runtime.train.optimizers.building import checked_scalar
from ..runtime.train.optimizers.built_in import BOUNDS
from ..runtime.train.optimizers.rule import Rule, UpdateOp, update_op
from .custom_op import SCOPE
from .function import class_of
from .parameters import as_slices, check_memory, is_distributed, local_array, new_slot, update
from .tensors import numpy_dtype
from .threads import torch_threads

Group: TypeAlias = dict[str, Any]
Parameters: TypeAlias = Iterable[torch.Tensor] | Iterable[Group]


@dataclass
class _Sealed:
    """A parameter's saved state, which PyTorch would otherwise cast to the parameter's dtype."""

    state: dict[str, Any]


class RuleOptimizer(torch.optim.Optimizer):  # type: ignore[misc]
    """Applies the update op that a subclass declares as `rule`.

    A parameter's state is the rule's slots and the count `step`. A sparse gradient moves only the
    rows that it lists. Hyper-parameters are read from the group at every step.
    """

    defaults: Group
    rule: ClassVar[Rule]
    class_defaults: ClassVar[Mapping[str, Any]] = {}
    _bounds: ClassVar[Mapping[str, str]] = {"lr": BOUNDS["lr"]}
    _is_guarded = False  # see `UpdateOp.arguments`

    def __init__(self, params: Parameters, lr: float | None = None, **hyperparameters: Any) -> None:
        rate = {} if lr is None else {"lr": lr}
        given = {**self._op.defaults, **self.class_defaults, **rate, **hyperparameters}
        self._check_names(given)
        super().__init__(params, {"maximize": False, **given})

    def add_param_group(self, param_group: Group) -> None:
        if isinstance(param_group, dict):
            self._check_group(self.defaults | param_group)
        super().add_param_group(param_group)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # As the last hook, it sees what the user's have made of the dict.
        with self.register_load_state_dict_pre_hook(RuleOptimizer._sealed):
            super().load_state_dict(state_dict)

    def _sealed(self, saved: dict[str, Any]) -> dict[str, Any]:
        """`saved` with slots of our own, or an error before anything has changed."""
        states = dict(saved["state"])
        ours, theirs = (
            [group["params"] for group in groups]
            for groups in (self.param_groups, saved["param_groups"])
        )
        if list(map(len, ours)) == list(map(len, theirs)):  # or else PyTorch will refuse it
            for key, param in dict(zip(chain(*theirs), chain(*ours), strict=True)).items():
                # torch.distributed.checkpoint loads `step`, which is no tensor, under a key of text.
                if state := {**(states.pop(key, None) or {}), **states.pop(str(key), {})}:
                    states[key] = _Sealed(self._copied_state(param, state))
        return {**saved, "state": states}

    def _copied_state(self, param: torch.Tensor, saved: dict[str, Any]) -> dict[str, Any]:
        op, state, owner = update_op(self._rule_for(param)), dict(saved), type(self).__name__
        if missing := [name for name in ("step", *op.slots) if name not in saved]:
            raise InvalidArgumentError(
                f"{owner} needs the state {missing[0]!r}, but the state_dict has {list(saved)}"
            )
        for name in op.slots:
            state[name] = slot = new_slot(op, name, param)
            if saved[name].shape != slot.shape:
                raise ShapeMismatchError(
                    f"{owner}: the saved {name!r} has shape {tuple(saved[name].shape)}, but a"
                    f" parameter of shape {tuple(param.shape)} needs {tuple(slot.shape)}"
                )
            slot.copy_(saved[name].detach())
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        defaults = dict(state.get("defaults") or self.defaults)
        super().__setstate__(state)
        # Without the key that PyTorch adds: a distributed checkpoint must have each of a group's.
        self.defaults = defaults
        for group in self.param_groups:
            group.update(self.defaults | group)
        for param, saved in self.state.items():
            if isinstance(saved, _Sealed):
                self.state[param] = saved.state
            elif "defaults" in state and saved and param.itemsize == 2:
                # The pickle of a whole optimizer may hold 16-bit slots.
                self.state[param] = self._copied_state(param, saved)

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
        groups = [(g, [p for p in g["params"] if p.grad is not None]) for g in self.param_groups]
        for group in self.param_groups:
            self._check_group(group)
        work = [(param, group) for group, params in groups for param in params]
        for param, group in work:
            self._check_parameter(param, group)
        with torch.no_grad(), torch_threads:
            if not self.state and all(g.get("lr") == 0 and _is_zero(p.grad) for p, g in work):
                # This is how torch.distributed.checkpoint asks for the state. PyTorch's Adam counts
                # it as a step. Its Adagrad, which has state from the start, is never asked.
                step = 1 if self._op.powers else 0
                self.state.update({p: self._first_state(p, g, step) for p, g in work})
                return
            for group, params in groups:
                self._update_group(group, params)

    def _update_group(self, group: Group, params: list[torch.Tensor]) -> None:
        shared: dict[tuple[UpdateOp, int, torch.dtype], dict[str, Any]] = {}
        where = f"{type(self).__name__}: a parameter"
        for param in params:
            op = update_op(self._rule_for(param))
            state = self.state.get(param) or self._first_state(param, group, 0)
            step = int(state["step"]) + 1
            if (key := (op, step, param.dtype)) not in shared:
                values = self._step_values(group, step)
                shared[key] = op.arguments(
                    SCOPE, values, numpy_dtype(param.dtype, where), guarded=self._is_guarded
                )
            if param.grad.is_sparse:
                gradient = as_slices(param.grad, group["maximize"], where)
            else:
                gradient = local_array(self._dense_gradient(param, group), where)
            update(op, gradient, [param, *map(state.get, op.slots)], shared[key], where)
            state["step"] = step
            self.state[param] = state

    @property
    def _op(self) -> UpdateOp:
        return update_op(self.rule)

    def _rule_for(self, param: torch.Tensor) -> Rule:
        return self.rule

    def _dense_gradient(self, param: torch.Tensor, group: Group) -> torch.Tensor:
        gradient = param.grad
        if is_distributed(param):
            gradient = gradient.redistribute(placements=param.placements)
        return -gradient if group["maximize"] else gradient

    def _step_values(self, group: Group, step: int) -> dict[str, Any]:
        """The rule's scalars and options for a step, which counts from 1."""
        names = (*self._op.scalars, *self._op.attrs)
        values = {name: as_number(group[name]) for name in names if name in group}
        if values.get("lr", 0) < 0:  # a schedule may end at a rounding error below 0
            values["lr"] = 0.0
        for name, base in self._op.powers.items():
            values[name] = values[base] ** step
        if self._op.step:
            values[self._op.step] = step
        return values

    def _first_state(self, param: torch.Tensor, group: Group, step: int) -> dict[str, Any]:
        op = update_op(self._rule_for(param))
        state: dict[str, Any] = {"step": step}
        for name in op.slots:
            state[name] = new_slot(op, name, param).fill_(as_number(op.first_value(name, group)))
        return state

    def _check_names(self, given: Group) -> None:
        self._op.check_hyperparameters(type(self).__name__, given, ["maximize"])

    def _check_group(self, group: Group) -> None:
        for name, value in group.items():
            if name in self._bounds:
                checked_scalar(
                    as_number(value), f"{type(self).__name__}: {name}", self._bounds[name]
                )

    def _check_parameter(self, param: torch.Tensor, group: Group) -> None:
        name, op = type(self).__name__, update_op(self._rule_for(param))
        check_memory(op, param, f"{name}: a parameter")
        if param.is_neg():
            raise InvalidArgumentError(f"{name}: a parameter is a negated view; use resolve_neg()")
        if not param.grad.is_sparse:
            check_memory(op, param.grad, f"{name}: a gradient")
            if not op.has_dense_form:
                raise InvalidArgumentError(f"{name}: {self._op.op_type} takes no dense gradient")
        elif param.grad.sparse_dim() > 1 and _has_axes(op):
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
    return update_op(rule).optimizer_class(RuleOptimizer, class_defaults=defaults)


def as_number(value: Any) -> Any:
    """A hyper-parameter may be a tensor of one element."""
    return value.item() if isinstance(value, torch.Tensor | np.generic) else value


def _has_axes(op: UpdateOp) -> bool:
    """Whether it declares any for its state, which then cannot be reshaped."""
    return op.axes != ("...",) or any(a.shape not in (None, ("...",)) for a in op.slots.values())


def _is_zero(gradient: torch.Tensor) -> bool:
    return not (gradient.is_sparse or local_array(gradient, "a gradient").any())
