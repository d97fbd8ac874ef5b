"""A kernel op computed with NumPy, node by node: what its C is compared with."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..analysis import Family
from ..errors import OpwrightError
from ..ir.dtypes import DTYPES, DType
from ..ir.nodes import ARANGE, CONST, CONVERT, READ, REDUCE, SELECT, Node, reachable
from ..ir.primitives import PRIMITIVES
from ..loops.levels import Level, level_of, tensor_levels
from ..spec.model import LEADING, Arg, Op
from ..spec.variants import INDICES
from .checks import Condition
from .instances import best_fit, dtype_of

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

_FLUSHED = {"add", "sub", "mul", "div", "sqrt", "exp", "expm1", "pow", "sigmoid", "softplus"}


class RefusedError(OpwrightError, ValueError):
    """The spec makes this call an error: a condition fails, or it would divide by zero."""


class Arithmetic:
    """What values are, and how nodes combine them. A subclass may carry more than numbers."""

    def lift(self, array: Array) -> Array:
        return array

    def cast(self, value: Array, dtype: str) -> Array:
        """Between a storage type and its compute type."""
        return value.astype(numpy_dtype(dtype), copy=False)

    def apply(self, node: Node, args: Sequence[Array], *, flushes: bool) -> Array:
        if flushes and node.op in _FLUSHED and node.type.kind == "float":
            return _flushed(compute(node, [_flushed(arg) for arg in args]))
        return compute(node, args)

    def is_ever_true(self, value: Array) -> bool:
        return bool(value.any())


_PLAIN = Arithmetic()


def evaluate(
    family: Family,
    op: Op,
    inputs: Mapping[str, Any],
    attrs: Mapping[str, Any] | None = None,
    arithmetic: Arithmetic = _PLAIN,
) -> dict[str, Array]:
    """The outputs by name, or for an update its state afterwards. No input is changed.

    `inputs` are arrays of fitting shapes and dtypes, or Python numbers for scalars. `attrs` gives
    types by name, and needs neither inferred attributes nor options that keep their default.
    """
    call = _Call(op, inputs, attrs or {})
    with np.errstate(all="ignore"):
        for condition, holds in call.conditions(family):
            if not holds.all():
                raise RefusedError(f"{op.name}: requires {condition.text}")
        return _Kernel(family, call, arithmetic).run()


def conditions(
    family: Family, op: Op, inputs: Mapping[str, Any], attrs: Mapping[str, Any]
) -> list[tuple[Condition, Array]]:
    """Each line of `requires` and whether it holds, by element where it covers a tensor."""
    with np.errstate(all="ignore"):
        return _Call(op, inputs, attrs).conditions(family)


def compute(node: Node, args: Sequence[Array]) -> Array:
    """One operation. A reduction gets whole rows, and keeps their axis."""
    if node.op == SELECT:
        return np.where(*args)
    if node.op == CONVERT:
        return _converted(args[0], node.type)
    if node.op == "pow" and node.type.kind == "int":
        args = [args[0], np.maximum(args[1], 0)]  # a negative one is a fault, or is not taken
    return np.asarray(
        PRIMITIVES[node.value.combine if node.op == REDUCE else node.op].reference(*args)
    )


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes

        dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return dtype
    return np.dtype(object if name == "string" else name)


def _converted(value: Array, dtype: DType) -> Array:
    if value.dtype.kind != "f" or dtype.kind != "int":
        return value.astype(dtype.name)
    low, high = (np.array(limit, dtype.name) for limit in dtype.limits)
    # As a float the greatest integer may round up, so that only what is below it can be cast.
    above, below = value >= float(high), value <= float(low)
    inside = np.where(above | below | np.isnan(value), 0, value).astype(dtype.name)
    return np.where(above, high, np.where(below, low, inside))


def _flushed(value: Array) -> Array:
    return np.where(np.abs(value) < np.finfo(value.dtype).tiny, value * 0, value)


def _array(value: Any, dtype: DType) -> Array:
    return np.asarray(value) if dtype.kind == "string" else np.asarray(value, dtype.name)


def _item_size(given: Any) -> int:
    return given.itemsize if isinstance(given, np.ndarray | np.generic) else 0


class _Call:
    """The arguments of one call, with what they imply: types, defaults and dimensions."""

    def __init__(self, op: Op, inputs: Mapping[str, Any], attrs: Mapping[str, Any]) -> None:
        self.op = op
        signature = op.signature
        self.values = {attr.name: attr.default for attr in signature.options} | {**attrs, **inputs}
        # A scalar may be float32 where its type variable is narrower, so the narrowest binds last.
        for arg in sorted(signature.inputs, key=lambda arg: -_item_size(inputs[arg.name])):
            given = inputs[arg.name][0] if arg.length_attr else inputs[arg.name]
            if arg.type in signature.type_attrs and isinstance(given, np.ndarray | np.generic):
                self.values[arg.type] = "string" if given.dtype == object else given.dtype.name
            for dim, size in zip(
                reversed(arg.shape or ()), reversed(np.shape(given)), strict=False
            ):
                if isinstance(dim, str) and dim != LEADING:
                    self.values.setdefault(dim, size)
            if arg.length_attr:
                self.values[arg.length_attr] = len(inputs[arg.name])
        self.types = {
            name: DTYPES[self.values.get(name) or choices[0]]
            for name, choices in signature.type_choices.items()
        }

    def conditions(self, family: Family) -> list[tuple[Condition, Array]]:
        check = family.checks.get(self.op.name)
        if check is None:
            return []
        tests = check.instances[
            best_fit([each.types for each in check.instances], self.types)
        ].tests
        known: dict[Node, Array] = {}
        for node in reachable(tests):
            if node.args:
                known[node] = compute(node, [known[arg] for arg in node.args])
            else:
                value = self.values[node.value] if node.op == READ else node.value
                known[node] = _array(value, node.type)
        return [(each, known[test]) for each, test in zip(check.conditions, tests, strict=True)]


class _Kernel:
    """Works in the rule's names. A tensor has all the kernel's axes, of size 1 where it repeats."""

    def __init__(self, family: Family, call: _Call, arithmetic: Arithmetic) -> None:
        if family.program is None:
            raise OpwrightError(f"{call.op.name} has no 'kernel', and so cannot be evaluated")
        self.program, self.call, self.arithmetic = family.program, call, arithmetic
        self.signature = self.program.signature
        self.instance = self.program.instance_for(call.types)
        self.named_axes = self.program.layout.named_axes

    def run(self) -> dict[str, Array]:
        tensors = {arg.name: self.aligned(arg) for arg in self.signature.inputs}
        results = self.in_turns(tensors) if self.call.op.form.is_sparse else self.step(tensors)
        levels = tensor_levels(self.program)
        return {
            self.call.op.own_name(name): value[..., 0] if levels[name] is Level.ROW else value
            for name, value in results.items()
        }

    def aligned(self, arg: Arg) -> Array:
        value = self.call.values[self.call.op.own_name(arg.name)]
        if not isinstance(value, np.ndarray | np.generic):
            value = _array(value, dtype_of(arg, self.call.types).compute)
        if arg.shape:
            own = (slice(None) if axis in arg.shape else None for axis in self.named_axes)
            value = np.asarray(value)[(..., *own)]
        return self.arithmetic.lift(np.asarray(value))

    def in_turns(self, tensors: dict[str, Array]) -> dict[str, Array]:
        """A sparse update. Turn k applies each id's k-th occurrence, so repeats stay in order."""
        state = {ref.name: tensors[ref.name].copy() for ref in self.signature.refs}
        ids, rows = np.asarray(self.call.values[INDICES], np.int64), len(next(iter(state.values())))
        if ((ids < 0) | (ids >= rows)).any():
            raise RefusedError(f"{self.call.op.name}: requires 0 <= {INDICES} < {rows}")
        per_id = [a.name for a in self.signature.inputs if a.has_leading_axes]
        waiting = np.arange(len(ids))
        while len(waiting):
            chosen, first = np.unique(ids[waiting], return_index=True)
            turn = {name: tensors[name][waiting[first]] for name in per_id if name not in state}
            turn |= {name: value[chosen] for name, value in state.items()}
            for name, value in self.step(tensors | turn).items():
                state[name][chosen] = value
            waiting = np.delete(waiting, first)
        return state

    def step(self, tensors: Mapping[str, Array]) -> dict[str, Array]:
        sizes = [a if isinstance(a, int) else int(self.call.values[a]) for a in self.named_axes]
        shape = np.broadcast_shapes(tuple(sizes), *(value.shape for value in tensors.values()))
        shapes = {Level.CALL: (), Level.ROW: (*shape[:-1], 1), Level.ELEMENT: shape}
        known = self.computed(self.instance.nodes, tensors, shape)
        for message, fault, _ in self.instance.faults:
            level = level_of(fault, self.program.layout.last_axis)
            if self.arithmetic.is_ever_true(np.broadcast_to(known[fault], shapes[level])):
                raise RefusedError(f"{self.call.op.name}: {message}")
        results = {}
        for arg in self.signature.refs or self.signature.outputs:
            node = self.instance.results.get(arg.name)
            value = known[node] if node else tensors[arg.name]
            value = self.arithmetic.cast(value, dtype_of(arg, self.call.types).name)
            wanted = shapes[tensor_levels(self.program)[arg.name]]
            is_fresh = node and node.args and value.shape == wanted
            results[arg.name] = value if is_fresh else np.broadcast_to(value, wanted).copy()
        return results

    def computed(
        self, nodes: Iterable[Node], tensors: Mapping[str, Array], shape: tuple[int, ...]
    ) -> dict[Node, Array]:
        arithmetic = self.arithmetic
        known: dict[Node, Array] = {}
        for node in nodes:
            args = [known[arg] for arg in node.args]
            if node.op == REDUCE:
                args = [np.broadcast_to(args[0], shape)]
            if args:
                known[node] = arithmetic.apply(node, args, flushes=bool(self.signature.refs))
            elif node.op == ARANGE:
                known[node] = arithmetic.lift(np.arange(shape[-1], dtype=np.int64))
            elif node.op == READ and node.value in tensors:
                known[node] = arithmetic.cast(tensors[node.value], node.type.name)
            else:
                value = node.value if node.op == CONST else self.call.values[node.value]
                known[node] = arithmetic.lift(_array(value, node.type))
        return known
