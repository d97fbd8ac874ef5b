"""Compiling one entry at a time, when it is first called.

A nest takes up to seconds for each dtype, and its gradient as long again; few programs run them all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

from ..digests import digest, first_generator_digest, generator_digest
from ..errors import FailedPreconditionError
from . import cache
from .toolchain import BuildError, build_variables, compiler_identity, find_command

# The position and the value of each scalar that a nest is compiled for.
Constants: TypeAlias = tuple[tuple[int, int], ...]
# Compiles for an instruction set, and lends the folder of the library.
Library: TypeAlias = Callable[[str, Constants], AbstractContextManager[Path]]


class Tools(NamedTuple):
    """The compiler and its settings, as they were at one time."""

    command: tuple[str, ...]
    variables: dict[str, str]
    key: str  # leaves the specs out: an edit of one op keeps the others' libraries

    @classmethod
    def find(cls, variables: dict[str, str], inputs: object = None) -> Tools:
        """`inputs` stands for the files that `variables` name."""
        key = digest(compiler_identity(), first_generator_digest(), variables, inputs)
        return cls(find_command(), variables, key)


@contextmanager
def library(
    what: str, code: bytes, tools: Tools | None, isa: str, constants: Constants
) -> Iterator[Path]:
    """With its first three arguments, a `Library`. Without `tools` it takes those that it finds."""
    from .files import scratch_folder

    if constants:
        cases = "".join(f"k == {k} ? {value} : " for k, value in constants)
        code = f"#define OW_KNOWN(k, otherwise) ({cases}otherwise)\n".encode() + code
    with ExitStack() as stack:
        try:
            tools = tools or Tools.find(build_variables())
            build = partial(_compile, code, tools, isa)
            try:
                folder = cache.entry(digest(tools.key, isa, code)[:32], build)
            except FailedPreconditionError:  # a read-only cache has served the load
                build(folder := stack.enter_context(scratch_folder()))
        except BuildError as error:
            error.args = (f"{what} is compiled when it is first used. {error}",)
            raise
        yield folder


def _compile(code: bytes, tools: Tools, isa: str, package: Path) -> None:
    from .compiler import Compiler
    from .targets import build_pack

    if generator_digest() != first_generator_digest():
        raise BuildError("opwright has changed since it was loaded; restart Python.")
    (package / "kernels").mkdir()
    (package / "kernels/entry.c").write_bytes(code)
    build_pack(package, [isa], Compiler.find(tools.variables, tools.command))
