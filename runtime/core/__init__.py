"""Operands, scopes and the two environments: all that generated code stands on."""

from ...generator.ir.dim import Dim
from ...generator.ir.facts import Facts
from . import forking  # noqa: F401 (registers a hook)
from .aliases import BoolLike, DTypeLike, IntLike, RefLike, ShapeLike, StringLike, TensorLike
from .calls import get_num_threads, set_num_threads
from .dtypes import BFloat16
from .eager import EagerSession, create, scope_of
from .errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    InvalidDataTypeError,
    NotFoundError,
    OpwrightError,
    ShapeMismatchError,
)
from .graph import Graph
from .lazy import lazy_exports
from .ledger import ledger_of
from .locks import cached_property
from .op_def import (
    ArgDef,
    AttrDef,
    Backward,
    BackwardKernel,
    CBody,
    Condition,
    Intrinsic,
    Lookups,
    Nest,
    OpDef,
    OtherForm,
    PythonBody,
    Requires,
    RowKernel,
    definition_of,
)
from .operand import (
    ExecutionEnvironment,
    Op,
    Operand,
    Operation,
    OperationBuilder,
    Output,
    Scope,
    Shaped,
)
from .ops_base import OpGroup, OpsBase
from .partition_info import PartitionInfo
from .raw_op import (
    REQUIRED,
    Field,
    OneOutput,
    OpOptions,
    RawOp,
    RawOpInputs,
    SeveralOutputs,
    Unpackable,
    class_in,
    op_class,
)
from .registry import Pack
from .shape_rules import Shape, TensorInfo
from .variable import Variable

__all__ = [
    "REQUIRED",
    "ArgDef",
    "AttrDef",
    "BFloat16",
    "Backward",
    "BackwardKernel",
    "BoolLike",
    "CBody",
    "Condition",
    "DTypeLike",
    "Dim",
    "EagerSession",
    "ExecutionEnvironment",
    "Facts",
    "FailedPreconditionError",
    "Field",
    "Graph",
    "IntLike",
    "Intrinsic",
    "InvalidArgumentError",
    "InvalidDataTypeError",
    "RowKernel",
    "Lookups",
    "Nest",
    "NotFoundError",
    "OneOutput",
    "Op",
    "OpDef",
    "OpGroup",
    "OpOptions",
    "Operand",
    "Operation",
    "OperationBuilder",
    "OpsBase",
    "OpwrightError",
    "OtherForm",
    "Output",
    "Pack",
    "PartitionInfo",
    "PythonBody",
    "RawOp",
    "RawOpInputs",
    "RefLike",
    "Requires",
    "Scope",
    "SeveralOutputs",
    "Shape",
    "ShapeLike",
    "ShapeMismatchError",
    "Shaped",
    "StringLike",
    "TensorInfo",
    "TensorLike",
    "Unpackable",
    "Variable",
    "cached_property",
    "class_in",
    "create",
    "definition_of",
    "get_num_threads",
    "lazy_exports",
    "ledger_of",
    "op_class",
    "scope_of",
    "set_num_threads",
]
