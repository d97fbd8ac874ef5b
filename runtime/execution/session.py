"""Runs a graph, and owns the values of its variables."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from typing import Any, Protocol, Self, TextIO, overload

from ..core import ledger_of
from ..core.aliases import ArrayOf
from ..core.calls.fused import compile_fused
from ..core.dtypes import Array
from ..core.errors import FailedPreconditionError, InvalidArgumentError
from ..core.graph import Graph
from ..core.locks import new_lock
from ..core.operand import Operand, Operation, Output, T
from ..core.operation import intrinsic_kind
from ..core.steps import LOCKED_STEPS, StepGate
from ..core.variable import Variable
from .plan import Plan
from .report import Profile
from .request import Feeds as Feeds
from .request import Request, Targets, is_leaf, items_of, split
from .state import State

_CACHED_PLANS = 64

_Guard = Callable[[StepGate], AbstractContextManager[object]]


class Runnable(Protocol):
    """A compiled request: a `Plan`, or one that spans processes."""

    @property
    def nodes(self) -> Sequence[Operation]: ...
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
        ledger_of(graph).check_open()
        self._graph = graph
        self._graph_ledger = ledger_of(graph)
        self._auto_init = auto_init
        self._is_closed = False
        self._state = State()
        self._initialized_count = 0  # all of the graph's first so many have
        self._init_lock = new_lock()
        self._plan = lru_cache(_CACHED_PLANS)(partial(_with_guard, graph, self._compiler(fuse)))
        self._gate = StepGate()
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
        keys, values = split(feeds)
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
        keys, values = split(feeds)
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
        keys, values = split(feeds)
        request, profile = RunRequest(self, fetches, keys, targets), Profile()
        for _ in range(runs):
            request.run(values, profile)
        return profile

    def initialize(self, feeds: Feeds | None = None) -> None:
        """Run the initializers that have not run yet, in creation order."""
        self._initialize(self._check_feeds(feeds))

    def force_initialize(self, feeds: Feeds | None = None) -> None:
        """Run every initializer, again if need be."""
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
        return partial(Plan, compile=compile_fused if fuse else None)

    def _check_open(self) -> None:
        if self._is_closed:
            raise FailedPreconditionError("this Session is closed")
        self._graph_ledger.check_open()

    def _request(self, fetches: Any, feeds: list[object], targets: Any) -> RunRequest:
        """Resolving takes as long as a small step, so flat arguments are known by identity."""
        fetched, targeted = items_of(fetches), items_of(targets)
        arguments = (*fetched, *feeds, *targeted)
        key = (type(fetches), len(fetched), len(feeds), *map(id, arguments))
        if known := self._requests.get(key):
            return known[0]
        # With a cycle, a dropped session would keep its variables until the next collection.
        request = RunRequest(weakref.proxy(self), fetches, feeds, targets)
        if all(map(is_leaf, arguments)):
            if len(self._requests) >= _CACHED_PLANS:
                self._requests.clear()
            self._requests[key] = (request, arguments)  # so that no id is reused
        return request

    def _initialize(self, fed: dict[Output[Any], Array]) -> None:
        with self._init_lock:
            added = self._graph_ledger.initializers[self._initialized_count :]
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
        with self._init_lock:
            self._state.skip(variable.initializer.op for variable in variables)

    def _check_feeds(self, feeds: Feeds | None) -> dict[Output[Any], Array]:
        self._check_open()
        keys, values = split(feeds)
        request = Request(self._graph, (), keys, ())
        return dict(zip(request.feeds, request.arrays(values), strict=True))


class RunRequest(Request):
    """A request that a session runs."""

    def __init__(
        self, session: Session, fetches: object, feeds: Sequence[object], targets: Targets
    ) -> None:
        session._check_open()
        super().__init__(session.graph, fetches, feeds, targets)
        self._session = session
        self._plan: Runnable | None = None
        self._guard: _Guard | None = None

    def plan(self) -> Runnable:
        if self._plan is None:
            plan, self._guard = self._session._plan(self.fetches, self.targets, self.feeds)
            self._plan = plan  # last, for other threads
        return self._plan

    def run(self, values: Sequence[Any], profile: Profile | None = None) -> list[Array]:
        session = self._session
        if session._is_closed or session._graph_ledger.is_closed:
            session._check_open()
        arrays, plan = self.arrays(values), self._plan or self.plan()
        if session._auto_init and session._initialized_count < len(
            session._graph_ledger.initializers
        ):
            plan.check_shapes(arrays)
            # Feeding anything else overrides it for this run, which must not reach the state.
            fed = zip(self.feeds, arrays, strict=True)
            session._initialize({key: value for key, value in fed if _is_placeholder(key.op)})
        if self._guard is None:
            return plan.run(session._state, arrays, profile)
        with self._guard(session._gate):
            return plan.run(session._state, arrays, profile)

    def __call__(self, *values: object) -> Any:
        return self.results(self.run(values))


def _with_guard(
    graph: Graph, compile: Callable[..., Runnable], *request: object
) -> tuple[Runnable, _Guard | None]:
    """A run that updates anything is one step, from its first read to its last write."""
    plan = compile(*request)
    if not set(ledger_of(graph).collections.get(LOCKED_STEPS)).isdisjoint(plan.nodes):
        return plan, StepGate.locked_step
    return plan, StepGate.step if any(node.op_def.is_update for node in plan.nodes) else None


def _is_placeholder(node: Operation) -> bool:
    return intrinsic_kind(node.op_def) == "placeholder"


def _runnable(nodes: Iterable[Operation]) -> list[Operation]:
    return [node for node in nodes if not _is_placeholder(node)]
