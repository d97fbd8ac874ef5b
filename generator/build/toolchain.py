"""Which C compiler to use, found without running it."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Mapping

from ..errors import OpwrightError

# The environment variables that change what is built: ours to read, and then the compiler's.
VARIABLES = (
    *("CFLAGS", "LDFLAGS", "OPWRIGHT_CFLAGS"),
    *("CPATH", "C_INCLUDE_PATH", "LIBRARY_PATH", "LD_RUN_PATH"),
)


class BuildError(OpwrightError):
    """C could not be compiled or linked. `output` is what the compiler printed."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(f"{message}\n{output.rstrip()}" if output else message)
        self.output = output


def build_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in VARIABLES if os.environ.get(name)}


def words_of(variable: str, variables: Mapping[str, str] = os.environ) -> tuple[str, ...]:
    text = variables.get(variable, "")
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise BuildError(f"{variable}={text!r} cannot be split into words: {error}.") from None


def find_command() -> tuple[str, ...]:
    """The compiler that CC names, else the system's."""
    remedy = (
        "run `xcode-select --install`"
        if sys.platform == "darwin"
        else "install gcc or clang (`apt install gcc` on Debian and Ubuntu)"
    )
    if command := words_of("CC"):
        if shutil.which(command[0]) is None:
            raise BuildError(f"CC names {command[0]!r}, which was not found: unset CC or {remedy}.")
        return command
    for name in ("cc", "gcc", "clang"):
        if shutil.which(name):
            return (name,)
    raise BuildError(f"Compiling kernels needs a C compiler and none is on PATH: {remedy}.")


def compiler_identity() -> tuple[object, ...]:
    """Changes with the compiler, and is found without running it."""
    command = find_command()
    programs = (os.path.realpath(found) for found in map(shutil.which, command) if found)
    files = [(path, os.stat(path).st_size, os.stat(path).st_mtime_ns) for path in programs]
    return command, files
