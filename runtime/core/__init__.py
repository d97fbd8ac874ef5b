"""Operands, scopes and the two environments: all that generated code stands on."""

from typing import TYPE_CHECKING

from ...generator.ir.dim import Dim as Dim
from ...generator.ir.facts import Facts as Facts
from . import forking  # noqa: F401 (registers a hook)
from .aliases import BoolLike as BoolLike
from .aliases import DTypeLike as DTypeLike
from .aliases import IntLike as IntLike
from .aliases import RefLike as RefLike
from .aliases import ShapeLike as ShapeLike
from .aliases import StringLike as StringLike
from .aliases import TensorLike as TensorLike
from .calls import get_num_threads as get_num_threads
from .calls import set_num_threads as set_num_threads
from .dtypes import BFloat16 as BFloat16
from .eager import EagerSession as EagerSession
from .eager import create as create
from .eager import scope_of as scope_of
from .errors import FailedPreconditionError as FailedPreconditionError
from .errors import InvalidArgumentError as InvalidArgumentError
from .errors import InvalidDataTypeError as InvalidDataTypeError
from .errors import NotFoundError as NotFoundError
from .errors import OpwrightError as OpwrightError
from .errors import ShapeMismatchError as ShapeMismatchError
from .lazy import lazy_exports as lazy_exports
from .ledger import ledger_of as ledger_of
from .locks import cached_property as cached_property
from .op_def import ArgDef as ArgDef
from .op_def import AttrDef as AttrDef
from .op_def import Backward as Backward
from .op_def import BackwardKernel as BackwardKernel
from .op_def import CBody as CBody
from .op_def import Condition as Condition
from .op_def import Intrinsic as Intrinsic
from .op_def import Lookups as Lookups
from .op_def import Nest as Nest
from .op_def import OpDef as OpDef
from .op_def import OtherForm as OtherForm
from .op_def import PythonBody as PythonBody
from .op_def import Requires as Requires
from .op_def import RowKernel as RowKernel
from .op_def import definition_of as definition_of
from .operand import ExecutionEnvironment as ExecutionEnvironment
from .operand import Op as Op
from .operand import Operand as Operand
from .operand import Operation as Operation
from .operand import OperationBuilder as OperationBuilder
from .operand import Output as Output
from .operand import Scope as Scope
from .ops_base import OpGroup as OpGroup
from .ops_base import OpsBase as OpsBase
from .raw_op import REQUIRED as REQUIRED
from .raw_op import Field as Field
from .raw_op import OneOutput as OneOutput
from .raw_op import OpOptions as OpOptions
from .raw_op import RawOp as RawOp
from .raw_op import RawOpInputs as RawOpInputs
from .raw_op import SeveralOutputs as SeveralOutputs
from .raw_op import Unpackable as Unpackable
from .raw_op import class_in as class_in
from .raw_op import op_class as op_class
from .registry import Pack as Pack
from .shaped import Shaped as Shaped
from .shapes import Shape as Shape
from .shapes import TensorInfo as TensorInfo
from .variable import Variable as Variable

if TYPE_CHECKING:
    from .graph import Graph as Graph
    from .partition_info import PartitionInfo as PartitionInfo
else:  # a first eager call need not wait for these
    _LATER = {"Graph": ".graph", "PartitionInfo": ".partition_info"}
    __getattr__, __dir__ = lazy_exports(__name__, _LATER)
