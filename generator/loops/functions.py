"""Cuts a long stage into functions, since a compiler's time grows with the square of each."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from ..ir.nodes import Node, reachable
from .nest import (
    Assign,
    Body,
    Compute,
    Invoke,
    Loop,
    Pieces,
    Statement,
    When,
    nodes_in,
    variables_set,
    walk,
)

_LONGEST = 120  # statements; a stage within it is left whole
_PART = 40  # statements, once there are parts


class Function(NamedTuple):
    name: str
    parameters: tuple[Node, ...]
    body: Body


def in_functions(function: str, body: Body) -> tuple[Function, list[Function]]:
    """What is left of the function, and the parts that it calls. Each calls only earlier ones."""
    parts: list[Function] = []
    return Function(function, (), _cut(function, body, frozenset(), parts)), parts


def _cut(function: str, body: Body, variables: frozenset[Node], parts: list[Function]) -> Body:
    if _length(body) <= _LONGEST:
        return body
    result: list[Statement] = []
    run: Body = ()
    for statement in body:
        inner = variables.union(variables_set(statement))
        if isinstance(statement, When | Loop | Pieces):
            statement = replace(statement, body=_cut(function, statement.body, inner, parts))
        if not _can_move(statement, variables):
            result += [*run, statement]
            run, variables = (), inner if isinstance(statement, Assign) else variables
        elif _length(run := (*run, statement)) >= _PART:
            taken = tuple(node for node in reachable(nodes_in(walk(run))) if node in variables)
            parts.append(Function(f"{function}_part_{len(parts)}", taken, run))
            result.append(Invoke(parts[-1].name, taken))
            run = ()
    return (*result, *run)


def _can_move(statement: Statement, variables: frozenset[Node]) -> bool:
    """Whether it leaves nothing behind but in memory."""
    changed = (each.variable for each in walk((statement,)) if isinstance(each, Assign))
    return isinstance(statement, Compute | When | Loop | Pieces) and variables.isdisjoint(changed)


def _length(body: Body) -> int:
    return sum(1 for _ in walk(body))
