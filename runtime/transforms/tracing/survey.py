"""Follows what a function reads, through the objects and functions that it reaches."""

from __future__ import annotations

import inspect
import os
import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import resolve_name
from io import IOBase
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ...core import OpwrightError
from ...core.conversion import to_array
from ...core.dtypes import Array
from ...core.versions import owner_of
from .reads import LENGTH, Item, Link, Reads, reads_of
from .values import (
    ABSENT,
    ATOMS,
    CONTAINERS,
    HOLDERS,
    PROPERTIES,
    SEQUENCES,
    constant,
    free_variable,
    function_of,
    is_container,
    is_leftover,
    is_library,
    is_opaque,
    is_ours,
    is_third_party,
    item,
    package_of,
    result_of,
    settings_of,
)
from .watch import Read, Watch, elements_of, items_test

_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
# These read attributes whose names no code spells out.
_REFLECTION = {"getattr", "hasattr", "vars", "attrgetter", "asdict", "astuple", "__dict__"}
_WRITERS = {"append", "appendleft", "extend", "insert", "add", "update", "clear"}
_FEW = 16  # items that are quicker to check one by one than in a loop
_LAYOUT = {"shape", "dtype", "ndim", "size"}
_CONSTRUCTORS = {"__new__", "__init__", "__post_init__"}
_BOOKKEEPING = {"__repr__", "__str__", "__eq__", "__hash__", "__del__", "__setattr__"}
_BOOKKEEPING |= {"__getstate__", "__setstate__", "__reduce__", "__copy__", "__deepcopy__"}


