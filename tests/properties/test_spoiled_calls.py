"""Every op, given spoiled arguments: the right result, or a clean error and no change."""

from collections import Counter
from contextlib import suppress
from functools import cache, partial
from random import Random

import numpy as np
import pytest
from call_mutations import CONTENTS, MEMORY, WRAPS_TO_ONE, is_small
from isolation import results_of

import opwright as ow
from opwright.generator.analysis import analyse
from opwright.generator.spec.examples import example_dtypes
from opwright.generator.spec.files import read_specs
from opwright.generator.spec.model import IntrinsicBody
from opwright.packs.builtin import SPECS, builtin_ops
from opwright.runtime.core import calls
from opwright.runtime.spec_tests.calls import Accessor, Subject, is_float
from opwright.runtime.spec_tests.examples import example_call
from opwright.runtime.spec_tests.inputs import Inputs, Scenario, generator_for
from opwright.runtime.spec_tests.kernels import check_against_evaluator

REFUSALS = (ow.OpwrightError, MemoryError)
GUESSES = (Scenario((2, 3), "positive"), Scenario((2,), "positive"), Scenario((), "positive"))


@pytest.fixture(scope="module")
def subjects():
    """Every op but the intrinsics, which have no code of their own."""
    return [
        Subject(family, op, ow.op_class(op.name), (calls.get_isa(),))
        for family in analyse(read_specs(SPECS), builtin_ops)
        if not isinstance(family.rule.body, IntrinsicBody)
        for op in family.ops
    ]


def valid_calls(subject, seed):
    """Its examples and some drawn calls, each with int64 where it may be and in other dtypes."""
    op, random = subject.op, Random(f"{seed} {subject.op.name}")
    inputs = Inputs(subject, generator_for(op.name, seed))
    any_types = {name: attr.choices for name, attr in op.signature.type_attrs.items()}

    def types(choices):
        yield {k: "int64" if "int64" in each else each[-1] for k, each in choices.items()}
        yield {k: random.choice(each) for k, each in choices.items()}

    found = [
        example_call(subject, example, each)
        for example in op.examples
        for each in types(example_dtypes(op, example))
    ]
    if subject.family.program or not found:
        guesses = GUESSES[:1] if found else GUESSES
        found += [inputs.draw(each, guess) for guess in guesses for each in types(any_types)]
    return [call for call in found if eagerly(plain(call)) is not None]


def plain(call):
    return call.each_tensor(lambda x: np.array(x, x.dtype.newbyteorder("="), order="C"))


def contents(tensors):
    return {label: (x if is_small(x) else x.flat[:1]).tobytes() for label, x in tensors.items()}


def eagerly(call):
    """The outputs or the state, or None if the call is refused. It works on the arrays given."""
    before, results = contents(call.tensors), None
    with suppress(*REFUSALS):
        results = {k: np.asarray(v) for k, v in call.build(Accessor.create())[1].items()}
    state = [call.inputs[ref.name] for ref in call.subject.op.signature.refs if results]
    for label, after in contents(call.tensors).items():
        array = call.tensors[label]
        may_change = array.flags.writeable and any(np.may_share_memory(array, x) for x in state)
        assert may_change or after == before[label], f"{label} changed"
    return results


def in_session(call, random):
    """As `eagerly`, with state in variables, and other inputs fed or constant."""
    graph, feeds = ow.Graph(), {}
    ops = Accessor.create(graph)
    refs = {ref.name: call.inputs[ref.name] for ref in call.subject.op.signature.refs}

    def as_input(array):
        if not isinstance(array, np.ndarray) or random.random() < 0.3:
            return array
        shape = random.choice([array.shape, (None,) * array.ndim, None])
        placeholder = ops.placeholder(array.dtype, shape)
        feeds[placeholder] = array
        return placeholder

    try:
        built, outputs = call.with_variables(ops).each_tensor(as_input).build(ops)
    except REFUSALS:
        return None
    with ow.Session(graph) as session:
        try:
            return session.run(outputs, feeds, [built])
        except REFUSALS:
            if refs and all(map(is_small, refs.values())):
                assert contents(session.run(outputs)) == contents(refs), "the state changed"
            return None


def assert_same(got, expected, source):
    assert expected is not None, f"it succeeded, but {source} is refused"
    assert got.keys() == expected.keys()
    for label, array in got.items():
        wanted = expected[label]
        assert (array.dtype, array.shape) == (wanted.dtype, wanted.shape), f"{label}, by {source}"
        if is_small(array) and is_float(array):  # BLAS may add in another order
            array, wanted = array.astype(float), wanted.astype(float)
            np.testing.assert_allclose(array, wanted, 1e-5, 1e-6, err_msg=f"{label}, by {source}")
        elif is_small(array):
            np.testing.assert_array_equal(array, wanted, f"{label}, by {source}")


def check(call, mutations, session_seed):
    """Says what became of the call."""
    is_comparable = all(map(is_small, call.tensors.values()))
    copy = plain(call) if is_comparable else None
    results = in_session(call, Random(session_seed)) if session_seed else eagerly(call)
    if results is None:
        # Only a kernel can update strided state where it lies.
        takes_strides = call.subject.family.program or not call.subject.op.signature.refs
        assert mutations != ["strided"] or not takes_strides, "strides are no reason to refuse"
        return "refused"
    # An op without inputs may draw fresh entropy.
    if copy and copy.inputs and all(map(is_small, results.values())):
        assert_same(results, eagerly(plain(copy)), "an eager call on contiguous copies")
        if call.subject.family.program and not session_seed:
            check_against_evaluator(copy)
    return "accepted"


