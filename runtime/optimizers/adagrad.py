"""Optimizers that scale each weight's step by the size of its past gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Unpack

from ..core import Variable
from .building import Scalar, require
from .rule import Rule
from .rule_optimizer import BuiltInOptimizer, Common

_INITIAL = "initial_accumulator_value"


class AdaGrad(BuiltInOptimizer):
    """Divides each step by the root of the sum of the weight's squared gradients."""

    rule = Rule("ResourceApplyAdagrad", names={"accum": "accumulator"}, initial={"accum": _INITIAL})

    def __init__(
        self,
        learning_rate: Scalar = 0.01,
        initial_accumulator_value: Scalar = 1e-8,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(
            learning_rate, initial_accumulator_value=initial_accumulator_value, **common
        )


class RowwiseAdaGrad(BuiltInOptimizer):
    """AdaGrad with one accumulator for each run along the last axis, or element of a vector."""

    rule = Rule(
        "ResourceApplyRowwiseAdagrad", names={"accum": "accumulator"}, initial={"accum": _INITIAL}
    )
    _for_vectors = Rule("ResourceApplyAdagradV2", names={"accum": "accumulator"})

    def __init__(
        self,
        learning_rate: Scalar = 0.01,
        initial_accumulator_value: Scalar = 0.0,
        epsilon: Scalar = 1e-8,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(
            learning_rate,
            initial_accumulator_value=initial_accumulator_value,
            epsilon=epsilon,
            **common,
        )

    def _rules(self, variable: Variable[Any] | None) -> Sequence[Rule]:
        return (self.rule if variable is None or len(variable.shape) > 1 else self._for_vectors,)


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
        super().__init__(learning_rate, rho=rho, epsilon=epsilon, **common)


class RMSProp(BuiltInOptimizer):
    """Divides the gradient by its recent root mean square; if `centered`, standard deviation."""

    rule = Rule("ResourceApplyRMSProp", names={"ms": "rms", "mom": "momentum"}, initial={"ms": 1})
    _centered = Rule("ResourceApplyCenteredRMSProp", names=rule.names, initial={"ms": 1})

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


class AdaGradDA(BuiltInOptimizer):
    """Sets each weight from the sum of its gradients (dual averaging), with L1 and L2 penalties."""

    rule = Rule(
        "ResourceApplyAdagradDA",
        initial={"gradient_squared_accumulator": _INITIAL},
        step="global_step",
    )

    def __init__(
        self,
        learning_rate: Scalar = 0.001,
        initial_accumulator_value: Scalar = 0.1,
        l1: Scalar = 0.0,
        l2: Scalar = 0.0,
        **common: Unpack[Common],
    ) -> None:
        require(type(self).__name__, "above 0", initial_accumulator_value=initial_accumulator_value)
        super().__init__(
            learning_rate,
            initial_accumulator_value=initial_accumulator_value,
            l1=l1,
            l2=l2,
            **common,
        )


class Ftrl(BuiltInOptimizer):
    """Follows the regularised leader (FTRL-Proximal), which leaves many weights exactly zero.

    The rule solves each weight from its own sums, and so forgets the value that it started with.
    With `warm_start` it continues from that value.
    """

    rule = Rule(
        "ResourceApplyFtrlV2",
        names={
            "accum": "gradient_accumulator",
            "linear": "linear_accumulator",
            "lr_power": "learning_rate_power",
        },
        initial={"accum": _INITIAL},
    )
    _warm_start = Rule("ApplyFtrlWarmStart", names=rule.names)

    def __init__(
        self,
        learning_rate: Scalar = 0.001,
        learning_rate_power: Scalar = -0.5,
        initial_accumulator_value: Scalar = 0.1,
        l1: Scalar = 0.0,
        l2: Scalar = 0.0,
        l2_shrinkage: Scalar = 0.0,
        warm_start: bool = False,
        **common: Unpack[Common],
    ) -> None:
        require(type(self).__name__, "above 0", learning_rate=learning_rate)
        self.warm_start = warm_start
        super().__init__(
            learning_rate,
            learning_rate_power=learning_rate_power,
            initial_accumulator_value=initial_accumulator_value,
            l1=l1,
            l2=l2,
            l2_shrinkage=l2_shrinkage,
            **common,
        )

    def _rules(self, variable: Variable[Any] | None) -> Sequence[Rule]:
        return (self._warm_start, self.rule) if self.warm_start else (self.rule,)
