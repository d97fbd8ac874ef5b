"""The kinds of Python value that a function may read, and how to look into each."""

from __future__ import annotations

import array
import inspect
import sys
import weakref
from collections import UserDict, UserList, deque
from collections.abc import Callable, Mapping, ValuesView
from contextvars import ContextVar
from datetime import date, timedelta
from enum import Enum
from functools import cache
from numbers import Number
from pathlib import PurePath
from threading import Event
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ...core import ExecutionEnvironment, Op, Operation, Output, RawOp
from ...core.locks import cached_property
from ...core.ops_base import OpGroup, OpsBase
from ...core.raw_op import OpOptions
from .trace import TracedOperation

ABSENT: Any = object()  # what a read gives where there is nothing

# These never change, so equal ones stand for each other.
ATOMS: tuple[type, ...] = (type(None), int, float, str, bytes, range, slice, Enum, np.generic)
ATOMS += (np.dtype, Number, PurePath, date, timedelta)
SEQUENCES = (list, tuple, deque, UserList, bytearray, array.array)
CONTAINERS = (*SEQUENCES, set, frozenset, Mapping, ValuesView)
PROPERTIES = (property, *cached_property.__bases__)  # Python's own, which ours derives from

_OWN = __name__.partition(".")[0]
_LIBRARIES = {_OWN, "numpy", "ml_dtypes", *sys.stdlib_module_names} - {"__main__"}
_INSTALLED = {"site-packages", "dist-packages"}
_OPAQUE = (*ATOMS, Op, Operation, OpsBase, OpGroup, ExecutionEnvironment)


def _cached_result(function: Any) -> object:
    """What a cached function without parameters, such as a `get_config`, has returned."""
    code = getattr(function.__wrapped__, "__code__", None)
    return function() if code and not code.co_argcount and function.cache_info().currsize else None


# Library objects that hold a value, which only a call gives.
HOLDERS: dict[type, Callable[[Any], object]] = {
    ContextVar: ContextVar.get,
    Event: Event.is_set,
    OpOptions: OpOptions.to_dict,
    weakref.ref: weakref.ref.__call__,
    type(cache(id)): _cached_result,
}


def constant(_source: object, value: object, _default: object) -> object:
    return value


def result_of(source: object, function: Callable[[Any], object], default: object) -> object:
    try:
        return function(source)
    except LookupError:
        return default


def item(container: Any, key: Any, default: object) -> object:
    if type(container) is not list and isinstance(container, Mapping):
        # A subscript alone would add to a defaultdict, and not every `get` takes a default.
        return container[key] if key in container else default  # noqa: SIM401
    try:
        return container[key]
    except IndexError:
        return default


def free_variable(function: Any, position: int, _default: object) -> object:
    return function.__closure__[position].cell_contents


def function_of(member: Any) -> Any:
    """The Python function behind a method or a property."""
    if isinstance(member, PROPERTIES):
        member = getattr(member, "fget", None) or getattr(member, "func", None)
    elif not isinstance(member, FunctionType):  # a static, a class or a traced method
        member = inspect.getattr_static(member, "__wrapped__", None) and member.__wrapped__
    return member if isinstance(member, FunctionType) else None


def settings_of(value: object) -> list[str]:
    """The attributes that code may read without naming them. A library's private ones are not."""
    own, classes = getattr(value, "__dict__", {}), type(value).__mro__
    if isinstance(value, ModuleType):  # its functions and classes would lead everywhere
        return [name for name in own if name[0] != "_" and isinstance(own[name], ATOMS)]
    hidden = "_" if is_library(type(value)) or any(map(is_ours, classes)) else "__"
    slots = [name for cls in classes for name in vars(cls).get("__slots__", ())]
    return [name for name in [*own, *slots] if not name.startswith(hidden)]


def is_ours(definition: object) -> bool:
    return package_of(definition) == _OWN


def is_library(definition: object) -> bool:
    """Whether its code is left unread. What it keeps for itself, as a logger does, is no input."""
    return package_of(definition) in _LIBRARIES


def is_third_party(function: FunctionType) -> bool:
    """Whether it was installed, in a module that makes no use of ours."""
    if _INSTALLED.isdisjoint(PurePath(function.__code__.co_filename).parts):
        return False
    kinds = (ModuleType, FunctionType, type)
    return not any(is_ours(v) for v in function.__globals__.values() if issubclass(type(v), kinds))


def is_opaque(value: object) -> bool:
    """Whether being the same value is all that can be asked of it."""
    if isinstance(value, ModuleType):
        return is_ours(value)
    if isinstance(value, type):
        return is_library(value) or issubclass(value, Op)
    if value is ABSENT or isinstance(value, _OPAQUE):
        return True
    # For a Cython function it is a descriptor.
    return str(type(value).__module__).startswith(f"{_OWN}.runtime.core")


def is_container(value: object) -> bool:
    """Another's own mapping may load its values when they are asked for."""
    if isinstance(value, Mapping):
        return isinstance(value, dict | UserDict) or is_library(type(value))
    return isinstance(value, CONTAINERS)


def is_leftover(value: object) -> bool:
    """Whether it is an operand of a trace, which a function can only replace before it uses it."""
    return isinstance(value, Output | RawOp) and isinstance(value.op, TracedOperation)


def package_of(definition: object) -> str:
    if isinstance(definition, FunctionType):  # a wrapper takes on the __module__ that it wraps
        module = definition.__globals__.get("__name__")
    else:
        name = "__name__" if isinstance(definition, ModuleType) else "__module__"
        module = getattr(definition, name, None)
    return str(module).partition(".")[0]
