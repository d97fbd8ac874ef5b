"""Finds generated classes by op type. The core reaches generated code in no other way."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from functools import cache, partial, reduce
from importlib import import_module
from os.path import dirname, join, realpath
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .errors import FailedPreconditionError, NotFoundError

if TYPE_CHECKING:
    from .raw_op import RawOp

ABI_VERSION = 1
# A pack's own Python modules: those that lay beside its specs.
HOST_PACKAGE = "_host"

_BUILTIN_PACKAGE = "opwright.ops"


class Pack:
    """A generated package. `ops` maps each op type to the path of its class in `package`."""

    def __init__(self, package: str, ops: Mapping[str, str], *, abi_version: int = ABI_VERSION):
        self.is_builtin = package == _BUILTIN_PACKAGE
        self.name = "opwright" if self.is_builtin else package
        self.package = package
        self.ops = ops
        # Imports the package in another process, to which it is pickled.
        self.loader: Callable[[], ModuleType] = partial(import_module, package)
        if abi_version != ABI_VERSION:
            raise FailedPreconditionError(
                f"{self.name} was generated for ABI version {abi_version}, but this opwright has "
                f"version {ABI_VERSION}; build it again with this opwright"
            )
        if not self.is_builtin and _is_builtin_folder(package):
            # A second import path would give a second copy of every class.
            raise ImportError(f"import this package as '{_BUILTIN_PACKAGE}', not '{package}'")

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
            function: Callable[..., Any] = _load(self._locate(module), path)
        except (ImportError, AttributeError) as error:
            raise NotFoundError(f"{self.name} cannot load {target!r}: {error}") from error
        return function

    def _locate(self, module: str) -> str:
        """The pack's own module of that name, unless a plain import finds that very file."""
        if self.is_builtin:
            return module
        from importlib.machinery import PathFinder
        from importlib.util import find_spec

        try:
            host = import_module(f"{self.package}.{HOST_PACKAGE}")
        except ImportError:
            return module
        top = module.partition(".")[0]
        own = PathFinder.find_spec(top, list(host.__path__))
        if own is None or own.origin is None:
            return module
        plain = find_spec(top)
        is_same = plain and plain.origin and realpath(plain.origin) == realpath(own.origin)
        return module if is_same else f"{host.__name__}.{module}"

    def __repr__(self) -> str:
        return f"<Pack {self.name} of {len(self.ops)} ops>"


@cache
def op_class(op_type: str) -> type[RawOp]:
    """The class of the built-in op whose `OP_NAME` is `op_type`."""
    pack: Pack = _load(f"{_BUILTIN_PACKAGE}._pack", "PACK")
    return pack.op_class(op_type)


def _load(module: str, path: str) -> Any:
    return reduce(getattr, path.split("."), import_module(module))


def _is_builtin_folder(package: str) -> bool:
    ours = realpath(join(dirname(dirname(dirname(__file__))), "ops"))
    return ours in map(realpath, getattr(sys.modules.get(package), "__path__", ()))
