"""Results as Markdown, and their places in the performance page."""

from __future__ import annotations

import math
import os
import platform
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from opwright.generator.build.compiler import Compiler
from opwright.runtime.core.calls import get_isa

from .harness import THREADS, Comparison

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
PACKAGES = ("opwright", "numpy", "tensorflow-cpu", "torch", "jax", "fbgemm-gpu-cpu", "ray")
RESULTS_HEADER = (
    "| Work | Peer | opwright | Peer's time | Speed-up | Target | Result |\n"
    "|---|---|--:|--:|--:|--:|---|"
)


def result_row(result: Comparison) -> str:
    target = met = ""
    if result.target is not None:
        target = f"{result.target:g}x"
        met = verdict(result.speed_up >= result.target)
    peer = f"{result.peer} ({result.form})" if result.form else result.peer
    # Rounded down, so that a near miss never reads as the target itself.
    speed_up = f"{math.floor(result.speed_up * 100) / 100:.2f}x"
    times = map(duration, (result.ours, result.theirs))
    return row([result.case, peer, *times, speed_up, target, met])


def machine_table() -> str:
    compiler = re.search(r"^.*(gcc|clang) version \S+", Compiler.find().version, re.MULTILINE)
    facts = {
        "Processor": f"{_processor()}, {os.cpu_count()} logical cores",
        "Run with": f"{THREADS} threads, instruction set `{get_isa()}`",
        "System": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "Compiler": compiler[0] if compiler else "unknown",
        "Packages": ", ".join(_versions()),
    }
    return "\n".join(["| Item | Value |", "|---|---|", *map(row, facts.items())])


def with_tables(page: str, tables: Mapping[str, str]) -> str:
    """Replace what lies between `<!-- begin NAME -->` and `<!-- end NAME -->`, for each name."""
    for name, table in tables.items():
        begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
        before, _, rest = page.partition(begin)
        if end not in rest:
            raise ValueError(f"{PAGE.name} needs the lines {begin} and {end}.")
        page = f"{before}{begin}\n\n{table}\n\n{end}{rest.partition(end)[2]}"
    return page


def row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def duration(seconds: float) -> str:
    units: Sequence[tuple[str, float]] = (("s", 1), ("ms", 1e-3), ("µs", 1e-6))
    unit, size = next(((unit, size) for unit, size in units if seconds >= size), units[-1])
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def megabytes(count: float) -> str:
    return f"{count / 1e6:,.0f} MB"


def _versions() -> Iterator[str]:
    for name in PACKAGES:
        with suppress(metadata.PackageNotFoundError):  # not every platform has every peer
            yield f"{name} {metadata.version(name)}"


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return model[1] if model else platform.processor()
