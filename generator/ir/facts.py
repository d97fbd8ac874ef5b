"""What passes may assume of an op. docs/spec.md says what each fact promises."""

from __future__ import annotations

from typing import NamedTuple

ONE = "1"  # in a group of `linear`: the results also have a term that is free of its inputs


class Facts(NamedTuple):
    """A kernel's follow from its math, and a `c` or `python` body's are declared."""

    apart: tuple[str, ...] = ()  # axes. A kernel lists none, since its body says which it mixes
    sums: tuple[str, ...] = ()  # axes
    averages: tuple[str, ...] = ()  # axes, where the results are floats
    linear: tuple[tuple[str, ...], ...] = ()  # groups of inputs, where the results are floats
    # The rest name inputs.
    copies: str | None = None
    adds: str | None = None
    draws: str | None = None
    filters: str | None = None
    distinct: str | None = None
    offsets: str | None = None
    scatters: tuple[str, ...] = ()  # the rows, and their ids
    looks_up: tuple[str, ...] = ()  # a table or its parts, the ids, and perhaps their axis
    counts: tuple[str, ...] = ()  # the start, and the step


NO_FACTS = Facts()
