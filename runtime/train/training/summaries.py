"""Summary ops, and the collection that gathers them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ...core import Operand, scope_of
from ...core.operand import build_operand
from ...state.collections import Keys, OutputCollectionKey


def scalar_summary(
    tag: str, value: object, *, collections: Iterable[OutputCollectionKey] = (Keys.SUMMARIES,)
) -> Operand[Any]:
    """A summary of one number. In a graph it joins `collections`; an eager one is just a value."""
    scope = scope_of(value)
    summary = build_operand(scope, "ScalarSummary", tag, value)
    if scope.env.is_graph:
        for key in collections:
            scope.env.add_to_collection(key, summary)
    return summary


def merge_all_summaries(key: OutputCollectionKey = Keys.SUMMARIES) -> Operand[Any] | None:
    """One summary of all those under `key` in the current environment, or None if it has none."""
    scope = scope_of()
    summaries = scope.env.get_collection(key)
    return build_operand(scope, "MergeSummary", summaries) if summaries else None
