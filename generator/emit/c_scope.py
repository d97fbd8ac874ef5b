"""The expressions of a loop nest as C: loads, positions, and the names that they get."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ..ir.dtypes import INT64
from ..ir.nodes import ARANGE, CONST, CONVERT, LEADING, READ, SELECT, Node, reachable
from ..loops import nest
from ..loops.nest import (
    BLEND,
    DECAY,
    GAP,
    IS_GIVEN,
    LOAD,
    PEEK,
    RUN,
    VARIABLE,
    WINDOW,
    Body,
    Buffer,
    Place,
)
from ..lower.statements import Label
from .c_spelling import Block, Names, Precedence, Text, stored_type, stored_value, suffix
from .descriptions import phrase

_LOADS = (LOAD, PEEK)
_ARITHMETIC = ("add", "sub", "mul", "neg")


def identifier(name: str) -> str:
    """For an axis, or a name that is made from one."""
    name = name.replace(LEADING, "leading").replace("'", "2")
    return name if name[0].isalpha() else f"of_{name}"


class Scope(Block):
    """Its values may be loads. `buffers` has the name of each."""

    def __init__(self, names: Names, labels: Mapping[Node, Label]) -> None:
        super().__init__(names, labels, str)
        self.buffers: dict[Buffer, str] = {}
        self.offsets: dict[Node, Buffer] = {}  # what they are a part of a position in
        self.wanted: dict[Buffer, str] = {}  # the test for each output that may be unwanted
        self.is_ending = False  # whether the statement at hand is its last
        self._passing: set[Node] = set()  # the loads that may stand where they are used

    def texts(self, *roots: Node) -> list[str]:
        """As `compute`, but an expression of positions needs no name, and may be compared."""
        needed = self.needed(roots)
        # A load inside `?:` would be conditional, which stops the vectoriser.
        named = [node for node in needed if node.op in (*_LOADS, WINDOW)]
        uses = [*roots, *(arg for node in needed for arg in node.args)]
        shared = {node for node, count in Counter(uses).items() if count > 1}
        inlined = [r for r in roots if r.type is INT64 and r not in shared and r not in self.labels]
        inlined = [root for root in inlined if root not in self.known and root not in named]
        kept = (arg for root in inlined for arg in _operands(root, shared.union(self.known, named)))
        self.compute([*named, *kept, *(root for root in roots if root not in inlined)])
        return [_plain(root) or self._text(root).within(Precedence.SUM) for root in roots]

    def hoist(self, invariants: Sequence[Node], loop: nest.Statement) -> None:
        """Computes them before `loop`, but an offset only before the innermost one."""
        loops = (each for each in nest.walk((loop,)) if isinstance(each, nest.Loop))
        inside = (each for outer in loops for each in nest.walk(outer.body))
        is_outer = any(isinstance(each, nest.Loop | nest.Pieces) for each in inside)
        left = _ARITHMETIC if is_outer else ("neg",)

        def is_kept(node: Node) -> bool:
            is_left = node.type is INT64 and node.op in left
            return node in self.known or node in self.labels or not is_left

        invariants = [n for n in reachable(invariants, is_kept) if is_kept(n) and n.args]
        self.texts(*invariants, *invariants)

    def stored(self, store: nest.Store) -> Iterator[tuple[str, str]]:
        """The offset and the value of each place. What nothing will use again needs no name."""
        values = [value for _, value in store.values]
        roots = [node for place, value in store.values for node in (place.offset, value)]
        if not self.is_ending:
            texts = self.texts(*roots)
            yield from zip(texts[::2], texts[1::2], strict=True)
            return
        needed = self.needed(roots)
        # One store must not come before another's load, and a load inside `?:` would be
        # conditional, which stops the vectoriser.
        if len(values) == 1 and store.values[0][0].buffer not in self.wanted:
            arms = (arg for node in needed if node.op in (SELECT, WINDOW) for arg in node.args[1:])
            conditional = reachable(arms, self.known.__contains__)
            self._passing = {node for node in needed if node.op in _LOADS}.difference(conditional)
        loads = [n for n in needed if n.op in (*_LOADS, WINDOW) and n not in self._passing]
        uses = Counter([*roots, *(arg for node in needed for arg in node.args)])
        shared = [node for node in needed if uses[node] > 1]
        self.compute([*loads, *shared])
        for place, value in store.values:
            (offset,) = self.texts(place.offset)
            label = self.labels.get(value)
            has_own_name = label and label.name != place.buffer.name and value.op not in _LOADS
            (text,) = self.compute([value], used_once=() if has_own_name else [value])
            if value.op not in _LOADS:
                self.quote(value)
            yield offset, _plain(value) or text

    def declare(self, variable: Node) -> str:
        wanted = f"{variable.value}_index" if variable.op == ARANGE else variable.value[0]
        name = self.known[variable] = self.names.fresh(identifier(wanted))
        return name

    def begin(self, compute: nest.Compute) -> None:
        """The loops of one value, whose heading quotes its statement."""
        self.commented, self.offsets = {compute.statement}, _offsets(compute.body)

    def define(self, node: Node, expression: str) -> str:
        if node.op == WINDOW:
            name = self.known[node] = self.names.fresh(f"{self.buffers[node.value]}_row")
            self.lines.append(f"const {stored_type(node.type)} *const {name} = {expression};")
            return name
        return super().define(node, expression)

    def quote(self, node: Node) -> None:
        if node.op not in _LOADS:
            super().quote(node)

    def _is_named(self, node: Node) -> bool:
        if node.op in (*_LOADS, WINDOW):
            return node not in self._passing
        return super()._is_named(node)

    def _wanted(self, node: Node) -> list[str]:
        if node.op in _LOADS:
            return [f"{self._word(node)}_i"]
        if node.type is INT64 and node.op not in (CONVERT, SELECT) and node not in self.labels:
            return [self._position(node)]
        first, *rest = super()._wanted(node)
        if first not in self.buffers.values():
            return [first, *rest]
        return [f"{first}_i", *(rest or [f"new_{first}"])]

    def _position(self, node: Node) -> str:
        ops = [arg.op for arg in node.args]
        if node.op == "sub" and ops == [ARANGE, VARIABLE]:
            return f"{identifier(node.args[0].value)}_offset"
        if (CONST in ops or not node.axes) and (
            name := phrase(node, self._word, depth=0 if node.axes else 1)
        ):
            return name
        return f"{self.buffers[self.offsets[node]]}_at" if node in self.offsets else "at"

    def _word(self, node: Node) -> str | None:
        if node.op in _LOADS:
            return self.buffers[node.value or node.args[0].value]
        word = super()._word(node)
        return word.removesuffix("_i") if word and node.op == VARIABLE else word

    def _text(self, node: Node) -> Text:
        if node in self.known:
            return Text(self.known[node])
        return self._expression(node, [self._text(arg) for arg in node.args])

    def _expression(self, node: Node, args: Sequence[Text]) -> Text:
        if node.op != SELECT and any(arg.op not in (CONST, SELECT) for arg in node.args):
            args = [
                Text(_plain(arg) or text.text, text.precedence)
                for arg, text in zip(node.args, args, strict=True)
            ]
        if node.op == LOAD:
            offset = _plain(node.args[0]) or args[0].text
            return stored_value(f"{self.buffers[node.value]}[{offset}]", node.type)
        if node.op == PEEK:
            return stored_value(f"{args[0].text}[{args[1].text}]", node.type)
        if node.op == WINDOW:
            inside = f"{self.buffers[node.value]} + {args[1].within(Precedence.PRODUCT)}"
            return Text(f"{args[0].within(Precedence.SUM)} ? {inside} : OW_ZEROS", Precedence.LOOSE)
        if (
            node.op == SELECT
            and node.args[2].is_const(0)
            and node.args[1].op not in (CONST, SELECT)
        ):
            args = [*args[:2], Text(_plain(node.args[2]) or args[2].text, args[2].precedence)]
        if node.op == BLEND or (node.op, node.value) == ("exp", DECAY):
            name, listed = node.value or node.op, ", ".join(arg.text for arg in args)
            return Text(f"ow_{name}_{suffix(node.type)}({listed})")
        if node.op in (RUN, GAP):
            return Text(f"ow_{node.op}({', '.join(arg.text for arg in args)})")
        assert node.op not in (READ, ARANGE, VARIABLE, IS_GIVEN), node
        return super()._expression(node, args)


def _plain(node: Node) -> str | None:
    """A small int64 needs no suffix beside one that is not a literal."""
    is_small = node.op == CONST and node.type.name == "int64" and abs(node.value) < 2**31
    return str(node.value) if is_small else None


def _operands(root: Node, named: set[Node]) -> list[Node]:
    """What an expression of positions is made of, other than its own arithmetic."""

    def is_operand(node: Node) -> bool:
        is_arithmetic = node.op in (*_ARITHMETIC, "min", "max", "floordiv", RUN, GAP)
        return node is not root and (node in named or not is_arithmetic)

    return [node for node in reachable([root], is_operand) if is_operand(node)]


def _offsets(body: Body) -> dict[Node, Buffer]:
    """The arithmetic that leads to a place in just one buffer."""
    statements = list(nest.walk(body))
    nodes = reachable(nest.nodes_in(statements))
    places = [Place(node.value, node.args[-1]) for node in nodes if node.op in (LOAD, WINDOW)]
    places += [p for each in statements if isinstance(each, nest.Store) for p, _ in each.values]
    places += [each.first for each in statements if isinstance(each, nest.Terms)]
    found: dict[Node, set[Buffer]] = {}
    for buffer, offset in (place for place in places if place.buffer.place != "strip"):
        for node in reachable([offset], lambda node: node.op not in ("add", "sub", "mul")):
            found.setdefault(node, set()).add(buffer)
    return {
        node: each.pop() for node, each in found.items() if len(each) == 1 and node.type is INT64
    }
