"""Lets a `python` body name compiled code that does its work on contiguous inputs.

Eager calls and plans both use it, so they give the same bits. Such a body must have no effects.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from ..op_def import OpDef, PythonBody
from .signature import Signature

_Function = TypeVar("_Function", bound=Callable[..., Any])


class StandIn(NamedTuple):
    """An `ow_entry` that is called as a `c` body is, with `integers` as its scalars."""

    entry: Any
    integers: tuple[int, ...]


_Chooser = Callable[[Signature], StandIn | None]
_CHOOSERS: dict[object, _Chooser] = {}


def with_stand_in(choose: _Chooser) -> Callable[[_Function], _Function]:
    """Decorate a body. `choose` gives None for the calls that the body must take itself."""

    def register(function: _Function) -> _Function:
        _CHOOSERS[function] = choose
        return function

    return register


def _chooser(op_def: OpDef) -> _Chooser | None:
    body = op_def.body
    return _CHOOSERS.get(op_def.pack.resolve(body.target)) if isinstance(body, PythonBody) else None


def has_stand_in(op_def: OpDef) -> bool:
    return _chooser(op_def) is not None


def find_stand_in(signature: Signature) -> StandIn | None:
    choose = _chooser(signature.op_def)
    return choose(signature) if choose else None
