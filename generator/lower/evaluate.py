"""A call of a kernel op, bound to the evaluator: what its C is compared with."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..analysis import Family
from ..errors import OpwrightError
from ..ir import evaluate as graphs
from ..ir.dtypes import DTYPES, DType
from ..ir.evaluate import Arithmetic, Array, arranged, compute, numpy_dtype
from ..ir.nodes import LEADING, REDUCE, Fault, Node
from ..spec.model import Arg, Op, Signature
from ..spec.variants import INDICES
from .checks import Condition
from .instances import best_fit, dtype_of
from .program import Program

_FLUSHED = {"add", "sub", "mul", "div", "sqrt", "exp", "expm1", "pow", "sigmoid", "softplus"}


class RefusedError(OpwrightError, ValueError):
    """The spec makes this call an error: a condition fails, a size is wrong, or it faults."""


class InDoubtError(RefusedError):
    """Rounding decides whether the call faults."""


class _Flushing(Arithmetic):
    """That of an update, which treats denormals as zero."""

    def apply(self, node: Node, args: Sequence[Array]) -> Array:
        if node.op in _FLUSHED and node.type.kind == "float":
            return _flushed(compute(node, [_flushed(arg) for arg in args]))
        return compute(node, args)


def evaluate(
    family: Family,
    op: Op,
    inputs: Mapping[str, Any],
    attrs: Mapping[str, Any] | None = None,
    arithmetic: Arithmetic | None = None,
) -> dict[str, Array]:
    """The outputs by name, or for an update its state afterwards. No input is changed.

    `inputs` are arrays of fitting shapes and dtypes, or Python numbers for scalars. `attrs` gives
    types by name. Neither needs what is inferred, or keeps its default.
    """
    if family.program is None:
        raise OpwrightError(f"{op.name} has no 'kernel', and so cannot be evaluated")
    signature = family.program.signature
    try:
        values = bind(op.signature, {**(attrs or {}), **inputs})
        for condition, holds in conditions(family, op, values):
            if not holds.all():
                raise RefusedError(f"requires {condition.text}")
        values |= {each.name: values.get(op.own_name(each.name)) for each in signature.declarations}
        arithmetic = arithmetic or (_Flushing() if signature.refs else Arithmetic())
        step = _in_turns if op.form.is_sparse else _step
        results = step(family.program, values, arithmetic)
    except RefusedError as error:
        raise type(error)(f"{op.name}: {error}") from None
    return {op.own_name(name): value for name, value in results.items()}


def run(program: Program, given: Mapping[str, Any]) -> dict[str, Array]:
    """As `evaluate`, for any program, such as a backward one. `given` has inputs and attributes."""
    return _step(program, bind(program.signature, given), Arithmetic())


def bind(signature: Signature, given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of a call, with what they imply: defaults, types and sizes."""
    values = {attr.name: attr.default for attr in signature.options}
    values |= {arg.name: arg.default for arg in signature.inputs if arg.default is not None}
    values |= {name: value for name, value in given.items() if value is not None}
    # A scalar may be float32 where its type variable is narrower, so the narrowest binds last.
    inputs = (arg for arg in signature.inputs if arg.name in values)
    for arg in sorted(inputs, key=lambda arg: -getattr(values[arg.name], "itemsize", 0)):
        array = values[arg.name][0] if arg.length_attr else values[arg.name]
        if arg.type in signature.type_attrs and isinstance(array, np.ndarray | np.generic):
            values[arg.type] = "string" if array.dtype == object else array.dtype.name
        for axis, size in zip(reversed(arg.shape or ()), reversed(np.shape(array)), strict=False):
            if isinstance(axis, str) and axis != LEADING:
                values.setdefault(axis, size)
        if arg.length_attr:
            values[arg.length_attr] = len(values[arg.name])
    for name, dim in ((each.name, each.size) for each in signature.dim_entries):
        try:
            size = dim.evaluate({each: int(values[each]) for each in dim.names})
        except ArithmeticError as error:
            raise RefusedError(f"{name} = {dim}: {error}") from None
        if size < 0 or values.setdefault(name, size) != size:
            raise RefusedError(f"{name} cannot be {dim} = {size}")
    return values


def conditions(family: Family, op: Op, values: Mapping[str, Any]) -> list[tuple[Condition, Array]]:
    """Each line of `requires` whose `values` are bound, and whether it holds, by element."""
    check = family.checks.get(op.name)
    if check is None:
        return []
    types = _types(op.signature, values)
    tests = check.instances[best_fit([each.types for each in check.instances], types)].tests
    found = []
    for condition, test in zip(check.conditions, tests, strict=True):
        if all(name in values for name in (*condition.scalars, condition.each) if name):
            array = np.asarray(values.get(condition.each or "", 0))
            inputs = {**values, condition.each or "": array.ravel()}
            (holds,) = graphs.evaluate([test], inputs, {LEADING: array.size})
            found.append((condition, holds.reshape(array.shape) if holds.ndim else holds))
    return found


def sized_axes(program: Program) -> list[str]:
    """The names of its axes, but for the leading ones and those of a fixed size."""
    axes = {axis for shape in program.layout.shapes.values() for axis in shape}
    for node in program.instances[0].nodes:
        axes.update(node.axes, node.value.over if node.op == REDUCE else ())
    return sorted(name for name in {axis.rstrip("'") for axis in axes} if name.isidentifier())


def _types(signature: Signature, values: Mapping[str, Any]) -> dict[str, DType]:
    return {k: DTYPES[values.get(k) or names[0]] for k, names in signature.type_choices.items()}


def _flushed(value: Array) -> Array:
    return np.where(np.abs(value) < np.finfo(value.dtype).tiny, value * 0, value)


