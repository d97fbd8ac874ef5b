"""Optimizers that give every weight the same learning rate."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Unpack

from ...core import InvalidDataTypeError, Op, Variable
from ...transforms.autodiff import IndexedSlices
from .building import Scalar, keywords_of, may_be_nonzero, merged, require
from .built_in import BuiltInOptimizer, Common
from .optimizer import Iteration
from .rule import Rule

WEIGHT_DECAY = Rule("ApplyWeightDecay")


class Momentum(BuiltInOptimizer):
    """Steps against a decaying sum of gradients."""

    rule = Rule("ResourceApplyMomentum", names={"accum": "momentum"})

    def __init__(
        self,
        learning_rate: Scalar = 0.01,
        momentum: Scalar = 0.0,
        use_nesterov: bool = False,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(learning_rate, momentum=momentum, use_nesterov=use_nesterov, **common)


class GradientDescent(BuiltInOptimizer):
    """Steps against the gradient. With a `momentum` above zero it is `Momentum`."""

    rule = Rule("ResourceApplyGradientDescent", names={"alpha": "learning_rate"})

    def __init__(
        self,
        learning_rate: Scalar = 0.01,
        momentum: Scalar = 0.0,
        use_nesterov: bool = False,
        **common: Unpack[Common],
    ) -> None:
        require(type(self).__name__, "at least 0", momentum=momentum)
        if may_be_nonzero(momentum):
            self.rule = Momentum.rule
            super().__init__(learning_rate, momentum=momentum, use_nesterov=use_nesterov, **common)
        else:
            common.setdefault("ignore_duplicate_sparse_indices", True)  # the rule is linear
            super().__init__(learning_rate, **common)

    def apply_sparse(
        self, gradient: IndexedSlices[Any], variable: Variable[Any], iteration: Iteration
    ) -> Op:
        if self.rule is GradientDescent.rule and variable.dtype.itemsize == 2:
            # Applied one by one, the repeats of an id would each round away.
            gradient = merged(variable.env.current_scope, gradient)
        return super().apply_sparse(gradient, variable, iteration)


class DecayingOptimizer(BuiltInOptimizer):
    """Subtracts `learning_rate * weight_decay * w` from each weight before it applies the rule."""

    _own_hyperparameters = ("weight_decay",)

    def __init__(
        self,
        learning_rate: Scalar,
        *,
        weight_decay: Scalar,
        exclude_from_weight_decay: Iterable[str],
        **keywords: Any,
    ) -> None:
        given = exclude_from_weight_decay
        self.exclude_from_weight_decay = (given,) if isinstance(given, str) else tuple(given)
        if not all(isinstance(text, str) for text in self.exclude_from_weight_decay):
            raise InvalidDataTypeError(
                f"exclude_from_weight_decay lists parts of names, but is {given!r}"
            )
        super().__init__(learning_rate, weight_decay=weight_decay, **keywords)

    def _rules(self, variable: Variable[Any]) -> Sequence[Rule]:
        if self._decays(variable):
            return (WEIGHT_DECAY, self.rule)
        return (self.rule,)

    def _decays(self, variable: Variable[Any]) -> bool:
        name = variable.partition_info.full_name if variable.partition_info else variable.name
        return may_be_nonzero(self.hyperparameters["weight_decay"]) and not any(
            text in name for text in self.exclude_from_weight_decay
        )


class Lion(DecayingOptimizer):
    """Steps by the sign of a mix of the gradient and its moving average."""

    rule = Rule("ResourceApplyLion")

    def __init__(
        self,
        learning_rate: Scalar = 1e-4,
        beta1: Scalar = 0.9,
        beta2: Scalar = 0.99,
        weight_decay: Scalar = 0.0,
        exclude_from_weight_decay: Iterable[str] = (),
        **common: Unpack[Common],
    ) -> None:
        super().__init__(**keywords_of(locals()))
