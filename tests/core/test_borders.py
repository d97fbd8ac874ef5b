"""Memory and strings that come from, or go to, code that is not ours."""

import weakref

import numpy as np
import pytest
from core_helpers import f32

import opwright as ow

WORDS = ["red", "grün", ""]
ENCODED = [word.encode() for word in WORDS]


def buckets(strings):
    return ow.ops.sparse.string_hash_bucket(strings, 2**40).numpy().tolist()


@pytest.mark.parametrize(
    "given",
    [
        ENCODED,
        np.array(ENCODED),
        np.array(ENCODED, object),
        list(np.array(ENCODED)),
        [b"red", "grün", b""],
    ],
)
def test_utf8_bytes_are_the_same_strings(lazy, session, given):
    assert buckets(given) == buckets(WORDS)
    fed = lazy.placeholder("string", [None])
    assert session.run(fed, {fed: given}).tolist() == WORDS


def test_a_null_character_at_the_end_counts():
    assert buckets(b"a\0") == buckets("a\0") != buckets("a")


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ([b"\xff"], "not UTF-8"),
        (np.array([b"\xff"]), "not UTF-8"),
        (np.array(["a", None]), "the null None"),
        (np.array([b"a", np.nan], object), "the null nan"),
    ],
)
def test_what_is_no_string_is_named(given, problem):
    with pytest.raises(ow.OpwrightError, match=f"strings.*{problem}"):
        buckets(given)


def test_a_result_cannot_be_thawed_or_reshaped(eager, extra):
    constant = eager.constant(f32(1, 2))
    for result in (constant, constant + 1, constant + 1, extra.neg(constant)):
        for array in (result.numpy(), np.asarray(result)):
            with pytest.raises(ValueError, match="WRITEABLE"):
                array.setflags(write=True)
            array.shape = (2, 1)
        assert result.shape == (2,)


def test_memory_that_overlaps_itself_is_not_adopted(eager):
    repeated = np.lib.stride_tricks.as_strided(f32(1), (2,), (0,))
    with pytest.raises(ow.InvalidArgumentError, match="overlaps itself"):
        eager.variable(repeated, copy=False)
    assert eager.variable(np.zeros((0, 3)), copy=False).shape == (0, 3)


class Consumer:
    """Asks for a capsule as libraries other than NumPy do."""

    def __init__(self, operand, **options):
        self.capsule = operand.__dlpack__(max_version=(1, 0), **options)

    def __dlpack__(self, **_):
        return self.capsule


def test_dlpack_shares_a_variable_and_copies_a_result(eager):
    w = eager.variable(f32(1, 2))
    for operand, is_shared in ((w, True), (w * 2, False)):
        assert np.shares_memory(np.from_dlpack(Consumer(operand)), np.asarray(operand)) == is_shared
    with pytest.raises(BufferError, match="read-only"):
        Consumer(w * 2, copy=False)


@pytest.mark.parametrize("when", ["before", "after", "adopted"])
def test_a_write_through_a_view_is_noticed_as_an_update(eager, when):
    view = f32(3)
    w = eager.variable(view, copy=when != "adopted")
    view = np.asarray(w) if when == "before" else view
    with eager.scope.env.record():
        y = w * w
    assert float(ow.gradients(y, w)) == 6
    (np.asarray(w) if when == "after" else view)[:] = 100
    with pytest.raises(ow.FailedPreconditionError, match="updated after it was read"):
        ow.gradients(y, w)
    with eager.scope.env.record():
        y = w * w
    assert float(ow.gradients(y, w)) == 200


@pytest.mark.parametrize("kept_as", ["itself", "base", "weakly", "buffer"])
def test_a_body_may_keep_and_refill_what_it_returns(tf, extra, watchers, session, kept_as):
    kept, cache = np.zeros(2, np.float32), weakref.WeakValueDictionary()

    def refill(x):
        array = cache.setdefault(0, np.zeros(2, np.float32)) if kept_as == "weakly" else kept
        array[:] = x
        views = {"base": array[:], "buffer": np.frombuffer(array.data, np.float32)}
        return views.get(kept_as, array)

    watchers.append(refill)
    results = [extra.Answer.create(tf.scope, f32(value, value)) for value in (1, 2, 3)]
    if tf.scope.env.is_graph:
        results = [session.run(result) for result in results]
    assert [np.asarray(result)[0] for result in results] == [1, 2, 3]
    assert kept.flags.writeable


def unaligned(x):
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1)


@pytest.mark.parametrize(
    "body", [lambda x: x, lambda x: (x + 0)[::-1], lambda x: np.broadcast_to(x[0], 2), unaligned]
)
def test_a_result_is_plain_memory_of_its_own(extra, watchers, body):
    watchers.append(body)
    given = f32(1, 2)
    expected, result = body(given).tolist(), extra.answer(given).numpy()
    given[:] = 0
    assert (result.tolist(), result.strides, result.flags.aligned) == (expected, (4,), True)


def test_a_new_result_is_not_copied(extra, watchers):
    addresses = []

    def body(x):
        result = np.ones((1, 2), np.float32).reshape(2)
        addresses.append(result.ctypes.data)
        return result

    watchers.append(body)
    result = extra.answer(f32(1, 2)).numpy()
    assert [result.ctypes.data] == addresses
    with pytest.raises(ValueError, match="WRITEABLE"):
        result.setflags(write=True)


@pytest.mark.parametrize(
    ("given", "returned"),
    [
        (f32(1, 2), np.ma.masked_equal(f32(1, 2), 1)),
        (f32(1, 2), f32(1, 2).astype(">f4")),
        (f32(1, 2), [1.0, 2.0]),
        (f32(1, 2), None),
        (f32(1, 2), f32(1)),
        (["a", "b"], np.array(["a", None])),
    ],
)
def test_a_wrong_result_names_the_body(extra, watchers, given, returned):
    watchers.append(lambda x: returned)
    with pytest.raises(ow.OpwrightError, match="core_helpers:answer"):
        extra.answer(given)
