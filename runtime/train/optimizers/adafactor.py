"""Adafactor, whose state for a matrix is one row and one column."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby
from math import inf, prod
from typing import Any, Unpack

from ...core import InvalidArgumentError, Op, PartitionInfo, Scope, Variable
from ...core.operand import build
from ...state.variables import create_variable
from ...state.variables.initializers import Zeros
from ...state.variables.partitioned import parts_of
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
from .built_in import BuiltInOptimizer, Common
from .optimizer import Iteration
from .rule import Rule, update_op
from .rule_optimizer import Prepared

_LEAST_EPSILON1 = 1e-30  # a float32 moment can hold a small share of it
# By whether the moments are factored, and whether there is momentum.
_RULES = {
    (True, False): Rule("ApplyAdafactor"),
    (True, True): Rule("ApplyAdafactorWithMomentum"),
    (False, False): Rule("ApplyUnfactoredAdafactor"),
    (False, True): Rule("ApplyUnfactoredAdafactorWithMomentum"),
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
        for parts in _by_table(parts_of(variables, self.name)):
            info = _split(parts[0])
            if info and sum(prod(part.shape) for part in parts) != prod(info.full_shape):
                raise InvalidArgumentError(
                    f"{self.name} scales its step by all of {info.full_name!r}, so every part needs"
                    f" a gradient, but only {[part.name for part in parts]} have one"
                )
        super().create_slots(variables)

    def _check_partitioning(self, variable: Variable[Any]) -> None:
        """Any will do: `ComposedStep` takes the place of the op."""

    def _create_slots_of(self, variable: Variable[Any]) -> None:
        if (info := _split(variable)) is None:
            return super()._create_slots_of(variable)
        (op,) = map(update_op, self._rules(variable))
        for name in op.slots:
            if name not in ("vr", "vc"):
                self._zeros_slot(name, variable, self.name)
            elif not any(info.offsets) and self._get_slot(name, variable) is None:
                # The first part keeps these for all, under the names that a whole variable gives.
                dtype, shape = op.describe_slot(
                    name, variable.dtype, info.full_shape, info.full_name
                )
                self._slots.setdefault(name, {})[variable] = create_variable(
                    variable.env.current_scope.colocate_with([variable]),
                    f"{info.full_name}/{self._name_in(variable.env)}/{name}",
                    dtype=dtype,
                    shape=shape,
                    initializer=Zeros(),
                )

    def _apply_rules(self, gradient: Gradient, variable: Variable[Any]) -> Op:
        scope = variable.env.current_scope
        dense = densified(scope, gradient, variable.shape)
        if _split(variable):  # its step waits for the gradients of the other parts
            self._prepared(variable.env).gathered[variable] = widened(scope, dense)
            return group(scope, [], "Deferred")
        return super()._apply_rules(dense, variable)

    def _advance(self, scope: Scope, step: Prepared) -> list[Op]:
        updates = []
        for parts in _by_table(step.gathered):
            slots = {
                name: [self._slots[name][part] for part in parts if part in self._slots[name]]
                for name in update_op(*self._rules(parts[0])).slots
            }
            whole = ComposedStep(scope, parts, slots, step.values)
            updates += whole.build([step.gathered[part] for part in parts])
        return updates

    def _computed_values(self, step: Prepared, iteration: Iteration) -> dict[str, Any]:
        values = {"epsilon1": at_least(step.scope, step.values["epsilon1"], _LEAST_EPSILON1)}
        if not self._supplied:
            return values
        if iteration is None:
            raise InvalidArgumentError(
                f"{self.name} needs an `iteration` for its default {sorted(self._supplied)}"
            )
        scope, relative = step.scope, step.values["multiply_by_parameter_scale"]
        rates = build(scope, "AdafactorSchedule", iteration, multiply_by_parameter_scale=relative)
        return {"learning_rate": rates.lr, "decay_rate": rates.decay_rate} | step.values | values


def _split(variable: Variable[Any]) -> PartitionInfo | None:
    """Where `variable` lies, if it is one of several parts."""
    info = variable.partition_info
    return None if info is None or info.split_axis is None else info


def _by_table(variables: Iterable[Variable[Any]]) -> list[list[Variable[Any]]]:
    """The parts among `variables`, in order, for each variable that they belong to."""
    places = {part: (info.full_name, info.offsets) for part in variables if (info := _split(part))}
    ordered = sorted(places, key=places.__getitem__)
    return [list(parts) for _, parts in groupby(ordered, key=lambda part: places[part][0])]
