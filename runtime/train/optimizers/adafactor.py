"""Adafactor, whose state for a matrix is one row and one column."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from math import inf, prod
from typing import Any, Unpack

from ...core import InvalidArgumentError, Op, PartitionInfo, Scope, Variable
from ...core.dtypes import compute_dtype
from ...core.operand import build
from ...state.variables import create_variable
from ...state.variables.initializers import Zeros
from .adafactor_step import ComposedStep
from .building import (
    Gradient,
    Scalar,
    at_least,
    checked_scalar,
    densified,
    group,
    may_be_nonzero,
    require,
    widened,
)
from .built_in import BuiltInOptimizer, BuiltInRule, Common
from .optimizer import Iteration
from .pairs import parts_of
from .rule import Rule

_LEAST_EPSILON1 = 1e-30  # a float32 moment can hold a small share of it
# By whether the moments are factored, and whether there is momentum.
_RULES = {
    (True, False): BuiltInRule("ApplyAdafactor"),
    (True, True): BuiltInRule("ApplyAdafactorWithMomentum"),
    (False, False): BuiltInRule("ApplyUnfactoredAdafactor"),
    (False, True): BuiltInRule("ApplyUnfactoredAdafactorWithMomentum"),
}


class Adafactor(BuiltInOptimizer):
    """Divides the gradient by a root mean square that is kept by rows and columns.

    A `learning_rate` or `decay_rate` of None follows the published schedule, which needs
    `iteration`. A `clipping_threshold` of None never clips. Sparse gradients are made dense.
    """

    rule = _RULES[True, True]

    def __init__(
        self,
        learning_rate: Scalar | None = None,
        decay_rate: Scalar | None = None,
        multiply_by_parameter_scale: bool = True,
        beta1: Scalar = 0.0,
        clipping_threshold: Scalar | None = 1.0,
        factored: bool = True,
        epsilon1: Scalar = 1e-30,
        epsilon2: Scalar = 1e-3,
        **common: Unpack[Common],
    ) -> None:
        rates = {"learning_rate": learning_rate, "decay_rate": decay_rate}
        given = {name: rate for name, rate in rates.items() if rate is not None}
        self._supplied = rates.keys() - given.keys()
        self.factored = factored
        self._has_momentum = may_be_nonzero(checked_scalar(beta1, "Adafactor: beta1"))
        if multiply_by_parameter_scale:  # or weights that start at zero would stay there
            require(type(self).__name__, "above 0", epsilon2=epsilon2)
        common.setdefault("ignore_duplicate_sparse_indices", True)  # densifying sums them
        super().__init__(
            multiply_by_parameter_scale=multiply_by_parameter_scale,
            beta1=beta1,
            clipping_threshold=inf if clipping_threshold is None else clipping_threshold,
            epsilon1=epsilon1,
            epsilon2=epsilon2,
            **given,
            **common,
        )

    def _rules(self, variable: Variable[Any]) -> Sequence[Rule]:
        return (_RULES[bool(self.factored) and len(variable.shape) > 1, self._has_momentum],)

    def create_slots(self, variables: Sequence[Variable[Any]]) -> None:
        for info, parts in _by_table(parts_of(variables, self.name)):
            if sum(prod(part.shape) for part in parts) != prod(info.full_shape):
                raise InvalidArgumentError(
                    f"{self.name} scales its step by all of {info.full_name!r}, so every part needs"
                    f" a gradient, but only {[part.name for part in parts]} have one"
                )
        super().create_slots(variables)

    def _check_partitioning(self, variable: Variable[Any]) -> None:
        """Any will do: `ComposedStep` takes the place of the op."""

    def _create_slots_of(self, variable: Variable[Any]) -> None:
        info, dtype = _split(variable), compute_dtype(variable.dtype)
        shape = variable.shape if info is None else info.full_shape
        factored = {"vr": shape[:-1], "vc": shape[:-2] + shape[-1:]}
        for name in self._rules(variable)[0].slots:
            if name not in factored:
                self._zeros_slot(name, variable, self.name)
            elif info is None:
                self._get_or_create_slot(name, variable, dtype, Zeros(), factored[name], self.name)
            elif not any(info.offsets) and self._get_slot(name, variable) is None:
                # The first part keeps these for all, under the names that a whole variable gives.
                self._slots.setdefault(name, {})[variable] = create_variable(
                    variable.env.current_scope.colocate_with([variable]),
                    f"{info.full_name}/{self._name_in(variable.env)}/{name}",
                    dtype=dtype,
                    shape=factored[name],
                    initializer=Zeros(),
                )

    def _apply_rules(self, gradient: Gradient, variable: Variable[Any]) -> Op:
        scope, values = variable.env.current_scope, self._prepared(variable.env).values
        dense = densified(scope, gradient, variable.shape)
        if _split(variable):  # its step waits for the gradients of the other parts
            values["gradients of parts"][variable] = widened(scope, dense)
            return group(scope, [], "Deferred")
        return super()._apply_rules(dense, variable)

    def _advance(self, scope: Scope, values: Mapping[str, Any]) -> list[Op]:
        gradients, updates = values["gradients of parts"], []
        for _, parts in _by_table(gradients):
            slots = {
                name: [self._slots[name][part] for part in parts if part in self._slots[name]]
                for name in self._rules(parts[0])[0].slots
            }
            step = ComposedStep(scope, parts, slots, values)
            updates += step.build([gradients[part] for part in parts])
        return updates

    def _step_values(self, scope: Scope, iteration: Iteration) -> dict[str, Any]:
        values = super()._step_values(scope, iteration)
        values["gradients of parts"] = {}
        values["epsilon1"] = at_least(scope, values["epsilon1"], _LEAST_EPSILON1)
        if not self._supplied:
            return values
        if iteration is None:
            raise InvalidArgumentError(
                f"{self.name} needs an `iteration` for its default {sorted(self._supplied)}"
            )
        relative = values["multiply_by_parameter_scale"]
        rates = build(scope, "AdafactorSchedule", iteration, multiply_by_parameter_scale=relative)
        return {"learning_rate": rates.lr, "decay_rate": rates.decay_rate} | values


def _split(variable: Variable[Any]) -> PartitionInfo | None:
    """Where `variable` lies, if it is one of several parts."""
    info = variable.partition_info
    return None if info is None or info.split_axis is None else info


def _by_table(
    variables: Iterable[Variable[Any]],
) -> Iterator[tuple[PartitionInfo, list[Variable[Any]]]]:
    """The parts among `variables`, in order, for each variable that they belong to."""
    found = [(info, variable) for variable in variables if (info := _split(variable))]
    found.sort(key=lambda pair: (pair[0].full_name, pair[0].offsets))
    for _, pairs in groupby(found, key=lambda pair: pair[0].full_name):
        infos, parts = zip(*pairs, strict=True)
        yield infos[0], list(parts)
