"""An op's gradients against finite differences of the op itself."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np

from ...generator.ir.dtypes import DTYPES
from ...generator.ir.evaluate import Array
from .. import core
from ..execution.session import Session
from ..transforms import autodiff
from .branches import at_landmarks, settings, with_non_finite, with_rows
from .calls import (
    Accessor,
    Call,
    CaseFailedError,
    Subject,
    Tensors,
    float_outputs,
    is_float,
    labelled,
)
from .examples import example_call, widest_types
from .inputs import Inputs, Scenario, combinations, generator_for, option_choices
from .slopes import Estimate, Slopes

_MAX_OPTIONS = 8
_MAX_SUSPECTS = 8  # of one tensor in one call
_MANY_ROWS = 257
_SCENARIOS = (
    Scenario((7, 5)),
    Scenario((4, 2, 3), "positive", broadcasts=True),
    Scenario((3,), "fractions", omits=True),
)


def check_gradient(subject: Subject, name: str) -> int:
    """Counts the slopes compared. Those at kinks, jumps and the edge of a domain are not.

    A surrogate has no slope to meet, so it is held only to its dtype and shape.
    """
    random = generator_for(subject.op.name, name, "gradient")
    inputs, compared = Inputs(subject, random), 0
    for call in _calls(inputs, name):
        tensors = call.tensors.items()
        labels = [k for k, v in tensors if k.split("[")[0] == name and is_float(v) and v.size]
        outputs = float_outputs(call)
        if not labels or not any(np.isfinite(v).any() for v in outputs.values()):
            continue
        seeds = {label: _seed(output, random) for label, output in outputs.items()}
        if inputs.nest:  # one empty range would spoil the slope of the sum of all outputs
            for label, seed in seeds.items():
                seed[~np.isfinite(outputs[label])] = 0
        found = list(_gradients(call, labels, seeds, check_graph=not compared))
        for label, got in (each for _, gradients in found for each in gradients.items()):
            array = call.tensors[label]
            call.check_form(f"the gradient of {label}", got, array.dtype, array.shape)
        if name in subject.family.rule.surrogates:
            compared += sum(call.tensors[label].size for label in labels)
            continue
        for label in labels:
            slopes = Slopes(call, label, outputs, seeds)
            estimate = slopes.at_once(random)
            # A host function may say that no gradient flows.
            none = np.zeros_like(slopes.array)
            results = [(place, gradients.get(label, none)) for place, gradients in found]
            distinct = {(got.shape, got.tobytes()): (place, got) for place, got in results[::-1]}
            compared += min(_compare(slopes, estimate, *each, inputs) for each in distinct.values())
    return compared


def _seed(output: Array, random: np.random.Generator) -> Array:
    """Of either sign, and now and then large, since a gradient is linear in it."""
    factor = random.choice([1, -1, 1, -1, 30, -300], output.shape[:1] + (1,) * (output.ndim - 1))
    return np.array(factor * random.uniform(0.5, 2, output.shape), output.dtype)


def _calls(inputs: Inputs, name: str) -> Iterator[Call]:
    subject, random = inputs.subject, inputs.random
    op, family, choices = subject.op, subject.family, inputs.signature.type_choices
    widest = {name: "float64" for name, dtypes in choices.items() if "float64" in dtypes}
    types = {name: dtypes[0] for name, dtypes in choices.items()} | widest
    examples = []
    for example in op.examples:
        if (own := widest_types(subject, example)) is not None:
            floats = {k: v for k, v in widest.items() if DTYPES[own[k]].kind == "float"}
            examples.append(example_call(subject, example, own | floats))
    yield from examples
    is_drawn = bool(family.program or not op.examples)
    if is_drawn:
        for options in combinations(option_choices(subject), _MAX_OPTIONS, random):
            yield from (inputs.draw(types | options, scenario) for scenario in _SCENARIOS)
    else:  # away from the ties and zeros that examples favour
        yield from (_nudged(call, random) for call in examples)
    # A derived gradient has every branch of its kernel, and a surrogate need have none.
    if any(given.input == name and not given.is_surrogate for given in family.rule.gradients):
        yield from (
            _drawn_at_branches(inputs, name, types)
            if is_drawn
            else _examples_at_branches(inputs, name, types, examples)
        )


def _drawn_at_branches(inputs: Inputs, name: str, types: dict[str, str]) -> Iterator[Call]:
    for number, setting in enumerate(settings(inputs, types)):
        length = setting.get(str(inputs.landmarks.row_axis), 5)
        rows = 8 if length > 16 else _MANY_ROWS if number else 4 * _MANY_ROWS + 1
        scenario = Scenario((rows, length), rows=min(rows, _MANY_ROWS))
        plain = inputs.draw(types | setting, scenario)
        # A call that has room for few rows is made several times.
        size = max(array.size for array in plain.tensors.values())
        for _ in range(max(1, _MANY_ROWS // (size + 4) // (4 if number else 1))):
            # With odd options, two kinks can cancel at a landmark, where no convention is right.
            yield at_landmarks(plain, inputs, inexact=name if number else None)
        if inputs.landmarks.non_finite:
            yield with_non_finite(plain, inputs, finite=name)
        if not number:
            yield plain
            yield from _with_repeats(plain, name) if inputs.subject.family.program else ()


def _examples_at_branches(
    inputs: Inputs, name: str, types: dict[str, str], examples: list[Call]
) -> Iterator[Call]:
    """Only its examples show which shapes a body takes."""
    others = zip(cycle(examples), settings(inputs, types))
    for call in (*examples, *(replace(c, attrs={**c.attrs, **setting}) for c, setting in others)):
        guesses = (_nudged(guess, inputs.random) for guess in (with_rows(call, _MANY_ROWS), call))
        if plain := next(filter(_is_accepted, guesses), None):
            yield plain
            rare = [at_landmarks(plain, inputs, inexact=name)]
            if inputs.landmarks.non_finite:
                rare.append(with_non_finite(plain, inputs, finite=name))
            yield from filter(_is_accepted, rare)


def _nudged(call: Call, random: np.random.Generator) -> Call:
    def nudged(array: Array) -> Array:
        return np.asarray(array + random.uniform(0.01, 0.1, array.shape)).astype(array.dtype)

    return call.each_tensor(lambda array: nudged(array) if is_float(array) else array)


def _is_accepted(guess: Call) -> bool:
    """A body may refuse what its spec does not, and in any way."""
    try:
        return bool(float_outputs(guess))
    except CaseFailedError:
        return False


def _with_repeats(call: Call, name: str) -> Iterator[Call]:
    """With the input `name` broadcast along the rows, and then with all the others."""
    leading = {arg.name for arg in call.args if arg.has_leading_axes}
    for repeated in ({name}, leading - {name}) if name in leading and len(leading) > 1 else ():
        rows = {label: call.inputs[label][: 1 if label in repeated else 4] for label in leading}
        yield call.mapped(rows.get)


def _gradients(
    call: Call, labels: list[str], seeds: Tensors, *, check_graph: bool
) -> Iterator[tuple[str, Tensors]]:
    """By label, from recorded eager code on each instruction set, and from a graph."""
    for _ in call.subject.each_isa():
        with call.succeeding("the gradient"), core.EagerSession() as env, env.record():
            ops = Accessor.create(env)
            found = differentiate(call.each_tensor(ops.constant), ops, labels, seeds)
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
            found = differentiate(held, ops, labels, seeds)
            with Session(graph) as session:
                arrays = {k: np.array(v) for k, v in session.run(found, feeds).items()}
        yield "a graph of unknown sizes", arrays


def differentiate(call: Call, ops: Accessor, labels: list[str], seeds: Tensors) -> dict[str, Any]:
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


def _at_each_label(call: Call, unsure: Array, marks: list[int | float]) -> Iterator[int]:
    """For each named number in an integer input, one of the `unsure` elements that it goes with."""
    for labels in call.tensors.values():
        if labels.dtype.kind in "iu" and labels.shape == unsure.shape[: labels.ndim or None]:
            for mark in {*marks, *(-x for x in marks)} & {*labels.ravel().tolist()}:
                yield from np.flatnonzero((unsure.T & (mark == labels.T)).T)[:1]


def _compare(slopes: Slopes, estimate: Estimate, place: str, got: Array, inputs: Inputs) -> int:
    """The estimate only clears elements. Some of the others are then moved alone."""
    call, name = slopes.call, f"the gradient of {slopes.label}"
    random, marks = inputs.random, inputs.landmarks.numbers
    agrees, is_sure = np.ravel(estimate.admits(got)), np.isfinite(np.ravel(estimate.tolerance))
    # An output that was given no seed may still leave 0 * NaN.
    is_spoiled = ~np.isfinite(got.ravel()) & any(
        (seed == 0).any() for seed in slopes.seeds.values()
    )
    agrees, is_sure = agrees | is_spoiled, is_sure & ~is_spoiled
    differing = np.flatnonzero(~agrees)
    # Only far beyond a threshold can a flat stretch be told from rounding.
    by_value = differing[np.argsort(slopes.array.ravel()[differing])]
    suspects = [*differing[-1:], *by_value[:1], *by_value[-1:], *random.permutation(differing[:-1])]
    if not call.subject.family.program:  # whose rows may interact, and spoil the estimate
        suspects += [*random.permutation(np.flatnonzero(~is_sure))]
    compared = int((agrees & is_sure).sum())
    unsure = (~is_sure & ~is_spoiled).reshape(got.shape)
    for flat in dict.fromkeys([*suspects[:_MAX_SUSPECTS], *_at_each_label(call, unsure, marks)]):
        found = slopes.alone(flat, got.flat[flat])
        if not found.admits(got.flat[flat]):
            raise call.wrong_element(
                name,
                got,
                np.unravel_index(flat, got.shape),
                f"{found.slope:.9g} within {found.tolerance:.1g} from finite differences, in {place}",
                **{f"grad_{output}": seed for output, seed in slopes.seeds.items()},
            )
        compared += bool(np.isfinite(found.tolerance))
    return compared
