"""Finding and decoding the files of a pack."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from ..diagnostics import Diagnostic, Source, Span
from ..errors import OpwrightError

MAX_FILE_BYTES = 1 << 20
SUFFIXES = (".yaml", ".yml")


class Specs(NamedTuple):
    """The files of a pack."""

    sources: tuple[Source, ...]
    unreadable: tuple[Diagnostic, ...] = ()

    @property
    def fingerprint(self) -> object:
        """All that output depends on, which does not include where the pack lies."""
        return [(source.name, source.text) for source in self.sources], len(self.unreadable)


def _spec_files(path: Path) -> dict[str, Path]:
    """The spec file at `path`, or those under it, sorted by their names within the pack."""
    if path.is_file():
        return {path.name: path}
    if not path.is_dir():
        raise OpwrightError(f"{path}: no such file or folder")
    found = {
        file.relative_to(path).as_posix(): file
        for file in path.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    }
    if not found:
        raise OpwrightError(f"{path}: holds no .yaml or .yml file")
    return dict(sorted(found.items()))


def read_specs(path: Path) -> Specs:
    sources, unreadable = [], []
    for name, file in _spec_files(path).items():
        try:
            with file.open("rb") as stream:
                data = stream.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise OpwrightError(f"{file}: {error.strerror}") from None
        try:
            text, is_utf8 = data.decode("utf-8-sig"), True
        except UnicodeDecodeError as error:
            text, is_utf8 = error.object[: error.start].decode(), False
        source = Source(str(file), name, text.replace("\r\n", "\n").replace("\r", "\n"))
        if len(data) > MAX_FILE_BYTES:
            message = f"the file is larger than {MAX_FILE_BYTES >> 20} MiB; split it"
            unreadable.append(Diagnostic(Span(source, 0, 1), message))
        elif not is_utf8:
            end = Span(source, len(source.text), len(source.text) + 1)
            unreadable.append(
                Diagnostic(end, "the file is not UTF-8 from here on; save it as UTF-8")
            )
        else:
            sources.append(source)
    return Specs(tuple(sources), tuple(unreadable))
