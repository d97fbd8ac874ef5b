"""What is tried on each random nest."""

import json
import math
import os
from collections import Counter
from functools import partial
from importlib import import_module
from random import Random

import numpy as np
import pytest
from properties.isolation import results_of
from properties.plain_trials import evaluated_gradients
from properties.random_nests import random_nest, with_awkward_names

import opwright as ow
from opwright.generator.analysis import analyse
from opwright.generator.ir.nodes import LEADING, SCAN
from opwright.generator.lower.evaluate import RefusedError, evaluate
from opwright.generator.spec.files import read_specs
from opwright.runtime.core import calls, class_in
from opwright.runtime.spec_tests import NothingComparedError, spec_cases
from opwright.runtime.spec_tests.calls import Accessor, Subject, is_float
from opwright.runtime.spec_tests.gradients import differentiate
from opwright.runtime.spec_tests.inputs import LAYOUTS, Inputs, Scenario, generator_for
from opwright.runtime.spec_tests.kernels import check_against_evaluator

# Around the widths of vectors, of register blocks and of strips.
_LONG = (1, 2, 7, 17, 33, 70, 130, 257, 300, 600, 1100, 5000)
_SHORT = (0, 1, 1, 2, 3, 4, 5, 9)
_INTEGERS = ("int32", "int32", "int64", "int64", "int64", "int16")
_MAX_VALUES = 2**18
_MAX_STEPS = 700
_TOLERANCES = {"float32": 1e-3, "float16": 1e-2, "bfloat16": 5e-2}  # of a whole gradient's norm


