"""The commands that compile specs and run their ops."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ..generator.analysis import analyse
from ..generator.errors import OpwrightError
from ..generator.lower.evaluate import evaluate
from ..generator.spec.examples import example_dtypes
from ..generator.spec.files import read_specs
from ..generator.spec.model import LEADING, Op
from ..generator.spec.variants import INDICES
from ..packs.builtin import SPECS, builtin_ops
from ..packs.loading import load
from ..runtime.core import calls
from ..runtime.spec_tests import spec_cases
from ..runtime.spec_tests.calls import Accessor, Call, Subject
from ..runtime.spec_tests.examples import example_call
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
    scenario = Scenario(shape, "fractions")
    made_up = Inputs(subject, generator_for(op.name)).draw(
        fixed | _named_sizes(op, shape), scenario
    )
    ops = Accessor.create()
    call = _accepted(made_up, types, ops)
    live = call.with_variables(ops)
    results = live.build(ops)[1]

    sides: dict[str, Callable[[], object]] = {"opwright": live.builder(ops)}
    if family.program:
        sides["NumPy"] = lambda: evaluate(family, op, call.inputs, call.attrs)
    seconds = _median_seconds(sides)
    moved = _bytes_moved(call, {label: np.asarray(value) for label, value in results.items()})
    dtypes = ", ".join(dict.fromkeys(types.values()))
    threads = calls.get_num_threads()
    largest = max(call.tensors.values(), key=np.size).shape if call.tensors else shape
    print(
        f"{op.name}: {dtypes}, shape {largest}, {calls.get_isa()}, {threads} thread{'s' * (threads > 1)}"
    )
    if call is not made_up:
        taken_over = [*call.inputs.items(), *call.attrs.items()][1:]
        print("From an example:", *(f"{k}={np.asarray(v).tolist()}" for k, v in taken_over))
    for side, taken in seconds.items():
        print(f"{side:10}{taken * 1e6:12,.1f} us{moved / taken / 1e9:10.2f} GB/s")
    if family.program:
        print(f"opwright is {seconds['NumPy'] / seconds['opwright']:.1f}x as fast")
    else:
        print("Only a 'kernel' has a formula for NumPy to evaluate.")
    return True


def _named_sizes(op: Op, shape: tuple[int, ...]) -> dict[str, Any]:
    """`shape` gives the sizes of the first input, if that names just as many."""
    dims = next((arg.shape for arg in op.signature.inputs), None) or ()
    if len(dims) != len(shape) or LEADING in dims:
        return {}
    return {dim: size for dim, size in zip(dims, shape, strict=True) if isinstance(dim, str)}


def _accepted(made_up: Call, types: Mapping[str, str], ops: Accessor) -> Call:
    """`made_up`, or if the op refuses that, its first input with the rest from an example."""
    subject, op = made_up.subject, made_up.subject.op
    try:
        made_up.with_variables(ops).build(ops)
        return made_up
    except OpwrightError as error:
        refusal = error
    first = dict(list(made_up.inputs.items())[:1])
    for example in op.examples:
        if all(types[name] in dtypes for name, dtypes in example_dtypes(op, example).items()):
            call = example_call(subject, example, types)
            call = replace(call, inputs={**call.inputs, **first})
            with suppress(OpwrightError):
                call.with_variables(ops).build(ops)
                return call
    raise OpwrightError(
        f"{op.name} cannot be timed: it refuses inputs made up for this --shape and --dtype, and "
        f"no example in its spec has arguments that suit them\n{refusal}"
    )


def _package(path: Path) -> ModuleType:
    is_built_in = path.resolve() == SPECS.resolve()
    return import_module("opwright.ops") if is_built_in else load(path)


def _bytes_moved(call: Call, results: Mapping[str, np.ndarray]) -> int:
    """Each input is read once and each result written once; a sparse update moves its rows."""
    op = call.subject.op
    sizes = {label: array.nbytes for label, array in call.tensors.items()}
    if op.form.is_sparse:
        ids = len(call.inputs[INDICES])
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