def _in_turns(
    program: Program, values: Mapping[str, Any], arithmetic: Arithmetic
) -> dict[str, Array]:
    """A sparse update. Turn k applies each id's k-th occurrence, so repeats stay in order."""
    signature = program.signature
    state = {ref.name: arithmetic.lift(np.array(values[ref.name])) for ref in signature.refs}
    ids, rows = np.asarray(values[INDICES], np.int64), len(next(iter(state.values())))
    if ((ids < 0) | (ids >= rows)).any():
        raise RefusedError(f"requires 0 <= {INDICES} < {rows}")
    per_id = [arg.name for arg in signature.inputs if signature.has_rows(arg) and not arg.is_ref]
    waiting = np.arange(len(ids))
    while len(waiting):
        chosen, first = np.unique(ids[waiting], return_index=True)
        turn: dict[str, Any] = {
            name: values[name][waiting[first]] for name in per_id if np.ndim(values[name])
        }
        turn |= {name: value[chosen] for name, value in state.items()}
        turn[str(signature.indexed_axis)] = len(chosen)
        for name, value in _step(program, {**values, **turn}, arithmetic).items():
            state[name][chosen] = value
        waiting = np.delete(waiting, first)
    return state


def _step(program: Program, values: Mapping[str, Any], arithmetic: Arithmetic) -> dict[str, Array]:
    types = _types(program.signature, values)
    instance, tensors = program.instance_for(types), _Tensors(program, values)
    faults = [fault for fault in instance.faults if tensors.are_visited_for(fault)]
    roots = [*instance.results.values(), *(n for f in faults for n in (f.happens, *f.values))]
    inputs = {**values, **{a.name: tensors.flattened(a) for a in program.signature.inputs}}
    computed = graphs.evaluate(roots, inputs, tensors.sizes, arithmetic)
    known = dict(zip(roots, computed, strict=True))
    for message, happens, _, numbers in faults:
        does, is_doubtful = arithmetic.decided(known[happens])
        if (does & ~is_doubtful).any():
            shown = [arithmetic.decided(known[number])[0] for number in numbers]
            raise RefusedError(message.format(*shown))
        if is_doubtful.any():
            raise InDoubtError(message)

    results = {}
    for arg in program.signature.refs or program.signature.outputs:
        if arg.wanted_by and not values.get(arg.wanted_by, True):
            value = np.empty(0)
        elif node := instance.results.get(arg.name):
            value = tensors.restored(arg, known[node], sorted(node.axes))
            value = value if node.args and value.flags.writeable else value.copy()
        else:
            value = arithmetic.lift(np.array(values[arg.name]))
        with np.errstate(all="ignore"):
            results[arg.name] = arithmetic.cast(value, numpy_dtype(dtype_of(arg, types).name))
    return results


class _Tensors:
    """Between the declared layouts and the evaluator's, where the leading axes are one."""

    def __init__(self, program: Program, values: Mapping[str, Any]) -> None:
        self.program, self.values, self.shapes = program, values, program.layout.shapes
        parts = (self.parts(arg) for arg in program.signature.inputs)
        self.leading = np.broadcast_shapes(*(leading for leading, _ in parts))
        self.sizes = {name: int(values[name]) for name in sized_axes(program)}
        self.sizes[LEADING] = math.prod(self.leading)
        for name, size in self.sizes.items():
            if size < 0:
                raise RefusedError(f"{name} is an axis, so cannot be {size}")

    def parts(self, arg: Arg) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Its leading sizes and its named ones, which are 1 where it repeats."""
        count = sum(axis != LEADING for axis in self.shapes[arg.name])
        shape = np.shape(self.values[arg.name])
        shape = (1,) * (count - len(shape)) + shape
        return shape[: len(shape) - count], shape[len(shape) - count :]

    def flattened(self, arg: Arg) -> Array:
        axes, (leading, named) = self.shapes[arg.name], self.parts(arg)
        array = np.reshape(self.values[arg.name], leading + named)
        if LEADING in axes and math.prod(leading) == 1:
            array = array.reshape(1, *named)
        elif LEADING in axes:
            array = np.broadcast_to(array, self.leading + named)
            array = array.reshape(self.sizes[LEADING], *named)
        return arranged(array, axes, sorted(axes))

    def restored(self, arg: Arg, array: Array, axes: Sequence[str]) -> Array:
        """A result, spread over its tensor. A gradient is summed to the shape of its input."""
        own = self.shapes[arg.name]
        shape = [int(axis) if axis.isdecimal() else self.sizes[axis] for axis in own]
        array = arranged(array, axes, own)
        array = array if list(array.shape) == shape else np.broadcast_to(array, shape)
        if arg.shape_of:
            kept = self.shapes[arg.shape_of]
            array = array.sum(tuple(k for k, axis in enumerate(own) if axis not in kept))
            own = tuple(axis for axis in own if axis in kept)
        if LEADING in own:
            array = array.reshape(self.leading + array.shape[1:])
        if arg.shape_of:
            wanted = np.shape(self.values[arg.shape_of])
            padded = (1,) * (array.ndim - len(wanted)) + wanted
            array = array.sum(tuple(k for k, n in enumerate(padded) if n == 1)).reshape(wanted)
        return np.asarray(array)

    def are_visited_for(self, fault: Fault) -> bool:
        """A row kernel looks for the faults of rows and elements only where it has rows."""
        axes = [str(axis) for axis in self.program.layout.axes[:-1]]
        has_rows = all(self.sizes.get(axis, 1) for axis in axes)
        return has_rows or self.program.is_nest or fault.happens.is_per_call
