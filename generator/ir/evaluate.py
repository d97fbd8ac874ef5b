"""Any graph computed with NumPy, node by node: what its C is compared with.

The array of a node has a dimension for each of its axes, in the order of `sorted`.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from .arrays import identity, positions_of
from .dtypes import DType
from .nodes import (
    AFTER,
    ARANGE,
    ARGSORT,
    BEFORE,
    CARRY,
    CONST,
    CONVERT,
    LAST,
    READ,
    REDUCE,
    SCAN,
    SELECT,
    SUBSCRIPT,
    Axis,
    Node,
    axes_of,
    reachable,
)
from .primitives import PRIMITIVES

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

_COMBINE = {"sum": np.add, "prod": np.multiply, "amax": np.maximum, "amin": np.minimum}


class Arithmetic:
    """What values are, and how nodes combine them. A subclass may carry more than numbers."""

    def lift(self, array: Array) -> Array:
        return array

    def cast(self, value: Array, dtype: np.dtype[Any]) -> Array:
        """Between a storage type and its compute type."""
        return value.astype(dtype, copy=False)

    def apply(self, node: Node, args: Sequence[Array]) -> Array:
        return compute(node, args)

    def select(self, condition: Array, if_true: Array, if_false: Array) -> Array:
        return np.where(condition, if_true, if_false)

    def reduce(self, node: Node, rows: Array) -> Array:
        """Along the last dimension."""
        combine = _COMBINE[node.value.combine]
        return np.asarray(combine.reduce(rows, -1, rows.dtype, initial=_identity(node)))

    def argsort(self, rows: Array) -> Array:
        return np.argsort(rows, -1, "stable").astype(np.int64)

    def decided(self, value: Array) -> tuple[Array, Array]:
        """A position or a condition as plain numbers, and where another would be right too."""
        return value, np.zeros(value.shape, bool)

    def doubted(self, value: Array, where: Array) -> Array:
        """`value`, which rests on such a choice at `where`."""
        return value


def evaluate(
    roots: Iterable[Node],
    inputs: Mapping[str, Any],
    sizes: Mapping[Axis, int],
    arithmetic: Arithmetic | None = None,
) -> list[Array]:
    """`inputs` has what each READ names, unless it is a size. A dimension of 1 is repeated.

    A result may be a read-only view, or a view of an input.
    """
    roots = list(roots)
    run = _Run({**sizes, **inputs}, sizes, arithmetic or Arithmetic())
    with np.errstate(all="ignore"):
        run.compute(node for node in reachable(roots) if not node.carries)
    return [run.spread(root, sorted(root.axes)) for root in roots]


def compute(node: Node, args: Sequence[Array]) -> Array:
    """One elementwise operation."""
    if node.op == SELECT:
        return np.where(*args)
    if node.op == CONVERT:
        return _converted(args[0], node.type)
    if node.op == "pow" and node.type.kind == "int":
        args = [args[0], np.maximum(args[1], 0)]  # a negative one is a fault, or is left out
    return np.asarray(PRIMITIVES[node.op].reference(*args))


def arranged(array: Array, axes: Sequence[Axis], wanted: Sequence[Axis]) -> Array:
    """An array over `axes` as one over `wanted`, with a dimension of 1 for each that it lacks."""
    array = array.transpose([axes.index(axis) for axis in wanted if axis in axes])
    return array[(*(slice(None) if axis in axes else None for axis in wanted), ...)]


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes

        dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return dtype
    return np.dtype(object if name == "string" else name)


def _array(value: Any, dtype: DType) -> Array:
    return np.asarray(value) if dtype.kind == "string" else np.asarray(value, dtype.name)


def _converted(value: Array, dtype: DType) -> Array:
    if value.dtype.kind != "f" or dtype.kind != "int":
        return value.astype(dtype.name)
    low, high = (np.array(limit, dtype.name) for limit in dtype.limits)
    # As a float the greatest integer may round up, so that only what is below it can be cast.
    above, below = value >= float(high), value <= float(low)
    inside = np.where(above | below | np.isnan(value), 0, value).astype(dtype.name)
    return np.where(above, high, np.where(below, low, inside))


def _identity(node: Node) -> Array:
    return _array(identity(node.value.combine, node).value, node.type)


class _Run:
    """While a scan takes a step, its axis has that one position."""

    def __init__(
        self, inputs: Mapping[str, Any], sizes: Mapping[Axis, int], arithmetic: Arithmetic
    ) -> None:
        self.inputs, self.sizes, self.arithmetic = inputs, sizes, arithmetic
        self.known: dict[Node, Array] = {}
        self.states: dict[Node, list[list[Array]]] = {}  # of a scan: at its start, and each step
        self.steps: dict[Axis, int] = {}

    def compute(self, nodes: Iterable[Node]) -> None:
        special = {REDUCE: self.reduce, SUBSCRIPT: self.subscript, ARGSORT: self.argsort}
        special |= dict.fromkeys((BEFORE, AFTER, LAST), self.state)
        special |= dict.fromkeys((CONST, READ, ARANGE), self.leaf)
        for node in nodes:
            if node.op == SCAN:
                self.scan(node)
            else:
                self.known[node] = np.asarray(special.get(node.op, self.elementwise)(node))

    def size(self, axis: Axis) -> int:
        name = axis.rstrip("'")
        return int(name) if name.isdecimal() else self.sizes[name]

    def shape(self, axes: Iterable[Axis], whole: Collection[Axis] = ()) -> list[int]:
        return [1 if a in self.steps and a not in whole else self.size(a) for a in axes]

    def aligned(self, node: Node, axes: Sequence[Axis], whole: Collection[Axis] = ()) -> Array:
        """Its array over `axes`, at the present step of each scan but those along `whole`."""
        array = arranged(self.known[node], sorted(node.axes), axes)
        for dim, axis in enumerate(axes):
            if axis in self.steps and axis not in whole and array.shape[dim] > 1:
                array = array.take([self.steps[axis]], dim)
        return array

    def spread(self, node: Node, axes: Sequence[Axis], whole: Collection[Axis] = ()) -> Array:
        array, shape = self.aligned(node, axes, whole), self.shape(axes, whole)
        return array if list(array.shape) == shape else np.broadcast_to(array, shape)

    def leaf(self, node: Node) -> Array:
        if node.op == ARANGE:
            return self.arithmetic.lift(np.arange(self.size(node.value), dtype=np.int64))
        if node.op == CONST:
            return self.arithmetic.lift(_array(node.value, node.type))
        array = self.arithmetic.lift(np.asarray(self.inputs[node.value]))
        if node.type.kind != "string":
            array = self.arithmetic.cast(array, np.dtype(node.type.name))
        return array if array.ndim else array.reshape([1] * len(node.axes))

    def elementwise(self, node: Node) -> Array:
        args = [self.aligned(arg, sorted(node.axes)) for arg in node.args]
        if node.op == SELECT:
            return self.arithmetic.select(*args)
        return self.arithmetic.apply(node, args)

    def reduce(self, node: Node) -> Array:
        term, mask, *_ = node.args
        over, into = node.value.over, node.value.into
        kept = sorted(axes_of(node.args).difference(over))
        axes = [*kept, *over]
        shape = (math.prod(self.shape(kept)), math.prod(self.shape(over)))
        nothing = self.arithmetic.lift(_identity(node))
        terms = self.aligned(term, axes)
        if not mask.is_const(True):
            terms = self.arithmetic.select(self.aligned(mask, axes), terms, nothing)
        rows = np.broadcast_to(terms, self.shape(axes)).reshape(shape)
        if not into:
            return self.arithmetic.reduce(node, rows).reshape(self.shape(kept))

        is_kept, is_doubtful = self.arithmetic.decided(self.spread(mask, axes))
        is_kept, is_doubtful = (is_kept | is_doubtful).reshape(shape), np.zeros(shape, bool)
        slots, is_inside = np.arange(shape[0])[:, None], is_kept
        for axis, position in positions_of(node).items():
            at, doubt = self.arithmetic.decided(self.spread(position, axes).reshape(shape))
            is_inside = is_inside & (at >= 0) & (at < self.size(axis))
            slots, is_doubtful = slots * self.size(axis) + at, is_doubtful | (doubt & is_kept)
        bins = math.prod(self.shape(into))
        rows = _grouped(rows[is_inside], slots[is_inside], shape[0] * bins, nothing)
        result = self.arithmetic.reduce(node, rows).reshape(shape[0], bins)
        result = self.arithmetic.doubted(result, np.any(is_doubtful, -1, keepdims=True))
        own = [*kept, *into]
        return arranged(result.reshape(self.shape(own)), own, sorted(own))

    def subscript(self, node: Node) -> Array:
        source, positions, axes = node.args[0], positions_of(node), sorted(node.axes)
        own = sorted(source.axes)
        array = self.spread(source, own, positions)
        if not array.size:
            return np.zeros(self.shape(axes), array.dtype)
        index: list[Any] = []
        is_doubtful = np.zeros((), bool)
        for axis, size in zip(own, array.shape, strict=True):
            if axis in positions:
                at, doubt = self.arithmetic.decided(self.aligned(positions[axis], axes))
                index.append(np.clip(at, 0, size - 1))
                is_doubtful = is_doubtful | doubt
            else:
                index.append(arranged(np.arange(size), [axis], axes))
        picked = np.broadcast_to(array[(*index, ...)], self.shape(axes))
        return self.arithmetic.doubted(picked, is_doubtful)

    def argsort(self, node: Node) -> Array:
        axis, result = node.value
        kept = sorted(node.args[0].axes - {axis})
        order = self.arithmetic.argsort(self.spread(node.args[0], [*kept, axis]))
        ranks = np.zeros(self.shape([*kept, result]), order.dtype)
        ranks[..., : order.shape[-1]] = order[..., : ranks.shape[-1]]
        return arranged(ranks, [*kept, result], sorted(node.axes))

    def scan(self, node: Node) -> None:
        axis, is_reversed, carries = node.value
        starts, nexts = node.args[: len(carries)], node.args[len(carries) :]
        body = [
            each
            for each in reachable(nexts, lambda each: each.carries.isdisjoint(carries))
            if each.op != CARRY and each.carries.intersection(carries)
            if each.carries <= node.carries.union(carries)
        ]

        def as_state(values: Sequence[Node]) -> list[Array]:
            return [self.spread(v, sorted(c.axes)) for v, c in zip(values, carries, strict=True)]

        self.steps[axis] = 0
        states = [as_state(starts)]
        for step in range(self.size(axis))[:: -1 if is_reversed else 1]:
            self.steps[axis] = step
            self.known.update(zip(carries, states[-1], strict=True))
            self.compute(body)
            states.append(as_state(nexts))
        del self.steps[axis]
        self.states[node] = states

    def state(self, node: Node) -> Array:
        axis, is_reversed, carries = node.args[0].value
        dim = sorted(carries[node.value].axes).index(axis)
        states: list[Array] = [each[node.value] for each in self.states[node.args[0]]]
        if node.op == LAST:
            return states[-1].squeeze(dim)
        steps = np.arange(len(states) - 1) + (node.op == AFTER)
        return np.concatenate(states, dim).take(steps[:: -1 if is_reversed else 1], dim)


def _grouped(terms: Array, slots: Array, count: int, nothing: Array) -> Array:
    """A row for each slot, with its terms in their order, and then `nothing`."""
    order = np.argsort(slots, kind="stable")
    slots = slots[order]
    ranks = np.arange(len(slots)) - np.searchsorted(slots, slots)
    rows = np.full((count, ranks.max(initial=-1) + 1), nothing)
    rows[slots, ranks] = terms[order]
    return rows
