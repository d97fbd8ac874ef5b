"""Finding gcc or clang, and spelling its command lines."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..toolchain import BuildError, find_command, words_of
from .isa import INSTRUCTION_SETS, InstructionSet

_FLAGS = (
    "-std=c11",
    "-O3",
    "-pipe",
    "-fPIC",
    "-fvisibility=hidden",
    # Without these two, loops that hold a sqrt or a comparison do not vectorise.
    "-fno-math-errno",
    "-fno-trapping-math",
    # A fused `ms - mg * mg` can go negative where the plain one is zero.
    "-ffp-contract=off",
    "-fwrapv",
    # Or a misspelt function in a `c` body would surface only when its library is opened.
    "-Werror=implicit-function-declaration",
)
# gcc would vectorise each loop a second time for its tail, which is slow to compile.
_GCC_FLAGS = ("--param", "vect-epilogues-nomask=0")


class Compiler(NamedTuple):
    """A C compiler, with the flags that every compilation and every link gets."""

    command: tuple[str, ...]
    version: str
    target: str
    compile_flags: tuple[str, ...]
    link_flags: tuple[str, ...]

    @classmethod
    def find(cls) -> Compiler:
        """The compiler that CC names, else the system's. CFLAGS and LDFLAGS override our flags."""
        command = find_command()
        version = _run([*command, "-v"], f"asking {command[0]} for its version")
        target = re.search(r"^Target: (\S+)", version, re.MULTILINE)
        if target is None:
            raise BuildError(f"{shlex.join(command)} is neither gcc nor clang: set CC to one.")
        tuning = () if "clang version" in version else _GCC_FLAGS
        cflags = words_of("CFLAGS")
        return cls(
            command=command,
            version=version,
            target=target[1],
            compile_flags=(*_FLAGS, *tuning, *cflags),
            link_flags=(*cflags, *words_of("LDFLAGS")),  # sanitizers need theirs at both steps
        )

    @property
    def instruction_sets(self) -> tuple[InstructionSet, ...]:
        """Those that exist on the machine that this compiler builds for."""
        return tuple(isa for isa in INSTRUCTION_SETS if self.target.startswith(isa.machine or ""))

    def compile(self, source: Path, output: Path, flags: Sequence[str]) -> str:
        """Compile one file, and return the warnings."""
        arguments = [*flags, *self.compile_flags, "-c", str(source), "-o", str(output)]
        return _run([*self.command, *arguments], f"compiling {source}")

    def read(self, sources: Sequence[Path], flags: Sequence[str]) -> None:
        """Parse and type-check files, and make nothing."""
        arguments = [*flags, *self.compile_flags, "-fsyntax-only", *map(str, sources)]
        _run([*self.command, *arguments], "checking the C")

    def link(self, objects: Sequence[Path], output: Path, *, is_extension: bool) -> None:
        """Link a shared library. Only an extension module may leave symbols to its host."""
        if "apple" in self.target:
            kind = ["-bundle", "-undefined", "dynamic_lookup"] if is_extension else ["-dynamiclib"]
        else:
            kind = ["-shared"] if is_extension else ["-shared", "-Wl,-Bsymbolic"]
        libraries = ["-lm", "-pthread"] if is_extension else ["-lm"]
        arguments = [*kind, *map(str, objects), *self.link_flags, *libraries, "-o", str(output)]
        _run([*self.command, *arguments], "linking")


def _run(command: Sequence[str], doing: str) -> str:
    try:
        result = subprocess.run(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env={**os.environ, "LC_ALL": "C"},  # `-v` is parsed, so it must not be translated
            check=False,
        )
    except OSError as error:
        raise BuildError(f"{doing} failed: {error}") from None
    if result.returncode != 0:
        raise BuildError(f"{doing} failed:", result.stdout)
    return result.stdout
