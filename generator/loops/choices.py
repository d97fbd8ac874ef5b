"""Choices whose condition is the same all along a vector loop. Compilers do these badly.

One between costly values picks a loop of its own. Any other is made with a mask of bits.
"""

from __future__ import annotations

from dataclasses import replace

from ..ir.arrays import rewrite, substitute
from ..ir.elementwise import apply, select
from ..ir.nodes import SELECT, Axis, Node, operation, reachable
from ..ir.primitives import cost_of
from .nest import BLEND, Body, Loop, Store, When

_WORTH_A_LOOP = 12
_MOST_BRANCHES = 2  # each one doubles the loops
_MOST_CONDITIONS = 8  # each one is weighed by rewriting the whole loop


def vector_loops(loop: Loop, origins: dict[Node, Node]) -> Body:
    """For `loop`, which has one `Store`."""
    (store,) = loop.body
    assert isinstance(store, Store)
    return _Chooser(loop, origins).loops(store, _MOST_BRANCHES)


class _Chooser:
    def __init__(self, loop: Loop, origins: dict[Node, Node]) -> None:
        self.builder, self.loop, self.origins = loop.counter.builder, loop, origins
        self.axis: Axis = loop.counter.value

    def loops(self, store: Store, branches: int) -> Body:
        condition = self.costliest(store) if branches else None
        if condition is None:
            return (replace(self.loop, body=(self.rewritten(store, {}, blends=True),)),)
        tests = {True: condition, False: apply("not", condition)}
        known = {holds: {condition: self.builder.const(holds)} for holds in tests}
        return tuple(
            When(test, self.loops(self.rewritten(store, known[holds], blends=False), branches - 1))
            for holds, test in tests.items()
        )

    def varying(self, *roots: Node) -> list[Node]:
        nodes = reachable(roots, lambda node: self.axis not in node.axes)
        return [node for node in nodes if self.axis in node.axes]

    def costliest(self, store: Store) -> Node | None:
        """The condition that spares the most work, on one of its sides."""
        roots = [value for _, value in store.values]
        choices = (node for node in self.varying(*roots) if node.op == SELECT)
        steady = dict.fromkeys(n.args[0] for n in choices if self.axis not in n.args[0].axes)

        def cost(condition: Node, holds: bool) -> int:
            known = {condition: self.builder.const(holds)}
            return self.cost(substitute(roots, known))

        if self.cost(roots) <= _WORTH_A_LOOP or len(steady) > _MOST_CONDITIONS:
            return None
        costs = {each: min(cost(each, True), cost(each, False)) for each in steady}
        best = min(costs, key=costs.__getitem__, default=None)
        return best if best and self.cost(roots) - costs[best] >= _WORTH_A_LOOP else None

    def cost(self, roots: list[Node]) -> int:
        return sum(cost_of(node.op) for node in self.varying(*roots) if node.type.kind == "float")

    def rewritten(self, store: Store, known: dict[Node, Node], *, blends: bool) -> Store:
        roots = [value for _, value in store.values]
        twins = rewrite(roots, self.blended if blends else lambda node: node, known)
        for node, twin in twins.items():
            if twin is not node and node in self.origins and node not in known:
                self.origins.setdefault(twin, self.origins[node])
        return replace(store, values=tuple((place, twins[value]) for place, value in store.values))

    def blended(self, node: Node) -> Node:
        is_choice = node.op == SELECT and node.type.kind == "float" and self.axis in node.axes
        return self.choice(*node.args) if is_choice else node

    def choice(self, condition: Node, if_true: Node, if_false: Node) -> Node:
        """A condition that mixes steady parts with others is taken apart."""
        if self.axis not in condition.axes:
            return operation(BLEND, (condition, if_true, if_false), if_true.type)
        parts = reachable([condition], lambda node: not self.is_logic(node))
        if not self.is_logic(condition) or all(self.axis in part.axes for part in parts):
            return select(condition, if_true, if_false)
        if condition.op == "not":
            return self.choice(condition.args[0], if_false, if_true)
        first, second = condition.args
        rest = self.choice(second, if_true, if_false)
        return self.choice(first, *((rest, if_false) if condition.op == "and" else (if_true, rest)))

    def is_logic(self, node: Node) -> bool:
        return node.op in ("and", "or", "not") and self.axis in node.axes
