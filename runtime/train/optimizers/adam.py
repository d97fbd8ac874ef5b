"""Adam and its relatives. Unless one is lazy, a sparse gradient moves every row."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from ...core import Op, Scope, Variable
from ...core.operand import build
from .building import FLOAT64, Scalar, cast, keywords_of, sub_scope
from .built_in import BuiltInOptimizer, Common
from .descent import DecayingOptimizer
from .optimizer import Iteration
from .rule import Rule, UpdateOp
from .rule_optimizer import Prepared


def _rule(op_type: str, *betas: str, names: Mapping[str, str] | None = None) -> Rule:
    powers = {f"{beta}_power": beta for beta in betas}
    return Rule(f"Resource{op_type}", names=names, powers=powers, idle=f"Idle{op_type}")


class Adam(DecayingOptimizer):
    """Steps against the mean of recent gradients, divided by their root mean square.

    Weight decay spares the variables whose names contain one of `exclude_from_weight_decay`, and
    the rows that a sparse gradient omits.
    """

    rule = _rule("ApplyAdam", "beta1", "beta2")

    def __init__(
        self,
        learning_rate: Scalar = 0.001,
        beta1: Scalar = 0.9,
        beta2: Scalar = 0.999,
        epsilon: Scalar = 1e-8,
        use_nesterov: bool = False,
        weight_decay: Scalar = 0.0,
        exclude_from_weight_decay: Iterable[str] = (),
        **common: Unpack[Common],
    ) -> None:
        super().__init__(**keywords_of(locals()))


class LazyAdam(Adam):
    """Adam, except that a sparse gradient touches only its own rows."""

    lazy = True


class Yogi(Adam):
    """Adam whose divisor changes by no more than the new gradient allows."""

    rule = _rule("ApplyYogi", "beta1", "beta2")


class _WithAdamDefaults(BuiltInOptimizer):
    def __init__(
        self,
        learning_rate: Scalar = 0.001,
        beta1: Scalar = 0.9,
        beta2: Scalar = 0.999,
        epsilon: Scalar = 1e-8,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(learning_rate, beta1=beta1, beta2=beta2, epsilon=epsilon, **common)


class AMSGrad(_WithAdamDefaults):
    """Adam whose divisor never falls."""

    rule = _rule("ApplyAdamWithAmsgrad", "beta1", "beta2", names={"vhat": "v_hat"})


class LazyAMSGrad(AMSGrad):
    """AMSGrad, except that a sparse gradient touches only its own rows."""

    lazy = True


class Adamax(BuiltInOptimizer):
    """Adam with the decaying peak of the gradient's magnitude for its divisor."""

    rule = _rule("ApplyAdaMax", "beta1")

    def __init__(
        self,
        learning_rate: Scalar = 0.001,
        beta1: Scalar = 0.9,
        beta2: Scalar = 0.999,
        epsilon: Scalar = 1e-7,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(learning_rate, beta1=beta1, beta2=beta2, epsilon=epsilon, **common)


class AdamW(DecayingOptimizer):
    """Adam with decoupled weight decay, as in PyTorch: every row shrinks, in the same pass."""

    rule = _rule("ApplyAdamW", "beta1", "beta2")

    def __init__(
        self,
        learning_rate: Scalar = 0.001,
        beta1: Scalar = 0.9,
        beta2: Scalar = 0.999,
        epsilon: Scalar = 1e-8,
        weight_decay: Scalar = 0.01,
        exclude_from_weight_decay: Iterable[str] = (),
        **common: Unpack[Common],
    ) -> None:
        super().__init__(**keywords_of(locals()))

    def _rules(self, variable: Variable[Any]) -> Sequence[Rule]:
        return (self.rule,)

    def _arguments(self, op: UpdateOp, variable: Variable[Any]) -> dict[str, Any]:
        arguments = super()._arguments(op, variable)
        return arguments if self._decays(variable) else arguments | {"weight_decay": 0.0}


class Nadam(_WithAdamDefaults):
    """Adam with Nesterov momentum that rises towards `beta1` on Dozat's schedule."""

    rule = _rule("ApplyNadam", "beta2")
    _supplied = ("momentum", "next_momentum", "momentum_product")
    _counts_steps = True

    def _shared_state(self, scope: Scope) -> dict[str, object]:
        return super()._shared_state(scope) | {"momentum_product": np.array(1.0)}

    def _computed_values(self, step: Prepared, iteration: Iteration) -> dict[str, Any]:
        count, product = step.state("step"), step.state("momentum_product")
        beta1 = cast(step.scope, step.values["beta1"], FLOAT64)
        momenta = build(step.scope, "NadamSchedule", count, beta1, product).op.outputs
        scheduled = dict(zip(self._supplied, momenta, strict=True))
        return super()._computed_values(step, iteration) | scheduled

    def _advance(self, scope: Scope, step: Prepared) -> list[Op]:
        product, latest = step.state("momentum_product"), step.values["momentum_product"]
        kept = build(sub_scope(scope, "Schedule", product), "AssignVariableOp", product, latest)
        return [*super()._advance(scope, step), kept]
