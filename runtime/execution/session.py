"""Runs a graph, and owns the values of its variables."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from typing import Any, Protocol, Self, TextIO, overload

import numpy as np

from ..core.aliases import ArrayOf
from ..core.conversion import to_array
from ..core.dtypes import STRING, Array
from ..core.errors import FailedPreconditionError, InvalidArgumentError
from ..core.graph import Graph
from ..core.locks import new_lock
from ..core.operand import Composite, Op, Operand, Operation, Output, T
from ..core.operation import intrinsic_kind
from ..core.steps import LOCKED_STEPS, StepGate
from ..core.variable import Variable
from .plan import Plan
from .program import needed_nodes
from .report import Profile
from .run import State

_CACHED_PLANS = 64

Feeds = Mapping[Any, object]  # the keys are operands or their names
_Guard = Callable[[StepGate], AbstractContextManager[object]]
Targets = Op | str | Iterable[Op | str]


class Runnable(Protocol):
    """A compiled request: a `Plan`, or one that spans processes."""

    def check_shapes(self, feeds: Sequence[Array]) -> None: ...
    def describe(self, state: State, feeds: list[Array]) -> str: ...
    def run(self, state: State, feeds: list[Array], profile: Profile | None) -> list[Array]: ...


class Session:
    """One set of values for a graph's variables. Several threads may run it at once.

    With `auto_init`, each run first executes the initializers that have not run yet. With `fuse`,
    chains of element-wise ops make one pass over memory; results are the same either way.
    """

    def __init__(self, graph: Graph, *, auto_init: bool = True, fuse: bool = True) -> None:
        if not isinstance(graph, Graph):
            raise InvalidArgumentError(f"a Session runs a Graph, but got {graph!r}")
        graph._check_open()
        self._graph = graph
        self._auto_init = auto_init
        self._is_closed = False
        self._state = State()
        self._initialized_count = 0  # all of the graph's first so many have
        self._init_lock = new_lock()
        self._plan = lru_cache(_CACHED_PLANS)(self._compiler(fuse))
        self._gate = StepGate()
        self._guard = lru_cache(_CACHED_PLANS)(partial(_guard_of, graph))
        self._requests: dict[Hashable, tuple[RunRequest, object]] = {}

    @property
    def graph(self) -> Graph:
        return self._graph

    @overload
    def run(
        self, fetches: Operand[T], feeds: Feeds | None = None, targets: Targets = ()
    ) -> ArrayOf[T]: ...
    @overload
    def run(
        self, fetches: object = (), feeds: Feeds | None = None, targets: Targets = ()
    ) -> Any: ...
    def run(self, fetches: object = (), feeds: Feeds | None = None, targets: Targets = ()) -> Any:
        """Execute what `fetches` and `targets` need, and return the values in the same nesting.

        A fetch is an operand or a name, or lists, tuples and dicts of them. An op that is no
        operand runs as a target and gives `None`. A fetched `Variable` is read last.
        """
        keys, values = _split(feeds)
        return self._request(fetches, keys, targets)(*values)

    def make_callable(
        self, fetches: object, feeds: Sequence[object] = (), targets: Targets = ()
    ) -> Callable[..., Any]:
        """`run` as a function of the values of `feeds`, which resolves its arguments only once."""
        return RunRequest(self, fetches, feeds, targets)

    def explain(
        self,
        fetches: object = (),
        feeds: Feeds | None = None,
        targets: Targets = (),
        *,
        file: TextIO | None = None,
    ) -> None:
        """Print the plan that `run` would follow once the variables are initialised."""
        keys, values = _split(feeds)
        request = RunRequest(self, fetches, keys, targets)
        print(request.plan().describe(self._state, request.arrays(values)), file=file)

    def profile(
        self,
        fetches: object = (),
        feeds: Feeds | None = None,
        targets: Targets = (),
        *,
        runs: int = 1,
    ) -> Profile:
        """Really `run`, so many times, and time each step."""
        if not isinstance(runs, int) or runs < 1:
            raise InvalidArgumentError(f"runs is {runs!r}, but must be an integer of at least 1")
        keys, values = _split(feeds)
        request, profile = RunRequest(self, fetches, keys, targets), Profile()
        for _ in range(runs):
            request.run(values, profile)
        return profile

    def initialize(self, feeds: Feeds | None = None) -> None:
        """Run the initializers that have not run yet, in creation order."""
        self._check_open()
        self._initialize(self._check_feeds(feeds))

    def force_initialize(self, feeds: Feeds | None = None) -> None:
        """Run every initializer, again if need be."""
        self._check_open()
        fed = self._check_feeds(feeds)
        with self._gate.step(), self._init_lock:
            self._run_initializers(_runnable(self._graph.initializers), fed, ())

    def close(self) -> None:
        """Free the variables, and refuse further runs."""
        self._is_closed = True
        self._state = State()
        self._plan.cache_clear()
        self._requests.clear()

    def __enter__(self) -> Self:
        self._check_open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _compiler(self, fuse: bool) -> Callable[..., Runnable]:
        """What compiles fetches, targets and feeds. It must not keep this session alive."""
        return partial(Plan, fuse=fuse)

    def _check_open(self) -> None:
        if self._is_closed:
            raise FailedPreconditionError("this Session is closed")
        self._graph._check_open()

    def _request(self, fetches: Any, feeds: list[object], targets: Any) -> RunRequest:
        """Resolving takes as long as a small step, so flat arguments are known by identity."""
        fetched, targeted = _items(fetches), _items(targets)
        arguments = (*fetched, *feeds, *targeted)
        key = (type(fetches), len(fetched), len(feeds), *map(id, arguments))
        if known := self._requests.get(key):
            return known[0]
        # With a cycle, a dropped session would keep its variables until the next collection.
        request = RunRequest(weakref.proxy(self), fetches, feeds, targets)
        if all(map(_is_leaf, arguments)):
            if len(self._requests) >= _CACHED_PLANS:
                self._requests.clear()
            self._requests[key] = (request, arguments)  # so that no id is reused
        return request

    def _initialize(self, fed: dict[Output[Any], Array]) -> None:
        with self._init_lock:
            added = self._graph._initializers[self._initialized_count :]
            pending = [node for node in added if node not in self._state.finished]
            self._run_initializers(_runnable(pending), fed, self._state.finished)
            self._initialized_count += len(added)

    def _run_initializers(
        self, targets: list[Operation], fed: dict[Output[Any], Array], skipped: Container[Operation]
    ) -> None:
        Plan((), targets, tuple(fed), finished=skipped).run_carefully(self._state, [*fed.values()])

    def _adopt(self, handle: Operation, array: Array) -> None:
        """Make `array` itself the storage of this VarHandleOp."""
        self._state.variables[handle] = array

    def _skip_initializers(self, variables: Iterable[Variable[Any]]) -> None:
        """Count these variables as initialised. A node still runs for what else needs its value."""
        with self._init_lock:
            pending = [variable.initializer.op for variable in variables]
            while pending:
                node = pending.pop()
                if node._scope.is_init and node not in self._state.finished:
                    self._state.finished.add(node)
                    pending += (each.op for each in node.inputs if not each.op.op_def.is_update)

    def _resolve(self, item: Any) -> Output[Any] | Operation:
        if isinstance(item, str):
            node = self._graph.operation(item.partition(":")[0])
            return self._graph.output(item) if ":" in item or node.num_outputs else node
        self._graph.check_input(item)
        resolved: Output[Any] | Operation = (
            item.as_output() if isinstance(item, Operand) else item.op
        )
        return resolved

    def _resolve_feeds(self, keys: Iterable[object]) -> tuple[Output[Any], ...]:
        fed: dict[Output[Any], None] = {}
        for key in keys:
            output = self._resolve(key)
            if not isinstance(output, Output) or output.is_reference:
                raise InvalidArgumentError(f"only a value can be fed, and {output!r} is not one")
            if output in fed:
                raise InvalidArgumentError(f"the feed for {output.name!r} is given twice")
            fed[output] = None
        return tuple(fed)

    def _check_feeds(self, feeds: Feeds | None) -> dict[Output[Any], Array]:
        keys, values = _split(feeds)
        request = RunRequest(self, (), keys, ())
        return dict(zip(request.feeds, request.arrays(values), strict=True))


class RunRequest:
    """The arguments of a run but for the fed values, resolved."""

    def __init__(
        self, session: Session, fetches: object, feeds: Sequence[object], targets: Targets
    ) -> None:
        session._check_open()
        resolve = session._resolve
        wanted: list[Output[Any] | Operation] = []

        def note(fetch: object) -> object:
            wanted.append(resolve(fetch))
            return fetch

        self._nest = _map_nested(note, fetches)  # a copy, which the caller cannot change
        self._is_flat = all(map(_is_leaf, _items(fetches)))
        self._is_single = _is_leaf(fetches)
        self._is_value = [isinstance(item, Output) for item in wanted]
        listed = [targets] if isinstance(targets, str | Op) else targets
        self.fetches = tuple([item for item in wanted if isinstance(item, Output)])
        self.targets = (
            *[item for item in wanted if not isinstance(item, Output)],
            *[resolve(target).op for target in listed],
        )
        self.feeds = session._resolve_feeds(feeds)
        self._dtypes = [feed.dtype for feed in self.feeds]
        self._session = session
        self._plan: Runnable | None = None
        self._guard: _Guard | None = None

    def plan(self) -> Runnable:
        if self._plan is None:
            self._guard = self._session._guard(self.fetches, self.targets, self.feeds)
            self._plan = self._session._plan(self.fetches, self.targets, self.feeds)
        return self._plan

    def arrays(self, values: Sequence[Any]) -> list[Array]:
        """The fed values as arrays of the right dtypes. The plan checks their shapes."""
        if len(values) != len(self.feeds):
            raise InvalidArgumentError(
                f"expected a value for each of {len(self.feeds)} feeds, but got {len(values)}"
            )
        arrays = [*values]
        for at, dtype in enumerate(self._dtypes):
            value = arrays[at]
            if type(value) is not np.ndarray or value.dtype is not dtype or dtype is STRING:
                where = f"the feed for {self.feeds[at].name!r}"
                arrays[at] = to_array(value, dtype, where, copy=False)
        return arrays

    def run(self, values: Sequence[Any], profile: Profile | None = None) -> list[Array]:
        session = self._session
        if session._is_closed or session._graph._is_closed:
            session._check_open()
        arrays, plan = self.arrays(values), self._plan or self.plan()
        if session._auto_init and session._initialized_count < len(session._graph._initializers):
            plan.check_shapes(arrays)
            # Feeding anything else overrides it for this run, which must not reach the state.
            fed = zip(self.feeds, arrays, strict=True)
            session._initialize({key: value for key, value in fed if _is_placeholder(key.op)})
        if self._guard is None:
            return plan.run(session._state, arrays, profile)
        with self._guard(session._gate):
            return plan.run(session._state, arrays, profile)

    def __call__(self, *values: object) -> Any:
        arrays = self.run(values)
        if self._is_single:
            return arrays[0] if arrays else None
        if self._is_flat and len(arrays) == len(self._is_value):
            return type(self._nest)(arrays)
        fetched = iter(arrays)
        results = iter([next(fetched) if is_value else None for is_value in self._is_value])
        return _map_nested(lambda _: next(results), self._nest)


def _guard_of(
    graph: Graph,
    fetches: Sequence[Output[Any]],
    targets: Sequence[Operation],
    feeds: Sequence[Output[Any]],
) -> _Guard | None:
    """A run that updates anything is one step, from its first read to its last write."""
    nodes = needed_nodes(fetches, targets, set(feeds))
    if not set(graph._collections.get(LOCKED_STEPS)).isdisjoint(nodes):
        return StepGate.locked_step
    return StepGate.step if any(node.op_def.is_update for node in nodes) else None


def _is_leaf(fetch: object) -> bool:
    return isinstance(fetch, str | Op) and not isinstance(fetch, Composite)


def _items(argument: Any) -> Sequence[object]:
    return argument if type(argument) in (list, tuple) else (argument,)


def _split(feeds: Feeds | None) -> tuple[list[object], list[object]]:
    if feeds is None:
        return [], []
    if type(feeds) is not dict and not isinstance(feeds, Mapping):
        raise InvalidArgumentError(
            f"feeds must map operands to values, but is a {type(feeds).__name__}"
        )
    return list(feeds), list(feeds.values())


def _is_placeholder(node: Operation) -> bool:
    return intrinsic_kind(node.op_def) == "placeholder"


def _runnable(nodes: Iterable[Operation]) -> list[Operation]:
    return [node for node in nodes if not _is_placeholder(node)]


def _map_nested(function: Callable[[Any], object], nest: Any) -> Any:
    if isinstance(nest, Composite):
        return nest._map_operands(function)
    if isinstance(nest, Mapping):
        return {key: _map_nested(function, item) for key, item in nest.items()}
    if not isinstance(nest, list | tuple):
        return function(nest)
    items = [_map_nested(function, item) for item in nest]
    return getattr(nest, "_make", type(nest))(items)  # a named tuple has _make
