"""Sizes that a trace leaves open by its own choice, which the traced Python must not rely on.

Shown as `None`, one would make `x.shape[0] == 5` quietly false. It is shown as an object that
refuses to be compared, so that such a trace fails, and is made again with the real sizes.

Gradients and optimizers read the same `shape`, from many entry points, and do handle `None`. Only
the caller's module tells their reads from the user's.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

_is_guessing: ContextVar[bool] = ContextVar("is_guessing", default=False)


class _OpenSize:
    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError("this size differs from call to call")

    __eq__ = __ne__ = __bool__ = __hash__ = __repr__ = _refuse


@contextmanager
def guessing_sizes() -> Iterator[None]:
    token = _is_guessing.set(True)
    try:
        yield
    finally:
        _is_guessing.reset(token)


def unknown_size() -> Any:
    """What the caller of the property that calls this gets for a size that is not known."""
    if not _is_guessing.get():
        return None
    is_ours = sys._getframe(2).f_globals.get("__name__", "").startswith("opwright.")
    return None if is_ours else _OpenSize()
