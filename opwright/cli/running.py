"""The commands that compile specs and run their ops."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from ..generator.analysis import analyse
from ..generator.errors import OpwrightError
from ..generator.ir.evaluate import evaluate
from ..generator.spec.files import read_specs
from ..packs.builtin import SPECS, builtin_ops
from ..packs.loading import load
from ..runtime.core import calls
from ..runtime.spec_tests import spec_cases
from ..runtime.spec_tests.calls import Accessor, Call, Subject
from ..runtime.spec_tests.inputs import Inputs, Scenario, generator_for
from .lookup import chosen_types, find_op

_ROUNDS = 7
_SECONDS_A_TURN = 0.04


def test(path: Path, keyword: str) -> bool:
    families = analyse(read_specs(path), builtin_ops)
    every = spec_cases(families, _package(path))
    cases = [case for case in every if keyword.lower() in case.name.lower()]
    if not cases:
        why = f"no case has {keyword!r} in its name" if keyword else "no op there has a body"
        raise OpwrightError(f"{path}: nothing to test: {why}")
    failed = 0
    for case in cases:
        try:
            print(f"ok    {case.name} ({case.run():,} values)")
        except OpwrightError as error:
            failed += 1
            print(f"FAIL  {case.name}\n{error}")
    print(f"{len(cases) - failed} passed, {failed} failed")
    return not failed


def bench(name: str, path: Path, dtype: str | None, shape: tuple[int, ...]) -> bool:
    family, op = find_op(name, path)
    cls = import_module(f"{_package(path).__name__}._pack").PACK.op_class(op.name)
    types = chosen_types(op, dtype)
    fixed = {attr.name: attr.default for attr in op.signature.options} | types
    subject = Subject(family, op, cls, (calls.get_isa(),))
    call = Inputs(subject, generator_for(op.name)).draw(fixed, Scenario(shape, "fractions"))
    ops = Accessor.create()
    live = call.with_variables(ops)
    try:
        results = live.build(ops)[1]
    except OpwrightError as error:
        raise OpwrightError(f"{op.name} cannot be timed on made-up inputs: {error}") from None

    sides: dict[str, Callable[[], object]] = {"opwright": live.builder(ops)}
    if family.program:
        sides["NumPy"] = lambda: evaluate(family, op, call.inputs, call.attrs)
    seconds = _median_seconds(sides)
    moved = _bytes_moved(call, {label: np.asarray(value) for label, value in results.items()})
    dtypes = ", ".join(dict.fromkeys(types.values()))
    threads = calls.get_num_threads()
    print(
        f"{op.name}: {dtypes}, shape {shape}, {calls.get_isa()}, {threads} thread{'s' * (threads > 1)}"
    )
    for side, taken in seconds.items():
        print(f"{side:10}{taken * 1e6:12,.1f} us{moved / taken / 1e9:10.2f} GB/s")
    if family.program:
        print(f"opwright is {seconds['NumPy'] / seconds['opwright']:.1f}x as fast")
    else:
        print("Only a 'kernel' has a formula for NumPy to evaluate.")
    return True


def _package(path: Path) -> ModuleType:
    is_built_in = path.resolve() == SPECS.resolve()
    return import_module("opwright.ops") if is_built_in else load(path)


def _bytes_moved(call: Call, results: Mapping[str, np.ndarray]) -> int:
    """Each input is read once and each result written once; a sparse update moves its rows."""
    op = call.subject.op
    sizes = {label: array.nbytes for label, array in call.tensors.items()}
    if op.form.is_sparse:
        ids = len(call.inputs["indices"])
        sizes |= {label: array[0].nbytes * ids for label, array in results.items()}
    return sum(sizes.values()) + sum(
        sizes.get(label, array.nbytes) for label, array in results.items()
    )


def _median_seconds(sides: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """The sides take turns, so that a change in the machine's load meets them all."""
    samples: dict[str, list[float]] = {side: [] for side in sides}
    for _ in range(_ROUNDS):
        for side, run in sides.items():
            start, count = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < _SECONDS_A_TURN or not count:
                run()
                count += 1
            samples[side].append(elapsed / count)
    return {side: statistics.median(times) for side, times in samples.items()}
