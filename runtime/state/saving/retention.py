"""Decides which checkpoints of one folder stay."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple


class Retention(NamedTuple):
    """`recent` maps the names of prefixes to when they were saved, the newest last."""

    recent: Mapping[str, float]
    last_spared: float  # when the last one that stays for good was saved, else when saving began

    def adding(
        self, newest: str, now: float, max_to_keep: int | None, every_n_hours: float
    ) -> tuple[Retention, list[str]]:
        """What remains to be pruned later, and the names to delete now."""
        listed = [*(each for each in self.recent.items() if each[0] != newest), (newest, now)]
        last_spared, doomed = self.last_spared, []
        excess = max(len(listed) - max_to_keep, 0) if max_to_keep else 0
        for name, saved_at in listed[:excess]:
            if saved_at - last_spared >= every_n_hours * 3600:
                last_spared = saved_at
            else:
                doomed.append(name)
        return Retention(dict(listed[excess:]), last_spared), doomed
