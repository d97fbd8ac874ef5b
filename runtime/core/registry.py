"""Finds generated classes by op type. The core reaches generated code in no other way."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache, reduce
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import NotFoundError

if TYPE_CHECKING:
    from .raw_op import RawOp

_BUILTIN_NAME = "opwright"


class Pack:
    """A generated package. `ops` maps each op type to the path of its class in `package`."""

    def __init__(self, name: str, package: str, ops: Mapping[str, str]) -> None:
        self.name = name
        self.package = package
        self.ops = ops

    @property
    def is_builtin(self) -> bool:
        return self.name == _BUILTIN_NAME

    def op_class(self, op_type: str) -> type[RawOp]:
        """The class of `op_type`, imported on first use."""
        if op_type not in self.ops:
            from difflib import get_close_matches

            close = get_close_matches(str(op_type), list(self.ops), n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise NotFoundError(f"{self.name} has no op of type {op_type!r}{hint}")
        found: type[RawOp] = _load(self.package, self.ops[op_type])
        return found

    def resolve(self, target: str) -> Callable[..., Any]:
        """The function that a spec names as `module:function`."""
        module, _, path = target.partition(":")
        try:
            function: Callable[..., Any] = _load(module, path, self.package)
        except (ImportError, AttributeError) as error:
            raise NotFoundError(f"{self.name} cannot load {target!r}: {error}") from error
        return function

    def __repr__(self) -> str:
        return f"<Pack {self.name} of {len(self.ops)} ops>"


@cache
def op_class(op_type: str) -> type[RawOp]:
    """The class of the built-in op whose `OP_NAME` is `op_type`."""
    pack: Pack = _load("opwright.ops._pack", "PACK")
    return pack.op_class(op_type)


def _load(module: str, path: str, anchor: str | None = None) -> Any:
    return reduce(getattr, path.split("."), import_module(module, anchor))
