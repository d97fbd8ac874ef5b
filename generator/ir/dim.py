"""A size as an integer expression of other sizes: what an entry of `dims` parses to."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Container, Mapping
from functools import reduce
from typing import Any

MAX_POSITIONS = 2**48  # along an axis that a kernel names: an empty tensor or a view could pass it

MAX_TERMS = 100  # numbers, names and operations in one expression
_INT64 = range(-(2**63), 2**63)

_OPERATORS: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


class DimSyntaxError(ValueError):
    """`node` is the part of an expression that a size cannot hold."""

    def __init__(self, message: str, node: ast.expr) -> None:
        super().__init__(message)
        self.node = node


class SymbolicSize:
    """The base of another library's sizes, which compare and compute as ints do."""

    def extreme(self, other: Any, *, greatest: bool) -> Any:
        """The greater or the lesser of the two, without having to know which that is."""
        raise NotImplementedError


class Dim:
    """Integers and names, with `+ - * // %`, `min`, `max` and `if`. Equal if they print alike."""

    __slots__ = ("_text", "names", "tree")

    def __init__(self, expression: str | ast.expr) -> None:
        tree = (
            ast.parse(expression, mode="eval").body if isinstance(expression, str) else expression
        )
        if sum(isinstance(node, ast.expr) for node in ast.walk(tree)) > MAX_TERMS:
            raise DimSyntaxError(f"a size may have at most {MAX_TERMS} terms", tree)
        self.tree = tree
        self.names = tuple(dict.fromkeys(_names(tree)))  # in the order of their first use
        self._text = ast.unparse(tree)

    def evaluate(self, sizes: Mapping[str, Any]) -> Any:
        """The value, or None if it needs a size that is None or missing.

        Raises `ZeroDivisionError`, or `OverflowError` if any step leaves the range of int64.
        """
        return _evaluate(self.tree, sizes)

    def bound(self, axes: Container[str]) -> str | None:
        """The one of `axes` that it exceeds by no more than some padding, as in `h - k + 1`."""
        return _bound(self.tree, axes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dim) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Dim({self._text!r})"


def _names(node: ast.expr) -> list[str]:
    """The names under `node`, which is checked on the way."""
    match node:
        case ast.Constant(value=value) if type(value) is int:
            if value not in _INT64:
                raise DimSyntaxError("this number does not fit in int64", node)
            return []
        case ast.Name(id=name):
            return [name]
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return _names(operand)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _names(left) + _names(right)
        case ast.BinOp(op=ast.Div()):
            raise DimSyntaxError("a size is an integer: divide with //", node)
        case ast.Call(func=ast.Name(id="min" | "max"), args=[_, _, *_] as args, keywords=[]):
            return [name for arg in args for name in _names(arg)]
        case ast.IfExp(test=ast.Compare(left=left, ops=[op], comparators=[right])) if (
            type(op) in _COMPARISONS
        ):
            return [name for arg in (node.body, left, right, node.orelse) for name in _names(arg)]
    raise DimSyntaxError(
        "a size is made of integers, names, + - * // %, min(a, b), max(a, b), a if b < c else d",
        node,
    )


def _bound(node: ast.expr, axes: Container[str]) -> str | None:
    match node:
        case ast.Name(id=name) if name in axes:
            return name
        case ast.BinOp(left=left, op=ast.Sub() | ast.FloorDiv()):
            return _bound(left, axes)
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            sized = [side for side in (left, right) if any(n in axes for n in _names(side))]
            return _bound(sized[0], axes) if len(sized) == 1 else None
        case ast.Call(func=ast.Name(id="min"), args=args):
            return next(filter(None, (_bound(arg, axes) for arg in args)), None)
    return None


def _evaluate(node: Any, sizes: Mapping[str, Any]) -> Any:
    function: Callable[[Any, Any], Any]
    match node:
        case ast.Constant():
            return node.value
        case ast.Name():
            return sizes.get(node.id)
        case ast.UnaryOp():
            function, operands = operator.sub, [ast.Constant(0), node.operand]
        case ast.BinOp():
            function, operands = _OPERATORS[type(node.op)], [node.left, node.right]
        case ast.Compare():
            function, operands = _COMPARISONS[type(node.ops[0])], [node.left, *node.comparators]
        case ast.IfExp():
            holds = _evaluate(node.test, sizes)
            return None if holds is None else _evaluate(node.body if holds else node.orelse, sizes)
        case _:
            function, operands = _max if node.func.id == "max" else _min, node.args
    values = [_evaluate(operand, sizes) for operand in operands]
    if any(value is None for value in values):
        return None
    result = reduce(function, values)
    if isinstance(result, int) and result not in _INT64:
        raise OverflowError(f"{ast.unparse(node)} does not fit in int64")
    return result


def _max(a: Any, b: Any, *, greatest: bool = True) -> Any:
    if isinstance(a, SymbolicSize):
        return a.extreme(b, greatest=greatest)
    if isinstance(b, SymbolicSize):
        return b.extreme(a, greatest=greatest)
    return max(a, b) if greatest else min(a, b)


def _min(a: Any, b: Any) -> Any:
    return _max(a, b, greatest=False)
