"""The built-in ops that TensorFlow computes as we do. `make test-peers` holds this to its registry.

Of the others that it has, some take fewer shapes or differ in precision or at special values, and
its sparse rules may apply the rows of a repeated id at once, from several threads.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ..runtime.core import Operation, RowKernel
from ..runtime.core.dtypes import dtype_name

_SAME = """
    Abs AddV2 BroadcastTo Ceil Const Cos DivNoNan Elu Equal Exp ExpandDims Expm1 Fill Floor GatherV2
    Greater GreaterEqual Identity IsFinite IsInf IsNan Less LessEqual Log Log1p LogSoftmax LogicalAnd
    LogicalNot LogicalOr Max Maximum Min Minimum Mul Neg NoOp NotEqual OnesLike Pack Pad Placeholder
    ReadVariableOp RealDiv Reciprocal Relu Reshape Round Rsqrt SelectV2 Selu Shape Sigmoid Sign
    Sin Size Slice Softmax Softplus Split SplitV Sqrt Square SquaredDifference Squeeze
    StatelessRandomUniform StopGradient Sub Tanh Unpack VarHandleOp ZerosLike
"""
_RULES = """
    Adadelta Adagrad AdagradDA AdagradV2 Adam AddSign CenteredRMSProp GradientDescent KerasMomentum
    Momentum PowerSign ProximalAdagrad ProximalGradientDescent RMSProp
"""
# Kernels that only copy, and so agree in every dtype.
_COPIES = ("Assign", "AssignVariableOp", "Identity", "OnesLike", "StopGradient", "ZerosLike")
# TensorFlow rounds each step in the narrower floats, and lacks kernels for the other integers.
_COMMON_DTYPES = {"float32", "float64", "int32", "int64", "bool"}


class Counterpart(NamedTuple):
    """An op that takes the same inputs. Updates take resource handles, and return nothing."""

    op_type: str
    attrs: Mapping[str, str | None] = {}  # ours that it calls otherwise, or lacks


def _table() -> dict[str, Counterpart]:
    table = {name: Counterpart(name) for name in _SAME.split()}
    table["VarIsInitializedOp"] = Counterpart("VarIsInitializedOp", {"dtype": None})
    for name in (f"Apply{rule}" for rule in _RULES.split()):
        table[name] = table[f"Resource{name}"] = Counterpart(f"Resource{name}")
    typed_by_dtype = {"T": "dtype", "use_locking": None}
    for name in ("Assign", "AssignAdd", "AssignSub"):
        table[name] = table[f"{name}VariableOp"] = Counterpart(f"{name}VariableOp", typed_by_dtype)
    for name in ("ScatterAdd", "ScatterSub", "ScatterMul"):
        table[name] = Counterpart(f"Resource{name}", typed_by_dtype)
    return table


COUNTERPARTS = _table()


def counterpart_of(node: Operation) -> Counterpart | None:
    """The op of TensorFlow's that gives this node's results, if there is one."""
    dtypes = {dtype_name(each.dtype) for each in node.inputs}
    only_copies = node.type in _COPIES and len(dtypes) == 1
    computes = isinstance(node.op_def.body, RowKernel) and not only_copies
    agrees = node.op_def.pack.is_builtin and (dtypes <= _COMMON_DTYPES or not computes)
    return COUNTERPARTS.get(node.type) if agrees else None
