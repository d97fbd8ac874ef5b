"""The `function` decorator: which trace serves a call, and when to make another."""

from __future__ import annotations

import inspect
import warnings
import weakref
from collections.abc import Callable, Hashable, Sequence
from functools import update_wrapper
from reprlib import repr as brief
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from ..core import (
    DTypeLike,
    FailedPreconditionError,
    InvalidArgumentError,
    Shape,
    ShapeLike,
    scope_of,
)
from ..core.diversion import diverted_to, recording
from ..core.graph import Graph
from ..core.guessed_sizes import guessing_sizes
from ..core.locks import new_lock
from ..core.scope import entered_scopes
from ..core.shape_rules import is_compatible
from .arguments import Arguments, Checked, Declared, is_tensor
from .nests import map_leaves
from .replay import Replay
from .trace import Trace

MAX_TRACES = 64  # of one function, or of one method of one object
EXACT_TRACES = 3  # of calls that differ only in sizes, before those sizes become unknown

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
Signature = Sequence[tuple[DTypeLike[Any], ShapeLike] | None]
_Shapes = tuple[Shape, ...]


class _Family:
    """The traces of calls that differ only in their sizes."""

    def __init__(self) -> None:
        self.replays: dict[_Shapes, Replay] = {}  # replaced and never changed: readers hold no lock
        self.needs_sizes = False

    def find(self, shapes: _Shapes) -> Replay | None:
        replays = self.replays
        if shapes in replays:
            return replays[shapes]
        fitting = (each for each in reversed(replays) if all(map(is_compatible, shapes, each)))
        return next(map(replays.get, fitting), None)

    def generalised(self, shapes: _Shapes) -> _Shapes:
        """`shapes` without the sizes that have varied."""
        for seen in self.replays:
            shapes = tuple(map(_common, shapes, seen))
        return shapes


def _common(first: Shape, second: Shape) -> Shape:
    if first is None or second is None:
        return None
    return tuple(a if a == b else None for a, b in zip(first, second, strict=True))


class _Cache:
    """A bounded set of traces. The oldest goes first."""

    def __init__(self) -> None:
        self.families: dict[Hashable, _Family] = {}
        self.order: list[tuple[Hashable, _Shapes]] = []
        self.trace_count = 0
        self.lock = new_lock()

    def add(self, key: Hashable, family: _Family, shapes: _Shapes, replay: Replay) -> None:
        family.replays = {**family.replays, shapes: replay}
        self.families[key] = family
        self.order.append((key, shapes))
        self.trace_count += 1
        if len(self.order) > MAX_TRACES:
            key, shapes = self.order.pop(0)
            family = self.families[key]
            family.replays = {each: kept for each, kept in family.replays.items() if each != shapes}
            if not family.replays:
                del self.families[key]


