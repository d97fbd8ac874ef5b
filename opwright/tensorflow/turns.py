"""A TensorFlow loop that applies a sparse update's repeated ids in order, as our kernels do."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .nodes import Attr, Nodes, Tensor


def in_turns(
    nodes: Nodes,
    inputs: Mapping[str, Tensor],
    ids: str,
    per_id: Iterable[str],
    update: Callable[[Mapping[str, Tensor]], object],
) -> None:
    """Turn k gives `update` the k-th occurrence of each id, and those rows of `per_id`."""
    frame: dict[str, Any] = {
        "frame_name": Attr("string", nodes.fresh("turns")),
        "parallel_iterations": 1,
    }
    inner = {
        name: nodes.op("Enter", each, is_constant=True, **frame)._replace(shape=each.shape)
        for name, each in inputs.items()
    }
    start = nodes.op("Enter", nodes.range(nodes.size(inputs[ids])), **frame)

    merged = nodes.op("Merge", start, start, N=2)
    merge = nodes.own[-1]
    nodes.anchor = [merged.name]
    is_left = nodes.logic("LoopCond", nodes.op("Greater", nodes.size(merged), 0))
    switch = nodes.op("Switch", merged, is_left)
    ended = nodes.op("Identity", nodes.op("Exit", switch))
    waiting = nodes.op("Identity", switch.sibling(1, switch.dtype))
    nodes.anchor, nodes.controls = [waiting.name], [waiting.name]

    distinct = nodes.op("Unique", nodes.gather(inner[ids], waiting))
    numbers, count = distinct.sibling(1, "int32"), nodes.size(distinct)
    types = {"Tindices": "int32", "Tnumsegments": "int64"}
    firsts = nodes.op("UnsortedSegmentMin", waiting, numbers, count, **types)
    is_later = nodes.op("NotEqual", waiting, nodes.gather(firsts, numbers))
    update(inner | {name: nodes.gather(inner[name], firsts) for name in (ids, *per_id)})
    left = nodes.gather(waiting, nodes.where(is_later))
    merge.input[1] = nodes.add("NextIteration", [left], {"T": Attr("type", left.dtype)})
    nodes.anchor, nodes.controls = [], [ended.name]