def sized_call(inputs, lengths, dtype):
    """With these lengths, halved until the evaluator can bear them."""
    sizes, program = inputs.kernel_sizes, inputs.subject.family.program
    fixed = {axis: inputs.pick(lengths) for axis in sizes.axes if axis in sizes.free}
    fixed[LEADING] = inputs.pick(lengths[:7])
    loops = [node.value.axis for node in program.instances[0].nodes if node.op == SCAN]
    spans = sorted([*sizes.spans, *map(list, program.layout.shapes.values())])
    limits = [(span, _MAX_VALUES // 3 ** span.count("3")) for span in spans]
    for span, limit in (*limits, (list(fixed), 16 * _MAX_VALUES), (loops, _MAX_STEPS)):
        # `g` is about as long as one of the axes that it follows from.
        axes = [max("mn", key=lambda a: fixed.get(a, 1)) if a == "g" else a for a in span]
        axes = sorted(axis for axis in axes if axis in fixed)
        while math.prod(fixed[axis] for axis in axes) > limit:
            axis = inputs.pick(axes)
            fixed[axis] = (fixed[axis] + 1) // 2
    rows = fixed.pop(LEADING)
    scenario = Scenario(
        (2, rows // 2, 1) if rows > 2 else (rows, 1),
        layout=inputs.pick(["contiguous", *LAYOUTS]),
        broadcasts=inputs.random.random() < 0.3,
        omits=inputs.random.random() < 0.5,
    )
    types = {name: choices[0] for name, choices in inputs.signature.type_choices.items()}
    return inputs.draw(fixed | types | {"T": dtype}, scenario)


def at_each_thread_count(function):
    before, found = ow.get_num_threads(), []
    try:
        for count in (1, 2, 5):
            ow.set_num_threads(count)
            found.append(function())
    finally:
        ow.set_num_threads(before)
    for other in found[1:]:
        for name, value in other.items():
            assert value.tobytes() == found[0][name].tobytes(), f"{name} follows the thread count"
    return found[0]


def is_close(got, expected):
    finite = np.abs(expected[np.isfinite(expected)].astype(float))
    slack = 1e-9 * finite.max(initial=1)
    return got.shape == expected.shape and np.allclose(got, expected, 1e-7, slack, equal_nan=True)


def is_near(got, expected):
    """In a narrow float, where rounding may move a few terms to the other side of a kink."""
    if got.dtype == np.float64 or got.shape != expected.shape:
        return is_close(got, expected)
    tolerance, got, due = _TOLERANCES[got.dtype.name], got.astype(float), expected.astype(float)
    is_finite = np.isfinite(due)
    error = np.linalg.norm(got[is_finite] - due[is_finite])
    return error <= tolerance * (np.linalg.norm(due[is_finite]) + due.size**0.5)


def check_sizes(family, pack):
    op = family.ops[0]
    cls = class_in(import_module(f"{pack.__name__}._pack").PACK, op.name)
    subject = Subject(family, op, cls, (calls.get_isa(),))
    inputs = Inputs(subject, generator_for(family.rule.body.code.text, "sizes"))
    wide, narrow = (op.signature.type_choices["T"][k] for k in (0, -1))
    kinds = ((_SHORT, wide), (_SHORT, narrow), (_LONG, wide), (_LONG, narrow))
    drawn = [sized_call(inputs, *each) for each in kinds]

    def with_nan(x):
        return (
            np.where(inputs.random.random(x.shape) < 0.1, np.nan, x).astype(x.dtype)
            if is_float(x)
            else x
        )

    def with_extremes(x):
        if x.dtype.kind not in "iu" or not x.ndim:
            return x
        low, high = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
        ends = np.array([low, high // 3, high], x.dtype)
        ends = inputs.random.choice(ends, x.shape)
        return np.where(inputs.random.random(x.shape) < 0.3, ends, x)

    small = sized_call(inputs, _SHORT[3:], wide)
    drawn += [small, small.each_tensor(with_nan), small.each_tensor(with_extremes)]
    return sum(check_call(call, inputs.random) for call in drawn)


def check_call(call, random):
    subject = call.subject
    try:
        expected = evaluate(subject.family, subject.op, call.inputs, call.attrs)
    except RefusedError:
        return check_against_evaluator(call) or 0
    with call.succeeding():
        found = at_each_thread_count(call.run)
    if not all(is_close(found[name], value) for name, value in expected.items()):
        check_against_evaluator(call)  # which knows what rounding may do
        if not all(
            is_float(y) and y.itemsize < 8 and is_near(y, expected[k]) for k, y in found.items()
        ):
            return 0
    return sum(value.size for value in found.values()) + check_backward(call, found, random)


def check_backward(call, outputs, random):
    """Finite differences have checked its math at small sizes. This checks its C at large ones."""
    backward = call.subject.family.backward
    if backward is None:
        return 0
    seeds = {
        k: random.normal(size=y.shape).astype(y.dtype) for k, y in outputs.items() if is_float(y)
    }
    expected = evaluated_gradients(call, outputs, seeds)
    names = [
        name for name in backward.results if name in call.inputs and is_float(call.inputs[name])
    ]
    names = [name for name in names if random.random() < 0.7]

    def gradients():
        with call.succeeding("the gradient"), ow.EagerSession() as session, session.record():
            ops = Accessor.create(session)
            found = differentiate(call.each_tensor(ops.constant), ops, names, seeds)
            return {name: np.array(value) for name, value in found.items()}

    found = at_each_thread_count(gradients) if names else {}
    for name, got in found.items():
        if not is_near(got, due := expected[name]):
            raise call.failure(f"the gradient of {name} is not the evaluator's", got=got, due=due)
    return sum(got.size for got in found.values())


def write_nests(folder, seed, count):
    """Each in float64 and one other float. An update has a sparse form if it can."""
    specs = {}
    for number in range(count):
        random, name = Random(f"{seed} {number}"), f"Nest{number}"
        floats = ["float64", ("float32", "float16", "float32", "bfloat16")[number % 4]]
        specs[name] = random_nest(name, random, floats, random.choice(_INTEGERS))
        specs[name] = with_awkward_names(specs[name], random) if number % 2 else specs[name]
        write_nest(folder / f"{name}.yaml", specs[name])
    return specs


def write_nest(file, spec):
    file.write_text(json.dumps(spec | ({} if "outputs" in spec else {"variants": ["sparse"]})))
    try:
        analyse(read_specs(file))
    except ow.SpecError:
        file.write_text(json.dumps(spec))


def load_strictly(path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CFLAGS", f"-Wall -Wextra -Werror {os.environ.get('CFLAGS', '')}")
        return ow.load(path)


def check_random_nests(folder, seed, count):
    specs = write_nests(folder, seed, count)
    pack = load_strictly(folder)
    families = analyse(read_specs(folder))

    def counted(kind, check):
        try:
            return kind if check() else "nothing"
        except NothingComparedError:  # such as a function that is nowhere smooth
            return "nothing"

    def trials():
        for family in families:
            spec = json.dumps(specs[family.rule.name]).replace("\\n", "\n")
            for case in spec_cases([family], pack):
                yield f"{case.name}\n{spec}", partial(counted, case.kind.split()[0], case.run)
            yield f"sizes\n{spec}", partial(counted, "sizes", partial(check_sizes, family, pack))

    compared = Counter(results_of(trials))
    assert min(compared[kind] for kind in ("kernel", "gradient", "sizes")) >= count / 2
