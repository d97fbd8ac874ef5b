"""An update op, seen as an optimizer: all of that which is the same in every framework."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache, lru_cache
from math import sqrt
from reprlib import repr as brief
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ...core import (
    ArgDef,
    InvalidArgumentError,
    InvalidDataTypeError,
    Nest,
    Op,
    OpDef,
    RawOp,
    RowKernel,
    Scope,
    ShapeMismatchError,
    TensorInfo,
    class_in,
    op_class,
)
from ...core.binding import may_be_wide
from ...core.dtypes import DType, as_dtype, compute_dtype, dtype_name
from ...core.locks import cached_property
from ...core.operand import build
from ...core.shape_rules import infer_shapes
from ...transforms.autodiff import IndexedSlices
from .building import Gradient, after, at_least, cast, densified
from .pickling import picklable_class

OpSpec: TypeAlias = type[RawOp] | str
_Optimizer = TypeVar("_Optimizer")


class _Form(NamedTuple):
    """One op of a rule, with the name of the argument for each of its inputs."""

    op: type[RawOp]
    inputs: Sequence[str]

    def apply(self, scope: Scope, arguments: Mapping[str, Any]) -> Op:
        definition = self.op.DEFINITION
        attrs = {attr.name: arguments.get(attr.name) for attr in definition.explicit_attrs}
        return self.op(scope.apply(definition, tuple(map(arguments.get, self.inputs)), attrs))


@dataclass(frozen=True, eq=False)
class Rule:
    """An update op, seen as an optimizer.

    Its first `ref` input is the variable and the others are slots. Its scalars and options are
    hyper-parameters, and the input that is left is the gradient. Any other must be optional, and is
    left out. `op` is any form of the rule, as a class or the type of a built-in op. The keywords
    use the op's own names:

    names: What to call slots and hyper-parameters instead. `lr` is `learning_rate` unless listed.
    initial: The slots that do not start at zero, each with a number or a hyper-parameter's name.
    powers: Scalars that are another to the power of the step number, as `{"b_power": "b"}`.
    step: The scalar that is the step number, from 1.
    idle: The rule with its gradient bound to zero, if rows that a sparse gradient omits move too.
    elementwise: A promise that a `c` or `python` body updates each element by itself.
    """

    op: OpSpec
    _: KW_ONLY
    names: Mapping[str, str] | None = None
    initial: Mapping[str, float | str] | None = None
    powers: Mapping[str, str] | None = None
    step: str | None = None
    idle: OpSpec | None = None
    elementwise: bool = False


class UpdateOp:
    """A `Rule`, checked against its op. `update_op` gives it, and so loads no op until it is used."""

    def __init__(self, rule: Rule) -> None:
        names, initial, powers = rule.names or {}, rule.initial or {}, rule.powers or {}
        self._rule = rule
        self._op = _update_class(rule.op)
        self.definition = definition = self._op.DEFINITION
        self.op_type = definition.name
        self.names = {"lr": "learning_rate", **names}
        self.variable, *slots = (arg for arg in definition.inputs if arg.is_ref)
        values = [a for a in definition.inputs if not a.is_ref and a.name != _indices(definition)]
        scalars = [arg for arg in values if arg.shape == ()]
        tensors = [arg for arg in values if arg.shape != ()]
        gradients = [arg for arg in tensors if arg.default is None] or tensors
        if len(gradients) > 1 or any(arg.length_attr for arg in values):
            raise InvalidArgumentError(
                f"{self.op_type} must take one gradient besides its state and scalars,"
                f" but takes {[arg.name for arg in gradients]}"
            )
        self._gradient = gradients[0] if gradients else None
        self._check_among("names", names, [*slots, *scalars, *definition.explicit_attrs])
        self._check_among("initial", initial, slots)
        counted = [*powers, *powers.values(), *filter(None, [rule.step])]
        self._check_among("powers or step", counted, scalars)

        self.axes = definition.axes_of(self.variable)
        self.slots = {self.key(arg.name): arg for arg in slots}
        self.scalars = {self.key(arg.name): arg for arg in scalars}
        self.defaults = {key: a.default for key, a in self.scalars.items() if a.default is not None}
        self.attrs = {self.key(attr.name): attr for attr in definition.explicit_attrs}
        self.initial = {self.key(name): value for name, value in initial.items()}
        self.powers = {self.key(name): self.key(base) for name, base in powers.items()}
        self.step = rule.step and self.key(rule.step)
        self._state = [arg.name for arg in (self.variable, *slots)]
        self.idle = None if rule.idle is None else self._form(_update_class(rule.idle), {})

    def key(self, name: str) -> str:
        """The optimizer's name for one of the op's."""
        return self.names.get(name, name)

    def optimizer_class(self, base: type[_Optimizer], **members: Any) -> type[_Optimizer]:
        """A subclass of `base` that declares this rule."""
        if self._gradient is None:
            raise InvalidArgumentError(f"{self.op_type} has no input that could be the gradient")
        name = self.op_type.rpartition("Apply")[2] or self.op_type
        return picklable_class(name, base, {"rule": self._rule, **members})

    def check_hyperparameters(
        self, owner: str, given: Collection[str], also: Iterable[str], supplied: Iterable[str] = ()
    ) -> None:
        """Check the names `given` to an optimizer, which `also` takes some and has `supplied` some."""
        needed = set(self.scalars) - {*self.powers, self.step, *supplied}
        needed |= {start for start in self.initial.values() if isinstance(start, str)}
        needed |= {name for name, attr in self.attrs.items() if attr.role == "required"}
        known = sorted({*needed, *self.attrs, *also})
        if unknown := [name for name in given if name not in known]:
            raise InvalidArgumentError(
                f"{owner} has no hyper-parameter {unknown[0]!r}; it has {known}"
            )
        if missing := sorted(needed.difference(given)):
            raise InvalidArgumentError(f"{owner} needs a value for each of {missing}")

    def can_split(self, axis: int, rank: int) -> bool:
        """Whether a variable of this rank and its slots may all be split along one axis."""
        definition = self.definition
        if not isinstance(definition.body, RowKernel | Nest):
            return self._rule.elementwise
        at = max(0, axis - rank + len(self.axes))
        before = self.axes[: at + 1]
        return definition.can_split(self.axes[at]) and all(
            definition.axes_of(slot)[: at + 1] == before for slot in self.slots.values()
        )

    def first_value(self, slot: str, hyperparameters: Mapping[str, Any]) -> Any:
        start = self.initial.get(slot, 0)
        return hyperparameters[start] if isinstance(start, str) else start

    def describe_slot(
        self, slot: str, dtype: DType, shape: tuple[int, ...], where: str
    ) -> tuple[DType, tuple[int, ...]]:
        """The dtype and shape of a slot, given those of the variable that `where` names."""
        ours, arg = self.definition, self.slots[slot]
        slot_dtype = self._dtype_of(arg, dtype)
        follows_variable = arg.type == self.variable.type != dtype_name(dtype)
        if follows_variable and slot_dtype != compute_dtype(dtype):
            raise InvalidDataTypeError(
                f"{self.op_type} would keep {arg.name} in {dtype_name(dtype)}, like {where}, where"
                f" small changes round away. Write its body as a `kernel`, or give {arg.name} a"
                " type of its own that may be float32"
            )
        leading = len(shape) - sum(axis != "..." for axis in self.axes)
        if leading < 0 or (leading and "..." not in self.axes):
            raise ShapeMismatchError(
                f"{self.op_type} updates the shape {self.axes}, but {where} has {shape}"
            )
        if arg.shape is None:
            return slot_dtype, shape
        # The shape rule of an op that takes just the variable, and gives the slot.
        inputs, outputs = (self.variable._replace(shape=self.axes),), (arg._replace(is_ref=False),)
        op = OpDef(
            ours.pack, ours.name, class_name="", inputs=inputs, outputs=outputs, dims=ours.dims
        )
        (sizes,) = infer_shapes(op, [TensorInfo(dtype, shape)], {}).outputs
        if sizes is None or None in sizes:
            raise InvalidArgumentError(
                f"{self.op_type}: the variable's shape does not give every size of {slot},"
                f" which has the shape {arg.shape}"
            )
        return slot_dtype, tuple(size or 0 for size in sizes)

    def arguments(
        self, scope: Scope, values: Mapping[str, Any], dtype: DType, *, guarded: bool
    ) -> dict[str, Any]:
        """A step's scalars and options, as `apply` takes them for every variable of this dtype.

        A `guarded` op, as those of the built-in optimizers are, is told what the dtype cannot hold.
        """
        arguments: dict[str, Any] = {a.name: values.get(name) for name, a in self.attrs.items()}
        for name, arg in self.scalars.items():
            value = values[name]
            is_typed = hasattr(value, "dtype")  # a number adapts
            arguments[arg.name] = (
                cast(scope, value, self._dtype_of(arg, dtype)) if is_typed else value
            )
        if guarded and "epsilon" in arguments:  # with 0, a gradient of 0 would give NaN
            arguments["epsilon"] = at_least(scope, arguments["epsilon"], _least_epsilon(dtype))
        if guarded and values.get("constant_rate") and compute_dtype(dtype) != dtype:
            # A little over the relative error of a stored weight.
            arguments["rounding"] = 0.6 * float(np.spacing(dtype.type(1)))
        return arguments

    def apply(
        self,
        scope: Scope,
        gradient: Gradient,
        state: Sequence[Any],
        arguments: Mapping[str, Any],
        *,
        lazy: bool,
    ) -> Op:
        """Update `state`, which is a variable and then its `slots`, or arrays for them."""
        given = {**arguments, **dict(zip(self._state, state, strict=True))}
        variable, form = state[0], self._dense
        values: Any = gradient
        if isinstance(gradient, IndexedSlices):
            # Axis 0 of a variable that is a single row holds no rows to select.
            if self._sparse and len(variable.shape) >= len(self.axes):
                form, values = self._sparse, gradient.values
                given[_indices(form.op.DEFINITION)] = gradient.indices
                if self.idle and not lazy:
                    scope = _move_other_rows(scope, self.idle, given, state, gradient.indices)
            else:
                values = densified(scope, gradient, variable.shape)
        if form is None:
            raise InvalidArgumentError(
                f"{self.op_type} has no dense form, which the gradient of {variable.name!r} needs"
            )
        if arg := self._gradient:
            fits = arg.type == self.variable.type and values.dtype == variable.dtype
            given[arg.name] = (
                values if fits else cast(scope, values, self._dtype_of(arg, variable.dtype))
            )
        return form.apply(scope, given)

    @property
    def has_dense_form(self) -> bool:
        return self._dense is not None

    @cached_property
    def _dense(self) -> _Form | None:
        return self._other_form() if _indices(self.definition) else self._form(self._op, {})

    @cached_property
    def _sparse(self) -> _Form | None:
        return self._form(self._op, {}) if _indices(self.definition) else self._other_form()

    def _other_form(self) -> _Form | None:
        other, pack = self.definition.other_form, self.definition.pack
        return self._form(class_in(pack, other.op_type), dict(other.renames)) if other else None

    def _form(self, op: type[RawOp], renames: Mapping[str, str]) -> _Form:
        definition = op.DEFINITION
        inputs = [renames.get(arg.name, arg.name) for arg in definition.inputs]
        shared = set(inputs) - {_indices(definition)}
        self._check_among(definition.name, shared, self.definition.inputs)
        return _Form(op, inputs)

    def _dtype_of(self, arg: ArgDef, dtype: DType) -> DType:
        """The dtype of an input: where the op leaves a choice, that of the variable's arithmetic."""
        choices = next((a.choices for a in self.definition.attrs if a.name == arg.type), None)
        if choices is None:
            return as_dtype(arg.type)
        wide = compute_dtype(dtype)
        if arg.type == self.variable.type:
            return wide if may_be_wide(self.definition, arg) else dtype
        allowed = [each for each in (wide, dtype) if dtype_name(each) in choices]
        return allowed[0] if allowed else as_dtype(choices[0])

    def _check_among(self, where: str, given: Iterable[str], declared: Iterable[Any]) -> None:
        known = [each.name for each in declared]
        for name in given:
            if name not in known:
                raise InvalidArgumentError(
                    f"{self.op_type}: {where} has {name!r}, which is not one of {known}"
                )


