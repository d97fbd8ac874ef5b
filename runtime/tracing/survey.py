"""Follows what a function reads, through the objects and functions that it reaches."""

from __future__ import annotations

import inspect
import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import partial
from io import IOBase
from operator import is_
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..core import ExecutionEnvironment, Op, Operation, OpwrightError
from ..core.conversion import to_array
from ..core.dtypes import Array
from ..core.locks import cached_property
from ..core.ops_base import OpGroup, OpsBase
from .memory import owner_of
from .reads import Item, reads_of
from .watch import ABSENT, ATOMS, CONTAINERS, Read, Watch, constant, elements_test, item, items_test

_OWN = __name__.partition(".")[0]
_LIBRARIES = {_OWN, "numpy", "ml_dtypes", *sys.stdlib_module_names} - {"__main__"}
_PROPERTIES = (property, *cached_property.__bases__)  # Python's own, which ours derives from
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
# These read attributes whose names no code spells out.
_REFLECTION = {"getattr", "hasattr", "vars", "attrgetter", "asdict", "astuple", "__dict__"}
_WRITERS = {"append", "appendleft", "extend", "insert", "add", "update", "clear"}
_LAYOUT = {"shape", "dtype", "ndim", "size"}
_CONSTRUCTORS = {"__new__", "__init__", "__post_init__"}
_BOOKKEEPING = {"__repr__", "__str__", "__eq__", "__hash__", "__del__", "__setattr__"}
_BOOKKEEPING |= {"__getstate__", "__setstate__", "__reduce__", "__copy__", "__deepcopy__"}


