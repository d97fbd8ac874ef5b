"""What the built-in optimizers share, in every framework. A name has one meaning in all of them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from math import sqrt
from typing import Any, TypedDict

import numpy as np

from ...core import Scope
from ...core.dtypes import DType, compute_dtype
from .building import Scalar, at_least
from .optimizer import Iteration
from .rule import Rule
from .rule_optimizer import Prepared, RuleOptimizer
from .schedules import ScheduleLike

BOUNDS = {
    **dict.fromkeys(["learning_rate", "lr"], "at least 0, but for rounding"),
    **dict.fromkeys(["momentum", "weight_decay", "lr_decay"], "at least 0"),
    **dict.fromkeys(["epsilon", "eps", "epsilon1", "epsilon2"], "at least 0"),
    **dict.fromkeys(["initial_accumulator_value", "l1", "l2", "l2_shrinkage"], "at least 0"),
    **dict.fromkeys(["beta1", "beta2", "decay_rate"], "at least 0 and below 1"),
    **dict.fromkeys(["learning_rate_power", "lr_power"], "at most 0"),
    "rho": "from 0 to 1",
    "clipping_threshold": "above 0",
}


class Common(TypedDict, total=False):
    """The keywords that every built-in optimizer takes."""

    decay: ScheduleLike | None
    lazy: bool
    use_locking: bool
    ignore_duplicate_sparse_indices: bool
    name: str | None


class BuiltInRule(Rule):
    """A rule that is told what the variable's dtype cannot hold."""

    def arguments(self, scope: Scope, values: Mapping[str, Any], dtype: DType) -> dict[str, Any]:
        arguments = super().arguments(scope, values, dtype)
        if "epsilon" in arguments:  # with 0, a gradient of 0 would give NaN
            arguments["epsilon"] = at_least(scope, arguments["epsilon"], _least_epsilon(dtype))
        if values.get("constant_rate") and compute_dtype(dtype) != dtype:
            # A little over the relative error of a stored weight.
            arguments["rounding"] = 0.6 * float(np.spacing(dtype.type(1)))
        return arguments


class BuiltInOptimizer(RuleOptimizer):
    """Keeps its hyper-parameters within `BOUNDS`."""

    _bounds = BOUNDS

    def _rate(self, step: Prepared, iteration: Iteration) -> Scalar:
        """A schedule may end a rounding error below zero, or be run past its end."""
        return at_least(step.scope, super()._rate(step, iteration), 0)


@cache
def _least_epsilon(dtype: DType) -> float:
    """The size of gradient whose square is flushed to zero."""
    return sqrt(np.finfo(compute_dtype(dtype)).tiny)
