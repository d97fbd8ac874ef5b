"""Adafactor's step from plain ops, for a variable in parts. Only sums leave their shards."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any

from ...core import Op, Scope, Variable
from ...core.dtypes import compute_dtype
from ...core.operand import build
from .building import FLOAT64, cast, sub_scope


class ComposedStep:
    """Builds what `ApplyAdafactor` and its relatives do to the whole. `parts` are in order.

    `slots` has a `v` and an `m` for each part, but one `vr` and one `vc` for all.
    """

    def __init__(
        self,
        scope: Scope,
        parts: Sequence[Variable[Any]],
        slots: Mapping[str, Sequence[Variable[Any]]],
        values: Mapping[str, Any],
    ) -> None:
        info = parts[0].partition_info
        assert info is not None and info.split_axis is not None
        self._shape, self._axis = info.full_shape, info.split_axis
        self._scope = sub_scope(scope, "Whole", parts[0])
        self._scopes = [sub_scope(scope, part.name, part) for part in parts]
        self._parts, self._slots, self._values = parts, slots, values
        self._dtype = compute_dtype(parts[0].dtype)
        self._updates: list[Op] = []

    def build(self, gradients: Sequence[Any]) -> list[Op]:
        """The updates, given each part's dense gradient in the dtype of the slots."""
        with self._scope:
            steps = self._normalised(gradients)
            rate = cast(self._scope, self._rate(steps), self._dtype)
            steps = self._each(lambda step: step * rate, steps)
            if "m" in self._slots:
                steps = self._each(self._mixer("beta1"), self._slots["m"], steps)
            return self._updates + self._each(partial(self._op, "AssignSub"), self._parts, steps)

    def _normalised(self, gradients: Sequence[Any]) -> list[Any]:
        epsilon, mix = self._scalar("epsilon1", self._dtype), self._mixer("decay_rate")
        squares = self._each(lambda g: g * g + epsilon, gradients)
        if "v" in self._slots:
            moments = self._each(mix, self._slots["v"], squares)
            return self._each(lambda g, v: g * self._op("Rsqrt", v), gradients, moments)
        last = len(self._shape) - 1
        vr = mix(self._slots["vr"][0], self._mean(squares, last))
        vc = mix(self._slots["vc"][0], self._mean(squares, last - 1))
        by_row = self._op("Sqrt", self._op("Mean", vr, -1, keep_dims=True)) * self._op("Rsqrt", vr)
        factors = self._shares(by_row, last), self._shares(self._op("Rsqrt", vc), last - 1)
        return self._each(lambda g, row, column: g * row * column, gradients, *factors)

    def _rate(self, steps: Sequence[Any]) -> Any:
        excess = self._root_mean_square(steps) / self._scalar("clipping_threshold")
        rate = self._scalar("learning_rate") / self._op("Maximum", excess, 1.0)
        if not self._values["multiply_by_parameter_scale"]:
            return rate
        scale = self._root_mean_square(self._parts)
        return rate * self._op("Maximum", scale, self._scalar("epsilon2"))

    def _mixer(self, decay_name: str) -> Callable[[Variable[Any], Any], Any]:
        """A function that moves a slot towards a value, and gives the result."""
        decay = self._scalar(decay_name, self._dtype)

        def mix(slot: Variable[Any], latest: Any) -> Any:
            mixed = slot * decay + latest * (1 - decay)
            self._updates.append(self._op("Assign", slot, mixed))
            return mixed

        return mix

    def _mean(self, blocks: Sequence[Any], axis: int) -> Any:
        sums = self._each(lambda block: self._op("Sum", block, axis), blocks)
        if axis == self._axis:
            return self._op("AddN", sums) / self._shape[axis]
        return self._op("ConcatV2", sums, self._axis - (self._axis > axis)) / self._shape[axis]

    def _shares(self, factors: Any, lacking: int) -> Sequence[Any]:
        """What each part takes of `factors`, which have all the axes but one."""
        factors = self._op("ExpandDims", factors, lacking)
        if lacking == self._axis:
            return [factors] * len(self._parts)
        sizes = [part.shape[self._axis] for part in self._parts]
        return list(self._op("SplitV", factors, sizes, self._axis, num_split=len(sizes)))

    def _root_mean_square(self, blocks: Sequence[Any]) -> Any:
        squares = self._each(lambda block: self._op("SquaredNorm", block), blocks)
        return self._op("Sqrt", self._op("AddN", squares) / max(prod(self._shape), 1))

    def _each(self, function: Callable[..., Any], *columns: Sequence[Any]) -> list[Any]:
        """`function` of each part's entries, built beside that part."""
        results = []
        for scope, *entries in zip(self._scopes, *columns, strict=True):
            with scope:
                results.append(function(*entries))
        return results

    def _scalar(self, name: str, dtype: Any = FLOAT64) -> Any:
        return cast(self._scope, self._values[name], dtype)

    def _op(self, op_type: str, *inputs: object, **attrs: Any) -> Any:
        return build(self._scope.env.current_scope, op_type, *inputs, **attrs)
