"""One (fetches, targets, feeds), and a table for each set of feed shapes that it has met."""

from __future__ import annotations

from collections.abc import Container, Sequence
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np

from ..core.calls.library import library
from ..core.declared_shapes import check_declared
from ..core.dtypes import Array
from ..core.locks import cached_property, new_lock
from ..core.operand import Operation, Output
from ..core.shapes import Dims
from .compiling import Compile
from .prepare import Preparer
from .program import PlanProgram
from .report import Profile, describe
from .run import Run
from .specialize import Specialization
from .state import State
from .table import Table

_shape_of = attrgetter("shape")
_CAPACITY = 32  # tables
_SETTLED = 4  # with more tables than this, sizes are taken to keep changing

# The feeds' shapes, the strided feeds and variables, and the instruction set.
_Key: TypeAlias = tuple[tuple[Dims, ...], tuple[int, ...], int]


class Plan:
    """Several threads may run it at once. Without `compile` it fuses nothing."""

    def __init__(
        self,
        fetches: Sequence[Output[Any]],
        targets: Sequence[Operation],
        feeds: Sequence[Output[Any]],
        *,
        compile: Compile | None = None,
        finished: Container[Operation] = (),
    ) -> None:
        self._program = program = PlanProgram(fetches, targets, feeds, finished)
        self.nodes = program.nodes
        self._compile = compile
        self._native = library()
        self._preparer = Preparer()
        self._tables: dict[_Key, Table] = {}
        self._lock = new_lock()
        self._lengths: list[Any] = []  # of each feed: a number until it changes, then a symbol
        self._last: Sequence[Dims] = ()  # the shapes that last found no table
        self._python_steps = 0  # of the last table for exact shapes
        self._is_ready = False  # its initializers have all run
        # Such a plan seldom runs twice, and must leave no arena of its variables' size behind.
        self._initializes = any(node.op_def.is_update for node in program.initializers)

    def run(self, state: State, feeds: list[Array], profile: Profile | None = None) -> list[Array]:
        """The fetched values, given feeds of the right dtypes."""
        arrays = self._with_variables(state, feeds)
        if arrays is None:
            return self.run_carefully(state, feeds, profile)
        table = self._table(feeds, arrays)
        table.compiling.before_run()
        return Run(table, state, arrays).execute(profile)

    def describe(self, state: State, feeds: list[Array]) -> str:
        """What a run would execute once the variables are initialised."""
        stored = [state.variables.get(handle, np.empty(0)) for handle in self._program.variables]
        return describe(self._table(feeds, feeds + stored))

    def check_shapes(self, feeds: Sequence[Array]) -> None:
        check_feed_shapes(self._program.feeds, feeds)

    def _with_variables(self, state: State, feeds: list[Array]) -> list[Array] | None:
        """The feeds and then the variables, or None if the run may initialise something."""
        if not self._is_ready:
            if self._initializes or not state.finished.issuperset(self._program.initializers):
                return None
            self._is_ready = True
        try:
            return [*feeds, *map(state.variables.__getitem__, self._program.variables)]
        except KeyError:
            return None

    def run_carefully(
        self, state: State, feeds: list[Array], profile: Profile | None = None
    ) -> list[Array]:
        """Have Python run every node in its turn, and note which initializers have finished."""
        self.check_shapes(feeds)
        table, initializers = self._careful_table, self._program.initializers
        run = Run(table, state, feeds)
        try:
            results = run.execute(profile)
        except BaseException:
            # The steps are in creation order, but for the reads of fetched variables at the end.
            limit = 0
            for position, step in enumerate(table.steps[: run.position + 1]):
                has_run = position < run.position
                limit = max(limit, step.tasks[0].instruction.node.sequence + has_run)
            state.finished.update(node for node in initializers if node.sequence < limit)
            raise
        state.finished.update(initializers)
        return results

    @cached_property
    def _careful_table(self) -> Table:
        unknown = [None] * len(self._program.feeds)
        return Table(Specialization(self._program, unknown, (), None), None)

    def _table(self, feeds: list[Array], arrays: list[Array]) -> Table:
        strided = self._native.dispatch.find_strided(arrays, len(feeds))
        key = (tuple(map(_shape_of, feeds)), strided, self._native.isa)
        table = self._tables.get(key)
        if table is None:
            self.check_shapes(feeds)
            with self._lock:
                table = self._resizable_table(key) or self._exact_table(key)
        return table

    def _exact_table(self, key: _Key) -> Table:
        table = self._table_for(key)
        self._python_steps = table.python_steps
        return table

    def _resizable_table(self, key: _Key) -> Table | None:
        """A table for any length of the feeds whose length changes, if it is as good.

        Even a worse one beats specialization anew at every run.
        """
        shapes, last, self._last = key[0], self._last, key[0]
        # Feeds whose lengths have always been equal share a symbol.
        symbols: dict[object, Any] = {}
        lengths = [shape[0] if shape else None for shape in shapes]
        self._lengths = [
            old if old == new else symbols.setdefault((old, new), self._preparer.lengths[at])
            for at, (old, new) in enumerate(zip(self._lengths or lengths, lengths, strict=True))
        ]
        if len(self._tables) < _SETTLED or not symbols:
            return None
        general = [s and (n, *s[1:]) for n, s in zip(self._lengths, shapes, strict=True)]
        table = self._table_for((tuple(general), *key[1:]))
        is_changing = len(self._tables) >= _CAPACITY and shapes != last
        return table if table.python_steps <= self._python_steps or is_changing else None

    def _table_for(self, key: _Key) -> Table:
        table = self._tables.get(key)
        if table is None:
            specialization = Specialization(self._program, key[0], key[1], self._preparer)
            if len(self._tables) >= _CAPACITY:
                del self._tables[next(iter(self._tables))]
            table = self._tables[key] = Table(specialization, self._compile)
        return table


def check_feed_shapes(feeds: Sequence[Output[Any]], arrays: Sequence[Array]) -> None:
    declared = [feed.symbolic_shape for feed in feeds]
    check_declared(
        [*map(_shape_of, arrays)], declared, lambda at: f"the feed for {feeds[at].name!r}"
    )
