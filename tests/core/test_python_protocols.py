"""Operands under Python's operators, builtins, NumPy's ufuncs, pickle and copy."""

import copy
import operator
import pickle
import subprocess
import sys

import numpy as np
import pytest
from core_helpers import f32

import opwright as ow

COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]


@pytest.mark.parametrize("name", [*COMPARISONS, "floordiv", "mod"])
def test_an_operator_gives_what_numpy_gives(tf, evaluate, name):
    function, a, b = getattr(operator, name), f32(-3, 2, 5), f32(2, 2, 2)
    x = tf.constant(a)
    for other in (2, 2.0, np.float32(2), np.float64(2), b, b.tolist(), tf.constant(b)):
        assert evaluate(tf.identity(function(x, other))) == function(a, b).tolist()
        assert evaluate(tf.identity(function(other, x))) == function(b, a).tolist()
    assert evaluate(function(tf.variable(a), 2)) == function(a, b).tolist()


def test_unary_and_logical_operators(tf, evaluate):
    x = tf.constant([-1, 0, 2])
    assert evaluate(abs(+x)) == [1, 0, 2]
    assert evaluate((x < 0) | ~(x < 2) & np.array(True)) == [True, False, True]
    assert [evaluate(each) for each in divmod(x, 2)] == [[-1, 0, 1], [1, 0, 0]]


def test_the_truth_of_an_eager_comparison_is_about_values(eager):
    one, nan = eager.constant(1.0), eager.constant(np.float32("nan"))
    assert one == 1 and one == eager.constant(1.0) and one == eager.variable(1.0)
    assert one in [0, 1] and 2 in eager.constant([1, 2]) and 3 not in eager.constant([1, 2])
    assert nan != nan and not one != one  # noqa: SIM202
    assert one not in (None, "Constant:0", one.op)
    with pytest.raises(ow.InvalidArgumentError, match=r"shape \(2,\)"):
        bool(eager.constant([0, 0]) == 0)


def test_slices_are_not_compared_with_a_number(eager):
    slices = ow.IndexedSlices(eager.constant([0.0]), eager.constant([0]), (1,))
    assert [None, slices.values, slices].index(slices) == 2
    with pytest.raises(ow.InvalidDataTypeError, match="IndexedSlices"):
        assert slices != 0


def test_a_comparison_without_a_value_has_no_truth(lazy):
    with pytest.raises(ow.FailedPreconditionError, match=r"Session\.run"):
        bool(lazy.constant(0) == 0)
    for compare in (lambda x, y: x == 0, lambda x, y: x == y):
        with pytest.raises(ow.FailedPreconditionError, match="traced"):
            ow.function(lambda x, y, compare=compare: x if compare(x, y) else y)(f32(0), f32(0))


def test_a_list_finds_the_very_variable(tf):
    v, w = tf.variable(0.0), tf.variable(0.0)
    assert [v, w].index(w) == 1 and v != w and v not in [w]
    with pytest.raises(ow.InvalidArgumentError, match=r"read\(\)"):
        tf.dtypes.cast(v == w, "float32")


def test_a_list_finds_a_node_and_adds_none(lazy, graph, session):
    x, y = lazy.placeholder("float32", [2]), lazy.with_name("y").placeholder("float32", [2])
    graph.freeze()
    assert ["y:0", x, y].index(y) == 2
    assert [each.tolist() for each in session.run([x, y], {x: [1, 2], "y:0": [3, 4]})] == [
        [1, 2],
        [3, 4],
    ]


def test_eager_operands_are_keys_by_identity(eager):
    x, y = eager.constant([1, 2]), eager.constant([1, 2])
    found = {x: "x", y: "y", x.as_output(): "output"}
    assert (found[x], found[y], found[x.op.output(0)]) == ("x", "y", "output")


def test_values_are_printed(eager, lazy):
    w = eager.variable(f32(1.5, 2), name="w")
    assert repr(w) == "<Variable 'w' shape=(2,) dtype=float32 value=[1.5, 2. ]>"
    assert str(w * 3) == "<Mul 'Mul' shape=(2,) dtype=float32 value=[4.5, 6. ]>"
    assert "[1.5, 2. ]" in repr(ow.IndexedSlices(w.read(), eager.constant([0, 1]), (5,)))
    assert len(repr(eager.constant(np.zeros(10**5)))) < 200
    assert f"{eager.variable(7)} {eager.constant(0.25):.1%}" == "7 25.0%"
    assert f"{lazy.constant(1)}" == "<Const 'Constant'>"


