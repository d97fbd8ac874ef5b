"""Optimizers for dense and sparse gradients. Those that PyTorch has take its arguments."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from ..runtime.core import InvalidArgumentError
from ..runtime.train import optimizers as native
from ..runtime.train.optimizers.adagrad import ADAGRAD_WITH_EPSILON
from ..runtime.train.optimizers.building import keywords_of
from ..runtime.train.optimizers.built_in import BOUNDS
from ..runtime.train.optimizers.rule import Rule
from .optimizer import Group, Parameters, RuleOptimizer, as_number, from_op

__all__ = [
    "Adagrad",
    "AdagradDA",
    "AdamW",
    "Ftrl",
    "LazyAdam",
    "Lion",
    "RowwiseAdagrad",
    "RuleOptimizer",
    "from_op",
]

_ADAGRAD_NAMES = {"lr": "lr", "epsilon": "eps", "accum": "sum"}
_ADAM_NAMES = {"lr": "lr", "epsilon": "eps", "m": "exp_avg", "v": "exp_avg_sq"}
# PyTorch's keywords for choosing among implementations, where there is just one here,
_CHOICES = ("foreach", "fused")
# and for what these optimizers cannot do.
_UNSUPPORTED = ("amsgrad", "capturable", "differentiable")


class _BuiltIn(RuleOptimizer):
    """The constructor lists the hyper-parameters. A name has one meaning in all of them."""

    _bounds = BOUNDS
    _is_guarded = True
    _decays_sparse_rows = False

    def __init__(self, params: Parameters, others: Mapping[str, Any], **given: Any) -> None:
        if unknown := [key for key in others if key not in ("maximize", *_CHOICES, *_UNSUPPORTED)]:
            raise InvalidArgumentError(f"{type(self).__name__} has no argument {unknown[0]!r}")
        super().__init__(params, **given, **others)

    def _check_names(self, given: Group) -> None:
        """The constructor's signature has done so."""

    def _check_group(self, group: Group) -> None:
        super()._check_group(self._with_betas(group))
        for key in _UNSUPPORTED:
            if group.get(key):
                raise InvalidArgumentError(
                    f"{type(self).__name__} does not support {key}={group[key]!r}"
                )

    def _check_parameter(self, param: torch.Tensor, group: Group) -> None:
        super()._check_parameter(param, group)
        if param.grad.is_sparse and group.get("weight_decay") and not self._decays_sparse_rows:
            raise InvalidArgumentError(
                f"{type(self).__name__}: weight_decay is {group['weight_decay']}, but must be 0"
                " for a sparse gradient"
            )

    def _step_values(self, group: Group, step: int) -> dict[str, Any]:
        return super()._step_values(self._with_betas(group), step)

    def _with_betas(self, group: Group) -> Group:
        if "betas" not in group:
            return group
        if len(group["betas"]) != 2:
            raise InvalidArgumentError(
                f"{type(self).__name__}: betas must be a pair, but is {group['betas']!r}"
            )
        return group | dict(zip(("beta1", "beta2"), group["betas"], strict=True))


class _Solver(_BuiltIn):
    """Solves the weights from sums. It can tell its own weights only at the rate it started with.

    Neither that rate nor `warm_start` is put in a group: torch.distributed.checkpoint refuses a
    checkpoint that lacks one of a group's keys, as those of version 0.1.0 would.
    """

    _warm_start = True

    def __init__(self, params: Parameters, others: Mapping[str, Any], **given: Any) -> None:
        self._first_rates: dict[int, float] = {}  # by the id of a group
        self._warm_start = given.pop("warm_start")
        super().__init__(params, others, **given)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_warm_start": self._warm_start}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._first_rates = {}

    def _step_values(self, group: Group, step: int) -> dict[str, Any]:
        values = super()._step_values(group, step)
        first = group.get("initial_lr", self._first_rates.setdefault(id(group), values["lr"]))
        values["constant_rate"] = values["lr"] == as_number(first)
        return {"warm_start": self._warm_start, **values}


class Ftrl(_Solver):
    """Follows the regularised leader (FTRL-Proximal), which leaves many weights exactly zero.

    It continues from the weights as they are. Without `warm_start` it solves them from its own
    sums, and so forgets the values that they started with.
    """

    rule = replace(native.Ftrl.rule, names={"lr": "lr"})

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        lr_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1: float = 0.0,
        l2: float = 0.0,
        l2_shrinkage: float = 0.0,
        multiply_linear_by_lr: bool = False,
        warm_start: bool = True,
        **others: Any,
    ) -> None:
        super().__init__(**keywords_of(locals()))


class AdagradDA(_Solver):
    """Sets each weight from the sum of its gradients (dual averaging), with L1 and L2 penalties.

    The sums give the distance from where a weight started; without `warm_start`, from zero.
    """

    rule = replace(native.AdaGradDA.rule, names={"lr": "lr"})

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        initial_accumulator_value: float = 0.1,
        l1: float = 0.0,
        l2: float = 0.0,
        warm_start: bool = True,
        **others: Any,
    ) -> None:
        super().__init__(**keywords_of(locals()))


class Adagrad(_BuiltIn):
    """The rule of `torch.optim.Adagrad`."""

    rule = replace(ADAGRAD_WITH_EPSILON, names=_ADAGRAD_NAMES)

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        **others: Any,
    ) -> None:
        super().__init__(**keywords_of(locals()))

    def _dense_gradient(self, param: torch.Tensor, group: Group) -> torch.Tensor:
        gradient, decay = super()._dense_gradient(param, group), as_number(group["weight_decay"])
        return gradient.add(param, alpha=decay) if decay else gradient

    def _step_values(self, group: Group, step: int) -> dict[str, Any]:
        values = super()._step_values(group, step)
        values["lr"] /= 1 + (step - 1) * as_number(group["lr_decay"])
        return values


class RowwiseAdagrad(Adagrad):
    """Adagrad with one accumulator for each run along the last axis, or element of a vector."""

    rule = replace(native.RowwiseAdaGrad.rule, names=_ADAGRAD_NAMES)

    def _rule_for(self, param: torch.Tensor) -> Rule:
        return self.rule if param.ndim > 1 else Adagrad.rule


class LazyAdam(_BuiltIn):
    """The rule of `torch.optim.SparseAdam`, for dense gradients too."""

    rule = replace(native.Adam.rule, names=_ADAM_NAMES)

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
        **others: Any,
    ) -> None:
        super().__init__(**keywords_of(locals()))


class AdamW(_BuiltIn):
    """The rule of `torch.optim.AdamW`. Rows that a sparse gradient omits do not decay."""

    rule = replace(native.AdamW.rule, names=_ADAM_NAMES)
    _decays_sparse_rows = True

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        **others: Any,
    ) -> None:
        super().__init__(**keywords_of(locals()))


class Lion(_BuiltIn):
    """Steps by the sign of an interpolated momentum. Weight decay is decoupled, as in AdamW."""

    rule = replace(native.Lion.rule, names={"lr": "lr", "m": "exp_avg"})

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-4,
        betas: tuple[float, float] = (0.9, 0.99),
        weight_decay: float = 0.0,
        **others: Any,
    ) -> None:
        super().__init__(**keywords_of(locals()))

    def _update_group(self, group: Group, params: list[torch.Tensor]) -> None:
        for param in params if group["weight_decay"] else ():
            param.mul_(1 - as_number(group["lr"] * group["weight_decay"]))
        super()._update_group(group, params)
