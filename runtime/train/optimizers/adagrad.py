"""Optimizers that scale each weight's step by the size of its past gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Unpack

from ...core import Operand, Variable
from .building import Scalar, checked_scalar, keywords_of, require
from .built_in import BuiltInOptimizer, Common
from .optimizer import Iteration
from .rule import Rule
from .rule_optimizer import Prepared
from .schedules import FixedSchedule

_INITIAL = "initial_accumulator_value"
_ACCUMULATOR: dict[str, Any] = {"names": {"accum": "accumulator"}, "initial": {"accum": _INITIAL}}
_LEAST_FLOAT32 = 2.0**-126
ADAGRAD_WITH_EPSILON = Rule("ResourceApplyAdagradV2", **_ACCUMULATOR)


class AdaGrad(BuiltInOptimizer):
    """Divides each step by the root of the sum of the weight's squared gradients."""

    rule = Rule("ResourceApplyAdagrad", **_ACCUMULATOR)

    def __init__(
        self,
        learning_rate: Scalar = 0.01,
        initial_accumulator_value: Scalar = 1e-8,
        **common: Unpack[Common],
    ) -> None:
        start = checked_scalar(initial_accumulator_value, f"{type(self).__name__}: {_INITIAL}")
        given: dict[str, Any] = {_INITIAL: start}
        if isinstance(start, Operand) or start < _LEAST_FLOAT32:  # a divisor could be zero
            self.rule, given["epsilon"] = ADAGRAD_WITH_EPSILON, 0.0
        super().__init__(learning_rate, **given, **common)


class RowwiseAdaGrad(BuiltInOptimizer):
    """AdaGrad with one accumulator for each run along the last axis, or element of a vector."""

    rule = Rule("ResourceApplyRowwiseAdagrad", **_ACCUMULATOR)

    def __init__(
        self,
        learning_rate: Scalar = 0.01,
        initial_accumulator_value: Scalar = 0.0,
        epsilon: Scalar = 1e-8,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(**keywords_of(locals()))

    def _rules(self, variable: Variable[Any]) -> Sequence[Rule]:
        return (self.rule if len(variable.shape) > 1 else ADAGRAD_WITH_EPSILON,)


class AdaDelta(BuiltInOptimizer):
    """Scales the gradient by the ratio of recent steps to recent gradients."""

    rule = Rule("ResourceApplyAdadelta")

    def __init__(
        self,
        learning_rate: Scalar = 0.01,
        rho: Scalar = 0.95,
        epsilon: Scalar = 1e-8,
        **common: Unpack[Common],
    ) -> None:
        require(type(self).__name__, "above 0", epsilon=epsilon)  # it is the first step's square
        super().__init__(learning_rate, rho=rho, epsilon=epsilon, **common)


class RMSProp(BuiltInOptimizer):
    """Divides the gradient by its recent root mean square; if `centered`, standard deviation."""

    rule = Rule("ResourceApplyRMSProp", names={"ms": "rms", "mom": "momentum"}, initial={"ms": 1})
    _centered = Rule("ApplyGuardedCenteredRMSProp", names=rule.names, initial={"ms": 1})

    def __init__(
        self,
        learning_rate: Scalar = 0.01,
        rho: Scalar = 0.9,
        momentum: Scalar = 0.0,
        epsilon: Scalar = 1e-10,
        centered: bool = False,
        **common: Unpack[Common],
    ) -> None:
        if centered:
            self.rule = self._centered
        super().__init__(learning_rate, rho=rho, momentum=momentum, epsilon=epsilon, **common)


class _Solver(BuiltInOptimizer):
    """Solves the weights from sums. It can tell its own weights only while the rate is constant."""

    def __init__(self, learning_rate: Scalar, **keywords: Any) -> None:
        super().__init__(learning_rate, **keywords)
        self._first_rate = self.hyperparameters["learning_rate"]

    def _computed_values(self, step: Prepared, iteration: Iteration) -> dict[str, Any]:
        rate = step.values["learning_rate"]
        may_vary = isinstance(rate, Operand) or not isinstance(self.decay, FixedSchedule)
        is_constant = not may_vary and rate == self._first_rate
        return super()._computed_values(step, iteration) | {"constant_rate": is_constant}


class AdaGradDA(_Solver):
    """Sets each weight from the sum of its gradients (dual averaging), with L1 and L2 penalties.

    The sums give the distance from where a weight started; without `warm_start`, from zero.
    """

    rule = Rule(
        "ApplyGuardedAdagradDA",
        initial={"gradient_squared_accumulator": _INITIAL},
        step="global_step",
    )

    def __init__(
        self,
        learning_rate: Scalar = 0.001,
        initial_accumulator_value: Scalar = 0.1,
        l1: Scalar = 0.0,
        l2: Scalar = 0.0,
        warm_start: bool = True,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(**keywords_of(locals()))


class Ftrl(_Solver):
    """Follows the regularised leader (FTRL-Proximal), which leaves many weights exactly zero.

    It continues from the weights as they are. Without `warm_start` it solves them from its own
    sums, as TensorFlow does, and so forgets the values that they started with.
    """

    rule = Rule(
        "ApplyGuardedFtrl",
        names={
            "accum": "gradient_accumulator",
            "linear": "linear_accumulator",
            "lr_power": "learning_rate_power",
        },
        initial={"accum": _INITIAL},
    )

    def __init__(
        self,
        learning_rate: Scalar = 0.001,
        learning_rate_power: Scalar = -0.5,
        initial_accumulator_value: Scalar = 0.1,
        l1: Scalar = 0.0,
        l2: Scalar = 0.0,
        l2_shrinkage: Scalar = 0.0,
        warm_start: bool = True,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(**keywords_of(locals()))