class Function(Generic[P, R]):
    """A Python function of operands that runs as a plan. Make one with `function`."""

    def __init__(self, python: Callable[P, R], signature: Signature | None = None) -> None:
        if not callable(python):
            raise InvalidArgumentError(f"function takes a callable, but got {brief(python)}")
        update_wrapper(self, python, updated=())
        self._python: Callable[..., R] = python
        self._name = getattr(python, "__qualname__", None) or brief(python)
        self._declared = [
            None if entry is None else Declared.parse(entry, f"{self._name}: argument {position}")
            for position, entry in enumerate(signature or ())
        ]
        self._cache = _Cache()
        self._method_caches: dict[int, _Cache] = {}  # by the id of each living object

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        arguments = self._arguments(args, kwargs)
        if arguments is None:
            return self._python(*args, **kwargs)
        result: R = self._replay(arguments, args, kwargs)(arguments)
        return result

    @property
    def trace_count(self) -> int:
        """How many traces have been made."""
        return self._cache.trace_count

    def graph_for(self, /, *args: P.args, **kwargs: P.kwargs) -> Graph:
        """The graph that such a call would run. It is traced if need be, but not run."""
        arguments = self._arguments(args, kwargs)
        if arguments is None:
            raise FailedPreconditionError(f"{self._name} would be inlined here, so has no graph")
        return self._replay(arguments, args, kwargs).graph

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: Function[Concatenate[Any, Q], R], instance: object, owner: type | None = None
    ) -> Function[Q, R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        cache = self._method_caches.get(id(instance)) or self._add_method_cache(instance)
        bound = object.__new__(type(self))
        vars(bound).update(vars(self), _python=MethodType(self._python, instance), _cache=cache)
        return bound

    def __repr__(self) -> str:
        return f"<Function {self._name}>"

    def _add_method_cache(self, instance: object) -> _Cache:
        try:
            weakref.finalize(instance, self._method_caches.pop, id(instance), None)
        except TypeError:
            raise InvalidArgumentError(
                f"{self._name} keeps traces for as long as each object lives, so"
                f" {type(instance).__name__} needs '__weakref__' among its __slots__"
            ) from None
        return self._method_caches.setdefault(id(instance), _Cache())

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments | None:
        """None if the Python must run as it is: in a graph, a recording or another trace."""
        entered = entered_scopes.get()
        if recording.get() or (entered and entered[-1].env.is_graph):
            return None
        if self._declared:
            if any(_is_in_graph(each) for each in (*args, *kwargs.values())):
                return None
            args, kwargs = self._checked(args, kwargs)
        arguments = Arguments(self._name, (args, kwargs) if kwargs else args)
        arguments.key += (bool(kwargs), arguments.env)
        return None if arguments.env is not None and arguments.env.is_graph else arguments

    def _checked(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        count = len(self._declared)
        if len(args) < count:
            bound = inspect.signature(self._python).bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        if len(args) < count:
            raise InvalidArgumentError(
                f"{self._name} declares {count} positional arguments, but got {len(args)}"
            )
        checked = [
            value if declared is None else Checked(value, declared)
            for value, declared in zip(args, self._declared, strict=False)
        ]
        return (*checked, *args[count:]), kwargs

    def _replay(
        self, arguments: Arguments, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Replay:
        key, shapes, cache = tuple(arguments.key), tuple(arguments.shapes), self._cache
        try:
            family = cache.families.get(key)
        except TypeError as error:
            raise InvalidArgumentError(
                f"{self._name} takes tensors, hashable values, and tuples, lists and dicts of"
                f" those, but got an {error}"
            ) from None
        replay = None if family is None else family.find(shapes)
        if replay is not None:
            return replay
        with cache.lock:
            family = cache.families.get(key) or _Family()
            replay = family.find(shapes)
            if replay is None:
                call = self._checked(args, kwargs) if self._declared else (args, kwargs)
                shapes, replay = self._trace_for(family, arguments, call)
                cache.add(key, family, shapes, replay)
                if cache.trace_count == MAX_TRACES + 1:
                    warnings.warn(
                        f"{self._name} has been traced {cache.trace_count} times; pass numbers that"
                        " change as NumPy scalars, and leave sizes that change out of the Python",
                        stacklevel=3,
                    )
        return replay

    def _trace_for(
        self, family: _Family, arguments: Arguments, call: object
    ) -> tuple[_Shapes, Replay]:
        shapes = tuple(arguments.shapes)
        if len(family.replays) < EXACT_TRACES or family.needs_sizes:
            return shapes, self._trace(arguments, shapes, call)
        general = family.generalised(shapes)
        try:
            with guessing_sizes():
                return general, self._trace(arguments, general, call)
        except Exception:  # if the exact sizes fail too, theirs is the error to show
            pass
        replay = self._trace(arguments, shapes, call)
        family.needs_sizes = True
        return shapes, replay

    def _trace(self, arguments: Arguments, shapes: _Shapes, call: object) -> Replay:
        env = arguments.env or scope_of().env
        trace = Trace(self._name, env, is_env_certain=arguments.env is not None)
        inputs = list(map(trace.add_argument, (each.dtype for each in arguments.arrays), shapes))
        unused = iter(inputs)
        args, kwargs = map_leaves(lambda leaf: next(unused) if is_tensor(leaf) else leaf, call)
        try:
            with diverted_to(trace):
                result = self._python(*args, **kwargs)
            return Replay(trace, inputs, result)
        finally:
            trace.is_open = False


def _is_in_graph(value: object) -> bool:
    return isinstance(getattr(value, "env", None), Graph)


@overload
def function(
    python: Callable[P, R], /, *, signature: Signature | None = None
) -> Function[P, R]: ...
@overload
def function(
    *, signature: Signature | None = None
) -> Callable[[Callable[P, R]], Function[P, R]]: ...
def function(python: Any = None, /, *, signature: Signature | None = None) -> Any:
    """Trace eager Python once for each signature, and from then on run it as a plan.

    `signature` has a `(dtype, shape)` or None for each leading parameter, `self` aside. A size or
    a shape of None there stands for any.
    """
    if python is None:
        return lambda python: Function(python, signature)
    return Function(python, signature)
