"""Counts the processors that this process may really use, and holds BLAS to a count."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator

_BLAS_SETTINGS = ("OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS")


def usable_cpus(root: str = "/") -> int:
    """The affinity mask's size, or the tightest cgroup quota under `root` if that is smaller."""
    # Rounded down, because a group that overruns its quota is stopped for the rest of a period.
    return max(1, math.floor(min([_allowed_cpus(), *_quotas(root)])))


def set_blas_threads(threads: int) -> None:
    """No more than there are processors: BLAS's threads spin while they wait for each other."""
    from threadpoolctl import threadpool_limits

    threadpool_limits(min(threads, _allowed_cpus()), "blas")


def hold_blas_to_quota(threads: int) -> None:
    """BLAS heeds the affinity mask but no quota. A count that the user gave it stays."""
    if threads >= _allowed_cpus() or any(map(os.environ.get, _BLAS_SETTINGS)):
        return
    from threadpoolctl import ThreadpoolController

    for blas in ThreadpoolController().select(user_api="blas").lib_controllers:
        blas.set_num_threads(min(threads, blas.num_threads))


def _allowed_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
