"""The commands that compile specs and run their ops."""

from __future__ import annotations

import math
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

from ..generator.analysis import Family, analyse
from ..generator.diagnostics import unknown
from ..generator.errors import OpwrightError
from ..generator.lower.evaluate import bind, evaluate, sized_axes
from ..generator.lower.program import Program
from ..generator.spec.examples import example_dtypes
from ..generator.spec.files import read_specs
from ..generator.spec.model import LEADING, Op
from ..generator.spec.variants import INDICES
from ..packs.builtin import SPECS, builtin_ops
from ..packs.loading import load
from ..runtime.core import calls, class_in
from ..runtime.spec_tests import spec_cases
from ..runtime.spec_tests.calls import Accessor, Call, Subject
from ..runtime.spec_tests.examples import example_call
from ..runtime.spec_tests.inputs import Inputs, Scenario, generator_for
from .lookup import chosen_types, find_op

_ROUNDS = 7
_SECONDS_A_TURN = 0.04
_OTHER_SIZE = 8  # wished for an axis that the command line leaves open
_MAX_NUMPY_ELEMENTS = 1 << 26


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


def bench(
    name: str, path: Path, dtype: str | None, shape: tuple[int, ...], sizes: list[tuple[str, int]]
) -> bool:
    family, op = find_op(name, path)
    cls = class_in(import_module(f"{_package(path).__name__}._pack").PACK, op.name)
    types = chosen_types(op, dtype)
    fixed = {attr.name: attr.default for attr in op.signature.options} | types
    subject = Subject(family, op, cls, (calls.get_isa(),))
    axes = _named_axes(family, op)
    for axis in (axis for axis, _ in sizes if axis not in axes):
        raise OpwrightError(unknown("axis", axis, axes))
    named, rest = _split_shape(family, op, shape)
    made_up = Inputs(subject, generator_for(op.name)).draw(
        fixed | named | dict(sizes), Scenario(rest, "fractions")
    )
    ops = Accessor.create()
    call = _accepted(made_up, types, ops)
    live = call.with_variables(ops)
    results = live.build(ops)[1]

    sides: dict[str, Callable[[], object]] = {"opwright": live.builder(ops)}
    values = bind(op.signature, {**call.attrs, **call.inputs}) if family.program else {}
    if family.program and _fits_numpy(family.program, call, values):
        sides["NumPy"] = lambda: evaluate(family, op, call.inputs, call.attrs)
    seconds = _median_seconds(sides)
    moved = _bytes_moved(call, {label: np.asarray(value) for label, value in results.items()})
    dtypes = ", ".join(dict.fromkeys(types.values()))
    threads = calls.get_num_threads()
    largest = max(call.tensors.values(), key=np.size).shape if call.tensors else shape
    print(
        f"{op.name}: {dtypes}, shape {largest}, {calls.get_isa()}, {threads} thread{'s' * (threads > 1)}"
    )
    if family.program and family.program.is_nest and axes:
        print("Sizes:", *(f"{axis}={int(values[axis])}" for axis in axes))
    if call is not made_up:
        taken_over = [*call.inputs.items(), *call.attrs.items()][1:]
        print("From an example:", *(f"{k}={np.asarray(v).tolist()}" for k, v in taken_over))
    for side, taken in seconds.items():
        print(f"{side:10}{taken * 1e6:12,.1f} us{moved / taken / 1e9:10.2f} GB/s")
    if "NumPy" in seconds:
        print(f"opwright is {seconds['NumPy'] / seconds['opwright']:.1f}x as fast")
    elif family.program:
        print("NumPy is left out: it would store intermediate values that are too large.")
    else:
        print("Only a 'kernel' has a formula for NumPy to evaluate.")
    return True


def _named_axes(family: Family, op: Op) -> list[str]:
    """Those whose sizes a call chooses."""
    axes = map(op.own_name, sized_axes(family.program)) if family.program else op.signature.dims
    return [axis for axis in axes if axis not in (e.name for e in op.signature.dim_entries)]


def _split_shape(
    family: Family, op: Op, shape: tuple[int, ...]
) -> tuple[dict[str, int], tuple[int, ...]]:
    """The sizes that `shape` gives the first input's axes if it fits them, and a `Scenario`'s."""
    first = next(iter(op.signature.inputs), None)
    if first is None or first.shape is None:
        return {}, shape
    leading = len(shape) - len(first.named_axes)
    is_nest = bool(family.program and family.program.is_nest)
    if leading < 0 or (leading and not (is_nest and LEADING in first.shape)):
        return {}, shape
    pairs = zip(first.named_axes, shape[leading:], strict=True)
    named = {dim: size for dim, size in pairs if isinstance(dim, str)}
    if family.program and is_nest and family.program.layout.axes != (LEADING,):
        return named, (*shape[:leading], _OTHER_SIZE)
    return named, shape


def _fits_numpy(program: Program, call: Call, values: Mapping[str, Any]) -> bool:
    """Whether no value is far larger than the tensors, since the evaluator stores each whole."""
    op, tensors = call.subject.op, call.tensors
    sizes = {axis: int(values[op.own_name(axis)]) for axis in sized_axes(program)}
    leading = (
        np.shape(tensors[name])[: np.ndim(tensors[name]) - len(axes) + 1]
        for name, axes in ((op.own_name(k), v) for k, v in program.layout.shapes.items())
        if LEADING in axes and name in tensors
    )
    sizes[LEADING] = max(map(math.prod, leading), default=1)
    most = max([_MAX_NUMPY_ELEMENTS, *map(np.size, tensors.values())])
    nodes = program.instances[0].nodes
    return all(math.prod(sizes.get(a.rstrip("'"), 1) for a in n.axes) <= most for n in nodes)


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
