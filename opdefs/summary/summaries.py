"""Summaries, which travel through a graph as the text of a JSON object from tags to numbers."""

from __future__ import annotations

import json
from collections.abc import Sequence
from reprlib import repr as brief
from typing import Any

from ...runtime.core import InvalidArgumentError
from ...runtime.core.dtypes import Array


def scalar_summary(tags: Array, values: Array) -> str:
    return json.dumps({tags.item(): float(values)})


def merge_summary(inputs: Sequence[Array]) -> str:
    merged: dict[str, float] = {}
    for text in (text for summaries in inputs for text in summaries.flat):
        for tag, value in parse_summary(text).items():
            if tag in merged:
                raise InvalidArgumentError(f"MergeSummary: two summaries have the tag {tag!r}")
            merged[tag] = value
    return json.dumps(merged)


def parse_summary(text: Any) -> dict[str, float]:
    try:
        return {tag: float(value) for tag, value in json.loads(text).items()}
    except (AttributeError, TypeError, ValueError):
        raise InvalidArgumentError(f"expected a summary, but got {brief(text)}") from None
