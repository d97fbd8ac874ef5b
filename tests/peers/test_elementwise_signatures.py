"""The elementwise ops that TensorFlow also has must look like TensorFlow's from outside."""

import pytest
from tensorflow.python.framework import op_def_registry

import opwright as ow

SHARED = """
AddV2 Sub Mul RealDiv DivNoNan FloorDiv FloorMod Pow Maximum Minimum SquaredDifference ClipByValue
Less LessEqual Greater GreaterEqual Equal NotEqual IsNan IsInf IsFinite LogicalAnd LogicalOr
LogicalNot SelectV2 Cast ZerosLike OnesLike Identity StopGradient Neg Abs Sign Square Reciprocal Sqrt
Rsqrt Exp Expm1 Log Log1p Tanh Sigmoid Erf Sin Cos Floor Ceil Round Relu LeakyRelu Elu Selu Softplus
Softmax LogSoftmax BiasAdd SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits
"""


def names(items):
    return [item.name for item in items]


@pytest.mark.parametrize("op_type", SHARED.split())
def test_names_match_the_registry(op_type):
    ours, theirs = ow.op_class(op_type).DEFINITION, op_def_registry.get(op_type)
    assert names(ours.inputs) == names(theirs.input_arg)
    assert names(ours.outputs) == names(theirs.output_arg)
    assert set(names(ours.attrs)) <= set(names(theirs.attr))
