"""Gradients of the ops that join arrays."""

from __future__ import annotations

from typing import Any

from ...runtime.core import Backward


def concat(op: Backward) -> Any:
    return list(op.call("SplitLike", op.grad("output"), op["values"], op["axis"]))


def stack(op: Backward) -> Any:
    return list(op.call("Unpack", op.grad("output"), len(op["values"]), axis=op["axis"]))
