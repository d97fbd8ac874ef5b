"""Imports a pack's own Python modules.

They are run from the text that was read, so an edit reaches only the packs loaded after it.
"""

from __future__ import annotations

import builtins
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .host_files import File, is_installed, places_of, top_of

# When each file was last changed, noted at a moment when no older text of it had been imported.
_fresh: dict[str, int] = {}


class Hosts:
    """Finds the functions that a pack names. It is the importer of the pack's copies of `files`."""

    def __init__(
        self, package: str, folder: Path, files: Mapping[str, File], start_ns: int = 0
    ) -> None:
        """A module that was imported already is trusted if its file is older than `start_ns`."""
        self._package = package
        self._folder = folder
        self._files = files
        self._found: dict[tuple[str, str], Any] = {}
        for module, (path, _) in files.items():
            with suppress(OSError):
                changed_ns = os.stat(path).st_ctime_ns
                if module not in sys.modules or changed_ns < start_ns:
                    _fresh[path] = changed_ns

    def find(self, module: str, path: str) -> Any:
        if (module, path) not in self._found:
            self._found[module, path] = getattr(self._import(module), path)
        return self._found[module, path]

    def is_outdated(self) -> bool:
        """Whether a function that has no file here, such as a notebook's, was defined again."""
        return any(
            getattr(sys.modules.get(module), path, None) is not function
            for (module, path), function in list(self._found.items())
            if top_of(module) not in self._files
        )

    def _import(self, module: str) -> ModuleType:
        top = top_of(module)
        if top in self._files:
            # The program's own module is better where it is the same code: it may hold state.
            if all(map(self._is_importable, self._files)):
                return import_module(module)
        elif places_of(top) or not any(self._folder.glob(f"{top}.*so")):
            return import_module(module)
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        return import_module(f"{self._package}.{module}")

    def _is_importable(self, module: str) -> bool:
        """Whether an ordinary import gives the text that was read."""
        file = self._files[module]
        if module in sys.modules or "." not in module:
            place = Path(file.path).parent if _is_package(file) else Path(file.path)
            if place.resolve() not in [each.resolve() for each in places_of(module)]:
                return False
        if not file.text and not os.path.exists(file.path):
            return True
        try:
            code = _code(file)
            return (
                _fresh.get(file.path) == os.stat(file.path).st_ctime_ns
                # Bytecode passes for current after an edit of the same size within a second.
                and SourceFileLoader(module, file.path).get_code(module) == code
                and all(each in code.co_consts for each in _functions(module))
            )
        except (OSError, SyntaxError):
            return False

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        module = name.removeprefix(f"{self._package}.")
        if name == self._package:
            file = File(str(self._folder / "__init__.py"), b"")
        elif module != name and module in self._files:
            file = self._files[module]
        else:
            return None
        folders = [os.path.dirname(file.path)] if _is_package(file) else None
        loader = _Loader(name, file, self._own_import)
        return spec_from_file_location(
            name, file.path, loader=loader, submodule_search_locations=folders
        )

    def _own_import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] | None = None,
        level: int = 0,
    ) -> ModuleType:
        """The `__import__` of the copies, which leads from each to the others."""
        top = top_of(name)
        if level or top not in self._files or is_installed(top):
            return __import__(name, globals, locals, fromlist or (), level)
        module = __import__(f"{self._package}.{name}", fromlist=fromlist or ())
        return module if fromlist else sys.modules[f"{self._package}.{top}"]


class _Loader(SourceFileLoader):
    """Runs the text that was read, and never bytecode."""

    def __init__(self, name: str, file: File, own_import: object) -> None:
        super().__init__(name, file.path)
        self._file = file
        self._builtins = vars(builtins) | {"__import__": own_import}

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        exec(_code(self._file), vars(module))


def _code(file: File) -> CodeType:
    return compile(file.text, file.path, "exec", dont_inherit=True)


def _functions(module: str) -> Iterator[CodeType]:
    """The code of the plain functions that `module` defines, if it has been imported."""
    namespace = getattr(sys.modules.get(module), "__dict__", {})
    if type(namespace.get("__loader__")) is not SourceFileLoader:
        return  # others, such as pytest's, rewrite the code
    for name, value in list(namespace.items()):
        is_own = isinstance(value, FunctionType) and value.__globals__ is namespace
        if is_own and value.__code__.co_qualname == name:
            yield value.__code__


def _is_package(file: File) -> bool:
    return os.path.basename(file.path) == "__init__.py"
