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

from .harness import Comparison

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
PACKAGES = ("opwright", "numpy", "tensorflow-cpu", "torch", "jax", "fbgemm-gpu-cpu", "ray")
RESULTS_HEADER = "| Work | opwright | Speed-up (target) |\n|---|--:|---|"


def result_row(results: Sequence[Comparison]) -> str:
    """One case, against each of its peers."""
    return row([results[0].case, duration(results[0].ours), "; ".join(map(_speed_up, results))])


def _speed_up(result: Comparison) -> str:
    # Rounded down, so that a near miss never reads as the target itself.
    text = f"{math.floor(result.speed_up * 100) / 100:.2f}x"
    if result.target is not None:
        text = f"{marked(text, result.speed_up >= result.target)} ({result.target:g}x)"
    return f"{text} {result.peer}{f': {result.form}' if result.form else ''}"


def machine() -> str:
    compiler = re.search(r"(gcc|clang) version (\S+)", Compiler.find().version)
    return (
        f"Measured on {_processor()} ({os.cpu_count()} logical cores, `{get_isa()}`),"
        f" {platform.system()} {platform.machine()}, Python {platform.python_version()},"
        f" {' '.join(compiler.groups()) if compiler else 'an unknown compiler'},"
        f"\n{', '.join(_versions())}."
    )


def with_figures(page: str, figures: Mapping[str, str]) -> str:
    """For each name, replace the paragraph or table whose first line has `<!--NAME-->`."""
    for name, text in figures.items():
        mark, blocks = f"<!--{name}-->", page.split("\n\n")
        places = [k for k, block in enumerate(blocks) if mark in block]
        if not places:
            raise ValueError(f"{PAGE.name} needs a paragraph or a table with {mark}.")
        # After the first word: a line that starts with a comment would be read as HTML.
        blocks[places[0] : places[-1] + 1] = (
            re.sub(r"\w+", rf"\g<0>{mark}", block, count=1) for block in text.split("\n\n")
        )
        page = "\n\n".join(blocks)
    return page


def row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def marked(figure: str, is_met: bool) -> str:
    """In bold if it misses its target."""
    return figure if is_met else f"**{figure}**"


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