class Survey:
    """The `watch` over all that calling the first of `roots`, with the others, may read.

    A path such as `self.config.rate` is watched link by link. An object that is used in any other
    way *escapes*: each attribute that the code takes of unknown objects is then watched on it.
    Values are known by their numbers in the watch.
    """

    def __init__(self, roots: Sequence[object]) -> None:
        self.watch = Watch()
        self.arrays: list[Array] = []  # those whose elements are watched
        self._values: list[Any] = list(roots)
        self._numbers: dict[Hashable, int] = {}
        self._done: set[Hashable] = set()
        self._attributes: set[str] = set()
        self._escaped: list[int] = []
        self._generators: list[tuple[object, bytes]] = []
        self._has_iterator = False
        self._pending: deque[Callable[[], None]] = deque()
        for number in range(len(roots)):
            self._use(number)
        while self._pending:
            while self._pending:
                self._pending.popleft()()
            for number in self._escaped:
                self._take_attributes(number)

    def has_drawn(self) -> bool:
        """Whether the function takes from an iterator, or has drawn Python's random numbers."""
        return self._has_iterator or any(
            pickle.dumps(each) != state for each, state in self._generators
        )

    def _is_first(self, *task: Hashable) -> bool:
        is_first = task not in self._done
        self._done.add(task)
        return is_first

    def _read(self, source: int, read: Read, key: Any, *, is_checked: bool = True) -> int:
        if (source, read, key) not in self._numbers:
            value = read(self._values[source], key, ABSENT)
            if is_checked:
                is_fresh = read(self._values[source], key, ABSENT) is not value
                self.watch.add(source, read, key, value, is_fresh=is_fresh)
            else:
                self.watch.add_unchecked(source, read, key)
            self._numbers[source, read, key] = len(self._values)
            self._values.append(value)
        return self._numbers[source, read, key]

    def _compare(self, number: int, test: Callable[[Any], bool]) -> None:
        self.watch.add_contents(number, test)
        self._values.append(self._values[number])

    def _follow(self, number: int, links: Sequence[str | Item]) -> None:
        for at, link in enumerate(links):
            value = self._values[number]
            if _is_opaque(value) or (isinstance(value, CONTAINERS) and link in _WRITERS):
                return
            following = None
            with suppress(Exception):  # the function may never take this path, or may fail on it
                following = self._link(number, link)
            if following is None:
                self._attributes.update(each for each in links[at + 1 :] if isinstance(each, str))
                if not self._call_property(number, link):
                    self._use(number)
                return
            number = following
        self._use(number)

    def _link(self, number: int, link: str | Item) -> int | None:
        """None where reading it at each call would compute something."""
        value = self._values[number]
        if isinstance(link, Item):
            return self._read(number, item, link.key) if _is_container(value) else None
        if isinstance(value, np.ndarray) and link not in _LAYOUT:
            return None
        if isinstance(inspect.getattr_static(value, link, None), _PROPERTIES):
            return None
        return self._read(number, getattr, link)

    def _call_property(self, number: int, link: str | Item) -> bool:
        value = self._values[number]
        member = None if isinstance(link, Item) else inspect.getattr_static(value, link, None)
        getter = _function_of(member)
        if getter is None or _is_library(getter):
            return False
        self._call(self._read(0, constant, getter, is_checked=False), number)
        return True

    def _use(self, number: int) -> None:
        """The function may do anything with this value."""
        value = self._values[number]
        if not _is_opaque(value) and self._is_first("use", number):
            self._pending.append(partial(self._open, number, value))

    def _open(self, number: int, value: Any) -> None:
        if hasattr(type(value), "__dlpack__"):
            with suppress(OpwrightError):
                self._open_array(number, _array_of(value))
        elif _is_container(value):
            if not self._is_inside_itself(number):
                self._open_container(number, value)
                self._open_object(number, value)
        elif not self._is_first("open", id(value)):
            return
        elif isinstance(value, MethodType):
            self._call(self._read(number, getattr, "__func__"), self._owner(number))
        elif isinstance(value, BuiltinMethodType) or hasattr(type(value), "__objclass__"):
            self._use(self._owner(number))
        elif isinstance(value, FunctionType):
            self._call(number, None)
        elif isinstance(value, partial):
            for name in ("func", "args", "keywords"):
                self._follow(number, [name])
        elif isinstance(value, Iterator) and not isinstance(value, IOBase):
            self._has_iterator = True
        elif isinstance(value, _GENERATORS):
            with suppress(NotImplementedError):  # SystemRandom has no state
                self._generators.append((value, pickle.dumps(value)))
        else:
            self._open_object(number, value)

    def _is_inside_itself(self, number: int) -> bool:
        value, root_count = self._values[number], len(self._values) - len(self.watch.checks)
        while number >= root_count:
            number = self.watch.checks[number - root_count].source
            if self._values[number] is value and ("use", number) in self._done:
                return True
        return False

    def _open_array(self, number: int, array: Array) -> None:
        owner = owner_of(array)
        is_mapped = isinstance(owner, np.memmap)
        if not owner.flags.writeable and (owner.base is None or is_mapped):
            self._compare(number, partial(is_, self._values[number]))
            return
        test = elements_test(array)
        self.arrays.append(array)
        self._compare(number, lambda tensor: test(_array_of(tensor)))

    def _owner(self, method: int) -> int:
        return self._read(method, getattr, "__self__")

    def _open_container(self, number: int, value: Any) -> None:
        is_mapping = isinstance(value, Mapping)
        items = _keys_and_values if is_mapping else list
        if isinstance(value, Set) or all(isinstance(each, ATOMS) for each in items(value)):
            self._compare(number, items_test(items, value))
            return
        self._compare(number, items_test(list if is_mapping else _length, value))
        for key in list(value) if is_mapping else range(len(value)):
            self._use(self._read(number, item, key))

    def _open_object(self, number: int, value: Any) -> None:
        self._escaped.append(number)
        is_class = isinstance(value, type)
        classes = (value if is_class else type(value)).__mro__
        hooks = {name for cls in classes if _is_library(cls) for name in vars(cls)}
        for cls in classes:
            for name in () if _is_library(cls) else vars(cls):
                is_implied = name.startswith("__") or name in hooks
                if (
                    is_implied
                    and name not in _BOOKKEEPING
                    and (is_class or name not in _CONSTRUCTORS)
                ):
                    self._call_members(number, name)
        own = getattr(value, "__dict__", {})
        if "__wrapped__" in own:
            self._follow(number, ["__wrapped__"])
        if not is_class and any(_package(cls) == _OWN for cls in classes):  # an optimizer, say
            for name in _public(value):
                self._follow(number, [name])

    def _take_attributes(self, number: int) -> None:
        value = self._values[number]
        names = self._attributes | set(_public(value) if self._attributes & _REFLECTION else ())
        for name in sorted(names):
            is_new = self._is_first("attribute", number, name)
            if is_new and inspect.getattr_static(value, name, ABSENT) is not ABSENT:
                self._pending.append(partial(self._take_attribute, number, name))

    def _take_attribute(self, number: int, name: str) -> None:
        value = self._values[number]
        is_own = name in getattr(value, "__dict__", ()) and not isinstance(value, type)
        if is_own or _function_of(inspect.getattr_static(value, name)) is None:
            self._follow(number, [name])
        self._call_members(number, name)

    def _call_members(self, number: int, name: str) -> None:
        """Every class's method of this name, as `super()` may reach them all."""
        value = self._values[number]
        is_class = isinstance(value, type)
        for cls in (value if is_class else type(value)).__mro__:
            member = vars(cls).get(name)
            function = _function_of(member)
            if function is not None and not _is_library(cls):
                is_bound = not (is_class or isinstance(member, staticmethod))
                method = self._read(0, constant, function, is_checked=False)
                self._call(method, number if is_bound else None)

    def _call(self, number: int, owner: int | None) -> None:
        """Watch what a function reads. `owner` is its first argument, if that is known."""
        function = self._values[number]
        if self._is_first("call", id(function), owner is None or id(self._values[owner])):
            self._pending.append(partial(self._read_function, number, function, owner))

    def _read_function(self, number: int, function: Any, owner: int | None) -> None:
        is_readable = isinstance(function, FunctionType) and not _is_library(function)
        code = function.__code__ if is_readable else None
        first = code.co_varnames[0] if code and code.co_argcount and owner is not None else None
        if first is None and owner is not None:
            self._use(owner)
        if code is None:
            if hasattr(function, "__wrapped__"):
                self._follow(number, ["__wrapped__"])
            return
        reads = reads_of(code, frozenset({*code.co_freevars, *filter(None, [first])}))
        self._attributes |= reads.attributes
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self._follow(number, [name])
        for path in sorted(reads.paths, key=repr):
            self._attributes |= _REFLECTION.intersection([path.root, *path.links])
            if owner is not None and (
                path.root == "super" or (path.root, path.is_global) == (first, False)
            ):
                self._follow(owner, () if path.is_global else path.links)
            elif (root := self._root(number, path.root, path.is_global)) is not None:
                self._follow(root, path.links)

    def _root(self, number: int, name: str, is_global: bool) -> int | None:
        function = self._values[number]
        if is_global:
            if name not in function.__globals__ and name in function.__builtins__:
                return None
            names = self._read(number, getattr, "__globals__", is_checked=False)
            return self._read(names, dict.get, name)
        position = function.__code__.co_freevars.index(name)
        with suppress(ValueError):  # the name is not bound yet
            return self._read(number, _free_variable, position)
        return None


