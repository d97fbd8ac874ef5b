"""Measuring work in a process of its own."""

from __future__ import annotations

import re
import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import TypeVar

import opwright as ow

from .harness import THREADS

Result = TypeVar("Result")


def alone(work: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, get_context("spawn"), ow.set_num_threads, (THREADS,)) as pool:
        return pool.submit(work, *arguments).result()


def resident_bytes(*, peak: bool) -> int:
    status = Path("/proc/self/status")
    if not status.exists():  # macOS, which counts bytes and gives only the peak
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Linux's getrusage would carry over the peak of the parent process.
    field = "VmHWM" if peak else "VmRSS"
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", status.read_text())[0])
