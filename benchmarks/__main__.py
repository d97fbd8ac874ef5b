"""Time opwright against its peers. Without a filter, also update docs/performance.md."""

from __future__ import annotations

import argparse
import importlib
import pkgutil
from collections.abc import Iterator, Sequence
from types import ModuleType

import opwright as ow

from . import report, suites
from .harness import THREADS, Case, Comparison, compare, geometric_mean


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "words", nargs="*", metavar="filter", help="run cases whose suite and name hold every word"
    )
    words = parser.parse_args().words
    selected = dict(_select(words))
    if not selected:
        parser.error(f"no case matches {' '.join(words)!r}")

    ow.set_num_threads(THREADS)
    tables = {"machine": report.machine_table()}
    print(tables["machine"])
    for suite, cases in selected.items():
        lines = [report.RESULTS_HEADER]
        print(f"\n{suite}\n\n{report.RESULTS_HEADER}")
        results: list[Comparison] = []
        for case in cases:
            compared = compare(case)
            rows = [report.result_row(result) for result in compared]
            print(*rows, sep="\n", flush=True)
            lines += rows
            results += compared
        module = _module(suite)
        if hasattr(module, "MEAN_TARGET") and cases == module.CASES:
            lines.append(report.result_row(geometric_mean(results, module.MEAN_TARGET)))
            print(lines[-1])
        tables[suite] = "\n".join(lines)
    if not words:
        page = report.with_tables(report.PAGE.read_text("utf-8"), tables)
        report.PAGE.write_text(page, "utf-8")


def _module(suite: str) -> ModuleType:
    return importlib.import_module(f"{suites.__name__}.{suite}")


def _select(words: Sequence[str]) -> Iterator[tuple[str, list[Case]]]:
    for module in pkgutil.iter_modules(suites.__path__):
        cases = [
            case
            for case in _module(module.name).CASES
            if all(word.lower() in f"{module.name} {case.name}".lower() for word in words)
        ]
        if cases:
            yield module.name, cases


if __name__ == "__main__":
    main()