def _free_variable(function: Any, position: int, _default: object) -> object:
    return function.__closure__[position].cell_contents


def _function_of(member: Any) -> Any:
    """The Python function behind a method or a property."""
    if isinstance(member, _PROPERTIES):
        member = getattr(member, "fget", None) or getattr(member, "func", None)
    elif not isinstance(member, FunctionType):  # a static, a class or a traced method
        member = inspect.getattr_static(member, "__wrapped__", None) and member.__wrapped__
    return member if isinstance(member, FunctionType) else None


def _package(definition: object) -> str:
    if isinstance(definition, FunctionType):  # a wrapper takes on the __module__ that it wraps
        return str(definition.__globals__.get("__name__")).partition(".")[0]
    return str(getattr(definition, "__module__", None)).partition(".")[0]


def _is_library(definition: object) -> bool:
    return _package(definition) in _LIBRARIES


def _is_opaque(value: object) -> bool:
    """Whether being the same value is all that can be asked of it."""
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0] == _OWN
    if isinstance(value, type):
        return _is_library(value) or issubclass(value, Op)
    if value is ABSENT or isinstance(
        value, (*ATOMS, Op, Operation, OpsBase, OpGroup, ExecutionEnvironment)
    ):
        return True
    return type(value).__module__.startswith(f"{_OWN}.runtime.core")


def _is_container(value: object) -> bool:
    """Another's own mapping may load its values when they are asked for."""
    return isinstance(value, CONTAINERS) and (
        not isinstance(value, Mapping) or isinstance(value, dict) or _is_library(type(value))
    )


def _public(value: object) -> Iterator[str]:
    slots = [name for cls in type(value).__mro__ for name in vars(cls).get("__slots__", ())]
    return (name for name in [*getattr(value, "__dict__", ()), *slots] if name[0] != "_")


def _array_of(tensor: object) -> Array:
    return tensor if isinstance(tensor, np.ndarray) else to_array(tensor, None, "", copy=False)


def _keys_and_values(mapping: Mapping[Any, Any]) -> list[object]:
    return [*mapping, *mapping.values()]


def _length(container: Sequence[object]) -> list[object]:
    return [len(container)]
