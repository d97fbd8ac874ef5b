"""Ops written once in YAML, run as typed Python classes and vectorised C kernels.

Every name here loads on first use, so the generator runs before anything has been generated.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import ops
    from .generator.diagnostics import SpecError
    from .generator.errors import OpwrightError
    from .ops import Ops
    from .packs.loading import load
    from .runtime.autodiff import Aggregation, Gating, IndexedSlices, gradients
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
    "Aggregation",
    "BFloat16",
    "EagerSession",
    "ExecutionEnvironment",
    "FailedPreconditionError",
    "Gating",
    "Graph",
    "IndexedSlices",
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
    "load",
    "gradients",
    "op_class",
    "ops",
    "set_num_threads",
]

# The rest are the core's. Its `lazy_exports` cannot serve here, since the core imports NumPy.
_MODULES = {
    "Aggregation": ".runtime.autodiff",
    "Gating": ".runtime.autodiff",
    "IndexedSlices": ".runtime.autodiff",
    "Ops": ".ops",
    "OpwrightError": ".generator.errors",
    "SpecError": ".generator.diagnostics",
    "load": ".packs.loading",
    "gradients": ".runtime.autodiff",
    "ops": ".ops",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = _import_module(_MODULES.get(name, ".runtime.core"), __name__)
        globals()[name] = module if name == "ops" else getattr(module, name)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})