class Survey:
    """Watches all that calling the first of `roots`, with the others, may read.

    A path such as `self.config.rate` is watched link by link. An object that is used in any other
    way *escapes*: each attribute that the code takes of unknown objects is then watched on it.
    Values are known by their numbers in the watch.
    """

    def __init__(self, roots: Sequence[object]) -> None:
        self._watch = Watch(len(roots))
        self.size = 0  # about how many bytes each call compares
        self.arrays: list[Array] = []  # those whose elements are watched
        self._values: list[Any] = list(roots)
        self._numbers: dict[Hashable, int] = {}
        self._sources: dict[int, int] = {}
        self._done: set[Hashable] = set()
        self._attributes: set[str] = set()
        self._escaped: list[int] = []
        self._generators: list[tuple[object, bytes]] = []
        self._has_iterator = False
        self._home: str | None = None  # the package of the first function that is read
        self._pending: deque[Callable[[], None]] = deque()
        for number in range(len(roots)):
            self._use(number)
        while self._pending:
            while self._pending:
                self._pending.popleft()()
            for number in self._escaped:
                self._take_attributes(number)
        self.holds = self._watch.compiled()

    def has_drawn(self) -> bool:
        """Whether the function takes from an iterator, or has drawn Python's random numbers."""
        return self._has_iterator or any(
            pickle.dumps(each) != state for each, state in self._generators
        )

    def _is_first(self, *task: Hashable) -> bool:
        is_first = task not in self._done
        self._done.add(task)
        return is_first

    def _read(self, source: int, read: Read, key: Any) -> int:
        if (source, read, key) not in self._numbers:
            value, number = read(self._values[source], key, ABSENT), len(self._values)
            self._numbers[source, read, key], self._sources[number] = number, source
            self._values.append(value)
            self._watch.read(source, read, key, value)
            if read is constant or read(self._values[source], key, ABSENT) is not value:
                self._done.add(("pin", number))  # it is always the same, or never
        return self._numbers[source, read, key]

    def _pin(self, number: int) -> None:
        """Require the same object, unless it is one that is judged by its contents."""
        value = self._values[number]
        if number not in self._sources or not self._is_first("pin", number):
            return
        if is_leftover(value):
            self._watch.require(number, is_leftover)
        elif not isinstance(value, (*ATOMS, *CONTAINERS, np.ndarray, MethodType)):
            self._watch.require_same(number, value)

    def _follow(self, number: int, links: Sequence[Link]) -> None:
        for at, link in enumerate(links):
            value = self._values[number]
            if is_opaque(value):
                break
            if isinstance(value, CONTAINERS) and link in _WRITERS:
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

    def _link(self, number: int, link: Link) -> int | None:
        """None where reading it at each call would compute something."""
        value = self._values[number]
        if link is LENGTH:
            is_plain = is_container(value) or isinstance(value, np.ndarray)
            return self._read(number, result_of, len) if is_plain else None
        if isinstance(link, Item):
            return self._read(number, item, link.key) if is_container(value) else None
        if isinstance(value, np.ndarray) and link not in _LAYOUT:
            return None
        if isinstance(inspect.getattr_static(value, link, None), PROPERTIES):
            return None
        method = getattr(type(value), link, None)
        if isinstance(method, FunctionType) and is_ours(method):
            return None  # all that it can depend on is the object
        return self._read(number, getattr, link)

    def _call_property(self, number: int, link: Link) -> bool:
        value = self._values[number]
        member = inspect.getattr_static(value, link, None) if isinstance(link, str) else None
        getter = function_of(member)
        if getter is None or is_library(getter):
            return False
        self._call(self._read(0, constant, getter), number)
        return True

    def _use(self, number: int) -> None:
        """The function may do anything with this value."""
        value = self._values[number]
        self._pin(number)
        if not is_opaque(value) and self._is_first("use", number):
            self._pending.append(partial(self._open, number, value))

    def _open(self, number: int, value: Any) -> None:
        if hasattr(type(value), "__dlpack__") or hasattr(type(value), "__array__"):
            with suppress(OpwrightError):
                self._open_array(number, _array_of(value))
        elif is_container(value):
            if not self._is_inside_itself(number):
                self._open_container(number, value)
                self._open_object(number, value)
        elif not self._is_first("open", id(value)):
            return
        elif isinstance(value, MethodType):
            self._call(self._read(number, getattr, "__func__"), self._owner(number))
        elif isinstance(value, BuiltinMethodType) or hasattr(type(value), "__objclass__"):
            self._use(self._owner(number))
        elif value is os.getenv:
            self._follow(self._read(0, _module, "os"), ["environ"])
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
            for kind, getter in HOLDERS.items():
                if isinstance(value, kind):
                    self._use(self._read(number, result_of, getter))
            self._open_object(number, value)

    def _is_inside_itself(self, number: int) -> bool:
        value = self._values[number]
        while number in self._sources:
            number = self._sources[number]
            if self._values[number] is value and ("use", number) in self._done:
                return True
        return False

    def _open_array(self, number: int, array: Array) -> None:
        owner = owner_of(array)
        is_mapped = isinstance(owner, np.memmap)
        if not owner.flags.writeable and (owner.base is None or is_mapped):
            self._watch.require_same(number, self._values[number])
            return
        elements = elements_of(array)
        self.arrays.append(array)
        self.size += array.nbytes
        self._watch.require(number, lambda tensor: elements_of(_array_of(tensor)) == elements)

    def _owner(self, method: int) -> int:
        return self._read(method, getattr, "__self__")

    def _open_container(self, number: int, value: Any) -> None:
        is_mapping = isinstance(value, Mapping)
        items = _keys_and_values if is_mapping else list
        is_keyed = is_mapping or isinstance(value, SEQUENCES)
        self.size += 8 * len(value)
        is_few = len(value) <= _FEW
        if not is_keyed or not (is_few or any(not isinstance(v, ATOMS) for v in items(value))):
            self._watch.require(number, items_test(items, value))
            return
        if is_mapping:
            self._watch.require_keys(number, list(value))
        else:
            self._read(number, result_of, len)
        for key in list(value) if is_mapping else range(len(value)):
            self._use(self._read(number, item, key))

    def _open_object(self, number: int, value: Any) -> None:
        self._escaped.append(number)
        is_class = isinstance(value, type)
        classes = (value if is_class else type(value)).__mro__
        hooks = {name for cls in classes if is_library(cls) for name in vars(cls)}
        for cls in classes:
            for name in () if is_library(cls) else vars(cls):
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
        if not is_class and any(map(is_ours, classes)):  # an optimizer, say
            for name in settings_of(value):
                self._follow(number, [name])

    def _take_attributes(self, number: int) -> None:
        value = self._values[number]
        names = self._attributes - _REFLECTION
        if self._attributes & _REFLECTION:
            names |= set(settings_of(value))
            if hasattr(value, "__dict__") and self._is_first("names", number):
                self._watch.require(number, items_test(_own_names, value))
        for name in sorted(names):
            is_new = self._is_first("attribute", number, name)
            if is_new and inspect.getattr_static(value, name, ABSENT) is not ABSENT:
                self._pending.append(partial(self._take_attribute, number, name))

    def _take_attribute(self, number: int, name: str) -> None:
        value = self._values[number]
        is_own = name in getattr(value, "__dict__", ()) and not isinstance(value, type)
        if is_own or function_of(inspect.getattr_static(value, name)) is None:
            self._follow(number, [name])
        self._call_members(number, name)

    def _call_members(self, number: int, name: str) -> None:
        """Every class's method of this name, as `super()` may reach them all."""
        value = self._values[number]
        is_class = isinstance(value, type)
        for cls in (value if is_class else type(value)).__mro__:
            member = vars(cls).get(name)
            function = function_of(member)
            if function is not None and not is_library(cls):
                is_bound = not (is_class or isinstance(member, staticmethod))
                method = self._read(0, constant, function)
                self._call(method, number if is_bound else None)

    def _call(self, number: int, owner: int | None) -> None:
        """Watch what a function reads. `owner` is its first argument, if that is known."""
        function = self._values[number]
        self._pin(number)
        if owner is not None:
            self._pin(owner)
        if self._is_first("call", id(function), owner is None or id(self._values[owner])):
            self._pending.append(partial(self._read_function, number, function, owner))

    def _read_function(self, number: int, function: Any, owner: int | None) -> None:
        is_readable = isinstance(function, FunctionType) and not is_library(function)
        code = function.__code__ if is_readable else None
        first = code.co_varnames[0] if code and code.co_argcount and owner is not None else None
        if first is None and owner is not None:
            self._use(owner)
        if code is None:
            for name in ("__wrapped__", "registry"):  # the second is `singledispatch`'s
                if hasattr(function, name):
                    self._follow(number, [name])
            return
        reads = reads_of(code, frozenset({*code.co_freevars, *filter(None, [first])}))
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self._follow(number, [name])
        self._home = self._home or package_of(function)
        if package_of(function) != self._home and is_third_party(function):
            # Its globals lead to the whole of a library. Its own object is where settings are.
            reads = Reads(frozenset(path for path in reads.paths if not path.is_global))
        self._attributes |= reads.attributes
        for name in sorted(reads.imports):
            with suppress(ImportError):
                self._import(resolve_name(name, function.__globals__.get("__package__")))
        for path in sorted(reads.paths, key=repr):
            self._attributes |= _REFLECTION.intersection([path.root] if path.is_global else [])
            if owner is not None and (
                path.root == "super" or (path.root, path.is_global) == (first, False)
            ):
                self._follow(owner, () if path.is_global else path.links)
            elif (root := self._root(number, path.root, path.is_global)) is not None:
                self._follow(root, path.links)

    def _import(self, name: str) -> None:
        if not is_library(ModuleType(name)):
            self._use(self._read(0, _module, name))

    def _root(self, number: int, name: str, is_global: bool) -> int | None:
        function = self._values[number]
        if is_global:
            if name not in function.__globals__ and name in function.__builtins__:
                return None
            names = self._read(number, getattr, "__globals__")
            return self._read(names, dict.get, name)
        position = function.__code__.co_freevars.index(name)
        with suppress(ValueError):  # the name is not bound yet
            return self._read(number, free_variable, position)
        return None


def _module(_source: object, name: str, default: object) -> object:
    return sys.modules.get(name, default)


def _own_names(value: object) -> list[str]:
    return list(vars(value))


def _array_of(tensor: object) -> Array:
    return tensor if isinstance(tensor, np.ndarray) else to_array(tensor, None, "", copy=False)


def _keys_and_values(mapping: Mapping[Any, Any]) -> list[object]:
    return [*mapping, *mapping.values()]
