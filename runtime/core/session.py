"""Runs a graph, and owns the values of its variables."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Self, overload

from .aliases import ArrayOf
from .conversion import new_storage, to_array
from .dtypes import Array
from .errors import FailedPreconditionError, InvalidArgumentError, ShapeMismatchError
from .graph import Graph
from .interpreter import run_schedule, stored
from .operand import Composite, Op, Operand, Output, T
from .operation import Operation, intrinsic_kind
from .schedule import make_schedule
from .shape_rules import is_compatible
from .variable import Variable

_CACHED_SCHEDULES = 64

Feeds = Mapping[Any, object]  # the keys are operands or their names
Targets = Op | str | Iterable[Op | str]


class Session:
    """One set of values for a graph's variables. Several threads may run it at once.

    With `auto_init`, each run first executes the initializers that have not run yet.
    """

    def __init__(self, graph: Graph, *, auto_init: bool = True) -> None:
        if not isinstance(graph, Graph):
            raise InvalidArgumentError(f"a Session runs a Graph, but got {graph!r}")
        graph._check_open()
        self._graph = graph
        self._auto_init = auto_init
        self._is_closed = False
        self._variables: dict[Operation, Array] = {}
        self._finished: set[Operation] = set()  # the initializers that have run
        self._initialized_count = 0  # all of the graph's first so many have
        self._init_lock = threading.RLock()
        self._schedule = lru_cache(_CACHED_SCHEDULES)(make_schedule)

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
        self._check_open()
        wanted: list[Output[Any] | Operation] = []
        _map_nested(lambda fetch: wanted.append(self._resolve(fetch)), fetches)
        listed = [targets] if isinstance(targets, Op | str) else targets
        fed = self._check_feeds(feeds)
        schedule = self._schedule(
            tuple(item for item in wanted if isinstance(item, Output)),
            (
                *(item for item in wanted if isinstance(item, Operation)),
                *(self._resolve(target).op for target in listed),
            ),
            tuple(fed),
        )
        if self._auto_init and self._initialized_count < len(self._graph._initializers):
            # Feeding anything else overrides it for this run, which must not reach the state.
            self._initialize({key: value for key, value in fed.items() if _is_placeholder(key.op)})
        values = iter(run_schedule(schedule, list(fed.values()), self._variables, self._finished))
        results = (next(values) if isinstance(item, Output) else None for item in wanted)
        return _map_nested(lambda _: next(results), fetches)

    def make_callable(
        self, fetches: object, feeds: Sequence[object] = (), targets: Targets = ()
    ) -> Callable[..., Any]:
        """`run` as a function of the values of `feeds`, which resolves its arguments only once."""
        return lambda *values: self.run(fetches, dict(zip(feeds, values, strict=True)), targets)

    def initialize(self, feeds: Feeds | None = None) -> None:
        """Run the initializers that have not run yet, in creation order."""
        self._check_open()
        self._initialize(self._check_feeds(feeds))

    def force_initialize(self, feeds: Feeds | None = None) -> None:
        """Run every initializer, again if need be."""
        self._check_open()
        fed = self._check_feeds(feeds)
        with self._init_lock:
            self._run_initializers(self._graph.initializers, fed, frozenset())

    def close(self) -> None:
        """Free the variables, and refuse further runs."""
        self._is_closed = True
        self._variables = {}
        self._schedule.cache_clear()

    def __enter__(self) -> Self:
        self._check_open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if self._is_closed:
            raise FailedPreconditionError("this Session is closed")
        self._graph._check_open()

    def _initialize(self, fed: dict[Output[Any], Array]) -> None:
        with self._init_lock:
            added = self._graph._initializers[self._initialized_count :]
            pending = [node for node in added if node not in self._finished]
            self._run_initializers(pending, fed, self._finished)
            self._initialized_count += len(added)

    def _run_initializers(
        self,
        nodes: Sequence[Operation],
        fed: dict[Output[Any], Array],
        skipped: set[Operation] | frozenset[Operation],
    ) -> None:
        targets = [node for node in nodes if not _is_placeholder(node)]
        schedule = make_schedule((), targets, tuple(fed), skipped)
        run_schedule(schedule, list(fed.values()), self._variables, self._finished)

    def _storage(self, variables: Sequence[Variable[Any]]) -> list[Array]:
        """The variables' own memory, as a run would find it."""
        if any(variable.op not in self._variables for variable in variables):
            self.run()
        return [stored(variable.op, self._variables) for variable in variables]

    def _storage_to_restore(self, variable: Variable[Any]) -> Array:
        """The variable's own memory, or else new memory for `_adopt_restored`."""
        storage = self._variables.get(variable.op)
        return new_storage(variable.shape, variable.dtype) if storage is None else storage

    def _adopt(self, handle: Operation, array: Array) -> None:
        """Make `array` itself the storage of this VarHandleOp."""
        self._variables[handle] = array

    def _adopt_restored(self, arrays: Mapping[Variable[Any], Array]) -> None:
        """Count these variables as initialised, and their initial values as not needed."""
        with self._init_lock:
            self._variables.update((variable.op, array) for variable, array in arrays.items())
            pending = [variable.initializer.op for variable in arrays]
            while pending:
                node = pending.pop()
                if node._scope.is_init and node not in self._finished:
                    self._finished.add(node)  # it still runs for whatever else needs its value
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

    def _check_feeds(self, feeds: Feeds | None) -> dict[Output[Any], Array]:
        if feeds is not None and not isinstance(feeds, Mapping):
            raise InvalidArgumentError(
                f"feeds must map operands to values, but is a {type(feeds).__name__}"
            )
        fed: dict[Output[Any], Array] = {}
        for key, value in (feeds or {}).items():
            output = self._resolve(key)
            if not isinstance(output, Output) or output.is_reference:
                raise InvalidArgumentError(f"only a value can be fed, and {output!r} is not one")
            where = f"the feed for {output.name!r}"
            if output in fed:
                raise InvalidArgumentError(f"{where} is given twice")
            fed[output] = array = to_array(value, output.dtype, where, copy=False)
            if not is_compatible(array.shape, output.shape):
                raise ShapeMismatchError(
                    f"{where} has shape {array.shape}, but must have shape {output.shape}"
                )
        return fed


def _is_placeholder(node: Operation) -> bool:
    return intrinsic_kind(node.op_def) == "placeholder"


def _map_nested(function: Callable[[Any], object], nest: Any) -> Any:
    if isinstance(nest, Composite):
        return nest._map_operands(function)
    if isinstance(nest, Mapping):
        return {key: _map_nested(function, item) for key, item in nest.items()}
    if not isinstance(nest, list | tuple):
        return function(nest)
    items = [_map_nested(function, item) for item in nest]
    return getattr(nest, "_make", type(nest))(items)  # a named tuple has _make
