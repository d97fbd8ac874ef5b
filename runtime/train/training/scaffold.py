"""The ops that get a graph's `Session` ready to train."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from ....ops import Ops
from ...core import (
    ExecutionEnvironment,
    FailedPreconditionError,
    Graph,
    InvalidArgumentError,
    Op,
    Operand,
    Operation,
    Output,
    Variable,
)
from ...execution import Session
from ...execution.session import Feeds
from ...execution.values import has_value
from ...state.collections import Keys, Resource
from ...state.saving import Saver
from ...state.variables.creation import OptionalVariable
from .summaries import merge_all_summaries

State = Variable[Any] | Resource

_SCOPE = "Scaffold"
_IS_DEFAULT = re.compile(rf"(^|/){_SCOPE}(_[0-9]+)?/").search  # by name, which an export keeps


class Sessions(ABC):
    """Makes sessions whose variables live elsewhere, as a cluster does."""

    @abstractmethod
    def session(self, graph: Graph, *, auto_init: bool = True) -> Session: ...


class Scaffold:
    """Takes each part from its collection, or else builds the default and stores it there.

    A default is built again when the graph has outgrown it.
    """

    def __init__(self, graph: Graph) -> None:
        if not isinstance(graph, Graph):
            raise InvalidArgumentError(f"a Scaffold is for a Graph, but got {graph!r}")
        self.graph = graph
        self._find_parts()

    def _find_parts(self) -> None:
        graph = self.graph
        variables = graph.get_collection(Keys.GLOBAL_VARIABLES)
        self._resources = graph.get_collection(Keys.SHARED_RESOURCES)
        shared: list[State] = [*variables, *self._resources]
        local: list[State] = [
            *graph.get_collection(Keys.LOCAL_VARIABLES),
            *graph.get_collection(Keys.LOCAL_RESOURCES),
        ]
        tables = graph.get_collection(Keys.TABLE_INITIALIZERS)

        self.init_op = self._group(Keys.INIT_OP, _initializers(shared))
        self.local_init_op = self._group(Keys.LOCAL_INIT_OP, [*_initializers(local), *tables])
        self.ready_op = self._report(Keys.READY_OP, [*shared, *local])
        self.ready_for_local_init_op = self._report(Keys.READY_FOR_LOCAL_INIT_OP, variables)
        summaries = tuple(graph.get_collection(Keys.SUMMARIES))
        self.summary_op: Output[Any] | None = self._part(
            Keys.SUMMARY_OP,
            lambda op: op.inputs == summaries,
            (lambda tf: merge_all_summaries()) if summaries else None,
        )
        self.saver = saver_of(graph)
        if not graph.get_collection(Keys.SAVERS):
            graph.add_to_collection(Keys.SAVERS, self.saver)

    def create_session(
        self,
        checkpoint: str | None = None,
        feeds: Feeds | None = None,
        *,
        cluster: Sessions | None = None,
    ) -> Session:
        """A session that is restored from `checkpoint` if one is given, or else initialised.

        `feeds` are for the initializers. With a `cluster`, the variables live in its shards.
        """
        self._find_parts()
        session = (Session if cluster is None else cluster.session)(self.graph, auto_init=False)
        with ExitStack() as on_failure:
            on_failure.enter_context(session)
            self._prepare(session, checkpoint, feeds)
            on_failure.pop_all()
        return session

    def _prepare(self, session: Session, checkpoint: str | None, feeds: Feeds | None) -> None:
        if checkpoint is None:
            session.run(feeds=feeds, targets=self.init_op)
        else:
            self.saver.restore(session, checkpoint)
            # No checkpoint holds these, and no other session here can have initialised them.
            missing = [each for each in self._resources if not session.run(each.is_initialized)]
            session.run(feeds=feeds, targets=_initializers(missing))
        # What a checkpoint may lack, and an INIT_OP that was exported before it existed.
        variables = self.saver.variables if checkpoint else _optional(self.graph)
        if unset := [variable for variable in variables if not has_value(session, variable)]:
            session.run(feeds=feeds, targets=_initializers(unset))
        cause = "INIT_OP" if checkpoint is None else f"restoring {checkpoint!r}"
        _check_ready(session, self.ready_for_local_init_op, cause)
        session.run(feeds=feeds, targets=self.local_init_op)
        _check_ready(session, self.ready_op, f"{cause} and LOCAL_INIT_OP")

    def _group(self, key: Any, ops: Sequence[Op]) -> Operation:
        waited_for = tuple(dict.fromkeys(op.op for op in ops))
        # Not `with_control_dependencies`, which drops initializers outside an init scope.
        group: Operation = self._part(
            key,
            lambda op: op.control_inputs == waited_for,
            lambda tf: Ops(replace(tf.scope, control_inputs=waited_for)).no_op(),
        )
        return group

    def _report(self, key: Any, state: Sequence[State]) -> Output[Any]:
        report: Output[Any] = self._part(
            key, lambda op: op.inputs[0].shape == (len(state),), lambda tf: _report(tf, state)
        )
        return report

    def _part(
        self, key: Any, covers: Callable[[Operation], bool], build: Callable[[Ops], Any] | None
    ) -> Any:
        part = _only_element(self.graph, key)
        if build and (part is None or (_IS_DEFAULT(part.op.name) and not covers(part.op))):
            with Ops(self.graph.base_scope.with_sub_scope(_SCOPE).with_name(key.name)) as tf:
                default = build(tf)
            self.graph.clear_collection(key)
            self.graph.add_to_collection(key, default)
        return _only_element(self.graph, key)


def _only_element(env: ExecutionEnvironment, key: Any) -> Any:
    """The one element of a collection, or None if it is empty."""
    elements = env.get_collection(key)
    if len(elements) > 1:
        raise FailedPreconditionError(
            f"the collection {key.name!r} may hold one element, but holds {len(elements)}"
        )
    return elements[0] if elements else None


def saver_of(env: ExecutionEnvironment) -> Saver:
    """That of `SAVERS`, or else a new one. An eager one keeps alive the variables that it finds."""
    with env.base_scope:
        return _only_element(env, Keys.SAVERS) or Saver(sharded=True, allow_empty=True)


def _initializers(state: Sequence[State]) -> list[Op]:
    return [
        each.initialize_op if isinstance(each, Resource) else each.initializer for each in state
    ]


def _optional(graph: Graph) -> list[Variable[Any]]:
    variables = graph.get_collection(Keys.GLOBAL_VARIABLES)
    return [each for each in variables if isinstance(each, OptionalVariable)]


def _report(tf: Ops, state: Sequence[State]) -> Operand[Any]:
    inner = tf.with_name_as_sub_scope("ready")
    names = [each.handle.op.name for each in state]
    with inner:
        flags = inner.stack([each.is_initialized for each in state]) if state else np.empty(0, bool)
    return inner.report_uninitialized(np.array(names, object), flags)


def _check_ready(session: Session, report: Output[Any], cause: str) -> None:
    if missing := session.run(report).tolist():
        raise FailedPreconditionError(f"after {cause}, these are not initialised: {missing}")
