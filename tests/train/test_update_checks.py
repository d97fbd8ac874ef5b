"""Which calls are accepted. One that is refused says why and changes nothing."""

import numpy as np
import pytest
from train import cases
from train.cases import assert_close, assert_same_bits, for_each
from train.catalog import ALL, DENSE, SPARSE, of_families

from opwright import (
    InvalidArgumentError,
    InvalidDataTypeError,
    ShapeMismatchError,
)

FTRL = ("Ftrl", "FtrlV2")


def assert_refused(op, inputs, error, *words, **options):
    before = cases.state_of(op, inputs)
    with pytest.raises(error) as raised:
        cases.call(op, inputs, **options)
    assert_same_bits(op, inputs, before)
    for word in (op.type, *words):
        assert str(word) in str(raised.value)


def assert_matches_oracle(op, inputs):
    assert_close(op, cases.run_on_arrays(op, inputs), cases.run_oracle(op, inputs))


@for_each(DENSE)
def test_dense_ops_take_any_rank_and_empty_arrays(op):
    for shape in [(), (1,), (2, 3, 4), (2, 1, 2, 1, 2, 3), (0,), (4, 0)]:
        assert_matches_oracle(op, cases.make_inputs(op, shape=shape))


@for_each(SPARSE)
def test_sparse_ops_take_rows_of_any_rank_and_width(op):
    for shape in [(7,), (7, 1), (7, 2, 3), (7, 0)]:
        assert_matches_oracle(op, cases.make_inputs(op, shape=shape))


@for_each(SPARSE)
def test_no_ids_change_nothing(op):
    for shape in [(7, 5), (0, 5)]:
        inputs = cases.make_inputs(op, shape=shape, ids=())
        assert_same_bits(op, cases.run_on_arrays(op, inputs), inputs)


@for_each(SPARSE)
def test_a_bad_id_is_named_with_its_position_before_any_row_is_written(op):
    cases.call(op, cases.make_inputs(op, ids=(0, 1, 2, 3, 4, 5, 6)))  # what it caches must not help
    for index_dtype, bad in [
        ("int32", -1),
        ("int32", 7),
        ("int32", -(2**31)),
        ("int64", -1),
        ("int64", 7),
        ("int64", 2**32 + 1),
    ]:
        inputs = cases.make_inputs(op, "float32", (7, 5), (0, 1, 2, 3, 4, 5, bad), index_dtype)
        assert_refused(op, inputs, InvalidArgumentError, "indices[6]", bad, 7)


@for_each(of_families("FtrlV2", among=SPARSE))
def test_a_bad_id_at_the_end_of_a_large_batch_changes_nothing(op, threads):
    inputs = cases.make_inputs(op, shape=(500, 8), ids=[*range(500)] * 100 + [500])
    assert_refused(op, inputs, InvalidArgumentError, "indices[50000]")


@for_each(SPARSE)
def test_ids_are_a_vector_of_integers_with_one_gradient_row_each(op):
    inputs = cases.make_inputs(op)
    ids = inputs["indices"]
    for wrong in (ids.reshape(-1, 1), ids[0], ids[:-1]):
        assert_refused(op, inputs | {"indices": wrong}, ShapeMismatchError, "indices")
    for dtype in ("float32", "int16", "uint64"):
        wrong = ids.astype(dtype)
        assert_refused(op, inputs | {"indices": wrong}, InvalidDataTypeError, "indices", dtype)


@for_each(SPARSE)
def test_sparse_state_needs_an_axis(op):
    assert_refused(op, cases.make_inputs(op, shape=(), ids=(0,)), ShapeMismatchError, "var")


@for_each(ALL)
def test_nothing_broadcasts(op):
    inputs = cases.make_inputs(op)
    for name in (*op.state[1:], op.gradient):
        array = inputs[name]
        for wrong in (array[:, :4], array[:, :1], array[:1], array.ravel(), array[0, 0, ...]):
            changed = inputs | {name: wrong.copy()}
            assert_refused(op, changed, ShapeMismatchError, name, wrong.shape)


@for_each(ALL)
def test_hyper_parameters_are_scalars(op):
    inputs = cases.make_inputs(op)
    for name in op.scalars:
        vector = np.array([inputs[name]], "int64" if name == "global_step" else "float32")
        assert_refused(op, inputs | {name: vector}, ShapeMismatchError, name, (1,))


@for_each(ALL)
def test_arrays_are_never_cast(op):
    inputs = cases.make_inputs(op)
    for name in op.inputs[1:]:
        wide = np.array(inputs[name], "float64")
        assert_refused(op, inputs | {name: wide}, InvalidDataTypeError, name, "float64")
    assert_refused(op, cases.make_inputs(op, "int32"), InvalidDataTypeError, "int32")


@for_each(ALL)
def test_state_must_be_writable(op):
    for name in op.state:
        inputs = cases.make_inputs(op)
        inputs[name].flags.writeable = False
        assert_refused(op, inputs, InvalidArgumentError, name)


@for_each([op for op in ALL if len(op.state) > 1])
def test_overlapping_state_is_refused(op):
    inputs = cases.make_inputs(op)
    cases.call(op, inputs)
    for name in op.state[1:]:
        assert_refused(op, inputs | {name: inputs["var"]}, InvalidArgumentError, "var", name)
        both = np.ones((13, 5), "float32")
        shifted = inputs | {"var": both[:7], name: both[6:]}
        assert_refused(op, shifted, InvalidArgumentError, "var", name)


@for_each(ALL)
def test_a_gradient_that_overlaps_state_keeps_its_old_values(op):
    inputs = cases.make_inputs(op, ids=(6, 5, 4, 3, 2, 1, 0))
    both = np.random.default_rng(3).uniform(-1, 1, (8, 5)).astype("float32")
    for gradient in (both[:-1], both[1:]):
        inputs |= {"var": both[1:], op.gradient: gradient}
        expected = cases.run_oracle(op, inputs)
        cases.call(op, inputs)
        assert_close(op, inputs, expected)


def is_out_of_range(op, name, value, options):
    """TensorFlow's conditions, written so that NaN fails each."""
    if op.family != "ProximalAdagrad" and not (op.family in FTRL and op.is_sparse):
        return False
    if name == "lr_power":
        return not value <= 0
    if name == "lr" and not options.get("multiply_linear_by_lr"):
        return not value > 0
    return not value >= 0


@for_each(ALL)
def test_only_the_listed_hyper_parameters_are_out_of_range(op):
    valid = cases.make_inputs(op)
    for options in cases.option_settings(op):
        for name in op.scalars:
            for value in (-2, 0) if name == "global_step" else (-2.5, 0.0, 2.5, np.nan):
                inputs = valid | cases.state_of(op, valid) | {name: value}
                if is_out_of_range(op, name, value, options):
                    assert_refused(op, inputs, InvalidArgumentError, name, value, **options)
                else:
                    cases.call(op, inputs, **options)


@for_each(of_families(*FTRL, "ProximalAdagrad", among=SPARSE))
def test_hyper_parameters_are_checked_even_without_ids(op):
    assert_refused(op, cases.make_inputs(op, ids=(), l1=-1.5), InvalidArgumentError, "l1", -1.5)


@for_each(of_families(*FTRL, "ProximalAdagrad", among=SPARSE))
def test_graphs_check_values_when_they_run(op):
    with pytest.raises(InvalidArgumentError, match="lr"):
        cases.run_in_graph(op, cases.make_inputs(op, lr=-1.0))
    with pytest.raises(InvalidArgumentError, match="indices"):
        cases.run_in_graph(op, cases.make_inputs(op, ids=(0, 7)))
