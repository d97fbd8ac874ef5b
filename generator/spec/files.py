"""Finding and decoding the files of a pack."""

from __future__ import annotations

from pathlib import Path

from ..diagnostics import Report, Source, Span
from ..errors import OpwrightError

MAX_FILE_BYTES = 1 << 20
SUFFIXES = (".yaml", ".yml")


def spec_files(path: Path) -> dict[str, Path]:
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


def read_sources(path: Path, report: Report) -> list[Source]:
    sources = []
    for name, file in spec_files(path).items():
        with file.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
        problem = None
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            text = error.object[: error.start].decode()
            problem = "the file is not UTF-8 from here on; save it as UTF-8"
        source = Source(str(file), name, text.replace("\r\n", "\n").replace("\r", "\n"))
        if len(data) > MAX_FILE_BYTES:
            message = f"the file is larger than {MAX_FILE_BYTES >> 20} MiB; split it"
            report.add(Span(source, 0, 1), message)
        elif problem:
            report.add(Span(source, len(source.text), len(source.text) + 1), problem)
        else:
            sources.append(source)
    return sources
