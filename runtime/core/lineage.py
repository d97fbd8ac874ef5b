"""What each eager result was computed from, kept without the values.

It lets `gradients` tell data that was prepared outside `record()` from a path that left it.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence

from .dtypes import Array

_MAX_DEPTH = 1024


class Lineage:
    """One operation. It is known by its first output's array, which references share."""

    __slots__ = ("array", "depth", "sources")

    def __init__(self, array: Array, sources: Sequence[Lineage]) -> None:
        self.array = weakref.ref(array)
        self.sources = sources
        depth = 0
        for source in sources:
            if source.depth == _MAX_DEPTH:
                source._shorten()
            if source.depth >= depth:
                depth = source.depth + 1
        self.depth: int = depth

    def _shorten(self) -> None:
        """Skip the ancestors that nobody can ask about any more, or a loop would hoard them."""
        nearest = ancestors(self.sources, set(), lambda each: each.array() is None)
        self.sources = [each for each in nearest if each.array() is not None]
        self.depth = 0


def ancestors(
    start: Iterable[Lineage],
    seen: set[Lineage],
    passes: Callable[[Lineage], bool] = lambda _: True,
) -> Iterator[Lineage]:
    """`start` and all that lies behind those which `passes`, less `seen`, to which it adds."""
    pending = list(start)
    while pending:
        lineage = pending.pop()
        if lineage not in seen:
            seen.add(lineage)
            if passes(lineage):
                pending += lineage.sources
            yield lineage
