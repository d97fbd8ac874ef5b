"""Time opwright against its peers. Without a filter, also update docs/performance.md."""

from __future__ import annotations

import argparse
import importlib
import pkgutil
from collections.abc import Iterator, Sequence
from types import ModuleType

import opwright as ow

from . import chart, report, suites
from .harness import THREADS, Case, Comparison, compare, geometric_mean

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "words", nargs="*", metavar="filter", help="run cases whose suite and name hold every word"
    )
    parser.add_argument(
        "--suite", action="append", choices=SUITES, help="run only this suite; may be repeated"
    )
    options = parser.parse_args()
    selected = dict(_select(options.suite or SUITES, options.words))
    if not selected:
        parser.error(f"no case matches {' '.join(options.words)!r}")

    ow.set_num_threads(THREADS)
    machine = report.machine()
    print(machine)
    for suite, lines in selected.items():
        print(f"\n{suite}\n")
        table = []
        for line in lines:
            print(line, flush=True)
            table.append(line)
        if not options.words:
            _publish({"machine": machine, suite: "\n".join(table)})


def _select(names: Sequence[str], words: Sequence[str]) -> Iterator[tuple[str, Iterator[str]]]:
    """Each suite that has something to run, with the lines of its table, not yet measured."""

    def matches(text: str) -> bool:
        return all(word.lower() in text.lower() for word in words)

    for name in names:
        module = importlib.import_module(f"{suites.__name__}.{name}")
        if hasattr(module, "table"):
            if matches(name):
                yield name, module.table()
        elif cases := [case for case in module.CASES if matches(f"{name} {case.name}")]:
            yield name, _comparisons(module, cases)


def _comparisons(module: ModuleType, cases: list[Case]) -> Iterator[str]:
    yield report.RESULTS_HEADER
    results: list[Comparison] = []
    for case in cases:
        compared = compare(case)
        yield report.result_row(compared)
        results += compared
    if hasattr(module, "MEAN_TARGET") and cases == module.CASES:
        yield report.result_row([geometric_mean(results, module.MEAN_TARGET)])


def _publish(tables: dict[str, str]) -> None:
    page = report.with_figures(report.PAGE.read_text("utf-8"), tables)
    report.PAGE.write_text(page, "utf-8")
    chart.CHART.write_text(chart.draw(page), "utf-8")


if __name__ == "__main__":
    main()
