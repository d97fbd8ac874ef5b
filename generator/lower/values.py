"""What the names in a spec's code stand for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from ..diagnostics import Span
from ..ir.dtypes import DType
from ..ir.nodes import Axis, Builder, Node
from ..spec.model import Function

COMPUTE = "_compute"  # after a type variable: the type that its arithmetic uses
WIDE = "_wide"  # likewise: the 64-bit type of its kind


@dataclass(frozen=True)
class Shaped:
    """An expression's node, and its axes as written. Folding may leave the node with fewer."""

    node: Node
    axes: frozenset[Axis] = frozenset()


@dataclass(frozen=True)
class Unusable:
    """A name that exists but cannot be read here. No reason: its mistake is already reported."""

    reason: str | None = None


Names: TypeAlias = dict[str, Shaped | Unusable]


@dataclass
class Context:
    """What stays the same throughout one instance of an op, and what its code was seen to do."""

    builder: Builder
    types: Mapping[str, DType]
    functions: Mapping[str, Function]
    choices: Mapping[str, tuple[str, ...]]  # of the string attributes that have some
    axes: frozenset[Axis]  # all that may be named as one
    row_axis: Axis | None = None  # the declared last axis
    is_as_written: bool = True  # `bind` drops terms, and their axes with them
    lines: dict[Node, set[int]] = field(default_factory=dict)  # of what may be at fault
    mixed: dict[Axis, Span] = field(default_factory=dict)  # where code first names each axis
    doubts: dict[Span, str] = field(default_factory=dict)  # valid code that is rarely meant


def joined(node: Node, parts: Iterable[Shaped]) -> Shaped:
    """The result of an operator on `parts`."""
    return Shaped(node, frozenset().union(*(part.axes for part in parts)))


def listed(axes: Iterable[Axis]) -> str:
    return f"[{', '.join(sorted(axes))}]"
