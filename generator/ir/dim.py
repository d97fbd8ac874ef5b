"""A symbolic size: what an entry of `dims` parses to, and what shape rules compute with."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from itertools import count, product
from math import gcd
from typing import Any, Literal, TypeAlias

MAX_POSITIONS = 2**48  # along an axis that a kernel names: an empty tensor or a view could pass it

MAX_TERMS = 100  # numbers, names and operations in one expression
_INT64 = range(-(2**63), 2**63)
_MAX_TEXT = 400  # a longer formula is forgotten, so that none grows with the graph
_NAME = re.compile(r"\b[^\W\d]\w*\b(?!\()")
_UNKNOWN = re.compile(r"\b_\d+\b")
_serials = count()

Size: TypeAlias = "int | Dim"
# The normal form: a coefficient for each product of factors. A factor is a name, or the text of
# what is no polynomial, such as `(n // 2)`.
_Terms: TypeAlias = dict[tuple[str, ...], int]
_Functions: TypeAlias = Mapping[str, Callable[[Any, Any], Any]]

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


Guard: TypeAlias = "tuple[Dim, Literal['zero', 'nonzero', 'negative']]"
_guards: ContextVar[set[Guard] | None] = ContextVar("guards", default=None)


@contextmanager
def collecting_guards() -> Iterator[set[Guard]]:
    """What the block takes for granted where its comparisons depend on the sizes.

    For sizes that pass these guards, it would have done the same with ints.
    """
    guards: set[Guard] = set()
    token = _guards.set(guards)
    try:
        yield guards
    finally:
        _guards.reset(token)


def assume(a: Any, b: Any, gap: Literal["zero", "nonzero", "negative"]) -> None:
    """Take for granted what `a - b` is."""
    if (guards := _guards.get()) is not None and isinstance(difference := a - b, Dim):
        guards.add((difference, gap))


def _binary(function: Callable[[_Terms, _Terms], Any], neutral: int | None = None) -> Any:
    """The method, and its reflection."""

    def apply(a: Any, b: Any) -> Any:
        if type(b) is int and b == neutral:
            return a
        if not (isinstance(a, int | Dim) and isinstance(b, int | Dim)):
            return NotImplemented
        return function(_terms(a), _terms(b))

    return apply, lambda b, a: apply(a, b)


def _sum(a: _Terms, b: _Terms, sign: int = 1) -> Size:
    return _size({**a, **{factors: a.get(factors, 0) + sign * k for factors, k in b.items()}})


def _product(a: _Terms, b: _Terms) -> Size:
    terms: _Terms = {}
    for (first, j), (second, k) in product(a.items(), b.items()):
        factors = tuple(sorted(first + second))
        terms[factors] = terms.get(factors, 0) + j * k
    return _size(terms)


def _divided(a: _Terms, b: _Terms) -> tuple[Size, Size]:
    """As `divmod`. The whole multiples of `b` are taken out of what stays a division."""
    if not b:
        raise ZeroDivisionError("a size divided by zero")
    if a == b:
        return 1, 0
    whole: _Terms = {}
    rest = dict(a)
    (divisors, k), *others = b.items()
    for factors in () if others else a:
        is_multiple = not factors or a[factors] % k == 0
        if is_multiple and all(factors.count(each) >= divisors.count(each) for each in divisors):
            left = list(factors)
            for each in divisors:
                left.remove(each)
            whole[tuple(left)], rest[factors] = divmod(a[factors], k)
    remainder = _size(rest)
    if isinstance(remainder, int) and (remainder == 0 or b.keys() == {()}):
        return _size(whole), remainder
    common = gcd(*b.values(), *rest.values())
    reduced = (_size({factors: k // common for factors, k in x.items()}) for x in (rest, b))
    return _size(whole) + _factor("({} // {})", *reduced), _factor("({} % {})", remainder, _size(b))


def _is_above(a: _Terms, b: _Terms, least: int) -> bool:
    """Whether `a - b >= least`, whatever sizes the names stand for."""
    excess = _sum(a, b, -1) - least
    terms = _terms(excess).items()
    if all(k > 0 and all(map(str.isidentifier, factors)) for factors, k in terms):
        return True
    assume(excess, 0, "negative")
    return False


class Dim:
    """Integers and names, with `+ - * // %`, `min`, `max` and `if`.

    It computes as an int does, and gives an int where the names cancel. `==`, `<` and the like
    say whether that holds for all sizes, so `n == m` and `n < m` are false, and so is `n >= m`.
    """

    __slots__ = ("_terms", "_text", "_tree", "names")

    def __init__(self, expression: str | ast.expr) -> None:
        if not isinstance(expression, str | ast.expr):
            raise TypeError(f"a Dim is made from text such as 'batch + 1', not {expression!r}")
        tree = (
            ast.parse(expression, mode="eval").body if isinstance(expression, str) else expression
        )
        if sum(isinstance(node, ast.expr) for node in ast.walk(tree)) > MAX_TERMS:
            raise DimSyntaxError(f"a size may have at most {MAX_TERMS} terms", tree)
        self._tree: ast.expr | None = tree
        self.names = tuple(dict.fromkeys(_names(tree)))  # in the order of their first use
        try:
            value = self.evaluate({name: _symbol(name) for name in self.names})
        except ArithmeticError:  # which is for those who evaluate it to report
            value = None
        self._terms: _Terms = {(f"({ast.unparse(tree)})",): 1} if value is None else _terms(value)
        self._text = _text(self._terms)

    @staticmethod
    def unknown() -> Dim:
        """A new size that has no name, and equals no other."""
        return _symbol(f"_{next(_serials)}")

    @property
    def tree(self) -> ast.expr:
        """As it was written, or else its normal form."""
        if self._tree is None:
            self._tree = ast.parse(self._text, mode="eval").body
        return self._tree

    @property
    def is_named(self) -> bool:
        """Whether it involves no `unknown` size."""
        return not _UNKNOWN.search(self._text)

    @property
    def is_name(self) -> bool:
        """Whether it is one symbol, and no formula."""
        return self.names == (self._text,)

    @property
    def is_polynomial(self) -> bool:
        return all(each.isidentifier() for factors in self._terms for each in factors)

    def evaluate(self, sizes: Mapping[str, Any], functions: _Functions | None = None) -> Any:
        """The value, or None if it needs a size that is None or missing. `sizes` may be symbolic.

        Another library's symbols come with its `functions` for max, min and broadcast.
        Raises `ZeroDivisionError`, or `OverflowError` if any step leaves the range of int64.
        """
        return _evaluate(self.tree, sizes, functions or _FUNCTIONS)

    def substitute(self, sizes: Mapping[str, Any]) -> Any:
        """The same, but names that are missing stay."""
        return self.evaluate({name: sizes.get(name, _symbol(name)) for name in self.names})

    def bound(self, axes: Container[str]) -> str | None:
        """The one of `axes` that it exceeds by no more than some padding, as in `h - k + 1`."""
        return _bound(self.tree, axes)

    __add__ = __radd__ = _binary(_sum, 0)[0]
    __sub__, __rsub__ = _binary(lambda a, b: _sum(a, b, -1), 0)
    __mul__ = __rmul__ = _binary(_product, 1)[0]
    __floordiv__, __rfloordiv__ = _binary(lambda a, b: _divided(a, b)[0], 1)
    __mod__, __rmod__ = _binary(lambda a, b: _divided(a, b)[1])
    __gt__, __lt__ = _binary(lambda a, b: _is_above(a, b, 1))
    __ge__, __le__ = _binary(lambda a, b: _is_above(a, b, 0))

    def __neg__(self) -> Any:
        return 0 - self

    def __eq__(self, other: object) -> bool:
        if type(other) is int:
            assume(self, other, "nonzero")
        return isinstance(other, Dim) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __str__(self) -> str:
        return ast.unparse(self.tree) if self.is_named else "?"

    __repr__ = __str__


def maximum(a: Any, b: Any, *, greatest: bool = True) -> Any:
    """Python's `max` would have to know which is the greater."""
    if not (isinstance(a, Dim) or isinstance(b, Dim)):
        return max(a, b) if greatest else min(a, b)
    with collecting_guards():  # and dropping them, since each result holds for all sizes
        if a >= b or a <= b:
            return a if (a >= b) == greatest else b
    return _call("max" if greatest else "min", a, b)


