"""An op against the examples in its spec."""

from __future__ import annotations

import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from ...generator.ir.dtypes import DTYPES
from ...generator.ir.evaluate import Array, numpy_dtype
from ...generator.spec.examples import example_dtypes, leaves
from ...generator.spec.model import Arg, Example
from .calls import Call, Subject, Tensors, finite_sizes, is_float, is_same, labelled
from .inputs import LAYOUTS, combinations, generator_for
from .kernels import check_against_evaluator

_MAX_TYPES = 26
_ROUNDED_DIGITS = 4  # a result written with fewer significant digits is exact
_ROUNDINGS = 16  # allowed for in the compute type; an example is too small for more


def widest_types(subject: Subject, example: Example) -> dict[str, str] | None:
    """The dtypes in which the example is closest to its numbers. None if some variable has none."""
    choices = example_dtypes(subject.op, example)
    if not all(choices.values()):
        return None
    return {name: "float64" if "float64" in each else each[0] for name, each in choices.items()}


def example_call(subject: Subject, example: Example, types: Mapping[str, str]) -> Call:
    signature, given = subject.op.signature, dict(example.inputs)
    args = [arg for arg in signature.inputs if given.get(arg.name) is not None]
    inputs = {arg.name: _arrays(arg, given[arg.name], types) for arg in args}
    attrs = {**dict(example.attrs), **types}
    names = [attr.name for attr in signature.attrs if attr.role != "inferred"]
    return Call(subject, inputs, {name: attrs[name] for name in names if name in attrs})


def check_example(subject: Subject, example: Example) -> int:
    widest = widest_types(subject, example)
    if widest is None:
        raise Call(subject, {}, {}).failure(
            "no dtype of the op holds the example's values",
            **dict(example.inputs + example.outputs),
        )
    random = generator_for(subject.op.name, "example")
    others = combinations(example_dtypes(subject.op, example), _MAX_TYPES, random)
    call, compared = example_call(subject, example, widest), 0
    for layout in LAYOUTS.values():
        compared += _check_literals(call.each_tensor(layout), example, widest)
    for types in (types for types in others if types != widest):
        call = example_call(subject, example, types)
        if subject.family.program:
            # The formula gives the example's results, so it says what they become in this dtype.
            compared += check_against_evaluator(call) or 0
        else:
            compared += _check_literals(call, example, types)
    return compared


def _arrays(arg: Arg, value: Any, types: Mapping[str, str]) -> Any:
    dtype = numpy_dtype(types.get(arg.type, arg.type))
    return [np.array(item, dtype) for item in value] if arg.length_attr else np.array(value, dtype)


def _check_literals(call: Call, example: Example, types: Mapping[str, str]) -> int:
    signature = call.subject.op.signature
    args = {arg.name: arg for arg in signature.refs or signature.outputs}
    expected: Tensors = {}
    literals: dict[str, Any] = {}
    for name, value in example.outputs:
        expected |= labelled({name: _arrays(args[name], value, types)})
        literals |= labelled({name: value}) if args[name].length_attr else {name: value}
    for _ in call.subject.each_isa():
        with call.succeeding():
            results = call.run()
        for name in (name for name, _ in example.outputs if args[name].length_attr):
            count, wanted = (sum(k.startswith(f"{name}[") for k in d) for d in (results, expected))
            if count != wanted:
                raise call.failure(f"{name} has {count} tensors, but {wanted} in the example")
        for label, array in expected.items():
            _check_tensor(call, label, results[label], array, literals[label])
    # An empty result is right by its shape alone.
    return sum(int(array.size) or 1 for array in expected.values())


def _check_tensor(call: Call, label: str, got: Array, expected: Array, literal: Any) -> None:
    if expected.size == got.size == 0:  # `[]` cannot show the sizes after a zero
        expected = expected.reshape(expected.shape + got.shape[expected.ndim :])
    call.check_form(label, got, expected.dtype, expected.shape)
    if not is_float(got):
        call.check_same(label, got, expected, "the example")
        return
    wanted, found = np.array(literal, np.float64).reshape(got.shape), got.astype(np.float64)
    tolerance = _written_error(wanted) + _rounding_error(call, got, wanted)
    with np.errstate(invalid="ignore"):
        is_right = (np.abs(found - wanted) <= tolerance) | is_same(found, wanted)
    call.check_elements(
        label, got, is_right, "the example", lambda i: f"{wanted[i]} within {tolerance[i]:.1g}"
    )


def _written_error(wanted: Array) -> Array:
    """Half a unit of the last digit, whether the author counted decimals or significant digits."""
    written = [Decimal(repr(x)).normalize() for x in leaves(wanted.tolist()) if math.isfinite(x)]
    digits = max((len(x.as_tuple().digits) for x in written), default=0)
    decimals = max((-int(x.as_tuple().exponent) for x in written), default=0)
    is_whole = decimals <= 0 and all(abs(x) < 2**53 for x in written)
    if digits < _ROUNDED_DIGITS or is_whole:
        return np.zeros(wanted.shape)
    with np.errstate(divide="ignore"):
        leading = np.floor(np.log10(finite_sizes(wanted)))
    return np.asarray(0.5 * 10.0 ** np.maximum(leading + 1 - digits, -decimals))


def _rounding_error(call: Call, got: Array, wanted: Array) -> Array:
    """Relative to the largest number in play, as terms may cancel, yet half the digits must hold."""
    floats = [array for array in call.tensors.values() if is_float(array)]
    dtype = min((DTYPES[a.dtype.name] for a in (got, *floats)), key=lambda each: each.precision)
    stored, computed = 2.0**-dtype.precision, 2.0**-dtype.compute.precision
    scale = max(finite_sizes(array).max(initial=0) for array in (wanted, *floats))
    error = (2 * stored + _ROUNDINGS * computed) * scale
    capped = np.minimum(error, math.sqrt(stored) * finite_sizes(wanted))
    return np.asarray(np.where(wanted == 0, error, capped))
