"""Arguments made from a signature alone. They are random, but the same in every run."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal

import numpy as np

from ...generator.ir.dtypes import DTYPES
from ...generator.ir.evaluate import Array, numpy_dtype
from ...generator.lower.checks import Condition
from ...generator.lower.evaluate import RefusedError, bind, conditions, evaluate
from ...generator.spec.examples import holds
from ...generator.spec.model import LEADING, Arg, Attr, Extent
from ...generator.spec.variants import INDICES
from .calls import Call, Subject, is_float
from .landmarks import Landmarks
from .sizes import Sizes, roles_of

_ATTEMPTS = 60  # to satisfy `requires`
_DRAWS = 24  # to keep every position in range
_FRACTIONS = (0.1, 0.25, 0.5, 0.7, 0.9)
_SCALARS = (*_FRACTIONS, 0, 1, 2, 3, 5, 10, -1, -2, -0.5, -0.3)
_SPECIAL = (
    *(0.0, -0.0, math.inf, -math.inf, math.nan, 1.0, -1.0, 0.5, -2.5, 3.0),
    *(20.0, -20.0, 100.0, -100.0, 800.0, -800.0, 3e9, -1e19, 1e-7, -1e-20),
)
_EXTREMES = {  # the least denormal, a small normal and a huge number
    "float16": (6e-8, 7e-5, 6e4),
    "bfloat16": (1e-40, 2e-38, 3e38),
    "float32": (1e-45, 2e-38, 3e38),
    "float64": (5e-324, 3e-308, 1e308),
}


def _stepped(array: Array) -> Array:
    wide = np.zeros([2 * size for size in array.shape], array.dtype)
    every_other: Any = (*[slice(None, None, 2)] * array.ndim, ...)
    view: Array = wide[every_other]
    view[...] = array
    return view


LAYOUTS: dict[str, Callable[[Array], Array]] = {
    "contiguous": lambda array: array,
    "stepped": _stepped,
    "reversed": lambda array: np.flip(np.flip(array).copy()) if array.ndim else array,
    "transposed": lambda array: array.copy(order="F"),
}


@dataclass(frozen=True)
class Scenario:
    shape: tuple[int, ...]  # the last size is a row's, or that of one axis of a nest; others lead
    values: Literal["mixed", "positive", "fractions", "special"] = "mixed"
    layout: str = "contiguous"
    broadcasts: bool = False
    meets_requires: bool = True
    rows: int | None = None  # the size of the first named axis, where no axes lead
    omits: bool = False  # whether inputs that have a default are left out
    span: tuple[int, float] = (0, 1)  # of positions: the least, and the share of their axis

    @property
    def is_positive(self) -> bool:
        return self.values in ("positive", "fractions")


def generator_for(*names: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(" ".join(names).encode()))


def combinations(
    choices: Mapping[str, Sequence[Any]], limit: int, random: np.random.Generator
) -> list[dict[str, Any]]:
    """All of them, or else about `limit` among which every single choice occurs."""
    pools = list(choices.values())
    found: Iterable[Sequence[Any]] = product(*pools)
    if math.prod(map(len, pools)) > limit:
        count = max(limit, *map(len, pools))
        orders = [random.permutation(count) for _ in pools]
        found = dict.fromkeys(
            tuple(pool[order[k] % len(pool)] for pool, order in zip(pools, orders, strict=True))
            for k in range(count)
        )
    return [dict(zip(choices, each, strict=True)) for each in found]


def option_choices(subject: Subject) -> dict[str, Sequence[Any]]:
    """The attributes with so few values that each can be tried."""
    return {
        attr.name: attr.choices or (False, True)
        for attr in subject.op.signature.attrs
        if attr.role != "inferred" and attr.kind != "type" and attr.name != "use_locking"
        if attr.choices or attr.kind == "bool"
    }


class Inputs:
    """Draws calls of one op."""

    def __init__(self, subject: Subject, random: np.random.Generator) -> None:
        self.subject, self.random = subject, random
        self.signature = subject.op.signature
        family = subject.family
        self.axes: tuple[Extent, ...] = family.program.layout.axes if family.program else (LEADING,)
        self.landmarks = Landmarks(subject)
        program = family.program
        self.kernel_sizes = program and Sizes(subject, program, self.landmarks.numbers)
        self.nest = program if program and program.is_nest else None
        roles = roles_of(self.nest) if self.nest else {}
        self.roles = {subject.op.own_name(name): role for name, role in roles.items()}
        for name in self.kernel_sizes.free if self.kernel_sizes else ():
            self.roles.pop(name, None)
        self._pools: dict[tuple[str, bool], list[Any]] = {}

    def draw(self, fixed: Mapping[str, Any], scenario: Scenario) -> Call:
        """A call with the types and attributes in `fixed`.

        If one was found, it meets `requires`, and a nest does not fault on it.
        """
        for call in self.attempts(fixed, scenario):
            if not (self.nest and self.nest.faults and _is_refused(call)):
                break
        return call

    def attempts(self, fixed: Mapping[str, Any], scenario: Scenario) -> Iterator[Call]:
        """A call, and in case that faults, ever tamer ones."""
        call, program = self.any_call(fixed, scenario), self.subject.family.program
        if self.nest and self.nest.faults and not scenario.is_positive:
            yield from (call.mapped(self.strayed) for _ in "ab")
        yield call
        if program and program.faults and not self.nest:
            yield _with_ones_where(np.equal, call)
            yield _with_ones_where(np.less_equal, call)
        defaults = {attr.name: attr.default for attr in self.signature.options}
        for k in range(_DRAWS if self.nest and self.nest.faults else 0):
            tamer = replace(scenario, span=(k % 3 // 2, 0.5 ** (k // 4)))
            tamer = replace(tamer, values="fractions") if k > 1 else tamer
            yield self.any_call({**defaults, **fixed} if k % 2 else fixed, tamer)

    def strayed(self, name: str, array: Array) -> Array:
        """Positions, of which one may be out of range: an error, or a label that is ignored."""
        if not array.size or not any(self.roles.get(name, ())):
            return array
        pool = (-1, int(array.max()) + 1, *(x for x in self.landmarks.numbers if not 0 <= x < 3))
        array = array.copy()
        if holds(DTYPES[array.dtype.name], stray := self.pick(pool)):
            array.flat[self.random.integers(array.size)] = stray
        return array

    def any_call(self, fixed: Mapping[str, Any], scenario: Scenario) -> Call:
        signature = self.signature
        sizes = self.sizes(fixed, scenario)
        attrs = {
            attr.name: fixed[attr.name] if attr.name in fixed else self.attr(attr, sizes)
            for attr in signature.attrs
            if attr.role != "inferred"
        }
        inputs: dict[str, Any] = {}
        shapes = self.shapes(sizes, scenario)
        for arg in signature.inputs:
            dtype = fixed.get(arg.type, arg.type)
            if arg.name in sizes:
                inputs[arg.name] = np.array(min(sizes[arg.name], DTYPES[dtype].limits[1]), dtype)
            elif arg.name == INDICES and self.subject.op.form.is_sparse:
                rows = shapes[signature.refs[0].name][0] + (not scenario.meets_requires)
                inputs[arg.name] = self.random.integers(0, rows, shapes[arg.name]).astype(dtype)
            elif arg.length_attr:
                inputs[arg.name] = [self.tensor(dtype, shapes[arg.name], scenario) for _ in "ab"]
            elif arg.name in fixed:
                inputs[arg.name] = np.array(fixed[arg.name], numpy_dtype(dtype))
            elif arg.default is not None and scenario.omits and self.random.random() < 0.8:
                continue
            elif DTYPES[dtype].kind == "int" and arg.name in self.roles:
                inputs[arg.name] = self.positions(arg, dtype, shapes[arg.name], sizes, scenario)
            elif arg.is_scalar and not arg.is_ref:
                inputs[arg.name] = self.scalar(dtype, is_plain=scenario.is_positive)
            else:
                inputs[arg.name] = self.tensor(dtype, shapes[arg.name], scenario)
        if scenario.meets_requires:
            self.repair(inputs, attrs, {*fixed, *sizes})
        return Call(self.subject, inputs, attrs).each_tensor(LAYOUTS[scenario.layout])

    def pick(self, pool: Sequence[Any]) -> Any:
        return pool[int(self.random.integers(len(pool)))]

    def sizes(self, fixed: Mapping[str, Any], scenario: Scenario) -> dict[Extent, int]:
        dims = dict.fromkeys(d for a in self.signature.args for d in a.shape or () if d != LEADING)
        narrow = {a.name for a in self.signature.inputs if "int8" in fixed.get(a.type, a.type)}
        shapes = [arg.shape or () for arg in self.signature.inputs]
        first = next((shape[0] for shape in shapes if shape), None)
        is_square = any(shape.count(first) > 1 for shape in shapes)
        sizes: dict[Extent, int] = {}
        length = (scenario.shape or (1,))[-1]
        for position, dim in enumerate(dims):
            size = (
                scenario.rows if scenario.rows and dim == first and not is_square else 2 + position
            )
            size = length if (dim,) == self.axes[-1:] else size
            size = min(size, 127) if dim in narrow else size
            sizes[dim] = dim if isinstance(dim, int) else fixed.get(dim, size)
        if not (kernel := self.kernel_sizes):
            return sizes
        wished = {name: sizes.get(name, 2) for name in kernel.free}
        if self.nest:
            wished = {name: int(self.random.integers(1, 4)) for name in kernel.free}
            axes = [axis for axis in kernel.axes if axis in wished and axis not in fixed]
            wished |= {axis: self.pick((1, 2, 3, 3, 4, 4, 5, 6)) for axis in axes}
            wished |= {self.pick(axes): length} if axes else {}
            wished |= {name: min(wished[name], 127) for name in narrow if name in wished}
        rows = math.prod(scenario.shape[:-1])
        return sizes | kernel.fitted(
            wished, fixed, self.random, rows=rows, meets_requires=scenario.meets_requires
        )

    def positions(
        self,
        arg: Arg,
        dtype: str,
        shape: tuple[int, ...],
        sizes: Mapping[Extent, int],
        scenario: Scenario,
    ) -> Array:
        """Within the axes that they subscript, or else rising offsets into those that they bound."""
        (least, share), (along, bounded) = scenario.span, self.roles[arg.name]
        if not along and not bounded and share == 1:
            return self.tensor(dtype, shape, scenario)
        named = along or bounded or [dim for dim in sizes if sizes[dim] > 1]
        counts = (sizes.get(axis) or (int(axis) if str(axis).isdecimal() else 1) for axis in named)
        count = min(min(counts, default=1) + (not along and share == 1), DTYPES[dtype].limits[1])
        values = np.asarray(self.random.integers(least, max(least + 1, int(count * share)), shape))
        return (np.sort(values) if bounded and not along and shape else values).astype(dtype)

    def shapes(self, sizes: Mapping[Extent, int], scenario: Scenario) -> dict[str, tuple[int, ...]]:
        op = self.subject.op
        leading = scenario.shape if self.axes == (LEADING,) else scenario.shape[:-1]
        if op.form.is_sparse:
            leading = leading or (5,)

        largest = next((arg for arg in op.signature.inputs if arg.has_leading_axes), None)

        def shape_of(arg: Arg) -> tuple[int, ...]:
            own, dims = leading, self.axes if arg.shape is None else arg.shape
            named = tuple(sizes[dim] for dim in dims if dim != LEADING)
            if LEADING not in dims:
                return named
            if not scenario.broadcasts or op.signature.refs or not self.subject.family.program:
                return own + named
            if op.broadcasts_to_largest:
                return (own if arg is largest else (1,) * len(own)) + named
            if arg.shape is None:
                own, named = own + named, ()
            kept = tuple(size if self.random.random() < 0.6 else 1 for size in own)
            return kept[self.random.integers(2) :] + named

        is_sparse = op.form.is_sparse
        args = [arg for arg in op.signature.inputs if not (is_sparse and arg.name == INDICES)]
        shapes = {arg.name: shape_of(arg) for arg in args}
        for ref in op.signature.refs if is_sparse else ():
            ids, *rest = shapes[ref.name]  # more than there are rows, so that some repeat
            shapes |= {INDICES: (ids,), ref.name: (2 * ids // 3 + 1, *rest)}
        return shapes

    def attr(self, attr: Attr, sizes: Mapping[Extent, int]) -> Any:
        if attr.name in sizes:
            return sizes[attr.name]
        if attr.kind == "bool" or attr.choices:
            return self.pick(attr.choices or (False, True))
        is_free = self.subject.family.program and attr.kind in ("int", "float", "string")
        if attr.role == "option" and (not is_free or self.random.random() < 0.5):
            return attr.default
        if attr.kind == "string":
            return self.pick(["other", *self.landmarks.words])
        if attr.kind in ("int", "float"):
            value = self.scalar(f"{attr.kind}64", is_plain=not is_free).item()
            return value if attr.minimum is None else max(value, attr.minimum)
        return (2, 3) if attr.kind in ("shape", "list(int)", "list(float)") else ()

    def scalar(self, dtype: str, *, is_plain: bool = False) -> Array:
        if (dtype, is_plain) not in self._pools:
            kind, marks = DTYPES[dtype].kind, self.landmarks
            near = (x + step for x in marks.numbers for step in (0, 1, -1))
            pool: Iterable[Any] = (*_SCALARS, *near, False, True, "word", *marks.words)
            if is_plain and kind in ("int", "float"):
                pool = _FRACTIONS if kind == "float" else (1, 2, 3)
            self._pools[dtype, is_plain] = [x for x in pool if holds(DTYPES[dtype], x)]
        return np.array(self.pick(self._pools[dtype, is_plain]), numpy_dtype(dtype))

    def tensor(self, dtype: str, shape: tuple[int, ...], scenario: Scenario) -> Array:
        element, random = DTYPES[dtype], self.random
        values: Any
        special: list[Any]
        if element.kind == "bool":
            return np.asarray(random.random(shape) < 0.5)
        if element.kind == "string":
            return np.array(random.integers(0, 100, shape).astype(str), object)
        if element.kind == "int":
            least = 1 if scenario.is_positive else max(-9, element.limits[0])
            values = np.asarray(random.integers(least, 10, shape)).astype(dtype)
            low, high = element.limits
            special = [low, low + 1, high, high - 1, high // 2 + 1, 0, 1, max(low, -1)]
        else:
            values = random.normal(0, 2, shape)
            if scenario.is_positive:
                values = random.uniform(0.1, 0.9 if scenario.values == "fractions" else 2, shape)
            special = [*_SPECIAL, *(sign * x for x in _EXTREMES[dtype] for sign in (1, -1))]
        if scenario.values == "special":
            special += [x for x in self.landmarks.numbers if holds(element, x)]
            chosen = random.choice(np.array(special, np.asarray(values).dtype), shape)
            # One special value can decide a whole row, so some rows have few and some none.
            share = np.resize([0.7, 0.7, 0.03, 0], (*shape[:-1], 1)) if len(shape) > 1 else 0.7
            values = np.where(random.random(shape) < share, chosen, values)
        with np.errstate(over="ignore"):
            return np.asarray(values).astype(numpy_dtype(dtype))

    def legal(self, call: Call, name: str, values: Array) -> Array:
        """`values` for the input `name`, but the call's own wherever they break `requires`."""
        subject = self.subject
        if name in call.inputs and not is_float(values):
            found = _conditions(subject, {**call.attrs, **call.inputs, name: values})
            for ok in (ok for condition, ok in found if condition.each == name):
                values = np.where(ok, values, call.inputs[name])
        return values

    def repair(self, inputs: dict[str, Any], attrs: dict[str, Any], fixed: set[Extent]) -> None:
        """Draws again whatever a failing condition mentions, and only the elements that fail."""
        subject = self.subject
        by_name = {attr.name: attr for attr in self.signature.attrs}
        for attempt in range(_ATTEMPTS):
            found = _conditions(subject, attrs | inputs)
            failing = [(condition, ok) for condition, ok in found if not ok.all()]
            if not failing:
                return
            for condition, ok in failing:
                if condition.each:
                    old = inputs[condition.each]
                    new = self.random.integers(-1, 2 + attempt % 10, old.shape).astype(old.dtype)
                    if attempt % 2:
                        new[...] = np.where(new % 2, new, self.scalar(old.dtype.name))
                    good = old[np.broadcast_to(ok, old.shape)]
                    if good.size and attempt > 2:
                        new = self.random.choice(good, old.shape)
                    inputs[condition.each] = np.where(ok, old, new)
                    if good.size:
                        continue
                for name in (name for name in condition.scalars if name not in fixed):
                    if name in inputs:
                        inputs[name] = self.scalar(inputs[name].dtype.name)
                    elif name in attrs:
                        attrs[name] = self.attr(by_name[name], {})


def _conditions(subject: Subject, given: Mapping[str, Any]) -> list[tuple[Condition, Array]]:
    try:
        return conditions(subject.family, subject.op, bind(subject.op.signature, given))
    except RefusedError:
        return []


def _is_refused(call: Call) -> bool:
    try:
        evaluate(call.subject.family, call.subject.op, call.inputs, call.attrs)
    except RefusedError:
        return True
    return False


def _with_ones_where(compares_with_zero: np.ufunc, call: Call) -> Call:
    op = call.subject.op
    kept = {INDICES, *(dim for arg in op.signature.args for dim in arg.shape or ())}

    def tamed(label: str, array: Array) -> Array:
        is_tamed = label not in kept and array.dtype.kind in "iu"
        return np.where(compares_with_zero(array, 0), 1, array) if is_tamed else array

    return call.mapped(tamed)
