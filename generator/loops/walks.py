"""The order in which a tile computes its values, some of them along the chunks of a scan's axis.

Scans that run the way of a walk are simply carried along. Any other first runs alone, and leaves a
mark at the border of each chunk. It is then computed again from those, a chunk at a time.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .stages import Stage
from .values import Value, Values, dependencies, reads_of


class Walk(NamedTuple):
    """One pass over the chunks."""

    started: list[Value]  # the scans that have not run before
    values: list[Value]  # what each chunk computes
    is_reversed: bool


def order_of(stage: Stage, values: Values, wanted: Sequence[Value]) -> list[list[Value] | Walk]:
    """For the members `wanted`. The values in a list are computed once, for the whole tile."""
    order = _Order(stage, values)
    if stage.in_order:
        order.walk([root for root in stage.roots if order.is_stepped(root)])
    order.finish(wanted)
    return order.parts


class _Order:
    def __init__(self, stage: Stage, values: Values) -> None:
        self.stage, self.values = stage, values
        self.done: set[Value] = set()
        self.parts: list[list[Value] | Walk] = []

    def is_stepped(self, value: Value) -> bool:
        return self.stage.in_order in value.space

    def finish(self, values: Iterable[Value]) -> None:
        """Computes those that are not stepped."""
        for value in values:
            if value not in self.done and not self.is_stepped(value):
                self.prepare([value])
                self.done.add(value)
                if self.parts and isinstance(last := self.parts[-1], list):
                    last.append(value)
                else:
                    self.parts.append([value])

    def prepare(self, values: Sequence[Value]) -> None:
        """Computes what `values` need, unless that is stepped along with them."""
        for value in values:
            for read in (read for read in reads_of(value) if read in self.stage.members):
                if not self.is_stepped(read):
                    self.finish([read])
                elif read not in self.done and self.values.reads_end(
                    value, read, self.stage.in_order
                ):
                    self.walk([read])

    def is_only_end(self, value: Value) -> bool:
        is_walked = value.is_scan and value.node.value.axis == self.stage.in_order
        return is_walked and not value.sequences

    def walk(self, roots: Sequence[Value]) -> None:
        # A scan whose steps are not read is needed only for its end, which is prepared.
        along = (m for m in self.stage.members if self.is_stepped(m) and not self.is_only_end(m))
        stepped = dependencies(roots, along)
        self.prepare(stepped)
        scans = [v for v in stepped if v.is_scan and v.node.value.axis == self.stage.in_order]
        fresh = [scan for scan in scans if scan not in self.done]
        is_reversed = bool(fresh) and fresh[-1].node.value.is_reversed
        for scan in fresh:
            if scan.node.value.is_reversed != is_reversed and scan not in self.done:
                self.walk([scan])
        if stepped:
            self.parts.append(Walk([s for s in fresh if s not in self.done], stepped, is_reversed))
        self.done.update(fresh)
