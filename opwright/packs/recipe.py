"""All that a loaded pack is made from, and compiling it."""

from __future__ import annotations

import os
import re
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..generator.build import cache as build_cache
from ..generator.build.toolchain import BuildError, build_variables, compiler_identity
from ..generator.digests import checksum, digest, first_generator_digest
from ..generator.spec.files import Specs, read_specs
from ..runtime.core.host_files import File, read_modules
from .builtin import builtin_ops, pack_folder

# These read text, so that a cached load parses nothing. To match too much costs only time.
_NAMES_MODULE = re.compile(r"(?<![\w.])([A-Za-z_][\w.]*):[A-Za-z_]", re.ASCII)
_INCLUDES = re.compile(r"#\s*(include|import|embed)|__has_include")
_NAMES_FILE = re.compile(r"(^|[\s,])(--?include|-imacros|-l|@)|\.(a|o|c|so|dylib)\b")
_SHARED_LIBRARY = re.compile(r"\.(so[.\d]*|dylib)$")
# Where each machine has its own version of a header or a library.
_SYSTEM = re.compile(r"/usr/(include|lib(64)?)/|^/lib(64)?/|/lib/(gcc|clang)/|\.sdk/")

_opened: dict[str, str | None] = {}  # the checksum of each shared library that a pack here uses


class Recipe(NamedTuple):
    """It is pickled in a pack's place, and gives the same code anywhere, or an error."""

    label: str
    folder: Path
    specs: Specs
    modules: dict[str, File]
    variables: dict[str, str]  # of the environment
    inputs: dict[str, str | None]  # the checksum of each header and library
    headers: dict[Path, bytes]  # those in `folder`, relative to it

    @classmethod
    def read(cls, path: Path, isa: str) -> Recipe:
        specs, folder = read_specs(path), pack_folder(path)
        text = "\n".join(source.text for source in specs.sources)
        modules = read_modules(_NAMES_MODULE.findall(text), folder)
        recipe = cls(path.resolve().stem, folder, specs, modules, build_variables(), {}, {})
        if _INCLUDES.search(text) or any(map(_NAMES_FILE.search, recipe.variables.values())):
            # The compiler is asked each time: a new header may hide one that it found before.
            sources = build_cache.entry(digest("C", recipe.key(isa))[:32], partial(_write_c, specs))
            for name, data in recipe._read_inputs(sources, isa, folder).items():
                recipe.inputs[name] = checksum(data)
                if data is not None and b"\0" not in data and Path(name).is_relative_to(folder):
                    recipe.headers[Path(name).relative_to(folder)] = data
        return recipe

    @property
    def digest(self) -> str:
        """Of the code, wherever it lies and whatever compiles it."""
        return digest(self._compiled_from(), {k: v.text for k, v in self.modules.items()})[:16]

    def key(self, isa: str) -> str:
        """That of the cache entry."""
        tools = compiler_identity(), isa, sys.implementation.cache_tag
        return digest(tools, self._compiled_from())[:32]

    def _compiled_from(self) -> object:
        inputs = list(self.inputs.values())
        return first_generator_digest(), self.specs.fingerprint, self.variables, inputs

    def compile(self, package: Path, isa: str) -> None:
        from ..generator.build.compiler import Compiler
        from ..generator.build.files import scratch_folder
        from ..generator.build.targets import build_pack
        from ..generator.c_errors import blaming

        with scratch_folder() as copies, blaming(self.specs.sources):
            is_intact = all(_read(self.folder / k) == v for k, v in self.headers.items())
            folder = self.folder if is_intact else self._copy_headers(copies)
            build_pack(package, [isa], Compiler.find(self.variables).including(folder))
            if self.inputs:
                self._check_inputs(self._read_inputs(package, isa, folder))

    def claim_shared_libraries(self) -> None:
        """They are found when the pack is opened, and each only once in a process."""
        for path in filter(_SHARED_LIBRARY.search, self.inputs):
            now = checksum(_read(Path(path)))
            expected = now if _SYSTEM.search(path) else self.inputs[path]
            if now != expected or _opened.setdefault(path, now) != now:
                raise BuildError(
                    f"{path} has changed since it was loaded, and a process has only one version "
                    "of a shared library; restart Python and load again, or link it statically"
                )

    def _read_inputs(self, package: Path, isa: str, folder: Path) -> dict[str, bytes | None]:
        from ..generator.build.compiler import Compiler
        from ..generator.build.targets import pack_inputs
        from ..generator.c_errors import blaming

        with blaming(self.specs.sources):
            paths = pack_inputs(package, [isa], Compiler.find(self.variables).including(folder))
        return {os.path.abspath(path): _read(Path(path)) for path in paths}

    def _copy_headers(self, folder: Path) -> Path:
        for name, data in self.headers.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        return folder

    def _check_inputs(self, used: dict[str, bytes | None]) -> None:
        checksums = set(map(checksum, used.values()))
        for path, expected in self.inputs.items():
            if expected not in checksums and not _SYSTEM.search(path):
                raise BuildError(
                    f"{self.label} was loaded with another {path} than there is here and now; "
                    "load it again, or provide that file as it was"
                )


def _write_c(specs: Specs, target: Path) -> None:
    from ..generator.analysis import analyse
    from ..generator.c_errors import write_c
    from ..generator.emit.pages import pack_pages

    write_c(pack_pages(analyse(specs, builtin_ops)), target)


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None
