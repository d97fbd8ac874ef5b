"""Forward mode. A gradient is linear in its seed, so its gradient for that seed is the tangent."""

from __future__ import annotations

from collections.abc import Callable
from reprlib import repr as brief
from typing import Any, TypeVar

from ..core import (
    InvalidArgumentError,
    InvalidDataTypeError,
    NotFoundError,
    Operand,
    Output,
    Scope,
    Unpackable,
    scope_of,
)
from ..core.conversion import to_array
from ..core.dtypes import dtype_name
from ..core.operand import build_operand
from ..core.trees import map_leaves
from .autodiff import IndexedSlices, gradients
from .autodiff.backward import checked
from .autodiff.paths import find_paths, is_float

_Value = TypeVar("_Value")


def jvp(f: Callable[..., _Value], primals: Any, tangents: Any) -> tuple[_Value, Any]:
    """`f(*primals)`, and how fast that changes as the primals move along `tangents`.

    `primals` is a tuple or a list of `f`'s arguments. Each is a float tensor, or tuples, lists and
    dicts of them. `tangents` is laid out in the same way, with None for a primal that stays still.
    The tangent is laid out as the value, with None for whatever is not a float operand.
    """
    if not isinstance(primals, tuple | list):
        raise InvalidArgumentError(
            f"jvp: primals is a tuple of the function's arguments, but is {brief(primals)};"
            " for one argument, pass (x,)"
        )
    leaves: list[object] = []
    map_leaves(leaves.append, (primals, tangents))
    scope = scope_of(*leaves)
    with scope.env.record(), scope:
        moving: dict[Output[Any], Any] = {}
        value = f(*_arguments(scope, "", primals, tangents, moving))
        ys: list[Output[Any]] = []
        _map_floats(ys.append, value)
        found = iter(_tangents(scope, ys, moving))
    return value, _map_floats(lambda _: next(found), value)


def _arguments(
    scope: Scope, path: str, primal: Any, tangent: Any, moving: dict[Output[Any], Any]
) -> Any:
    """`primal`, with a new operand for each tensor that moves. `moving` gets their tangents."""
    if isinstance(primal, IndexedSlices):
        raise InvalidDataTypeError(f"jvp: primals{path} is sparse; pass its to_dense()")
    if tangent is None:
        return primal
    keys = _keys(primal)
    is_whole = _keys(tangent) is None or _is_numbers(tangent)
    if keys is None or (path and _is_numbers(primal) and is_whole):
        return _moving(scope, path, primal, tangent, moving)
    if _keys(tangent) != keys:
        raise InvalidArgumentError(
            f"jvp: tangents{path} must be laid out as primals{path}, which is {brief(primal)},"
            f" but is {brief(tangent)}"
        )
    parts = {k: _arguments(scope, f"{path}[{k!r}]", primal[k], tangent[k], moving) for k in keys}
    if isinstance(primal, dict):
        return primal | parts
    return getattr(primal, "_make", type(primal))(parts.values())  # a named tuple has _make


def _is_numbers(value: Any) -> bool:
    """Whether it is a list that ops take as one tensor."""
    is_list = isinstance(value, list) and len(value) > 0
    return is_list and all(isinstance(x, int | float) or _is_numbers(x) for x in value)


def _keys(nest: object) -> Any:
    if isinstance(nest, dict):
        return nest.keys()
    return range(len(nest)) if isinstance(nest, tuple | list) else None


def _moving(
    scope: Scope, path: str, primal: Any, tangent: Any, moving: dict[Output[Any], Any]
) -> Any:
    # A copy, so that a primal which the function also reads elsewhere moves only as its argument.
    x = build_operand(scope, "Identity", primal).as_output()
    if not is_float(x):
        raise InvalidDataTypeError(
            f"jvp: primals{path} has dtype {dtype_name(x.dtype)}, and only a float can move;"
            " give None as its tangent"
        )
    where = f"jvp: tangents{path}"
    if not isinstance(tangent, Operand | IndexedSlices):
        array = to_array(tangent, x.dtype, where, copy=False)
        tangent = build_operand(scope, "Const", value=array, dtype=x.dtype)
    moving[x] = checked(tangent, x, where)
    return x


def _map_floats(function: Callable[[Output[Any]], object], value: Any) -> Any:
    def of(leaf: Any) -> object:
        if isinstance(leaf, Operand):
            return function(leaf.as_output()) if is_float(leaf.as_output()) else None
        return _map_floats(function, tuple(leaf)) if isinstance(leaf, Unpackable) else None

    return map_leaves(of, value)


def _tangents(
    scope: Scope, ys: list[Output[Any]], moving: dict[Output[Any], Any]
) -> list[Operand[Any]]:
    def dense(gradient: Any) -> Any:
        return gradient.to_dense(scope) if isinstance(gradient, IndexedSlices) else gradient

    # The copies are recorded, even of a result that the function only passes on.
    ys = [build_operand(scope, "Identity", y).as_output() for y in ys]
    xs = list(moving)
    _refuse_nonlinear(ys, xs)
    seeds = [build_operand(scope, "OnesLike", y) for y in ys]
    pulled = gradients(ys, xs, output_gradients=seeds) if ys else [None] * len(xs)
    reached = [(dense(g), moving[x]) for g, x in zip(pulled, xs, strict=True) if g is not None]
    found: Any = [None] * len(ys)
    if reached:
        slopes, ways = zip(*reached, strict=True)
        found = gradients(slopes, seeds, output_gradients=ways)
    return [
        build_operand(scope, "ZerosLike", y) if tangent is None else dense(tangent)
        for y, tangent in zip(ys, found, strict=True)
    ]


def _refuse_nonlinear(ys: list[Output[Any]], xs: list[Output[Any]]) -> None:
    for operation, edges in find_paths(ys, xs):
        for edge in edges:
            if edge.arg.name in operation.op_def.nonlinear_surrogates:
                raise NotFoundError(
                    f"{operation} has no tangent for its input {edge.arg.name!r}: the surrogate"
                    " that its spec gives is not linear in the output's gradient"
                )
