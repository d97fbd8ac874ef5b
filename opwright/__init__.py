"""Ops written once in YAML, run as typed Python classes and vectorised C kernels.

Every name here loads on first use, so the generator runs before anything has been generated.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from . import _start  # noqa: F401 (notes the time)

if TYPE_CHECKING:
    from . import ops
    from .generator.diagnostics import SpecError
    from .generator.errors import OpwrightError
    from .ops import Ops
    from .packs.loading import load
    from .runtime.core import (
        BFloat16,
        Dim,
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
        Shaped,
        ShapeMismatchError,
        Variable,
        get_num_threads,
        op_class,
        set_num_threads,
    )
    from .runtime.execution import Session
    from .runtime.state import collections
    from .runtime.state.collections import Keys, get_or_create_counter, set_random_seed, total_loss
    from .runtime.state.saving import Saver, export_graph, import_graph, latest_checkpoint
    from .runtime.state.variables import (
        PartitionedVariable,
        Reuse,
        VariableScope,
        VariableStore,
        get_partitioned_variable,
        get_variable,
        initializers,
        local_variable,
        partitioners,
        random,
        regularizers,
        variable_scope,
    )
    from .runtime.train import optimizers, training
    from .runtime.transforms.autodiff import Aggregation, Gating, IndexedSlices, gradients
    from .runtime.transforms.tangents import jvp
    from .runtime.transforms.tracing import function

__all__ = [
    "Aggregation",
    "BFloat16",
    "Dim",
    "EagerSession",
    "ExecutionEnvironment",
    "FailedPreconditionError",
    "Gating",
    "Graph",
    "IndexedSlices",
    "InvalidArgumentError",
    "InvalidDataTypeError",
    "Keys",
    "NotFoundError",
    "Op",
    "Operand",
    "Operation",
    "OperationBuilder",
    "Ops",
    "OpwrightError",
    "Output",
    "PartitionedVariable",
    "RawOp",
    "Reuse",
    "Saver",
    "Scope",
    "Session",
    "ShapeMismatchError",
    "Shaped",
    "SpecError",
    "Variable",
    "VariableScope",
    "VariableStore",
    "collections",
    "function",
    "export_graph",
    "get_num_threads",
    "get_or_create_counter",
    "get_partitioned_variable",
    "get_variable",
    "gradients",
    "initializers",
    "import_graph",
    "jvp",
    "latest_checkpoint",
    "load",
    "local_variable",
    "op_class",
    "ops",
    "optimizers",
    "partitioners",
    "random",
    "regularizers",
    "set_num_threads",
    "training",
    "set_random_seed",
    "total_loss",
    "variable_scope",
]

# The rest are the core's. Its `lazy_exports` cannot serve here, since the core imports NumPy.
_MODULES = {
    "Aggregation": ".runtime.transforms.autodiff",
    "Gating": ".runtime.transforms.autodiff",
    "IndexedSlices": ".runtime.transforms.autodiff",
    "Ops": ".ops",
    "Session": ".runtime.execution",
    "OpwrightError": ".generator.errors",
    "SpecError": ".generator.diagnostics",
    "function": ".runtime.transforms.tracing",
    "jvp": ".runtime.transforms.tangents",
    "load": ".packs.loading",
    "gradients": ".runtime.transforms.autodiff",
    "ops": ".ops",
    "optimizers": ".runtime.train.optimizers",
    "training": ".runtime.train.training",
    "Saver": ".runtime.state.saving",
    "export_graph": ".runtime.state.saving",
    "import_graph": ".runtime.state.saving",
    "latest_checkpoint": ".runtime.state.saving",
    "collections": ".runtime.state.collections",
    "Keys": ".runtime.state.collections",
    "get_or_create_counter": ".runtime.state.collections",
    "set_random_seed": ".runtime.state.collections",
    "total_loss": ".runtime.state.collections",
    "PartitionedVariable": ".runtime.state.variables",
    "Reuse": ".runtime.state.variables",
    "VariableScope": ".runtime.state.variables",
    "VariableStore": ".runtime.state.variables",
    "get_partitioned_variable": ".runtime.state.variables",
    "get_variable": ".runtime.state.variables",
    "initializers": ".runtime.state.variables",
    "local_variable": ".runtime.state.variables",
    "partitioners": ".runtime.state.variables",
    "random": ".runtime.state.variables",
    "regularizers": ".runtime.state.variables",
    "variable_scope": ".runtime.state.variables",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = _import_module(_MODULES.get(name, ".runtime.core"), __name__)
        globals()[name] = module if module.__name__.endswith(f".{name}") else getattr(module, name)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})
