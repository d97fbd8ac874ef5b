"""The kernel language read in plain Python, one element at a time, with nothing of the generator.

An element is computed only when another asks for it, so what is left out cannot raise.
"""

import ast
import math
import operator
from functools import reduce
from itertools import product

import numpy as np

LEADING = "..."
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: np.divide,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.BitAnd: operator.and_,
    ast.BitXor: operator.xor,
    ast.BitOr: operator.or_,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
}
_FUNCTIONS = {
    **{name: getattr(np, name) for name in ("abs", "tanh", "sin", "cos", "sinh", "exp", "sqrt")},
    **{name: getattr(np, name) for name in ("tan", "cosh", "exp2", "expm1", "floor", "isinf")},
    **{name: getattr(np, name) for name in ("log", "log2", "log1p")},
    **{name: getattr(math, name) for name in ("erf", "lgamma")},
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "softplus": lambda x: np.logaddexp(0, x),
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "erfc": math.erfc,
    "max": np.maximum,
    "min": np.minimum,
    "isnan": np.isnan,
    "stop_gradient": lambda x: x,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "clip": lambda x, low, high: min(max(x, low), high),
}
_CASTS = {"T": float, "float16": np.float16} | dict.fromkeys(
    ("K", "int64"), lambda x: 0 if np.isnan(x) else int(x)
)
_REDUCTIONS = {
    "sum": sum,
    "prod": math.prod,
    "mean": lambda terms: np.divide(sum(terms), len(terms)),
    "amax": lambda terms: np.max(terms) if terms else -np.inf,
    "amin": lambda terms: np.min(terms) if terms else np.inf,
    "logsumexp": lambda terms: np.logaddexp.reduce([-np.inf, *terms]),
    "any": any,
    "all": all,
    "argmax": np.argmax,
    "argmin": np.argmin,
}


class Value:
    """Called with a position along each of its axes."""

    def __init__(self, axes, element):
        self.axes, self.element, self.known = sorted(set(axes)), element, {}

    def __call__(self, at):
        key = tuple(at[axis] for axis in self.axes)
        if key not in self.known:
            self.known[key] = self.element(at)
        return self.known[key]


def axes_of(*values):
    return {axis for value in values for axis in value.axes}


def constant(number):
    return Value((), lambda at: number)


def mapped(function, *args):
    return Value(axes_of(*args), lambda at: function(*(arg(at) for arg in args)))


def chosen(test, a, b):
    return Value(axes_of(test, a, b), lambda at: a(at) if test(at) else b(at))


def both(a, b):
    return chosen(a, b, constant(False))


def either(a, b):
    return chosen(a, constant(True), b)


