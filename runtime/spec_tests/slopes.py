"""Finite differences that know how far they can be trusted."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from ...generator.ir.dtypes import DTYPES
from ...generator.ir.evaluate import Arithmetic, Array
from ...generator.ir.nodes import READ, SCAN, Node
from ...generator.ir.primitives import ROUNDINGS
from ...generator.loops.schedule import needs_whole_rows
from ...generator.lower.evaluate import RefusedError, evaluate
from ...generator.spec.model import LEADING
from .calls import Call, Tensors, finite_sizes, float_outputs, is_float

_MAX_SWEEPS = 6
_FINE = 3 / 64  # of a step; no power of two, so that it falls out of time with the other steps
_SAMPLES = (-2, -1, _FINE, 1, 2)
_TINY = 2.0**-7  # a smaller value gets a step in proportion, lest that leave its branch
_SATURATING = {"exp", "expm1", "tanh", "sigmoid", "softplus", "erf", "erfc", "exp2"}
_LARGE = 4  # products of smaller numbers do not saturate them


class Estimate(NamedTuple):
    slope: Any
    tolerance: Any  # infinite where nothing can be said

    def admits(self, got: Any) -> Any:
        with np.errstate(invalid="ignore"):
            return np.isinf(self.tolerance) | (np.abs(got - self.slope) <= self.tolerance)


class Held(Arithmetic):
    """Finite differences as gradients see a kernel.

    `stop_gradient` keeps its value of the first call. A cast to 16 bits errs as it did then, so
    that its slope is 1.
    """

    def __init__(self) -> None:
        self.held: dict[int, Array] = {}
        self.turns = count()  # every call meets these nodes in the same order, in loops too

    def apply(self, node: Node, args: Sequence[Array]) -> Array:
        result = super().apply(node, args)
        if node.op == "stop_gradient":
            return self.held.setdefault(next(self.turns), result)
        if node.op in ROUNDINGS:
            error = self.held.setdefault(next(self.turns), result - args[0])
            return np.asarray(args[0] + error, result.dtype)
        return result

    def outputs(self, call: Call) -> Tensors:
        self.turns = count()
        try:
            found = evaluate(call.subject.family, call.subject.op, call.inputs, call.attrs, self)
        except RefusedError:
            return {}
        return {name: value for name, value in found.items() if is_float(value)}


def _float_nodes_after(name: str, call: Call) -> set[Node]:
    """Those of a kernel that may depend on its input `name`."""
    program = call.subject.family.program
    found: set[Node] = set()
    if program:
        types = {arg.type: call.inputs[arg.name].dtype.name for arg in call.args} | {**call.attrs}
        instance = program.instance_for({k: DTYPES[types[k]] for k in program.signature.type_attrs})
        for node in instance.nodes:
            is_after = (node.op, node.value) == (READ, name) or not found.isdisjoint(node.args)
            if (is_after or node.carries) and (node.type.kind == "float" or node.op == SCAN):
                found.add(node)
    return {node for node in found if node.op != SCAN}


class Slopes:
    """Of the seeded sum of a call's outputs, along the elements of one input.

    The leading axes that this input shares with the outputs divide it into rows.
    """

    def __init__(self, call: Call, label: str, outputs: Tensors, seeds: Tensors) -> None:
        self.call, self.label, self.seeds = call, label, seeds
        self.program = call.subject.family.program
        self.is_nest = bool(self.program and self.program.is_nest)
        self.path = _float_nodes_after(label, call)
        holds = any(node.op in (*ROUNDINGS, "stop_gradient") for node in self.path)
        self.run = Held().outputs if holds else float_outputs
        self.outputs = self.run(call) if holds else outputs
        self.array = array = call.tensors[label]
        dtypes = [DTYPES[each.dtype.name] for each in (array, *outputs.values())]
        precision = min(dtype.precision for dtype in (*dtypes, *(n.type for n in self.path)))
        self.eps = 2.0**-precision
        rows = self._row_shape()
        self.values = array.reshape(math.prod(rows), -1)
        size = finite_sizes(self.values)
        size = np.where((size < _TINY) & (size > 0), size, np.maximum(size, 1))
        self.steps = np.ldexp(1.0, np.frexp(size)[1] - 1 - precision // 4)
        self.weights = np.sum([self._by_row(np.abs(seed)).sum(1) for seed in seeds.values()], 0)
        # A large input can swallow a small one's step, and leave no trace in the outputs.
        self.scales = np.ones(len(self.values))
        for other in map(finite_sizes, filter(is_float, call.tensors.values())):
            other = self._by_row(other) if other.shape[: len(rows)] == rows else other.ravel()
            self.scales = np.maximum(self.scales, other.max(-1, initial=0))

    def _row_shape(self) -> tuple[int, ...]:
        shape, outputs = self.array.shape, self.outputs.values()
        inputs = self.call.subject.op.signature.inputs
        if self.is_nest:  # whose positions may all interact
            rank = 0
        elif any(arg.name == self.label and arg.shape == (LEADING,) for arg in inputs):
            rank = len(shape)
        elif self.program and any(len(shape) < output.ndim for output in outputs):
            rank = 0  # it repeats along the leading axes
        else:
            has_rows = needs_whole_rows(self.program) if self.program else len(shape) > 1
            rank = len(shape[:-1]) if has_rows else len(shape)
        while any(output.shape[:rank] != shape[:rank] for output in outputs):
            rank -= 1
        return tuple(shape[:rank])

    def _by_row(self, array: Array) -> Array:
        return array.reshape(len(self.values), -1)

    def at_once(self, random: np.random.Generator) -> Estimate:
        """Moves an element of every row in each call. That is right if rows do not interact."""
        slopes, tolerances = np.zeros(self.values.shape), np.full(self.values.shape, np.inf)
        last = self.values.shape[1] - 1
        for column in [last, *random.permutation(last)][: _MAX_SWEEPS * (3 if self.is_nest else 1)]:
            # Unequal steps, so that a row's slope is not taken for its neighbour's.
            step = self.steps[:, column] * random.choice([1, -1, 0.5, -0.5], len(self.values))
            found = self._estimate(*self._changes(column, step, _SAMPLES), step, slice(None))
            slopes[:, column], tolerances[:, column] = found
        return Estimate(slopes.reshape(self.array.shape), tolerances.reshape(self.array.shape))

    def alone(self, flat: int, got: float) -> Estimate:
        """The slope along one element. It refutes `got` only if steps of several sizes do."""
        row, column = divmod(flat, self.values.shape[1])
        is_own = np.arange(len(self.values)) == row

        def changes(step: float, multiples: tuple[float, ...]) -> tuple[Array, Array]:
            totals, sizes = self._changes(column, step * is_own, multiples)
            moved = is_own | (np.nan_to_num(totals) != 0).any(0)
            return totals[:, moved].sum(1), sizes[:, moved].sum(1)

        step = self.steps[row, column]
        for size in (0.75 * step, step):
            found = self._estimate(*changes(size, _SAMPLES), size, row)
            if found.admits(got):
                return found
        saturates = not self.program or any(node.op in _SATURATING for node in self.path)
        if self.scales[row] < _LARGE or not saturates:
            return found
        # Rounding can flatten a formula, as it does 1 - sigmoid(36), but not over a long step.
        reach = step * self.eps**-0.25 * (1 / 32 if found.slope else 0.7)
        (down, up), _ = changes(reach, (-1, 1))
        secant = (float(up) - float(down)) / (2 * reach)
        is_confirmed = abs(secant - found.slope) < abs(secant - got) if found.slope else not secant
        return found if is_confirmed else found._replace(tolerance=np.inf)

    def _changes(
        self, column: int, step: Array, multiples: tuple[float, ...]
    ) -> tuple[Array, Array]:
        """For each multiple of `step` and each row: the change, and the size of its terms."""
        totals, sizes = np.zeros((2, len(multiples), len(self.values)))
        for k, multiple in enumerate(multiples):
            moved = self.values.copy()
            with np.errstate(all="ignore"):
                moved[:, column] += multiple * step
                replaced = {self.label: moved.reshape(self.array.shape)}
                outputs = self.run(self.call.mapped(replaced.get))
                for name, before in self.outputs.items():
                    if name not in outputs or outputs[name].shape != before.shape:
                        return totals + np.nan, sizes
                    after, seed = outputs[name].astype(np.float64), self.seeds[name]
                    after, change = np.where(seed != 0, (after, after - before), 0)
                    totals[k] += self._by_row(change * seed).sum(1)
                    sizes[k] += self._by_row(np.abs(after * seed)).sum(1)
        return totals, sizes

    def _estimate(self, totals: Array, sizes: Array, step: Any, rows: int | slice) -> Estimate:
        far_down, down, nudge, up, far_up = totals
        weight, loose = self.weights[rows], self.eps**0.25
        with np.errstate(all="ignore"):
            near, far = (up - down) / (2 * step), (far_up - far_down) / (4 * step)
            # Both terms vanish with the step where the op is smooth. At a kink, the second stays.
            doubt = abs(near - far) + abs((far_up + far_down - 4 * (up + down)) / step)
            # Evenly spaced samples of a sawtooth can lie on a line that is not its slope.
            stray = abs(nudge / (_FINE * step) - near - _FINE * (up + down) / (2 * step))
            rounding = 32 * self.eps / abs(step)
            noise = rounding * np.maximum(sizes.max(0), weight * self.scales[rows])
            # Over a vast step even a sine looks flat, so what counts as flat shrinks with it.
            flat = 0.01 * weight * np.minimum(1, loose / abs(step))
            is_sure = doubt <= loose * (abs(near) + flat) + rounding * sizes.max(0)
            is_sure &= (stray <= 4 * doubt + noise / _FINE) & (noise < 0.01 * (abs(near) + weight))
            return Estimate(near + (near - far) / 3, np.where(is_sure, 4 * doubt + noise, np.inf))
