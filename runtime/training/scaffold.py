"""The ops that get a graph's `Session` ready to train."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from ...ops import Ops
from ..cluster import Cluster
from ..collections import Keys, Resource
from ..core import (
    ExecutionEnvironment,
    FailedPreconditionError,
    Graph,
    InvalidArgumentError,
    Op,
    Operand,
    Operation,
    Output,
    Session,
    Variable,
)
from ..core.session import Feeds
from ..saving import Saver
from .summaries import merge_all_summaries

State = Variable[Any] | Resource


class Scaffold:
    """Takes each part from its collection, or else builds the default and stores it there.

    Defaults cover what the graph has at this point, so make it after the optimizer's step.
    """

    def __init__(self, graph: Graph) -> None:
        if not isinstance(graph, Graph):
            raise InvalidArgumentError(f"a Scaffold is for a Graph, but got {graph!r}")
        self.graph = graph
        variables = graph.get_collection(Keys.GLOBAL_VARIABLES)
        self._resources = graph.get_collection(Keys.SHARED_RESOURCES)
        shared: list[State] = [*variables, *self._resources]
        local: list[State] = [
            *graph.get_collection(Keys.LOCAL_VARIABLES),
            *graph.get_collection(Keys.LOCAL_RESOURCES),
        ]
        tables = graph.get_collection(Keys.TABLE_INITIALIZERS)

        self.init_op: Operation = self._part(Keys.INIT_OP, _group, _initializers(shared))
        self.local_init_op: Operation = self._part(
            Keys.LOCAL_INIT_OP, _group, [*_initializers(local), *tables]
        )
        self.ready_op: Output[Any] = self._part(Keys.READY_OP, _report, [*shared, *local])
        self.ready_for_local_init_op: Output[Any] = self._part(
            Keys.READY_FOR_LOCAL_INIT_OP, _report, variables
        )
        self.summary_op: Output[Any] | None = self._part(Keys.SUMMARY_OP, _merge)
        self.saver: Saver = self._part(Keys.SAVERS, lambda _: default_saver())

    def create_session(
        self,
        checkpoint: str | None = None,
        feeds: Feeds | None = None,
        *,
        cluster: Cluster | None = None,
    ) -> Session:
        """A session that is restored from `checkpoint` if one is given, or else initialised.

        `feeds` are for the initializers. With a `cluster`, the variables live in its shards.
        """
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
        cause = "INIT_OP" if checkpoint is None else f"restoring {checkpoint!r}"
        _check_ready(session, self.ready_for_local_init_op, cause)
        session.run(feeds=feeds, targets=self.local_init_op)
        _check_ready(session, self.ready_op, f"{cause} and LOCAL_INIT_OP")

    def _part(self, key: Any, build: Callable[..., object], *arguments: object) -> Any:
        if not self.graph.get_collection(key):
            with Ops(self.graph.base_scope.with_name(key.name)) as tf:
                default = build(tf, *arguments)
            if default is not None:
                self.graph.add_to_collection(key, default)
        return only_element(self.graph, key)


def only_element(env: ExecutionEnvironment, key: Any) -> Any:
    """The one element of a collection, or None if it is empty."""
    elements = env.get_collection(key)
    if len(elements) > 1:
        raise FailedPreconditionError(
            f"the collection {key.name!r} may hold one element, but holds {len(elements)}"
        )
    return elements[0] if elements else None


def default_saver() -> Saver:
    return Saver(sharded=True, allow_empty=True)


def _initializers(state: Sequence[State]) -> list[Op]:
    return [
        each.initialize_op if isinstance(each, Resource) else each.initializer for each in state
    ]


def _group(tf: Ops, ops: Sequence[Op]) -> Op:
    # Not `with_control_dependencies`, which drops initializers outside an init scope.
    waited_for = tuple(dict.fromkeys(op.op for op in ops))
    return Ops(replace(tf.scope, control_inputs=waited_for)).no_op()


def _report(tf: Ops, state: Sequence[State]) -> Operand[Any]:
    inner = tf.with_name_as_sub_scope("ready")
    names = [each.handle.op.name for each in state]
    with inner:
        flags = inner.stack([each.is_initialized for each in state]) if state else np.empty(0, bool)
    return inner.report_uninitialized(np.array(names, object), flags)


def _merge(tf: Ops) -> Operand[Any] | None:
    return merge_all_summaries()


def _check_ready(session: Session, report: Output[Any], cause: str) -> None:
    if missing := session.run(report).tolist():
        raise FailedPreconditionError(f"after {cause}, these are not initialised: {missing}")
