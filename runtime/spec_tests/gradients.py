"""An op's gradients against finite differences of the op itself."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...generator.dtypes import DTYPES
from ...generator.ir.evaluate import Array
from .. import autodiff, core
from .calls import Accessor, Call, Subject, Tensors, is_float, labelled
from .examples import example_call, widest_types
from .inputs import Inputs, Scenario, combinations, generator_for, option_choices

_MAX_OPTIONS = 8
_MAX_ELEMENTS = 12  # of one tensor in one call
_FINE = 3 / 64  # of a step; no power of two, so that it falls out of time with the other steps
_SCENARIOS = (
    Scenario((2, 5)),
    Scenario((2, 2, 3), "positive", broadcasts=True),
    Scenario((3,), "fractions"),
)


def check_gradient(subject: Subject, name: str) -> int:
    """Counts the slopes compared. Those at kinks, jumps and the edge of a domain are not.

    A surrogate has no slope to meet, so it is held only to its dtype and shape.
    """
    random = generator_for(subject.op.name, name, "gradient")
    compared = 0
    for call in _calls(subject, random):
        labels = [k for k, v in call.tensors.items() if k.split("[")[0] == name and is_float(v)]
        outputs = _outputs(call)
        if not labels or not outputs or not all(np.isfinite(v).all() for v in outputs.values()):
            continue
        seeds = {k: np.array(random.uniform(0.5, 2, v.shape), v.dtype) for k, v in outputs.items()}
        if name in subject.family.rule.surrogates:
            compared += _check_surrogate(call, labels, seeds, check_graph=not compared)
            continue
        slopes = {label: _slopes(call, label, seeds, random) for label in labels}
        for place, gradients in _gradients(call, labels, seeds, check_graph=not compared):
            for label in labels:
                _compare(call, label, gradients.get(label), slopes[label], place, seeds)
        compared += sum(int(np.isfinite(tolerance).sum()) for _, tolerance in slopes.values())
    return compared


def _check_surrogate(call: Call, labels: list[str], seeds: Tensors, *, check_graph: bool) -> int:
    for _, gradients in _gradients(call, labels, seeds, check_graph=check_graph):
        for label, got in gradients.items():
            array = call.tensors[label]
            call.check_form(f"the gradient of {label}", got, array.dtype, array.shape)
    return sum(call.tensors[label].size for label in labels)


def _calls(subject: Subject, random: np.random.Generator) -> Iterator[Call]:
    op, choices = subject.op, subject.op.signature.type_choices
    widest = {name: "float64" for name, dtypes in choices.items() if "float64" in dtypes}
    for example in op.examples:
        if (types := widest_types(subject, example)) is not None:
            floats = {k: v for k, v in widest.items() if DTYPES[types[k]].kind == "float"}
            call = example_call(subject, example, types | floats)
            yield call
            if not subject.family.program:  # away from the ties and zeros that examples favour
                yield call.each_tensor(lambda array: _nudged(array, random))
    if subject.family.program or not op.examples:
        types = {name: dtypes[0] for name, dtypes in choices.items()} | widest
        inputs = Inputs(subject, random)
        for options in combinations(option_choices(subject), _MAX_OPTIONS, random):
            for scenario in _SCENARIOS:
                yield inputs.draw(types | options, scenario)


def _nudged(array: Array, random: np.random.Generator) -> Array:
    if not is_float(array):
        return array
    return np.asarray(array + random.uniform(0.01, 0.1, array.shape)).astype(array.dtype)


def _outputs(call: Call) -> Tensors:
    """The float outputs, or none if the op refuses these inputs."""
    with call.succeeding():
        try:
            return {label: value for label, value in call.run().items() if is_float(value)}
        except (core.InvalidArgumentError, core.ShapeMismatchError):
            return {}


def _slopes(
    call: Call, label: str, seeds: Tensors, random: np.random.Generator
) -> tuple[Array, Array]:
    """Central differences and their tolerances, which are infinite where nothing can be said."""
    array, centre = call.tensors[label], _outputs(call)
    precision = min(DTYPES[each.dtype.name].precision for each in (array, *centre.values()))
    eps = 2.0**-precision
    slopes, tolerances = np.zeros(array.shape), np.full(array.shape, np.inf)

    def change(index: Any, step: float) -> tuple[float, float]:
        """In the seeded sum of the outputs, and the size of the terms that changed."""
        moved = array.copy()
        moved[index] += step
        outputs = _outputs(call.mapped(lambda k, value: moved if k == label else value))
        total = size = 0.0
        for name, before in centre.items():
            if name not in outputs or outputs[name].shape != before.shape:
                return np.nan, np.nan
            after, seed = outputs[name].astype(np.float64), seeds[name]
            total += np.sum((after - before) * seed)
            size += np.sum(np.abs(after) * seed)
        return total, size

    for flat in random.permutation(array.size)[:_MAX_ELEMENTS]:
        index = np.unravel_index(flat, array.shape)
        if not np.isfinite(array[index]):
            continue
        step = 2.0 ** (np.frexp(max(1.0, abs(float(array[index]))))[1] - 1 - precision // 4)
        with np.errstate(all="ignore"):
            (far_down, _), (down, _), (nudge, _), (up, size), (far_up, _) = (
                change(index, k * step) for k in (-2, -1, _FINE, 1, 2)
            )
            near, far = (up - down) / (2 * step), (far_up - far_down) / (4 * step)
            # Both terms vanish with the step where the op is smooth. At a kink, the second stays.
            doubt = abs(near - far) + abs(far_up + far_down - 4 * (up + down)) / step
            # Evenly spaced samples of a sawtooth can lie on a line that is not its slope.
            stray = abs(nudge / (_FINE * step) - near - _FINE * (up + down) / (2 * step))
        noise = 32 * eps * max(size, 1) / step
        is_smooth = stray <= 4 * doubt + noise / _FINE
        if is_smooth and doubt + noise <= eps**0.25 * (abs(near) + 0.01):
            slopes[index], tolerances[index] = near + (near - far) / 3, 4 * doubt + noise
    return slopes, tolerances


def _gradients(
    call: Call, labels: list[str], seeds: Tensors, *, check_graph: bool
) -> Iterator[tuple[str, Tensors]]:
    """By label, from recorded eager code on each instruction set, and from a graph."""
    for _ in call.subject.each_isa():
        with call.succeeding("the gradient"), core.EagerSession() as env, env.record():
            ops = Accessor.create(env)
            found = _differentiate(call.each_tensor(ops.constant), ops, labels, seeds)
            arrays = {label: np.array(value) for label, value in found.items()}
        yield "eager code", arrays
    if check_graph:
        with call.succeeding("the gradient, in a graph of unknown sizes,"):
            graph = core.Graph()
            ops = Accessor.create(graph)
            held = call.each_tensor(
                lambda array: ops.placeholder(array.dtype, (None,) * array.ndim)
            )
            feeds = {held.tensors[label]: array for label, array in call.tensors.items()}
            found = _differentiate(held, ops, labels, seeds)
            with core.Session(graph) as session:
                arrays = {k: np.array(v) for k, v in session.run(found, feeds).items()}
        yield "a graph of unknown sizes", arrays


def _differentiate(call: Call, ops: Accessor, labels: list[str], seeds: Tensors) -> dict[str, Any]:
    outputs, inputs = call.build(ops)[1], labelled(call.inputs)
    found = autodiff.gradients(
        [outputs[label] for label in seeds],
        [inputs[label] for label in labels],
        output_gradients=[ops.constant(seed) for seed in seeds.values()],
    )
    return {
        label: each.to_dense(ops.scope) if isinstance(each, autodiff.IndexedSlices) else each
        for label, each in zip(labels, found, strict=True)
        if each is not None
    }


def _compare(
    call: Call,
    label: str,
    got: Array | None,
    slopes: tuple[Array, Array],
    place: str,
    seeds: Tensors,
) -> None:
    array, (expected, tolerance) = call.tensors[label], slopes
    got = np.zeros_like(array) if got is None else got  # a host function may say that none flows
    name = f"the gradient of {label}"
    call.check_form(name, got, array.dtype, array.shape)
    call.check_elements(
        name,
        got,
        np.isinf(tolerance) | (np.abs(got.astype(np.float64) - expected) <= tolerance),
        f"finite differences, in {place}",
        lambda index: f"{expected[index]:.9g} within {tolerance[index]:.1g}",
        **{f"grad_{output}": seed for output, seed in seeds.items()},
    )
