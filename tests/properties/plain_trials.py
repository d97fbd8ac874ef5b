"""The evaluator against a plain reading of the spec, and its gradients against differences."""

import json
from collections import Counter
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from properties.plain_reading import LEADING, read_plainly
from properties.random_nests import random_nest

from opwright.generator.analysis import analyse
from opwright.generator.lower.evaluate import RefusedError, bind, evaluate, run
from opwright.generator.lower.extremes import EXTREME
from opwright.generator.spec.files import read_specs
from opwright.runtime.spec_tests.calls import Subject, is_float
from opwright.runtime.spec_tests.inputs import Inputs, Scenario, generator_for
from opwright.runtime.spec_tests.slopes import Held

SCENARIOS = (Scenario((2, 3)), Scenario((1, 5), omits=True), Scenario((2, 1)), Scenario((2, 0)))


def compare(spec, path):
    path.write_text(json.dumps(spec))
    (family,) = analyse(read_specs(path))
    subject = Subject(family, family.ops[0], None, ())
    inputs = Inputs(subject, generator_for(spec["kernel"]))
    for scenario in SCENARIOS:
        for call in inputs.attempts({"T": "float64", "K": "int64"}, scenario):
            yield (outcome := compare_call(spec, call, scenario.shape[0], inputs.random))
            if outcome == "compared":
                break


def compare_call(spec, call, rows, random):
    family, op = call.subject.family, call.subject.op
    call = call.each_tensor(lambda x: np.array(x + 0.013) if is_float(x) else x)  # off any jump
    values = bind(op.signature, call.attrs | call.inputs)
    sizes = {axis: int(values[axis]) for axis in "mndgwr" if axis in values}
    sizes |= {LEADING: rows, "3": 3}
    if max(sizes.values()) > 9:
        return "too large"
    if is_too_extreme(call):
        return "too large"
    try:
        arguments = {name: value for name, value in values.items() if not isinstance(value, str)}
        expected, is_read = read_plainly(spec, arguments, sizes)
    except IndexError:
        with pytest.raises(RefusedError, match=r"line \d+: position -?\d+ is out of range"):
            evaluate(family, op, call.inputs, call.attrs)
        return "refused"
    if all(sizes.values()):  # what was never read must leave no trace
        call = call.mapped(lambda k, x: np.where(is_read[k], x, np.nan) if is_float(x) else x)
    try:
        found = evaluate(family, op, call.inputs, call.attrs)
    except RefusedError:
        # Terms with nowhere to go are an error, though no element asks for them.
        assert "into" in spec["kernel"]
        assert not all(sizes.values())
        return "refused"
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, 1e-9, 1e-9, err_msg=name)
    if family.backward and all(np.isfinite(value).all() for value in found.values()):
        compare_slopes(call, found, random)
    return "compared"


def is_too_extreme(call):
    """Whether it is refused for a vast integer in a mask, which a plain reading lets wrap around."""
    integers = [x for x in map(np.asarray, call.inputs.values()) if x.dtype.kind in "iu"]
    if all((np.abs(x.astype(float)) < 2**60).all() for x in integers):
        return False
    try:
        evaluate(call.subject.family, call.subject.op, call.inputs, call.attrs)
    except RefusedError as error:
        return EXTREME in str(error)
    return False


def evaluated_gradients(call, outputs, seeds):
    """By the name of their input."""
    backward = call.subject.family.backward
    given = {seed: seeds[name] for seed, name in backward.seeds.items()}
    given |= {arg.wanted_by: True for arg in backward.program.signature.outputs if arg.wanted_by}
    found = run(backward.program, call.attrs | call.inputs | outputs | given)
    return {name: found[result] for name, result in backward.results.items()}


def compare_slopes(call, outputs, random):
    held = Held()
    seeds = {name: random.normal(size=y.shape) for name, y in held.outputs(call).items()}
    gradients = evaluated_gradients(call, outputs, seeds)
    noise = 1e-5 + 1e-9 * sum(np.abs(outputs[name]).sum() for name in seeds)
    for name in filter(call.inputs.__contains__, gradients):
        x, direction = call.inputs[name], random.normal(size=call.inputs[name].shape)
        slope = (gradients[name] * direction).sum()
        differences = []
        for step in (1e-6, 1e-8):  # a kink may lie within the first
            up, down = (
                held.outputs(replace(call, inputs=call.inputs | {name: x + move * direction}))
                for move in (step, -step)
            )
            differences.append(sum(((up[y] - down[y]) * seeds[y]).sum() for y in seeds) / step / 2)
        assert np.isclose(differences, slope, 1e-4, noise).any(), (name, slope, differences)


def check_meanings(folder, seed, count):
    outcomes = Counter()
    for number in range(count):
        spec = random_nest("Drawn", Random(f"{seed} {number}"))
        if "uniform" not in spec["kernel"]:
            try:
                outcomes.update(compare(spec, folder / "spec.yaml"))
            except BaseException as error:
                error.add_note(json.dumps(spec).replace("\\n", "\n"))
                raise
    assert outcomes["compared"] > 2 * count
    assert outcomes["refused"] > count / 4
