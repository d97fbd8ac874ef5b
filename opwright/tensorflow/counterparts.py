"""The built-in ops that TensorFlow has too. `make test-peers` holds this to its registry."""

from __future__ import annotations

from typing import NamedTuple

from ..runtime.core import Operation, RowKernel
from ..runtime.core.dtypes import dtype_name

_SAME = """
    Abs AddN AddV2 ArgMax ArgMin BatchMatMulV2 BiasAdd BroadcastTo Cast Ceil ClipByValue ConcatV2
    Const Cos DivNoNan Elu Equal Erf Exp ExpandDims Expm1 Fill Floor FloorDiv FloorMod GatherV2
    Greater GreaterEqual Identity IsFinite IsInf IsNan LeakyRelu Less LessEqual Log Log1p LogSoftmax
    LogicalAnd LogicalNot LogicalOr MatMul Max Maximum Mean Min Minimum Mul Neg NoOp NotEqual OneHot
    OnesLike Pack Pad Placeholder Pow Prod Range ReadVariableOp RealDiv Reciprocal Relu Reshape Round
    Rsqrt SegmentSum SelectV2 Selu Shape Sigmoid Sign Sin Size Slice Softmax
    SoftmaxCrossEntropyWithLogits Softplus SparseSoftmaxCrossEntropyWithLogits Split SplitV Sqrt
    Square SquaredDifference Squeeze StatelessRandomNormal StatelessRandomUniform
    StatelessRandomUniformInt StatelessTruncatedNormal StopGradient Sub Sum Tanh Tile TopKV2
    Transpose Unique Unpack UnsortedSegmentSum VarHandleOp ZerosLike
"""
_DENSE_AND_SPARSE_RULES = """
    Adadelta Adagrad AdagradDA AdagradV2 CenteredRMSProp Ftrl FtrlV2 KerasMomentum Momentum
    ProximalAdagrad ProximalGradientDescent RMSProp
"""
_DENSE_RULES = "AdaMax Adam AdamWithAmsgrad AddSign GradientDescent PowerSign"

# Kernels that only copy, and so agree in every dtype.
_COPIES = ("Assign", "AssignVariableOp", "Identity", "OnesLike", "StopGradient", "ZerosLike")
# Kernels of which TensorFlow's takes fewer shapes, or differs in precision or at special values.
_DIFFERENT = [
    "ApplyAdaMax",
    "ApplyAdamWithAmsgrad",
    "ApplyFtrl",
    "ApplyFtrlV2",
    "BiasAdd",
    "Cast",
    "ClipByValue",
    "Erf",
    "FloorDiv",
    "FloorMod",
    "LeakyRelu",
    "Pow",
    "ScatterDiv",
    "ScatterMax",
    "ScatterMin",
    "ScatterUpdate",
    "SoftmaxCrossEntropyWithLogits",
    "SparseSoftmaxCrossEntropyWithLogits",
]
# TensorFlow rounds each step in the narrower floats, and lacks kernels for the other integers.
_COMMON_DTYPES = {"float32", "float64", "int32", "int64", "bool"}


class Counterpart(NamedTuple):
    """An op that takes the same inputs. Updates take resource handles, and return nothing."""

    op_type: str
    attrs: tuple[tuple[str, str | None], ...] = ()  # ours that it calls otherwise, or lacks
    int32_indices: bool = False  # it takes no others


def _table() -> dict[str, Counterpart]:
    table = {name: Counterpart(name) for name in _SAME.split()}
    table["VarIsInitializedOp"] = Counterpart("VarIsInitializedOp", (("dtype", None),))
    for name in ("DynamicPartition", "DynamicStitch"):
        table[name] = Counterpart(name, (("Tindices", None),), int32_indices=True)
    updates = [f"Apply{rule}" for rule in (_DENSE_AND_SPARSE_RULES + _DENSE_RULES).split()]
    updates += [f"SparseApply{rule}" for rule in _DENSE_AND_SPARSE_RULES.split()]
    for name in updates:
        table[name] = table[f"Resource{name}"] = Counterpart(f"Resource{name}")
    typed_by_dtype = (("T", "dtype"), ("use_locking", None))
    for name in ("Assign", "AssignAdd", "AssignSub"):
        table[name] = table[f"{name}VariableOp"] = Counterpart(f"{name}VariableOp", typed_by_dtype)
    for name in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max"):
        table[f"Scatter{name}"] = Counterpart(f"ResourceScatter{name}", typed_by_dtype)
    return table


COUNTERPARTS = _table()


def counterpart_of(node: Operation) -> Counterpart | None:
    """The op of TensorFlow's that gives this node's results, if there is one."""
    if not node.op_def.pack.is_builtin or node.type not in COUNTERPARTS:
        return None
    dtypes = {dtype_name(each.dtype) for each in node.inputs}
    # Its sparse rules may apply the rows of a repeated id at once, from several threads.
    if "SparseApply" in node.type or node.type.removeprefix("Resource") in _DIFFERENT:
        return None
    computes = isinstance(node.op_def.body, RowKernel) and (
        node.type not in _COPIES or len(dtypes) > 1
    )
    return None if computes and not dtypes <= _COMMON_DTYPES else COUNTERPARTS[node.type]
