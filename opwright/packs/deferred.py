"""Compiling a loaded pack's nests one at a time, when each is first called.

A nest takes up to seconds for each dtype, and its gradient as long again; few programs run them all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..generator.build import cache as build_cache
from ..generator.build.toolchain import BuildError, compiler_identity, find_command
from ..generator.digests import digest, generator_digest
from ..runtime.core import FailedPreconditionError
from ..runtime.core.registry import Constants
from .recipe import Recipe, first_generator_digest


def deferred_libraries(
    package: Path, recipe: Recipe, isa: str
) -> dict[str, Callable[[Constants], AbstractContextManager[Path]]]:
    """`Pack.deferred`. It holds the C and the settings, so that neither can change or vanish."""
    if not (package / "deferred").exists():
        return {}
    key = digest(
        compiler_identity(), isa, first_generator_digest(), recipe.variables, recipe.inputs
    )
    builder = _Builder(recipe, find_command(), isa, key)
    return {
        file.stem.replace(".", "/"): partial(builder.library, file.read_bytes())
        for file in (package / "deferred").glob("*.c")
    }


class _Builder(NamedTuple):
    recipe: Recipe
    command: tuple[str, ...]
    isa: str
    key: str  # leaves the specs out: an edit of one op keeps the others' libraries

    @contextmanager
    def library(self, code: bytes, constants: Constants) -> Iterator[Path]:
        from ..generator.build.files import scratch_folder

        if constants:
            cases = "".join(f"k == {k} ? {value} : " for k, value in constants)
            code = f"#define OW_KNOWN(k, otherwise) ({cases}otherwise)\n".encode() + code
        build = partial(self._compile, code)
        with ExitStack() as stack:
            try:
                folder = build_cache.entry(digest(self.key, code)[:32], build)
            except FailedPreconditionError:  # a read-only cache has served the load
                build(folder := stack.enter_context(scratch_folder()))
            yield folder

    def _compile(self, code: bytes, package: Path) -> None:
        from ..generator.build.compiler import Compiler
        from ..generator.build.targets import build_pack

        if generator_digest() != first_generator_digest():
            raise BuildError(
                f"opwright has changed since {self.recipe.label} was loaded, so the rest of its "
                "kernels cannot be compiled; restart Python"
            )
        (package / "kernels").mkdir()
        (package / "kernels/nest.c").write_bytes(code)
        compiler = Compiler.find(self.recipe.variables, self.command)
        build_pack(package, [self.isa], compiler.including(self.recipe.folder))
