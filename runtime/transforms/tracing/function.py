"""The `function` decorator: which trace serves a call, and when to make another."""

from __future__ import annotations

import inspect
import sys
import warnings
import weakref
from collections.abc import Callable, Hashable, Sequence
from functools import partial, update_wrapper
from reprlib import repr as brief
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from ...core import (
    DTypeLike,
    FailedPreconditionError,
    InvalidArgumentError,
    Operand,
    Shape,
    ShapeLike,
    scope_of,
)
from ...core.diversion import diverted_to, recording
from ...core.graph import Graph
from ...core.operand import build_operand, entered_scopes
from ...core.trees import map_leaves
from .arguments import Arguments, Declarations, is_tensor
from .cache import MAX_TRACES, Cache, Entry, Shapes
from .guesses import Guess
from .replay import Replay
from .survey import Survey
from .trace import Trace

EXACT_TRACES = 3  # of calls that differ only in sizes, before those sizes become unknown
WATCHED_BYTES = 1 << 20  # to compare at each call, beyond which that is worth a warning

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
_Signature = Sequence[tuple[DTypeLike[Any], ShapeLike] | None]


class Function(Generic[P, R]):
    """A Python function of operands that runs as a plan. Make one with `function`."""

    def __init__(self, python: Callable[P, R], signature: _Signature | None = None) -> None:
        if not callable(python):
            raise InvalidArgumentError(f"function takes a callable, but got {brief(python)}")
        update_wrapper(self, python, updated=())
        self._python: Callable[..., R] = python
        self._name = getattr(python, "__qualname__", None) or brief(python)
        self._signature = signature
        self._declared = Declarations(self._name, signature or ())
        self._cache = Cache()
        self._method_caches: dict[int, Cache] = {}  # by the id of each living object

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        given, named = self._checked(args, kwargs) if self._signature else (args, kwargs)
        arguments = self._arguments(given, named)
        if arguments is None:
            return self._inlined(list(given), named)
        result: R = self._replay(arguments)(arguments)
        return result

    @property
    def trace_count(self) -> int:
        """How many traces have been made."""
        return self._cache.trace_count

    def graph_for(self, /, *args: P.args, **kwargs: P.kwargs) -> Graph:
        """The graph that such a call would run. It is traced if need be, but not run."""
        arguments = self._arguments(*self._checked(args, kwargs))
        if arguments is None:
            raise FailedPreconditionError(f"{self._name} would be inlined here, so has no graph")
        return self._replay(arguments).graph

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
        method = MethodType(self._python, instance)
        vars(bound).update(vars(self), __wrapped__=method, _python=method, _cache=cache)
        return bound

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A decorated function goes by its name, as any does. A copy starts with no traces."""
        owner: object = sys.modules.get(self.__module__)
        for name in self._name.split("."):
            owner = getattr(owner, name, None)
        return self._name if owner is self else (Function, (self._python, self._signature))

    def __repr__(self) -> str:
        return f"<Function {self._name}>"

    def _add_method_cache(self, instance: object) -> Cache:
        try:
            weakref.finalize(instance, self._method_caches.pop, id(instance), None)
        except TypeError:
            raise InvalidArgumentError(
                f"{self._name} keeps traces for as long as each object lives, so"
                f" {type(instance).__name__} needs '__weakref__' among its __slots__"
            ) from None
        return self._method_caches.setdefault(id(instance), Cache())

    def _arguments(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Arguments | None:
        """None if the Python must run as it is: in a graph, a recording or another trace."""
        entered = entered_scopes.get()
        if recording.get() or (entered and entered[-1].env.is_graph):
            return None
        arguments = Arguments(self._name, args, kwargs, self._declared.entries)
        arguments.key += (arguments.env, entered[-1].env if entered else None)
        return None if arguments.env is not None and arguments.env.is_graph else arguments

    def _inlined(self, args: list[Any], kwargs: dict[str, Any]) -> R:
        """As in a trace, the Python sees an operand for each argument that is declared."""
        for at, declared in enumerate(self._declared.entries):
            if declared and not isinstance(args[at], Operand):
                scope = scope_of(*args, *kwargs.values())
                args[at] = build_operand(scope, "Const", value=args[at], dtype=declared.dtype)
        return self._python(*args, **kwargs)

    def _checked(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Sequence[Any], dict[str, Any]]:
        count = len(self._declared.entries)
        if len(args) < count:
            bound = inspect.signature(self._python).bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        if len(args) < count:
            raise InvalidArgumentError(
                f"{self._name} declares {count} positional arguments, but got {len(args)}"
            )
        return self._declared.checked(args), kwargs

    def _replay(self, arguments: Arguments) -> Replay:
        key, shapes, cache = tuple(arguments.key), tuple(arguments.shapes), self._cache
        roots = [self._python, *arguments.objects]
        try:
            entry = cache.find(key, shapes, roots)
        except TypeError as error:
            raise InvalidArgumentError(
                f"{self._name} takes tensors, hashable values, and tuples, lists and dicts of"
                f" those, but got an {error}"
            ) from None
        if entry is not None:
            return entry.replay
        with cache.lock:
            if entry := cache.find(key, shapes, roots):
                return entry.replay
            survey = Survey(roots)
            entry = self._trace_for(key, shapes, roots, partial(self._trace, arguments, survey))
            cache.trace_count += 1
            # A trace that changed what it had read, as by making a variable, serves this call alone.
            if entry.holds(roots) and not survey.has_drawn():
                cache.add(key, entry)
            self._warn_of_costs(survey)
        return entry.replay

    def _trace_for(
        self, key: Hashable, shapes: Shapes, roots: list[object], trace: Callable[..., Entry]
    ) -> Entry:
        others = self._cache.other_shapes(key, roots)
        if len(others) < EXACT_TRACES or key in self._cache.needs_sizes:
            return trace(shapes)
        guess = Guess()
        try:
            entry = trace(tuple(map(_common, shapes, *others)), guess)
            if not guess.is_wrong:
                return entry
        except Exception:  # the user's code may fail in any way on a size that is no int
            if not guess.is_shown:
                raise
        entry = trace(shapes)
        self._cache.needs_sizes.add(key)
        return entry

    def _trace(
        self, arguments: Arguments, survey: Survey, shapes: Shapes, guess: Guess | None = None
    ) -> Entry:
        env = arguments.env or scope_of().env
        trace = Trace(self._name, env, guess, is_env_certain=arguments.env is not None)
        inputs = list(map(trace.add_argument, (each.dtype for each in arguments.arrays), shapes))
        unused = iter(inputs)
        args, kwargs = map_leaves(
            lambda leaf: next(unused) if is_tensor(leaf) else leaf, arguments.call
        )
        try:
            with diverted_to(trace):
                result = self._python(*args, **kwargs)
            replay = Replay(trace, inputs, result)
        finally:
            trace.is_active = False
        replay.updated.refuse_views(survey.arrays)
        return Entry(shapes, replay, survey.holds, trace)

    def _warn_of_costs(self, survey: Survey) -> None:
        if self.trace_count == MAX_TRACES + 1:
            warnings.warn(
                f"{self._name} has been traced {self.trace_count} times; pass numbers that change"
                " as NumPy scalars, keep state in variables, draw with ow.random, and leave sizes"
                " that change out of the Python",
                stacklevel=4,
            )
        if survey.size > WATCHED_BYTES:
            warnings.warn(
                f"{self._name} reads {survey.size:,} bytes of arrays, lists or dicts that are not its"
                " arguments, and each call compares them; pass them in, or make them constants outside it",
                stacklevel=4,
            )


def _common(*shapes: Shape) -> Shape:
    """The sizes on which all agree."""
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes):
        return None
    return tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*known, strict=True))


@overload
def function(
    python: Callable[P, R], /, *, signature: _Signature | None = None
) -> Function[P, R]: ...
@overload
def function(
    *, signature: _Signature | None = None
) -> Callable[[Callable[P, R]], Function[P, R]]: ...
def function(python: Any = None, /, *, signature: _Signature | None = None) -> Any:
    """Trace eager Python once for each signature, and from then on run it as a plan.

    `signature` has a `(dtype, shape)` or None for each leading parameter, `self` aside. A size or
    a shape of None there stands for any, and a name for a size that is the same wherever it stands.
    """
    if python is None:
        return lambda python: Function(python, signature)
    return Function(python, signature)