def minimum(a: Any, b: Any) -> Any:
    return maximum(a, b, greatest=False)


def stretched(a: Any, b: Any) -> Any:
    """What two sizes broadcast to, if they do. A symbol may turn out to be 1."""
    if a == 1 or b == 1:
        return b if a == 1 else a
    if isinstance(a, Dim) and isinstance(b, Dim) and a != b:
        return _call("broadcast", a, b)
    return b if isinstance(a, Dim) else a


_FUNCTIONS: _Functions = {"max": maximum, "min": minimum, "broadcast": stretched}


def _terms(size: Size) -> _Terms:
    return size._terms if isinstance(size, Dim) else {(): size} if size else {}


def _size(terms: _Terms) -> Size:
    terms = {factors: k for factors, k in terms.items() if k}
    return _dim(terms) if any(terms) else terms.get((), 0)


def _dim(terms: _Terms) -> Dim:
    text = _text(terms)
    if len(text) > _MAX_TEXT:
        return Dim.unknown()
    return _made(terms, text, tuple(dict.fromkeys(_NAME.findall(text))))


def _symbol(name: str) -> Dim:
    return _made({(name,): 1}, name, (name,))


def _made(terms: _Terms, text: str, names: tuple[str, ...]) -> Dim:
    dim = object.__new__(Dim)
    dim._terms, dim._text, dim._tree, dim.names = terms, text, None, names
    return dim


