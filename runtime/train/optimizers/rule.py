"""Reads an update op's definition to learn how an optimizer should call it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from reprlib import repr as brief
from typing import Any, NamedTuple, TypeAlias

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
    Variable,
    op_class,
)
from ...core.binding import may_be_wide
from ...core.dtypes import DType, as_dtype, compute_dtype, dtype_name
from ...core.locks import cached_property
from ...core.operand import build
from ...core.shape_rules import infer_shapes
from ...transforms.autodiff import IndexedSlices
from .building import Gradient, after, cast, densified

OpSpec: TypeAlias = type[RawOp] | str

# The keys of a call's arguments that no input can be named.
_VARIABLE, _GRADIENT, _INDICES = "<variable>", "<gradient>", "<indices>"
_LEFT_OUT = "<left out>"


class _Form(NamedTuple):
    """One op of a rule, with the key of the argument for each of its inputs."""

    op: type[RawOp]
    keys: tuple[str, ...]
    options: Mapping[str, str]  # attribute -> key

    def apply(self, scope: Scope, arguments: Mapping[str, Any]) -> Op:
        inputs = tuple([arguments[key] for key in self.keys])
        attrs = {attr: arguments.get(key) for attr, key in self.options.items()}
        return self.op(scope.apply(self.op.DEFINITION, inputs, attrs))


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

    def __init__(
        self,
        op: OpSpec,
        *,
        names: Mapping[str, str] | None = None,
        initial: Mapping[str, float | str] | None = None,
        powers: Mapping[str, str] | None = None,
        step: str | None = None,
        idle: OpSpec | None = None,
        elementwise: bool = False,
    ) -> None:
        self._op = _update_class(op)
        self._keywords: dict[str, Any] = {
            "names": names,
            "initial": initial,
            "powers": powers,
            "step": step,
            "idle": idle,
            "elementwise": elementwise,
        }
        definition = self._op.DEFINITION
        self.op_type = definition.name
        self.names = {"lr": "learning_rate", **(names or {})}
        variable, *slots = (arg for arg in definition.inputs if arg.is_ref)
        values = [a for a in definition.inputs if not a.is_ref and a.name != _indices(definition)]
        scalars = [arg for arg in values if arg.shape == ()]
        tensors = [arg for arg in values if arg.shape != ()]
        gradients = [arg for arg in tensors if arg.default is None] or tensors
        if len(gradients) > 1 or any(arg.length_attr for arg in values):
            raise InvalidArgumentError(
                f"{self.op_type} must take one gradient besides its state and scalars,"
                f" but takes {[arg.name for arg in gradients]}"
            )
        attrs = definition.explicit_attrs
        renamable = [arg.name for arg in slots + scalars] + [attr.name for attr in attrs]
        self._check_names("names", names or {}, renamable)
        self._check_names("initial", initial or {}, [arg.name for arg in slots])
        counted = [*(powers or {}), *(powers or {}).values(), *filter(None, [step])]
        self._check_names("powers or step", counted, [arg.name for arg in scalars])

        self.variable = variable
        self.axes = definition.axes_of(variable)
        self.takes_gradient = bool(gradients)
        self._gradient = gradients[0] if gradients else None
        self.slots = {self.key(arg.name): arg for arg in slots}
        self.scalars = {self.key(arg.name): arg for arg in scalars}
        self.defaults = {key: a.default for key, a in self.scalars.items() if a.default is not None}
        self.attrs = {self.key(attr.name): attr for attr in attrs}
        self.initial = {self.key(name): value for name, value in (initial or {}).items()}
        self.powers = {self.key(name): self.key(base) for name, base in (powers or {}).items()}
        self.step = step and self.key(step)
        # A slot and a scalar may have one name, as `momentum` does.
        self.slot_keys = {name: f"<slot {name}>" for name in self.slots}
        self._keys = {arg.name: _LEFT_OUT for arg in tensors}
        self._keys |= {arg.name: self.slot_keys[name] for name, arg in self.slots.items()}
        self._keys |= {arg.name: name for name, arg in self.scalars.items()}
        self._keys |= {variable.name: _VARIABLE} | {arg.name: _GRADIENT for arg in gradients}
        self.idle = None if idle is None else self._form_of(_update_class(idle), self._keys)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Rule, self._op, **self._keywords), ()

    def key(self, name: str) -> str:
        """The optimizer's name for one of the op's."""
        return self.names.get(name, name)

    def dtype_of(self, arg: ArgDef, variable: Variable[Any]) -> DType:
        """The dtype of an input: where the op leaves a choice, that of the variable's arithmetic."""
        definition = self._op.DEFINITION
        choices = next((attr.choices for attr in definition.attrs if attr.name == arg.type), None)
        if choices is None:
            return as_dtype(arg.type)
        dtype = compute_dtype(variable.dtype)
        if arg.type != self.variable.type:
            allowed = [each for each in (dtype, variable.dtype) if dtype_name(each) in choices]
            return allowed[0] if allowed else as_dtype(choices[0])
        if may_be_wide(definition, arg):
            return dtype
        if arg.is_ref and dtype != variable.dtype:
            raise InvalidDataTypeError(
                f"{self.op_type} would keep {arg.name} in {dtype_name(variable.dtype)}, like"
                f" {variable.name!r}, where small changes round away. Write its body as a `kernel`,"
                f" or give {arg.name} a type of its own that may be float32"
            )
        return variable.dtype

    def takes_part(self, variable: Variable[Any]) -> bool:
        """Whether `variable` is whole, or a part that gets the same step as within the whole."""
        axis = variable.partition_info.split_axis if variable.partition_info else None
        return axis is None or self.can_split(axis, len(variable.shape))

    def can_split(self, axis: int, rank: int) -> bool:
        """Whether a variable of this rank and its slots may all be split along one axis."""
        definition = self._op.DEFINITION
        if not isinstance(definition.body, RowKernel | Nest):
            return bool(self._keywords["elementwise"])
        at = max(0, axis - rank + len(self.axes))
        before = self.axes[: at + 1]
        return definition.can_split(self.axes[at]) and all(
            definition.axes_of(slot)[: at + 1] == before for slot in self.slots.values()
        )

    def slot_shape(self, slot: str, variable: Variable[Any]) -> tuple[int, ...]:
        """The variable's shape, or what the slot declares in terms of that and of `dims`."""
        own, wanted = self.axes, self.slots[slot].shape
        named = [dim for dim in own if dim != "..."]
        leading = len(variable.shape) - len(named)
        if leading < 0 or (leading and "..." not in own):
            raise ShapeMismatchError(
                f"{self.op_type} updates the shape {own}, but {variable.name!r} has"
                f" {variable.shape}"
            )
        if wanted is None:
            return variable.shape
        # The shape rule of an op that takes just the variable, and gives the slot.
        ours = self._op.DEFINITION
        arg = self.slots[slot]._replace(is_ref=False)
        inputs = (self.variable._replace(shape=own),)
        rule = OpDef(
            ours.pack, ours.name, class_name="", inputs=inputs, outputs=(arg,), dims=ours.dims
        )
        (shape,) = infer_shapes(rule, [TensorInfo(variable.dtype, variable.shape)], {}).outputs
        if shape is None or None in shape:
            raise InvalidArgumentError(
                f"{self.op_type}: the variable's shape does not give every size of {slot},"
                f" which has the shape {wanted}"
            )
        return tuple(size or 0 for size in shape)

    def apply(
        self,
        scope: Scope,
        gradient: Gradient,
        variable: Variable[Any],
        arguments: dict[str, Any],
        *,
        lazy: bool,
    ) -> Op:
        """Update `variable`. `arguments` has the slots, scalars and options, and is added to."""
        arguments[_VARIABLE], arguments[_LEFT_OUT] = variable, None
        if isinstance(gradient, IndexedSlices):
            # Axis 0 of a variable that is a single row holds no rows to select.
            has_rows = len(variable.shape) >= len(self.axes)
            if has_rows and self._sparse is not None:
                arguments[_GRADIENT] = self._fitted(scope, gradient.values, variable)
                arguments[_INDICES] = gradient.indices
                if self.idle is not None and not lazy:
                    scope = self._move_other_rows(scope, self.idle, arguments)
                return self._sparse.apply(scope, arguments)
            gradient = densified(scope, gradient, variable.shape)
        if self._dense is None:
            raise InvalidArgumentError(
                f"{self.op_type} has no dense form, which the gradient of {variable.name!r} needs"
            )
        arguments[_GRADIENT] = self._fitted(scope, gradient, variable)
        return self._dense.apply(scope, arguments)

    def _fitted(self, scope: Scope, values: Any, variable: Variable[Any]) -> Any:
        """A gradient in a dtype that the op takes."""
        arg = self._gradient
        if arg is None or (arg.type == self.variable.type and values.dtype == variable.dtype):
            return values
        return cast(scope, values, self.dtype_of(arg, variable))

    def _move_other_rows(self, scope: Scope, idle: _Form, arguments: dict[str, Any]) -> Scope:
        """Give the omitted rows a zero gradient, in one pass and with the dense form's bits.

        All rows take that step, and the listed ones are then put back.
        """
        indices, locking = arguments[_INDICES], arguments["use_locking"]
        state = [arguments[key] for key in (_VARIABLE, *self.slot_keys.values())]
        kept = [build(scope, "GatherV2", each, indices, 0) for each in state]
        moved = idle.apply(after(scope, kept), arguments)
        restoring = after(scope, [moved])
        restored = [
            build(restoring, "ScatterUpdate", each, indices, rows, use_locking=locking)
            for each, rows in zip(state, kept, strict=True)
        ]
        return after(scope, restored)

    @cached_property
    def _dense(self) -> _Form | None:
        return self._find_form(is_sparse=False)

    @cached_property
    def _sparse(self) -> _Form | None:
        return self._find_form(is_sparse=True)

    def _find_form(self, *, is_sparse: bool) -> _Form | None:
        definition = self._op.DEFINITION
        if bool(_indices(definition)) == is_sparse:
            return self._form_of(self._op, self._keys)
        if (other := definition.other_form) is None:
            return None
        keys = {theirs: self._keys[ours] for theirs, ours in other.renames}
        return self._form_of(definition.pack.op_class(other.op_type), self._keys | keys)

    def _form_of(self, op: type[RawOp], keys: Mapping[str, str]) -> _Form:
        definition = op.DEFINITION
        inputs = [arg.name for arg in definition.inputs]
        self._check_names(definition.name, set(inputs) - {_indices(definition)}, list(keys))
        options = {attr.name: self.key(attr.name) for attr in definition.explicit_attrs}
        return _Form(op, tuple(keys.get(name, _INDICES) for name in inputs), options)

    def _check_names(self, where: str, given: Any, known: list[str]) -> None:
        for name in given:
            if name not in known:
                raise InvalidArgumentError(
                    f"{self.op_type}: {where} has {name!r}, which is not one of {known}"
                )


def _indices(definition: OpDef) -> str | None:
    return definition.body.indices if isinstance(definition.body, RowKernel | Nest) else None


def _update_class(op: OpSpec) -> type[RawOp]:
    cls = op_class(op) if isinstance(op, str) else op
    if not (isinstance(cls, type) and issubclass(cls, RawOp) and cls.DEFINITION.is_update):
        raise InvalidArgumentError(
            f"an optimizer needs the class of an op with a `ref` input, but got {brief(op)}"
        )
    return cls