class Reading:
    def __init__(self, sizes, names):
        self.sizes = sizes
        self.names = {axis: constant(size) for axis, size in sizes.items()} | names

    def points(self, axes):
        ranges = (range(self.sizes[axis]) for axis in axes)
        return [dict(zip(axes, point, strict=True)) for point in product(*ranges)]

    def run(self, block):
        for statement in block:
            match statement:
                case ast.Assign([ast.Name(name)], value):
                    self.names[name] = self.read(value)
                case ast.Assign([ast.Tuple(names)], ast.Tuple(values)):
                    pairs = zip(names, values, strict=True)
                    self.names |= {name.id: self.read(value) for name, value in pairs}
                case ast.AugAssign(ast.Name(name) as target, op, value):
                    self.names[name] = self.read(ast.BinOp(target, op, value))
                case ast.If(test, body, orelse):
                    test, before = self.read(test), dict(self.names)
                    self.run(body)
                    taken, self.names = self.names, before
                    self.run(orelse)
                    for name, value in self.names.items():
                        if taken.get(name, value) is not value:
                            self.names[name] = chosen(test, taken[name], value)
                case ast.For():
                    self.loop(statement)

    def loop(self, statement):
        is_reversed = statement.iter.func.id == "reversed"
        axis = ast.unparse((statement.iter.args[0] if is_reversed else statement.iter).args[0])
        steps = range(self.sizes[axis])[:: -1 if is_reversed else 1]
        names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
        stores = (node for node in names if isinstance(node.ctx, ast.Store))
        before, after = dict(self.names), {}
        gained = {node.id: axes_of(before[node.id]) for node in stores if node.id in before}
        by_position = {name for name in gained if axis in gained[name]}
        gained = {name: axes for name, axes in gained.items() if name not in by_position}

        def following(name, count, at):
            return after[name](at | {axis: steps[count - 1]}) if count else before[name](at)

        while not after or any(axes_of(after[k]) - {axis} - gained[k] for k in gained):
            self.names = before | {statement.target.id: Value([axis], lambda at: at[axis])}
            for name in gained:
                gained[name] |= axes_of(after.get(name, before[name])) - {axis}
                self.names[name] = Value(
                    {axis, *gained[name]},
                    lambda at, k=name: following(k, steps.index(at[axis]), at),
                )
            self.run(statement.body)
            after = dict(self.names)
        for name, value in after.items():
            if name in gained:
                self.names[name] = Value(
                    gained[name], lambda at, k=name: following(k, len(steps), at)
                )
            elif name not in before or name in by_position:
                self.names[name] = Value({axis, *value.axes}, value)

    def read(self, expr):
        match expr:
            case ast.Constant(number):
                return constant(number)
            case ast.Name(name):
                return self.names[name]
            case ast.UnaryOp(op, a):
                return mapped(_OPERATORS[type(op)], self.read(a))
            case ast.BinOp(a, op, b):
                return mapped(_OPERATORS[type(op)], self.read(a), self.read(b))
            case ast.BoolOp(op, values):
                return reduce(both if isinstance(op, ast.And) else either, map(self.read, values))
            case ast.Compare(first, ops, others):
                sides = [self.read(each) for each in (first, *others)]
                tests = (
                    mapped(_OPERATORS[type(op)], *sides[k : k + 2]) for k, op in enumerate(ops)
                )
                return reduce(both, tests)
            case ast.IfExp(test, a, b) | ast.Call(ast.Name("where"), [test, a, b]):
                return chosen(*map(self.read, (test, a, b)))
            case ast.Subscript(source, entries):
                source, positions = self.read(source), self.positions(entries)
                return Value(
                    axes_of(source) - set(positions) | axes_of(*positions.values()),
                    lambda at: source(at | {axis: to(at) for axis, to in positions.items()}),
                )
            case ast.Call(ast.Name("arange"), [axis]):
                axis = ast.unparse(axis)
                return Value([axis], lambda at: at[axis])
            case ast.Call(ast.Name("cast"), [a, ast.Name(dtype)]):
                return mapped(_CASTS[dtype], self.read(a))
            case ast.Call(ast.Name("argsort"), [keys, axis]):
                axis = ast.unparse(axis)
                keys, row = self.read(keys), self.points([axis])
                return Value(
                    keys.axes,
                    lambda at: np.argsort([keys(at | p) for p in row], kind="stable")[at[axis]],
                )
            case ast.Call(ast.Name(name), [term, *over], keywords) if name in _REDUCTIONS:
                over, given = [ast.unparse(a) for a in over], {k.arg: k.value for k in keywords}
                mask = self.read(given.get("where", ast.Constant(True)))
                into = self.positions(given.get("into", ast.Dict([], [])))
                return self.reduced(name, self.read(term), over, mask, into)
            case ast.Call(ast.Name(name), args):
                return mapped(_FUNCTIONS[name], *map(self.read, args))
        raise NotImplementedError(ast.unparse(expr))

    def positions(self, entries):
        def checked(axis, to):
            def check(position):
                if not 0 <= position < self.sizes[axis]:
                    raise IndexError(f"{position} along {axis}")
                return position

            return mapped(check, self.read(to))

        pairs = zip(map(ast.unparse, entries.keys), entries.values, strict=True)
        return {axis: checked(axis, to) for axis, to in pairs}

    def reduced(self, name, term, over, mask, into):
        def element(at):
            kept = [at | point for point in self.points(over) if mask(at | point)]
            kept = [p for p in kept if [to(p) for to in into.values()] == [at[a] for a in into]]
            if name.startswith("arg"):
                return kept[_REDUCTIONS[name](list(map(term, kept)))][over[0]] if kept else -1
            return _REDUCTIONS[name](list(map(term, kept)))

        return Value(axes_of(term, mask, *into.values()) - set(over) | set(into), element)


def read_plainly(spec, arguments, sizes):
    """What the kernel writes, and which elements of each argument it reads.

    The leading axes are one, and nothing is broadcast.
    """
    declared = {
        name: (each["type"] if isinstance(each, dict) else each)
        for name, each in (spec["inputs"] | spec.get("outputs", {})).items()
    }
    shapes = {k: list(filter(None, v.split("[")[1][:-1].split(", "))) for k, v in declared.items()}

    is_read = {}

    def tensor(name):
        axes = shapes.get(name, [])
        array = np.broadcast_to(arguments[name], [sizes[axis] for axis in axes])
        is_read[name] = np.zeros(array.shape, bool)

        def element(at):
            index = tuple(at[axis] for axis in axes)
            is_read[name][index] = True
            return array[index]

        return Value(axes, element)

    reading = Reading(sizes, {name: tensor(name) for name in arguments})
    reading.run(ast.parse(spec["kernel"]).body)
    written = spec.get("outputs") or [name for name in declared if "ref" in declared[name]]
    with np.errstate(all="ignore"):
        results = {
            name: np.reshape(
                [reading.names[name](at) for at in reading.points(shapes[name])],
                [sizes[axis] for axis in shapes[name]],
            )
            for name in written
        }
    return results, is_read
