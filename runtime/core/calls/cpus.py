"""Counts the processors that this process may really use."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator


def usable_cpus(root: str = "/") -> int:
    """The affinity mask's size, or the tightest cgroup quota under `root` if that is smaller."""
    if hasattr(os, "sched_getaffinity"):
        allowed = len(os.sched_getaffinity(0))
    else:
        allowed = os.cpu_count() or 1
    # Rounded down, because a group that overruns its quota is stopped for the rest of a period.
    return max(1, math.floor(min([allowed, *_quotas(root)])))


def _quotas(root: str) -> Iterator[float]:
    mount = os.path.join(root, "sys/fs/cgroup")
    for line in _read(os.path.join(root, "proc/self/cgroup")).splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        files: tuple[str, ...]
        if not controllers:
            top, files = mount, ("cpu.max",)
        elif "cpu" in controllers.split(","):
            top, files = os.path.join(mount, "cpu"), ("cpu.cfs_quota_us", "cpu.cfs_period_us")
        else:
            continue
        # Every ancestor limits the group, and a container may see nothing but the top.
        names = [name for name in group.split("/") if name]
        for depth in range(len(names) + 1):
            text = " ".join(_read(os.path.join(top, *names[:depth], file)) for file in files)
            match text.split():
                case [quota, period] if quota.isdigit() and period.isdigit():
                    yield int(quota) / int(period)


def _read(path: str) -> str:
    try:
        with open(path, encoding="ascii", errors="replace") as file:
            return file.read()
    except OSError:
        return ""