def test_builtins(eager):
    x = eager.constant([[1, 2], [3, 4], [5, 6]])
    assert (len(x), round(eager.constant(2.75)), round(eager.constant(2.75), 1)) == (3, 3, 2.8)
    assert "abc"[eager.constant(1)] == "b"
    assert [row.numpy().tolist() for row in reversed(x)] == [[5, 6], [3, 4], [1, 2]]
    assert (int(x[-1][0]), x[::2].shape, x[3:].shape) == (5, (2, 2), (0, 2))
    assert np.array([x[0][0], x[1][1]]).tolist() == [1, 4]
    for misuse in (
        lambda: len(x[0][0]),
        lambda: list(x[0][0]),
        lambda: range(eager.constant(1.0)),
        lambda: x[0, 1],
        lambda: x[x[0]],
    ):
        with pytest.raises(ow.InvalidDataTypeError):
            misuse()


def test_an_unknown_number_of_rows_is_not_iterated(lazy):
    with pytest.raises(ow.InvalidDataTypeError, match="known size"):
        list(lazy.placeholder("float32", [None]))


def test_an_array_is_updated_in_place_and_an_operand_is_not(eager):
    array = alias = f32(3, 4)
    x = same = eager.constant(f32(1, 2))
    array -= x
    x += 1
    assert (alias.tolist(), x.numpy().tolist(), same.numpy().tolist()) == ([2, 2], [2, 3], [1, 2])
    with eager.scope.env.record(), pytest.raises(ow.InvalidDataTypeError, match="gradient"):
        array += x
    with pytest.raises(ow.InvalidDataTypeError, match="cannot write"):
        np.add.at(x, [0], 1)


def test_numpy_functions_take_the_values(eager):
    x = eager.constant(f32(1, 4))
    assert np.sqrt(x).tolist() == [1, 2] and np.sum(x) == 5
    assert np.add(x, np.ones(2)).dtype == np.float64
    assert np.sum(x, where=x > 2) == 4


@pytest.fixture(params=[copy.deepcopy, lambda held: pickle.loads(pickle.dumps(held))])
def duplicate(request):
    return request.param


def test_a_duplicate_works_with_its_original(eager, duplicate):
    w = eager.variable(f32(1, 2), name="w", trainable=False)
    held = [w, {w: w * 2}, eager.unique([7, 7, 8]), eager.with_sub_scope("a")]
    twin, results, unique, tf = duplicate(held)
    twin.assign_add(results[twin])
    assert (twin.name, twin.trainable, (twin - w).numpy().tolist()) == ("w_1", False, [2, 4])
    assert unique.idx.numpy().tolist() == [0, 0, 1] and not unique.y.numpy().flags.writeable
    assert tf.math.neg(w).op.name == "a/Neg"
    assert eager.scope.env.get_collection(ow.Keys.GLOBAL_VARIABLES) == [w, twin]


def test_slices_parts_and_errors_are_duplicated(eager, duplicate):
    slices = ow.IndexedSlices(eager.constant([2.0]), eager.constant([1]), (2,))
    assert duplicate(slices).to_dense().numpy().tolist() == [0, 2]
    with eager:
        halves = ow.partitioners.fixed_size_partitioner(2)
        table = ow.get_partitioned_variable("t", shape=[4, 1], partitioner=halves)
    twin = duplicate(table)
    assert twin.numpy().tolist() == table.numpy().tolist()
    assert [part.partition_info.full_name for part in twin] == ["t_1", "t_1"]
    error = duplicate(ow.ShapeMismatchError("no"))
    assert (type(error), str(error)) == (ow.ShapeMismatchError, "no")


def test_another_process_unpickles_into_its_default_session(eager):
    script = "import pickle, sys, opwright as ow; w = pickle.load(sys.stdin.buffer)"
    script += "; print(w.name, float(ow.Ops.create().math.neg(w)))"
    sent = pickle.dumps(eager.variable(2.0, name="w"))
    assert subprocess.check_output([sys.executable, "-c", script], input=sent) == b"w -2.0\n"


def test_eager_strings_compare_by_value():
    tf = ow.Ops.create()
    words = tf.constant(["a", "b"])
    assert (words == "a").numpy().tolist() == [True, False]
    assert (words != tf.constant([["b"]])).numpy().tolist() == [[True, False]]
    assert tf.constant("é") == "é".encode()


def test_a_missing_row_is_named(tf):
    with pytest.raises(IndexError, match="no row -3 among 2"):
        tf.constant([1, 2])[-3]


def test_divmod_takes_an_operand_on_the_right(tf, evaluate):
    assert tuple(map(evaluate, divmod(-7, tf.constant(2)))) == divmod(-7, 2)
