"""What each call of `gradients` in a graph was asked and gave, so a step can be split there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...core import ExecutionEnvironment, Output, ledger_of
from .sums import Gradient


@dataclass(frozen=True, eq=False)
class Differentiation:
    ys: Sequence[Output[Any]]
    seeds: Sequence[Output[Any] | None]  # the output gradients that are operands
    xs: Sequence[Output[Any]]
    gradients: Sequence[Gradient | None]


class _Differentiations(list[Differentiation]):
    """A class of its own, as the key of an attachment."""


def differentiations(env: ExecutionEnvironment) -> list[Differentiation]:
    return ledger_of(env).attachment(_Differentiations)