def _factor(form: str, *operands: Size) -> Dim:
    return _dim({(form.format(*(f"({_text(_terms(each))})" for each in operands)),): 1})


def _call(function: str, *operands: Size) -> Dim:
    """Neither the order of the operands matters, nor their nesting, nor one that is repeated."""
    texts: set[str] = set()
    for operand in operands:
        match operand.tree if isinstance(operand, Dim) else ast.Constant(operand):
            case ast.Call(func=ast.Name(id=name), args=args) if name == function:
                texts.update(map(ast.unparse, args))
            case tree:
                texts.add(ast.unparse(tree))
    return _factor(f"{function}({', '.join(sorted(texts))})")


def _text(terms: _Terms) -> str:
    text = ""
    for factors in sorted(terms, key=lambda each: (terms[each] < 0, -len(each), each)):
        k = terms[factors]
        numbers = () if abs(k) == 1 and factors else (str(abs(k)),)
        text += ("-" if k < 0 else "+") + "*".join(numbers + factors)
    return text.removeprefix("+") or "0"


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


def _evaluate(node: Any, sizes: Mapping[str, Any], functions: _Functions) -> Any:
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
            holds = _evaluate(node.test, sizes, functions)
            branch = node.body if holds else node.orelse
            return None if holds is None else _evaluate(branch, sizes, functions)
        case _:
            function, operands = functions[node.func.id], node.args
    values = [_evaluate(operand, sizes, functions) for operand in operands]
    if any(value is None for value in values):
        return None
    if isinstance(node, ast.Compare) and isinstance(gap := values[0] - values[1], Dim):
        return function(1, 0) if gap > 0 else function(0, 1) if gap < 0 else None
    result = reduce(function, values)
    if isinstance(result, int) and result not in _INT64:
        raise OverflowError(f"{ast.unparse(node)} does not fit in int64")
    return result
