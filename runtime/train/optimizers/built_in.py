"""What the built-in optimizers share, in every framework. A name has one meaning in all of them."""

from __future__ import annotations

from typing import TypedDict

from .building import Scalar, at_least
from .optimizer import Iteration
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


class BuiltInOptimizer(RuleOptimizer):
    """Keeps its hyper-parameters within `BOUNDS`."""

    _bounds = BOUNDS
    _is_guarded = True

    def _rate(self, step: Prepared, iteration: Iteration) -> Scalar:
        """A schedule may end a rounding error below zero, or be run past its end."""
        return at_least(step.scope, super()._rate(step, iteration), 0)