def described(call):
    def shown(x):
        items = f" = {x.tolist()}" if x.size < 40 and is_small(x) else ""
        return f"{x.dtype}{list(x.shape)} with strides {x.strides}{items}"

    tensors = [f"\n  {label}: {shown(array)}" for label, array in call.tensors.items()]
    return f"{call.subject.op.name} {dict(call.attrs)}{''.join(tensors)}"


@pytest.fixture(scope="module")
def starts(subjects, seed):
    """By op type, a function that gives its valid calls."""
    return {each.op.name: cache(partial(valid_calls, each, seed)) for each in subjects}


def check_exist(valid):
    assert valid(), "it refuses its examples, and every call that was drawn"
    return "valid"


def spoiled_trials(starts, seed, count, *, uses_session):
    for op_type, valid in starts.items():
        random = Random(f"{seed} {op_type} {uses_session}")
        yield f"the valid calls of {op_type}", partial(check_exist, valid)
        for _ in range(count if valid() else 0):
            call, mutations = plain(random.choice(valid())), []
            in_contents, in_memory = random.choice([(1, 0), (1, 0), (0, 1), (2, 0), (1, 1)])
            for table in [CONTENTS] * in_contents + [MEMORY] * in_memory:
                for name in random.sample(sorted(table), len(table)):
                    with np.errstate(all="ignore"):
                        spoiled = table[name](call, random)
                    if spoiled.attrs != call.attrs or identities(spoiled) != identities(call):
                        call, mutations = spoiled, [*mutations, name]
                        break
            session_seed = uses_session and random.randint(1, 2**30)
            yield f"{mutations}: {described(call)}", partial(check, call, mutations, session_seed)


def identities(call):
    return list(map(id, call.tensors.values()))


@pytest.mark.parametrize(
    ("uses_session", "share"), [(False, 5), (True, 30)], ids=["eager", "graph"]
)
def test_a_spoiled_call_is_right_or_changes_nothing(starts, seed, examples, uses_session, share):
    count = max(1, examples // share)
    trials = partial(spoiled_trials, starts, seed, count, uses_session=uses_session)
    outcomes = Counter(results_of(trials))
    assert min(outcomes["accepted"], outcomes["refused"]) > count * len(starts) / 5


def test_a_python_body_is_spared_shapes_that_numpy_refuses():
    with pytest.raises(MemoryError, match="BatchMatMulV2: no memory holds output of shape"):
        ow.ops.train.batch_mat_mul(np.ones((0, 2**40, 0), "int16"), np.ones((0, 2**40), "int16"))


@pytest.mark.parametrize("dtype", ["int32", "float16", "float32"])
def test_countless_empty_matrices_take_no_time(dtype):
    def product(x, y):
        z = ow.ops.train.batch_mat_mul(np.ones(x, dtype), np.ones(y, dtype)).numpy()
        return z.shape, bool(z.any())

    pairs = [((2**40, 0, 2), (2, 3)), ((2**40, 0), (0, 0)), ((2, 1, 4, 0), (3, 0, 5))]
    results = results_of(lambda: ((str(pair), partial(product, *pair)) for pair in pairs))
    assert results == [[[2**40, 0, 3], False], [[2**40, 0], False], [[2, 3, 4, 5], False]]


def test_a_broadcast_matrix_is_multiplied_if_memory_holds_it():
    def square(n):
        row = np.broadcast_to(np.int64(3), (1, n))
        try:
            return ow.ops.linalg.mat_mul(row, row.T).numpy().item()
        except MemoryError:
            return "refused"

    results = results_of(lambda: ((f"{n} columns", partial(square, n)) for n in (5, 2**50)))
    assert results == [45, "refused"]


def test_a_broadcast_string_is_checked_once():
    def copy_endless(strings):
        with ow.Graph() as graph, pytest.raises(MemoryError):
            ow.Ops.create(graph).constant(np.broadcast_to(np.array(strings, object), (2**50, 2)))

    results_of(lambda: [("strings", partial(copy_endless, ["a", "b"]))])
    with pytest.raises(ow.InvalidDataTypeError, match="must hold strings, but has 1"):
        ow.Ops.create().constant(np.broadcast_to(np.array(["a", 1], object), (3, 2)))


def test_no_id_is_cut_to_32_bits(starts):
    """Where 2 ** 16 + 1 is out of range, so is 2 ** 32 + 1, whose low half is a harmless 1."""

    def with_last(call, label, value):
        call = plain(call)
        call.tensors[label].flat[-1] = value
        return call

    def check_id(call, label):
        is_bounded = eagerly(with_last(call, label, 2**16 + 1)) is None
        assert not is_bounded or eagerly(with_last(call, label, WRAPS_TO_ONE)) is None
        return is_bounded

    def trials():
        for call in (call for valid in starts.values() for call in valid()[:1]):
            for label, array in call.tensors.items():
                if array.dtype == np.int64 and array.size:
                    yield f"{label} of {described(call)}", partial(check_id, call, label)

    assert sum(results_of(trials)) > 50
