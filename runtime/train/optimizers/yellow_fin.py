"""YellowFin: momentum descent that tunes itself."""

from __future__ import annotations

from math import prod
from typing import Any, Unpack

import numpy as np

from ...core import Op, Scope, Variable
from ...core.operand import build
from ...state.integers import as_count
from ...transforms.autodiff import IndexedSlices
from .building import FLOAT64, Gradient, Scalar, cast, checked_scalar, merged, sub_scope
from .built_in import BuiltInOptimizer, Common
from .descent import Momentum
from .optimizer import Iteration
from .rule_optimizer import Prepared, as_float64

_TUNED = ("learning_rate", "momentum")
_TUNER_STATE = (*_TUNED, "step", "curvature_window", "averages")  # as TuneYellowFin takes it


class YellowFin(BuiltInOptimizer):
    """Momentum descent that retunes its rate and momentum after each update but the first.

    `learning_rate` and `momentum` are where they start. `beta` is the decay of every average.
    """

    rule = Momentum.rule

    def __init__(
        self,
        learning_rate: Scalar = 1.0,
        momentum: Scalar = 0.0,
        beta: Scalar = 0.999,
        curvature_window_width: int = 20,
        zero_debias: bool = True,
        sparsity_debias: bool = True,
        use_nesterov: bool = False,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(learning_rate, momentum=momentum, use_nesterov=use_nesterov, **common)
        self.beta = checked_scalar(beta, f"{self.name}: beta", "at least 0 and below 1")
        self.curvature_window_width = as_count(curvature_window_width, "curvature_window_width", 1)
        self.zero_debias = zero_debias
        self.sparsity_debias = sparsity_debias

    def _create_slots_of(self, variable: Variable[Any]) -> None:
        super()._create_slots_of(variable)
        self._zeros_slot("gradient_average", variable, self.name)

    def _shared_state(self, scope: Scope) -> dict[str, object]:
        tuned = [as_float64(scope, self.hyperparameters[name]) for name in _TUNED]
        zeros = [np.array(0, np.int64), np.zeros(self.curvature_window_width), np.zeros(6)]
        return dict(zip(_TUNER_STATE, tuned + zeros, strict=True))

    def _computed_values(self, step: Prepared, iteration: Iteration) -> dict[str, Any]:
        return {name: step.state(name) for name in _TUNED}

    def _apply_rules(self, gradient: Gradient, variable: Variable[Any]) -> Op:
        # First, so that a gradient which the update refuses leaves the averages alone.
        update = super()._apply_rules(gradient, variable)
        scope, average = variable.env.current_scope, self._slots["gradient_average"][variable]
        beta = cast(scope, self.beta, average.dtype)
        if isinstance(gradient, IndexedSlices):
            gradient = merged(scope, gradient)
            values, rows = cast(scope, gradient.values, average.dtype), gradient.indices
            with scope:
                share = 1 - beta
                step = -share
            decayed = build(scope, "ApplyWeightDecay", average, 1, share)
            mixed = build(scope, "SparseApplyGradientDescent", decayed, step, values, rows)
        else:
            values = cast(scope, gradient, average.dtype)
            mixed = build(scope, "ApplyMovingAverage", average, values, beta)
        self._prepared(variable.env).gathered[variable] = (
            build(scope, "SquaredNorm", values),
            build(scope, "SquaredNorm", mixed),
            build(scope, "CountNonzero", values),
        )
        return update

    def _advance(self, scope: Scope, step: Prepared) -> list[Op]:
        state = [step.state(name) for name in _TUNER_STATE]
        scope = sub_scope(scope, "Tune", state[0])
        tuning = build(
            scope,
            "TuneYellowFin",
            *state,
            *(build(scope, "AddN", each) for each in zip(*step.gathered.values(), strict=True)),
            cast(scope, self.beta, FLOAT64),
            size=max(sum(prod(variable.shape) for variable in step.gathered), 1),
            zero_debias=self.zero_debias,
            sparsity_debias=self.sparsity_debias,
            use_locking=True,
        )
        return [tuning]
