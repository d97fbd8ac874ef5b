"""Calls that seek out the rare branches of a spec, where a written gradient is often wrong."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...generator.ir.dtypes import BOOL, DTYPES
from ...generator.ir.evaluate import Array
from ...generator.spec.examples import holds
from ...generator.spec.model import LEADING, Arg
from .calls import Call, is_float
from .inputs import Inputs

_CANDIDATES = 2048
_MAX_SETTINGS = 16
_USUAL_ROW = 5
_LONGEST_ROW = 4100


def settings(inputs: Inputs, types: Mapping[str, str]) -> list[dict[str, Any]]:
    """Values of the scalars that take each side of each condition on them. Defaults come first."""
    marks, random = inputs.landmarks, inputs.random
    pools = _pools(inputs, types)
    drawn = {}
    for name, (first, usual, named) in pools.items():
        is_usual = random.random(_CANDIDATES) < 0.5
        drawn[name] = np.where(is_usual, *(random.choice(p, _CANDIDATES) for p in (usual, named)))
        drawn[name][0] = first
    known = marks.per_call(drawn)
    is_legal = np.ones(_CANDIDATES, bool)
    for test in marks.tests:
        is_legal &= known.get(test, True)
    sides = [value for node, value in known.items() if node.type is BOOL]
    sides += [known[n.args[0]] < known[n.args[1]] for n in known if n.op in ("min", "max")]
    for name, (first, _, _) in pools.items():
        value = drawn[name]
        if name == marks.row_axis:
            sides.append(value == 1)
        elif value.dtype.kind in "bU" or not inputs.subject.family.program:
            sides.append(value)  # no formula tells which values are alike
        else:
            sides += [value == first, np.sign(value), value % 1 == 0]
    table = [np.broadcast_to(side, _CANDIDATES)[is_legal] for side in sides or [np.array(0)]]
    codes = np.array([np.unique(side, return_inverse=True)[1] for side in table])
    singles = {k for side in codes for k in np.unique(side, return_index=True)[1].tolist()}
    joint = np.unique(codes, axis=1, return_index=True)[1].tolist()
    chosen = list(dict.fromkeys([*sorted(singles), *sorted(joint)]))[:_MAX_SETTINGS]
    return [{name: drawn[name][is_legal][k].item() for name in drawn} for k in chosen]


def _pools(inputs: Inputs, types: Mapping[str, str]) -> dict[str, tuple[Any, list[Any], list[Any]]]:
    """For each scalar: its default or a plain value, ordinary values, and those at landmarks."""
    signature, marks = inputs.signature, inputs.landmarks
    dims = {dim for arg in signature.args for dim in arg.shape or ()}
    dims.update(inputs.kernel_sizes.free if inputs.nest and inputs.kernel_sizes else ())
    is_kernel = inputs.subject.family.program is not None
    dtypes = {a.name: f"{a.kind}64" for a in signature.attrs if a.kind in ("int", "float")}
    dtypes |= {a.name: types.get(a.type, a.type) for a in signature.inputs if a.is_scalar}
    attrs = {attr.name: attr for attr in signature.attrs if attr.role != "inferred"}
    near = [sign * y for x in (0, *marks.numbers) for y in (x, x + 1, x * 1.5) for sign in (1, -1)]
    pools: dict[str, tuple[Any, list[Any], list[Any]]] = {}
    for name in (*attrs, *(arg.name for arg in signature.inputs if arg.is_scalar and is_kernel)):
        attr = attrs.get(name)
        kind = attr.kind if attr else DTYPES[dtypes[name]].kind
        if name in dims or kind not in ("bool", "int", "float", "string"):
            continue
        usual: list[Any]
        if (attr and attr.choices) or kind in ("bool", "string"):
            usual = named = list(
                (attr and attr.choices) or ((False, True) if kind == "bool" else (*marks.words, ""))
            )
        else:
            usual = [0.3, 0.7, 1.7] if kind == "float" else [2, 3]
            named = [x for x in near if holds(DTYPES[dtypes[name]], x)]
        pools[name] = (attr.default if attr and attr.role == "option" else usual[0], usual, named)
    if isinstance(marks.row_axis, str):
        lengths = [x for x in near if isinstance(x, int) and 0 < x <= _LONGEST_ROW]
        pools[marks.row_axis] = (_USUAL_ROW, [_USUAL_ROW], lengths)
    return pools


def with_rows(call: Call, copies: int) -> Call:
    """An example repeated along its leading axes, where its signature allows that."""
    args = [arg for arg in call.args if not arg.length_attr]
    bare = {call.inputs[arg.name].shape for arg in args if arg.shape is None} - {()}
    first = next((arg.shape[0] for arg in args if arg.shape), None)
    if first not in (LEADING, *call.subject.op.signature.dims):
        first = None

    def repeated(arg: Arg, array: Array) -> Array:
        if arg.shape is None or (first == LEADING and arg.has_leading_axes):
            if arg.shape is None and (len(bare) > 1 or not array.ndim):
                return array
            named = len(arg.shape) - 1 if arg.shape else 1
            return np.concatenate([array if array.ndim > named else array[None]] * copies)
        return np.tile(array, [copies if dim == first else 1 for dim in arg.shape or ()])

    return replace(
        call, inputs={**call.inputs, **{a.name: repeated(a, call.inputs[a.name]) for a in args}}
    )


def at_landmarks(call: Call, inputs: Inputs, *, inexact: str | None) -> Call:
    """The call with its tensors' elements at, beside and far from the numbers that it names.

    The input `inexact` is kept off those numbers themselves.
    """
    signature, random = inputs.signature, inputs.random
    scalars = {a.name: call.inputs[a.name].item() for a in call.args if a.is_scalar}
    scalars |= {attr.name: attr.default for attr in signature.options} | {**call.attrs}
    for arg in (arg for arg in call.args if not arg.length_attr):
        sizes = zip((arg.shape or ())[::-1], np.shape(call.inputs[arg.name])[::-1], strict=False)
        scalars |= {dim: size for dim, size in sizes if isinstance(dim, str) and dim != LEADING}
    marks = inputs.landmarks.of_call(scalars)

    def planted(label: str, array: Array) -> Array:
        if not array.ndim or array.dtype.kind not in "iuf":
            return array
        if is_float(array):
            values = _floats(marks, array.shape, random, exact=label.split("[")[0] != inexact)
        else:
            near = [y for x in marks for y in (x, x, -x, x - 1, x + 1)]
            pool = [x for x in near if holds(DTYPES[array.dtype.name], x)] or [0]
            values = random.choice(np.array(pool, array.dtype), array.shape)
        share = random.choice([0.2, 0.6, 1], (*array.shape[:-1], 1))
        with np.errstate(over="ignore"):
            values = np.where(random.random(array.shape) < share, values, array).astype(array.dtype)
        return inputs.legal(call, label, values)

    return call.mapped(planted)


def with_non_finite(call: Call, inputs: Inputs, *, finite: str) -> Call:
    """The call with some elements NaN or infinite, as the spec names them, but none of `finite`."""

    def planted(label: str, array: Array) -> Array:
        if not array.ndim or not is_float(array) or label.split("[")[0] == finite:
            return array
        values = inputs.random.choice(inputs.landmarks.non_finite, array.shape).astype(array.dtype)
        return np.where(inputs.random.random(array.shape) < 0.1, values, array)

    return call.mapped(planted)


def _floats(
    marks: list[int | float], shape: tuple[int, ...], random: np.random.Generator, *, exact: bool
) -> Array:
    """Half of the rows keep to one landmark, so that a condition on a whole row is met too."""
    signed = np.array([sign * float(x) for x in (0, 10, *marks) for sign in (1, -1)])
    row = (*shape[:-1], 1)
    as_one = random.random(row) < (0.5 if len(shape) > 1 else 0)
    at = np.where(as_one, random.choice(signed, row), random.choice(signed, shape))
    with np.errstate(over="ignore"):
        choices = [
            at + random.uniform(-1, 1, shape),
            at * random.uniform(0.5, 1.5, shape) + (at == 0) * random.normal(0, 0.01, shape),
            (at + (at == 0)) * 30 ** random.uniform(-1, 1, row) * random.uniform(0.5, 1, shape),
            *([at] * exact),
        ]
    ways = np.where(as_one, *(random.integers(len(choices), size=size) for size in (row, shape)))
    return np.choose(ways, choices)