update_op = lru_cache(256)(UpdateOp)


@cache
def _least_epsilon(dtype: DType) -> float:
    """The size of gradient whose square is flushed to zero."""
    return sqrt(np.finfo(compute_dtype(dtype)).tiny)


def _move_other_rows(
    scope: Scope, idle: _Form, arguments: Mapping[str, Any], state: Sequence[Any], indices: Any
) -> Scope:
    """Give the omitted rows a zero gradient, in one pass and with the dense form's bits.

    All rows take that step, and the listed ones are then put back.
    """
    kept = [build(scope, "GatherV2", each, indices, 0) for each in state]
    restoring = after(scope, [idle.apply(after(scope, kept), arguments)])
    restored = [
        build(restoring, "ScatterUpdate", each, indices, rows, use_locking=arguments["use_locking"])
        for each, rows in zip(state, kept, strict=True)
    ]
    return after(scope, restored)


def _indices(definition: OpDef) -> str:
    """The input of a sparse form that selects rows. Empty for a dense one."""
    return (definition.body.indices or "") if isinstance(definition.body, RowKernel | Nest) else ""


def _update_class(op: OpSpec) -> type[RawOp]:
    cls = op_class(op) if isinstance(op, str) else op
    if not (isinstance(cls, type) and issubclass(cls, RawOp) and cls.DEFINITION.is_update):
        raise InvalidArgumentError(
            f"an optimizer needs the class of an op with a `ref` input, but got {brief(op)}"
        )
    return cls
