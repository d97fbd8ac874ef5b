"""Shaped, Op, Operand, Output, Operation and RawOp."""

import operator

import numpy as np
import pytest
from core_helpers import f32

import opwright as ow
from opwright.ops import Assign, Constant


@pytest.mark.parametrize(
    ("shape", "rank", "size"),
    [((), 0, 1), ((2, 3), 2, 6), ((0, 3), 2, 0), ((None, 3), 2, None), (None, None, None)],
)
def test_shape_rank_and_size(lazy, shape, rank, size):
    x = lazy.placeholder("float32", shape)
    assert (x.shape, x.rank, x.size) == (shape, rank, size)


def test_an_operand_needs_only_as_output(tf):
    class Mine(ow.Operand):
        def as_output(self):
            return x.as_output()

    x = tf.constant(f32(1, 2))
    mine = Mine()
    assert (mine.op, mine.env, mine.dtype, mine.shape) == (x.op, tf.scope.env, np.float32, (2,))
    assert tf.assign(tf.variable(f32(0, 0)), mine).shape == (2,)
    with pytest.raises(TypeError, match="as_output"):
        ow.Operand()


@pytest.mark.parametrize("use", [lambda x: x.as_tensor(), lambda x: x.numpy(), np.asarray, bool])
def test_a_graph_operand_has_no_value(lazy, use):
    with pytest.raises(ow.FailedPreconditionError, match=r"Session\.run"):
        use(lazy.constant(1.0))


def test_eager_results_are_read_only_and_uncopied(eager, extra):
    for _ in range(2):  # the second call takes the fast path
        y = extra.neg(eager.constant(f32(1, 2)))
        assert y.numpy().tolist() == [-1, -2]
        assert not y.numpy().flags.writeable
        for view in (y.as_tensor(), np.asarray(y), np.from_dlpack(y)):
            assert np.shares_memory(view, y.numpy())
    assert np.array(y).flags.writeable
    assert np.asarray(y, np.float64).dtype == np.float64


def test_one_element_converts_to_a_python_scalar(eager):
    assert float(eager.constant([[2.5]])) == 2.5
    assert int(eager.variable(7)) == 7
    assert eager.constant(True) and not eager.constant(0.0)
    with pytest.raises(ow.InvalidArgumentError, match=r"shape \(2,\)"):
        bool(eager.constant([1, 2]))


def test_an_output_is_the_pair_of_operation_and_index(tf, extra):
    halves = extra.Halves.create(tf.scope, [1.5])
    output = halves.fraction
    assert (output.op, output.index, output.name) == (halves.op, 1, "Halves:1")
    assert output.as_output() is output
    assert {output, halves.op.output(1)} == {output}
    assert output != halves.whole
    assert repr(output).startswith("<Halves 'Halves:1' shape=(1,) dtype=float32")
    assert output.expect(np.float32) is output
    with pytest.raises(ow.InvalidDataTypeError, match="float32, not int64"):
        output.expect("int64")


def test_an_operation_describes_itself(tf):
    update = tf.with_device("/cpu:1").train.apply_gradient_descent(tf.variable([1.0]), 1, [1.0])
    operation = update.op
    assert operation is update.operation
    assert (operation.name, operation.type) == ("ApplyGradientDescent", "ApplyGradientDescent")
    assert (operation.env, operation.device) == (tf.scope.env, "/cpu:1")
    assert operation.attrs == {"T": np.float32, "use_locking": False}
    assert (operation.num_outputs, operation.control_inputs) == (1, ())
    with pytest.raises(TypeError):
        operation.attrs["T"] = np.float64
    with pytest.raises(AttributeError):
        operation.name = "other"


def test_indices_count_flattened_tensors(tf, extra, evaluate):
    shift = extra.Shift.create(tf.scope, [[1], [2, 3]], 10)
    operation = shift.op
    assert operation.num_outputs == 3
    assert (operation.input_list_length("xs"), operation.input_list_length("offset")) == (2, 1)
    assert (operation.output_list_length("ys"), operation.output_list_length("total")) == (2, 1)
    assert (shift.ys, shift.total) == (operation.output_list(0, 2), operation.output(2))
    assert [evaluate(output) for output in operation.outputs] == [[11], [12, 13], 6]
    for index in (-1, 3):
        with pytest.raises(IndexError):
            operation.output(index)
    for span in ((-1, 1), (2, 2), (1, -1)):
        with pytest.raises(IndexError):
            operation.output_list(*span)
    with pytest.raises(ow.InvalidArgumentError, match="'zs'"):
        operation.output_list_length("zs")


def test_wrappers_are_equal_when_their_operations_are(tf):
    class Other(ow.RawOp):
        DEFINITION = Constant.DEFINITION

    x = tf.with_sub_scope("a").constant(f32(1, 1))
    assert x == Constant(x.op) == Other(x.op)
    assert hash(x) == hash(Other(x.op)) == hash(x.op)
    assert len({x, x.op, x.as_output(), tf.constant(f32(1, 1))}) == 4
    assert repr(x).startswith("<Const 'a/Constant'")


def test_a_wrapper_takes_only_its_own_type_of_operation(tf):
    x = tf.constant(1.0)
    for wrong in (x.op, x, None):
        with pytest.raises(ow.InvalidArgumentError, match="wraps an Operation of type Assign"):
            Assign(wrong)


class TestOperators:
    @pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "pow", "matmul"])
    def test_binary(self, tf, evaluate, name):
        function = getattr(operator, name)
        a, b = f32([1, 2], [4, 2]), f32([2, 1], [2, 4])
        expected = function(a, b).tolist()
        assert evaluate(function(tf.constant(a), b)) == expected
        assert evaluate(function(a, tf.variable(b))) == expected
        assert evaluate(function(a.tolist(), tf.constant(b))) == expected

    def test_scalars_and_negation(self, tf, evaluate):
        x = tf.constant(np.array([1, 2], np.int64))
        assert evaluate(np.int64(3) * -x + 1) == [-2, -5]

    def test_a_product_above_rank_two_is_batched(self, tf):
        matrix = tf.constant(np.ones((2, 2)))
        assert (matrix @ matrix).op.type == "MatMul"
        assert (np.ones((3, 2, 2)) @ matrix).op.type == "BatchMatMulV2"

    def test_they_build_in_the_current_scope(self, tf):
        x = tf.constant(1.0)
        with tf.with_sub_scope("layer"):
            assert (x + x).op.name == "layer/Add"

    def test_gather(self, tf, evaluate):
        assert evaluate(tf.variable([[1], [2], [3]]).gather([2, 0])) == [[3], [1]]
