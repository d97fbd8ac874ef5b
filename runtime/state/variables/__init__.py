"""Variables that are found by name: their scopes, stores, first values and parts."""

from ...core import PartitionInfo
from . import initializers, partitioners, random, regularizers
from .creation import create_variable
from .partitioned import PartitionedVariable
from .scopes import (
    VariableScope,
    get_partitioned_variable,
    get_variable,
    local_variable,
    variable_scope,
)
from .store import OpSpecification, Reuse, VariableStore

__all__ = [
    "OpSpecification",
    "PartitionInfo",
    "PartitionedVariable",
    "Reuse",
    "VariableScope",
    "VariableStore",
    "create_variable",
    "get_partitioned_variable",
    "get_variable",
    "initializers",
    "local_variable",
    "partitioners",
    "random",
    "regularizers",
    "variable_scope",
]
