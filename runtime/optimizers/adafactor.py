"""Adafactor, whose state for a matrix is one row and one column."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import Any, Unpack

from ..core import InvalidArgumentError, Scope, Variable
from ..core.dtypes import compute_dtype
from ..core.operand import build
from ..variables.initializers import Zeros
from .building import Scalar, at_least, checked_scalar, may_be_nonzero, require
from .optimizer import Iteration
from .rule import Rule
from .rule_optimizer import BuiltInOptimizer, Common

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
        self._by_schedule = rates.keys() - given.keys()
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

    def _rules(self, variable: Variable[Any] | None) -> Sequence[Rule]:
        if variable is None:
            return (self.rule,)
        return (_RULES[bool(self.factored) and len(variable.shape) > 1, self._has_momentum],)

    def _supplied(self) -> set[str]:
        return self._by_schedule

    def _create_slots_of(self, variable: Variable[Any]) -> None:
        shape, dtype = variable.shape, compute_dtype(variable.dtype)
        shapes = {"vr": shape[:-1], "vc": shape[:-2] + shape[-1:], "v": shape, "m": shape}
        for name in self._rules(variable)[0].slots:
            self._get_or_create_slot(name, variable, dtype, Zeros(), shapes[name], self.name)

    def _step_values(self, scope: Scope, iteration: Iteration) -> dict[str, Any]:
        values = super()._step_values(scope, iteration)
        values["epsilon1"] = at_least(scope, values["epsilon1"], _LEAST_EPSILON1)
        if not self._by_schedule:
            return values
        if iteration is None:
            raise InvalidArgumentError(
                f"{self.name} needs an `iteration` for its default {sorted(self._by_schedule)}"
            )
        relative = values["multiply_by_parameter_scale"]
        rates = build(scope, "AdafactorSchedule", iteration, multiply_by_parameter_scale=relative)
        return {"learning_rate": rates.lr, "decay_rate": rates.decay_rate} | values
