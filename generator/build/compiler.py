"""Finding gcc or clang, and spelling its command lines."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .flags import FLAGS, harmless
from .isa import InstructionSet, instruction_sets
from .toolchain import VARIABLES, BuildError, build_variables, find_command, words_of


class Compiler(NamedTuple):
    """A C compiler, with the flags that every compilation and every link gets."""

    command: tuple[str, ...]
    version: str
    target: str
    compile_flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    variables: Mapping[str, str]

    @classmethod
    def find(
        cls, variables: Mapping[str, str] | None = None, command: Sequence[str] = ()
    ) -> Compiler:
        """The compiler that CC names, else the system's. Arguments replace the environment's."""
        variables = build_variables() if variables is None else variables
        command = harmless(command or find_command())
        version = _run([*command, "-v"], f"asking {command[0]} for its version", variables)
        target = re.search(r"^Target: (\S+)", version, re.MULTILINE)
        if target is None:
            raise BuildError(f"{shlex.join(command)} is neither gcc nor clang: set CC to one.")
        cflags = harmless(words_of("CFLAGS", variables)) + words_of("OPWRIGHT_CFLAGS", variables)
        return cls(
            command=command,
            version=version,
            target=target[1],
            compile_flags=(*FLAGS, *cflags),
            # Sanitizers need theirs at both steps.
            link_flags=(*cflags, *harmless(words_of("LDFLAGS", variables))),
            variables=variables,
        )

    @property
    def instruction_sets(self) -> tuple[InstructionSet, ...]:
        """Those that exist on the machine that this compiler builds for, with all its flags."""
        return instruction_sets(self.target, is_gcc="clang version" not in self.version)

    def including(self, folder: Path) -> Compiler:
        """One for which `#include "name"` also looks in `folder`."""
        return self._replace(compile_flags=("-iquote", str(folder), *self.compile_flags))

    def compile(self, source: Path, output: Path, flags: Sequence[str]) -> str:
        """Compile one file, and return the warnings."""
        arguments = [*flags, *self.compile_flags, "-c", str(source), "-o", str(output)]
        return self._run(arguments, f"compiling {source}")

    def read(self, sources: Sequence[Path], flags: Sequence[str]) -> None:
        """Parse and type-check files, and make nothing."""
        arguments = [*flags, *self.compile_flags, "-fsyntax-only", *map(str, sources)]
        self._run(arguments, "checking the C")

    def headers(self, source: Path, flags: Sequence[str], rule: Path) -> list[str]:
        """Every file that compiling `source` would read. `rule` is a file to work in."""
        listing = ["-M", "-MT", "object", "-MF", str(rule)]
        self._run([*flags, *self.compile_flags, *listing, str(source)], f"reading {source}")
        return prerequisites(rule)

    def libraries(self) -> list[str]:
        """The files that the link flags name, and those that each `-l` may stand for."""
        flags = re.sub(r"(?m)^(-[lL])\n", r"\1", "\n".join(self.link_flags).replace(",", "\n"))
        words = flags.splitlines()
        folders = [word[2:] for word in words if word.startswith("-L")]

        def places(name: str) -> Iterator[str]:
            kinds = (f"lib{name}.{kind}" for kind in ("a", "so", "dylib"))
            for file in [name[1:]] if name.startswith(":") else kinds:
                yield from (os.path.join(folder, file) for folder in folders)
                yield self._run([f"-print-file-name={file}"], f"looking for {file}").strip()

        named = (places(word[2:]) if word.startswith("-l") else [word] for word in words)
        return [path for paths in named for path in paths if os.path.isfile(path)]

    def link(self, objects: Sequence[Path], output: Path, *, is_extension: bool) -> None:
        """Link a shared library. Only an extension module may leave symbols to its host."""
        if "apple" in self.target:
            kind = ["-bundle", "-undefined", "dynamic_lookup"] if is_extension else ["-dynamiclib"]
        else:
            kind = ["-shared"] if is_extension else ["-shared", "-Wl,-Bsymbolic"]
            # clang leaves a sanitizer's own functions to the host.
            if not is_extension and not any("-fsanitize=" in flag for flag in self.link_flags):
                kind.append("-Wl,--no-undefined")
        arguments = [*kind, *map(str, objects), *self.link_flags, "-lm", "-pthread"]
        self._run([*arguments, "-o", str(output)], "linking")

    def _run(self, arguments: Sequence[str], doing: str) -> str:
        return _run([*self.command, *arguments], doing, self.variables)


def prerequisites(rule: Path) -> list[str]:
    """The paths in a make rule, as `-M` writes it."""
    text = os.fsdecode(rule.read_bytes()).replace("\\\n", " ").strip()
    words = re.split(r"(?<!\\)\s+", text, flags=re.ASCII)[1:]
    return [word.replace("\\ ", " ").replace("\\#", "#").replace("$$", "$") for word in words]


def _run(command: Sequence[str], doing: str, variables: Mapping[str, str]) -> str:
    others = {name: value for name, value in os.environ.items() if name not in VARIABLES}
    try:
        result = subprocess.run(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env={**others, **variables, "LC_ALL": "C"},  # its output is parsed
            check=False,
        )
    except OSError as error:
        raise BuildError(f"{doing} failed: {error}") from None
    if result.returncode != 0:
        raise BuildError(f"{doing} failed:", result.stdout)
    return result.stdout
