"""How an op's results depend on the batch, when each of several workers has a part of that.

Its facts say which axes it keeps apart, and its shape rule where each goes: the examples' axis is
the one whose size is a length. Any op that nothing vouches for mixes the examples.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import Enum
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..core import Dim, Operation, OpwrightError, TensorInfo
from ..core.graph import info_of
from ..core.inference import infer_outputs
from ..core.operand import grouped_inputs
from ..core.operation import map_tensors, spans
from ..core.shapes import MAX_RANK, Dims, names_in, with_symbols
from ..transforms.autodiff.backward import shape_only_inputs
from ..transforms.autodiff.paths import is_float
from .batches import BatchSizes, MixingError


class Dependence(Enum):
    FIXED = "not at all"
    SIZES = "it is integers, of which some are lengths"
    EXAMPLES = "one process would have the workers' tensors joined along one axis"
    DISTINCT = "it has a row for each distinct value, which other batches may have too"
    PLACES = "for each example it has the number of such a row"
    OFFSETS = "it is evenly spaced positions, up to a length"
    SUM = "it is a sum over the examples"
    MEAN = "it is a mean over them"
    OF_TOTALS = "by way of sums and means alone"
    MIXED = "in any other way, or in one that is not known"


FIXED, SIZES, EXAMPLES, DISTINCT, PLACES, OFFSETS, SUM, MEAN, OF_TOTALS, MIXED = Dependence
_TOTALS = {SUM, MEAN, OF_TOTALS}
_POSITION = Dim.unknown()
_NAMES = Dim("other // 2"), Dim("examples")  # one that rounds may still meet a number


class Tracked(NamedTuple):
    """What is known of a tensor."""

    dependence: Dependence
    info: TensorInfo
    axis: int = 0  # that of the examples
    # Of a total, the output that it is taken over; of places, the length of their rows; of offsets,
    # the one at `_POSITION`; and if mixed, the node that first did that.
    source: Any = None
    is_squeezed: bool = False  # by an op that would take this axis from a batch of one

    @property
    def shape(self) -> Dims:
        return _shape(self.info)

    @property
    def length(self) -> Any:
        return self.shape[self.axis]


def as_rows(info: TensorInfo, sizes: BatchSizes) -> Tracked:
    axis = sizes.axis(info.shape)
    sizes.lengths.add(length := _shape(info)[axis])
    return Tracked(EXAMPLES if sizes.distinct.isdisjoint(length.names) else DISTINCT, info, axis)


def results_of(node: Operation, inputs: list[Tracked], sizes: BatchSizes) -> list[Tracked]:
    call = _Application(node, inputs, sizes)
    causes = [x.source for x in call.batched.values() if x.dependence is MIXED]
    try:
        if not causes:
            return call.results()
    except (MixingError, OpwrightError):  # a run reports shapes that do not fit
        causes = [node]
    dependence = MIXED if call.batched else FIXED
    return [Tracked(dependence, info_of(y), source=causes[0]) for y in node.outputs]


def _require(holds: object) -> None:
    if not holds:
        raise MixingError


class _Application:
    """Inputs go by their positions. Each method raises `MixingError` where it cannot vouch."""

    def __init__(self, node: Operation, inputs: list[Tracked], sizes: BatchSizes) -> None:
        self.node, self.op_def, self.facts = node, node.op_def, node.op_def.facts
        self.inputs, self.sizes = inputs, sizes
        self.args = [arg for arg, span in spans(self.op_def.inputs, node.attrs) for _ in span]
        self.at: dict[str | None, int] = {arg.name: at for at, arg in enumerate(self.args)}
        names = shape_only_inputs(self.op_def, node.attrs)
        self.unread = {at for at, arg in enumerate(self.args) if arg.name in names}
        # A total's shape, unlike its value, is the same for any batch.
        self.batched = {
            at: x
            for at, x in enumerate(inputs)
            if x.dependence is not FIXED and not (at in self.unread and x.dependence in _TOTALS)
        }

    def results(self) -> list[Tracked]:
        facts, found = self.facts, {x.dependence for x in self.batched.values()}
        is_arithmetic = found == {SIZES} and any(arg.value_function for arg in self.op_def.outputs)
        given = {at: _as_sizes(x.info) for at, x in enumerate(self.inputs) if is_arithmetic}
        results = self.infer(given)
        if all(y.has_sizes and None not in _elements(y) for y in results):
            return [Tracked(SIZES if self.sizes.axes(_elements(y)) else FIXED, y) for y in results]
        if found <= _TOTALS:
            return [Tracked(OF_TOTALS if found else FIXED, y) for y in results]
        _require(found.isdisjoint(_TOTALS))
        if facts.counts or found == {OFFSETS}:
            return [self.offsets(results)]
        if facts.copies and not self.op_def.can_split("..."):
            return [self.reshaped(self.at[facts.copies], results[0])]
        if PLACES in found:
            self.look_up_places()
        if facts.offsets:
            return [self.pooled(self.at[facts.offsets], results[0])]
        if facts.filters or (facts.distinct and not facts.scatters):
            return self.picked(self.at[facts.filters or facts.distinct], results)
        return self.along_one_axis()

    def infer(self, given: dict[int, TensorInfo]) -> tuple[TensorInfo, ...]:
        infos = (given.get(at, x.info) for at, x in enumerate(self.inputs))
        groups = map_tensors(lambda _: next(infos), grouped_inputs(self.node))
        return infer_outputs(self.op_def, groups, self.node.attrs)

    def with_length(self, length: Any, positions: Iterable[int]) -> tuple[TensorInfo, ...]:
        """The results, were this the length of these inputs."""
        given = {}
        for at in positions:
            x = self.inputs[at]
            own = _elements(x.info) if x.dependence is SIZES else list(x.shape)
            own[self.sizes.axis(own)] = length
            as_value = TensorInfo(x.info.dtype, x.info.shape, np.array(own, object))
            given[at] = as_value if x.dependence is SIZES else TensorInfo(x.info.dtype, tuple(own))
        return self.infer(given)

    def probe(self, results: Sequence[TensorInfo]) -> tuple[int, list[tuple[TensorInfo, ...]]]:
        """A number beyond all the sizes here, and the results with it as each input's length in turn.

        A symbol passes for any size, where the number does not: it fails or vanishes if the op sets
        the examples against another axis, as `x @ x` does.
        """
        if not self.op_def.dims:  # which may relate unknown sizes to each other
            self.infer({at: self.named(x.info) for at, x in enumerate(self.inputs)})
        shapes = (each.shape or () for each in (*results, *(x.info for x in self.inputs)))
        count = 1 + max([1, *(size for shape in shapes for size in shape if isinstance(size, int))])
        shaping = [n for n, x in self.batched.items() if n in self.unread or x.dependence is SIZES]
        return count, [self.with_length(count, {at, *shaping}) for at in self.batched]

    def named(self, info: TensorInfo) -> TensorInfo:
        """With one name for lengths and one for other unknown sizes, which then may not meet."""

        def name(size: Any) -> Any:
            return _NAMES[bool(self.sizes.axes([size]))] if isinstance(size, Dim) else size

        value = np.vectorize(name, [object])(info.value) if info.has_sizes else info.value
        return TensorInfo(info.dtype, info.shape and tuple(map(name, info.shape)), value)

    def along_one_axis(self) -> list[Tracked]:
        """The examples of all the inputs must meet on an axis that is kept apart, or totalled."""
        names, places, lengths = zip(*map(self.declared_axis, self.batched), strict=True)
        _require(set(names).isdisjoint(self.op_def.surrogate_axes))
        results = self.with_length(lengths[0], self.batched)
        count, probes = self.probe(results)
        is_drawn = self.at.get(self.facts.draws) in self.batched and len(names) == 1
        is_apart = all(map(self.op_def.can_split, names)) or (
            is_drawn and self.sizes.is_fed(*lengths)
        )
        if is_apart and count in (probes[0][0].shape or ()):
            found = [
                self.kept(lengths[0], count, *each) for each in zip(results, *probes, strict=True)
            ]
        else:
            _require(len({*zip(names, places, strict=True)}) == 1)
            found = [self.total(names[0], y) for y in results]
        for length in lengths:
            self.sizes.equate(self.node, lengths[0], length, meet=True)
        return found

    def declared_axis(self, at: int) -> tuple[Any, int, Any]:
        """The name of an input's examples' axis, its place among those of "...", and its length."""
        x, arg = self.batched[at], self.args[at]
        if x.dependence is SIZES:
            _require(arg.name in (*self.facts.apart, self.facts.draws))
            return arg.name, 0, self.given_length(x.info)
        _require(x.dependence in (EXAMPLES, DISTINCT))
        declared = self.op_def.axes_of(arg)
        beyond = len(x.shape) - x.axis - len(declared)
        return declared[max(0, -beyond)], max(0, beyond), x.length

    def given_length(self, shape: TensorInfo) -> Any:
        """One that shapes a result must add up over the batches, and lie over no unknown size."""
        sizes, given = self.sizes, _elements(shape)
        length = given[axis := sizes.axis(given) - len(given)]
        _require(length in sizes.lengths or (length.is_polynomial and sizes.grows_by(length, 2)))
        _require(len(_shape(shape)) == 1)
        under = (size for x in self.inputs for size in x.shape[axis : axis + 1 or None])
        _require(all(isinstance(size, int) or sizes.axes([size]) for size in under))
        return length

    def kept(self, length: Any, count: int, y: TensorInfo, *probed: TensorInfo) -> Tracked:
        """Where a shape rule loses the symbol, as a user's does, the probe shows where it went."""
        is_squeezed = y.shape is None
        _require(self.facts.copies or not is_squeezed)
        if not self.sizes.axes(y.shape):
            y = TensorInfo(y.dtype, tuple(length if n == count else n for n in _shape(probed[0])))
        rows = as_rows(y, self.sizes)
        _require(rows.length == length and all(_shape(x)[rows.axis] == count for x in probed))
        return rows._replace(is_squeezed=is_squeezed)

    def total(self, axis: Any, y: TensorInfo) -> Tracked:
        at = min(self.batched)
        is_mean = axis in self.facts.averages and all(map(is_float, self.node.outputs))
        _require((is_mean or axis in self.facts.sums) and self.batched[at].dependence is EXAMPLES)
        _require(not self.sizes.axes(_shape(y)))
        # A size that only a run tells may be that of the examples.
        _require(names_in([y.shape]) <= names_in(x.info.shape for x in self.inputs))
        return Tracked(MEAN if is_mean else SUM, y, source=self.node.inputs[at])

    def reshaped(self, at: int, y: TensorInfo) -> Tracked:
        """The elements of each worker stay together if as many rows lie before their axis."""
        x, sizes, shape = self.inputs[at], self.sizes, _shape(y)
        _require(x.dependence in (EXAMPLES, DISTINCT, PLACES))
        before, after = self.node.inputs[at].shape, self.node.output(0).shape
        if x.axis == 0 and before and after and before[0] and after[0] and not after[0] % before[0]:
            # A fixed batch size, written out.
            shape = with_symbols((x.length * (after[0] // before[0]), *after[1:])) or ()
        # A ratio of lengths is the same for any batch.
        ratios = [axis for axis in sizes.axes(shape) if sizes.grows_by(shape[axis], 1)]
        kept = with_symbols(tuple(None if axis in ratios else n for axis, n in enumerate(shape)))
        rows = as_rows(TensorInfo(y.dtype, kept), sizes)
        _require(prod(x.shape[: x.axis]) == prod(rows.shape[: rows.axis]))
        if sizes.is_fed(*x.shape, *shape):
            sizes.equate(self.node, prod(x.shape), prod(shape))
        return Tracked(x.dependence, rows.info, rows.axis, x.source)

    def look_up_places(self) -> None:
        """Each example gets the row of its own value, whatever the other values are."""
        table, ids = (self.at.get(name, -1) for name in self.facts.looks_up[:2] or ("", ""))
        rows, places = self.batched.pop(table, None), self.inputs[ids]
        _require(rows and rows.dependence is DISTINCT and places.dependence is PLACES)
        _require(rows and rows.length == places.source)
        self.batched[ids] = places._replace(dependence=EXAMPLES)

    def picked(self, key: int, results: Sequence[TensorInfo]) -> list[Tracked]:
        """The input `key` decides which rows the results have."""
        _require(all((x.dependence, x.axis) == (EXAMPLES, 0) for x in self.batched.values()))
        _require(key in self.batched and all(y.shape for y in results) and self.probe(results))
        lengths = [
            self.sizes.picked[self.op_def, self.node.inputs[key], n] for n in range(len(results))
        ]
        rows = [
            TensorInfo(y.dtype, (n, *_shape(y)[1:])) for y, n in zip(results, lengths, strict=True)
        ]
        if self.facts.filters:
            return [as_rows(y, self.sizes) for y in rows]
        self.sizes.distinct.update(lengths[0].names)
        places = (
            as_rows(y, self.sizes)._replace(dependence=PLACES, source=lengths[0])
            for y in results[1:]
        )
        return [as_rows(rows[0], self.sizes), *places]

    def offsets(self, results: Sequence[TensorInfo]) -> Tracked:
        """What counts up to a length, or is computed from such a count, position by position."""
        _require(len(self.batched) == len(results) == 1 == len(results[0].shape or ()))
        ((at, x),) = self.batched.items()
        if self.facts.counts:
            start, step = (_scalar(self.inputs[self.at[name]].info) for name in self.facts.counts)
            _require(x.dependence is SIZES and isinstance(start, int) and isinstance(step, int))
            element = start + step * _POSITION
        else:
            one = TensorInfo(x.info.dtype, (), np.array(x.source, object))
            element = _scalar(self.infer({at: one})[0])
            _require(self.op_def.can_split("...") and isinstance(element, Dim))
        return Tracked(OFFSETS, results[0], self.sizes.axis(results[0].shape), element)

    def pooled(self, at: int, y: TensorInfo) -> Tracked:
        """Offsets are positions in the batch's own ids, or else cut all the ids into equal bags."""
        offsets, ids = self.inputs[at], [n for n in self.batched if n != at]
        _require(ids and offsets.dependence in (EXAMPLES, OFFSETS) and self.probe([y]))
        _require(all(self.batched[n].dependence is EXAMPLES and self.args[n].shape for n in ids))
        rows = as_rows(y, self.sizes)
        if offsets.dependence is OFFSETS:
            _require(isinstance(step := offsets.source // _POSITION, int))
            self.sizes.equate(self.node, self.inputs[ids[0]].length, rows.length * step)
        return rows


def _shape(info: TensorInfo) -> Dims:
    if info.shape is None:
        raise MixingError
    return info.shape


def _elements(info: TensorInfo) -> list[Any]:
    return [None] if info.value is None else info.value.ravel().tolist()


def _scalar(info: TensorInfo) -> Any:
    return elements[0] if len(elements := _elements(info)) == 1 else None


def _as_sizes(info: TensorInfo) -> TensorInfo:
    """With symbols for fixed integers that only a run tells, so that sizes made of them are known."""
    count = None if info.shape is None else prod(info.shape)
    if info.value is not None or not isinstance(count, int) or count > MAX_RANK:
        return info
    symbols = np.array([Dim.unknown() for _ in range(count)], object)
    return TensorInfo(info.dtype, info.shape, symbols.reshape(info.shape))
