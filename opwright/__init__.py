"""Ops written once in YAML, run as typed Python classes and vectorised C kernels.

Every name here loads on first use, so the generator runs before anything has been generated.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import ops
    from .generator.diagnostics import SpecError
    from .generator.errors import OpwrightError
    from .ops import Ops
    from .runtime.core import (
        BFloat16,
        EagerSession,
        ExecutionEnvironment,
        FailedPreconditionError,
        Graph,
        InvalidArgumentError,
        InvalidDataTypeError,
        NotFoundError,
        Op,
        Operand,
        Operation,
        OperationBuilder,
        Output,
        RawOp,
        Scope,
        Session,
        Shaped,
        ShapeMismatchError,
        Variable,
        get_num_threads,
        op_class,
        set_num_threads,
    )

__all__ = [
    "BFloat16",
    "EagerSession",
    "ExecutionEnvironment",
    "FailedPreconditionError",
    "Graph",
    "InvalidArgumentError",
    "InvalidDataTypeError",
    "NotFoundError",
    "Op",
    "Operand",
    "Operation",
    "OperationBuilder",
    "Ops",
    "OpwrightError",
    "Output",
    "RawOp",
    "Scope",
    "Session",
    "ShapeMismatchError",
    "Shaped",
    "SpecError",
    "Variable",
    "get_num_threads",
    "op_class",
    "ops",
    "set_num_threads",
]

if not TYPE_CHECKING:
    from .runtime.lazy import lazy_exports

    __getattr__, __dir__ = lazy_exports(
        __name__,
        dict.fromkeys(__all__, ".runtime.core")
        | {
            "Ops": ".ops",
            "OpwrightError": ".generator.errors",
            "SpecError": ".generator.diagnostics",
            "ops": ".ops",
        },
    )
