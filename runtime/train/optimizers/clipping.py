"""Limits on the size of gradients. A sparse one stays sparse, and None stays None.

The gradient of a partitioned variable is a list, with an entry for each part.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ...core import Operand, Scope, scope_of
from ...core.operand import build_operand
from ...transforms.autodiff import IndexedSlices
from .building import FLOAT64, Gradient, Scalar, cast, checked_scalar, merged, sub_scope

_Entry: TypeAlias = Gradient | Sequence[Gradient | None] | None
_Given = TypeVar("_Given", bound=_Entry)


def global_norm(gradients: Iterable[_Entry]) -> Operand[np.float64]:
    """The Euclidean norm of all the gradients together."""
    return _norm(*_merged(gradients, "GlobalNorm"))


def clip_by_global_norm(
    gradients: Iterable[_Given], max_norm: Scalar
) -> tuple[list[_Given], Operand[np.float64]]:
    """Shrink all by one factor, to a joint norm of at most `max_norm`. Also gives the old norm."""
    return _clipped(gradients, max_norm, "ClipByGlobalNorm")


def clip_by_norm(gradient: _Given, max_norm: Scalar) -> _Given:
    """Shrink `gradient` to a norm of at most `max_norm`."""
    return gradient if gradient is None else _clipped([gradient], max_norm, "ClipByNorm")[0][0]


def _clipped(
    gradients: Iterable[Any], max_norm: Scalar, name: str
) -> tuple[list[Any], Operand[np.float64]]:
    max_norm = checked_scalar(max_norm, f"{name}: max_norm", "at least 0")
    entries = list(gradients)
    scope, listed = _merged(entries, name)
    norm = _norm(scope, listed)
    limit = cast(scope, max_norm, FLOAT64)

    def clip(gradient: Gradient) -> Gradient:
        values = build_operand(scope, "LimitNorm", _values(gradient), norm, limit)
        return replace(gradient, values=values) if isinstance(gradient, IndexedSlices) else values

    clipped = (None if each is None else clip(each) for each in listed)
    return [
        [next(clipped) for _ in each] if _is_list(each) else next(clipped) for each in entries
    ], norm


def _merged(gradients: Iterable[Any], name: str) -> tuple[Scope, list[Any]]:
    """The norm of rows that share an index is that of their sum."""
    listed = [part for each in gradients for part in (each if _is_list(each) else [each])]
    scope = sub_scope(scope_of([_values(each) for each in listed]), name)
    return scope, [merged(scope, g) if isinstance(g, IndexedSlices) else g for g in listed]


def _norm(scope: Scope, gradients: list[Any]) -> Operand[np.float64]:
    squares: list[object] = [
        build_operand(scope, "SquaredNorm", _values(g)) for g in gradients if g is not None
    ]
    total = (
        squares[0] if len(squares) == 1 else build_operand(scope, "AddN", squares or [np.zeros(())])
    )
    return build_operand(scope, "Sqrt", total)


def _is_list(entry: object) -> bool:
    """Whether this lists the gradients of parts, and not the numbers of one."""
    return isinstance(entry, list | tuple) and all(
        isinstance(each, Operand | IndexedSlices | np.ndarray | None) for each in entry
    )


def _values(gradient: Gradient | None) -> Operand[Any] | None:
    return gradient.values if isinstance(gradient, IndexedSlices) else gradient
