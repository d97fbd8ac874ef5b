"""Optimizers, learning-rate schedules, gradient clipping and moving averages."""

from .adafactor import Adafactor
from .adagrad import AdaDelta, AdaGrad, AdaGradDA, Ftrl, RMSProp, RowwiseAdaGrad
from .adam import Adam, Adamax, AdamW, AMSGrad, LazyAdam, LazyAMSGrad, Nadam, Yogi
from .clipping import clip_by_global_norm, clip_by_norm, global_norm
from .descent import GradientDescent, Lion, Momentum
from .moving_average import ExponentialMovingAverage
from .optimizer import Optimizer
from .rule import Rule
from .rule_optimizer import RuleOptimizer, from_op
from .schedules import (
    ComposedSchedule,
    CosineDecay,
    CycleLinear10xDecay,
    ExponentialDecay,
    FixedSchedule,
    LuongExponentialDecay,
    RSqrtDecay,
    Schedule,
    WarmUpExponentialSchedule,
    WarmUpLinearSchedule,
)
from .yellow_fin import YellowFin

__all__ = [
    "AMSGrad",
    "AdaDelta",
    "AdaGrad",
    "AdaGradDA",
    "Adafactor",
    "Adam",
    "AdamW",
    "Adamax",
    "ComposedSchedule",
    "CosineDecay",
    "CycleLinear10xDecay",
    "ExponentialDecay",
    "ExponentialMovingAverage",
    "FixedSchedule",
    "Ftrl",
    "GradientDescent",
    "LazyAMSGrad",
    "LazyAdam",
    "Lion",
    "LuongExponentialDecay",
    "Momentum",
    "Nadam",
    "Optimizer",
    "RMSProp",
    "RSqrtDecay",
    "RowwiseAdaGrad",
    "Rule",
    "RuleOptimizer",
    "Schedule",
    "WarmUpExponentialSchedule",
    "WarmUpLinearSchedule",
    "YellowFin",
    "Yogi",
    "clip_by_global_norm",
    "clip_by_norm",
    "from_op",
    "global_norm",
]
