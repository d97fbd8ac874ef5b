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
from .locks import cached_property

if TYPE_CHECKING:
    from pathlib import Path

    from ...generator.build.deferred import Library
    from ...generator.spec.files import Specs
    from .hosts import Hosts

ABI_VERSION = 3
# A pack's own Python modules: those that lay beside its specs.
HOST_PACKAGE = "_host"
SPECS_IN_PACK = "_specs"
BUILT_BY = "GENERATOR"  # a file among those

_BUILTIN_PACKAGE = "opwright.ops"

# The position and the value of each scalar that a nest is compiled for.
Constants = tuple[tuple[int, int], ...]


class Pack:
    """A generated package. `ops` maps each op type to the path of its class in `package`."""

    def __init__(self, package: str, ops: Mapping[str, str], *, abi_version: int = ABI_VERSION):
        self.is_builtin = package == _BUILTIN_PACKAGE
        self.name = "opwright" if self.is_builtin else package
        self.package = package
        self.ops = ops
        # Imports the package in another process, to which it is pickled.
        self.loader: Callable[[], ModuleType] = partial(import_module, package)
        self.deferred: dict[str, Library] = {}  # the entries that the package's library lacks
        if abi_version != ABI_VERSION:
            raise FailedPreconditionError(
                f"{self.name} was generated for ABI version {abi_version}, but this opwright has "
                f"version {ABI_VERSION}; build it again with this opwright"
            )
        if not self.is_builtin and _is_builtin_folder(package):
            # A second import path would give a second copy of every class.
            raise ImportError(f"import this package as '{_BUILTIN_PACKAGE}', not '{package}'")

    def load(self, op_type: str) -> type:
        """Import the class of `op_type`. `class_in` and `definition_of` know what that is."""
        if op_type not in self.ops:
            # A name that is merely close may be other math, as Sin is for Asin.
            typed = str(op_type).replace("_", "").lower()
            close = [name for name in self.ops if name.lower().removesuffix("v2") == typed]
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise NotFoundError(f"{self.name} has no op of type {op_type!r}{hint}")
        found: type = _load(self.package, self.ops[op_type])
        return found

    def resolve(self, target: str) -> Callable[..., Any]:
        """The function that a spec names as `module:function`."""
        module, _, path = target.partition(":")
        try:
            find = _load if self.is_builtin else self.hosts.find
            function: Callable[..., Any] = find(module, path)
        except (ImportError, AttributeError, SyntaxError) as error:
            raise NotFoundError(f"{self.name} cannot load {target!r}: {error}") from error
        return function

    @cached_property
    def hosts(self) -> Hosts:
        """The Python modules in a wheel. `ow.load` puts those that it has read here instead."""
        from pathlib import Path

        from .host_files import read_modules
        from .hosts import Hosts

        folder = Path(self._folder(), HOST_PACKAGE).resolve()
        names = (
            ".".join(f.relative_to(folder).with_suffix("").parts) for f in folder.rglob("*.py")
        )
        files = read_modules((name.removesuffix(".__init__") for name in names), folder)
        return Hosts(f"{self.package}.{HOST_PACKAGE}", folder, files)

    @cached_property
    def digest(self) -> str:
        """Changes with the pack's code, for caches that outlive the process. `ow.load` sets it."""
        from hashlib import sha256
        from pathlib import Path

        files, contents = sorted(Path(self._folder()).rglob("*")), sha256()
        if self.is_builtin:  # whose Python bodies lie beside the specs
            files += sorted(self._spec_folder().rglob("*.py"))
        for file in files:
            if file.suffix in (".py", ".so"):
                contents.update(file.read_bytes())
        return contents.hexdigest()[:16]

    @cached_property
    def specs(self) -> Specs:
        """Those of the library or a wheel. `ow.load` puts those that it has read here instead."""
        from ...generator.spec.files import Specs, read_specs

        folder = self._spec_folder()
        return read_specs(folder) if folder.is_dir() else Specs(())

    @cached_property
    def built_by(self) -> str | None:
        """The digest of the generator that built a wheel. Any other pack is built by this one."""
        record = self._spec_folder() / BUILT_BY
        return record.read_text() if record.exists() else None

    def callable_ops(self) -> set[str]:
        """The op types that its gradients may call."""
        return {*self.ops, *builtin_pack().ops}

    def _spec_folder(self) -> Path:
        from pathlib import Path

        folder = Path(self._folder())
        return folder.with_name("opdefs") if self.is_builtin else folder / SPECS_IN_PACK

    def _folder(self) -> str:
        module = import_module(self.package)
        return dirname(module.__file__) if module.__file__ else module.__path__[0]

    def __reduce__(self) -> tuple[object, ...]:
        return _pack_of, (self.loader,)

    def __deepcopy__(self, memo: object) -> Pack:
        return self

    def __repr__(self) -> str:
        return f"<Pack {self.name} of {len(self.ops)} ops>"


def _pack_of(loader: Callable[[], ModuleType]) -> Pack:
    pack: Pack = _load(f"{loader().__name__}._pack", "PACK")
    return pack


def builtin_pack() -> Pack:
    pack: Pack = _load(f"{_BUILTIN_PACKAGE}._pack", "PACK")
    return pack


@cache
def builtin_class(op_type: str) -> type:
    return builtin_pack().load(op_type)


def _load(module: str, path: str) -> Any:
    return reduce(getattr, path.split("."), import_module(module))


def _is_builtin_folder(package: str) -> bool:
    ours = realpath(join(dirname(dirname(dirname(__file__))), "ops"))
    return ours in map(realpath, getattr(sys.modules.get(package), "__path__", ()))
