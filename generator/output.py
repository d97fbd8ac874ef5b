"""A folder of generated files: changed only where it must be, and only in what is ours."""

from __future__ import annotations

import glob
import os
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from .digests import checksum
from .emit.page import MARKER
from .errors import OpwrightError

MANIFEST = "MANIFEST"
_MANIFEST_HEADER = f"# {MARKER}: the files that it wrote here, and may therefore remove."


@dataclass(frozen=True)
class Changes:
    written: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


class OutputFolder:
    def __init__(self, root: Path) -> None:
        if root.exists() and not root.is_dir():
            raise OpwrightError(f"{root}: is a file, not a folder")
        self.root = root

    def read(self, path: str) -> bytes | None:
        try:
            return (self.root / path).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def checksums(self) -> list[tuple[str, str | None]]:
        """Of the files that were written here, as they are now."""
        return [(path, checksum(self.read(path))) for path in sorted({MANIFEST, *self._ours()})]

    def changes(self, files: Mapping[str, bytes]) -> Changes:
        """What `update` would do."""
        wanted = _with_manifest(files)
        return Changes(
            tuple(path for path in sorted(wanted) if self.read(path) != wanted[path]),
            tuple(
                path for path in sorted(self._ours() - wanted.keys()) if self.read(path) is not None
            ),
        )

    def update(self, files: Mapping[str, bytes]) -> Changes:
        """Makes the folder hold `files`. Nothing is replaced until all are written beside it."""
        wanted, changes, ours = _with_manifest(files), self.changes(files), self._ours()
        for path in changes.written:
            existing = self.read(path)
            if existing and path not in ours and MARKER.encode() not in existing[:200]:
                raise OpwrightError(
                    f"{self.root / path}: opwright did not write this file, and will not replace "
                    "it; move it, or generate into another folder"
                )
        staged: dict[str, Path] = {}
        try:
            for path in changes.written:
                target = self.root / path
                target.parent.mkdir(parents=True, exist_ok=True)
                staged[path] = target.with_name(f".{uuid.uuid4().hex}.tmp")
                staged[path].write_bytes(wanted[path])
            # Stale files go while the manifest still lists them, and it then lists new ones
            # before they appear: an interrupted run leaves nothing that the next cannot tidy.
            for path in changes.removed:
                self._remove(self.root / path)
            for path in sorted(staged, key=lambda path: path != MANIFEST):
                os.replace(staged[path], self.root / path)
                _remove_bytecode(self.root / path)
        finally:
            for temporary in staged.values():
                temporary.unlink(missing_ok=True)
        return changes

    def _ours(self) -> set[str]:
        header, *lines = os.fsdecode(self.read(MANIFEST) or b"").splitlines() or [""]
        inside = (PurePosixPath(line) for line in lines if line and header == _MANIFEST_HEADER)
        return {str(path) for path in inside if not path.is_absolute() and ".." not in path.parts}

    def _remove(self, file: Path) -> None:
        file.unlink()
        _remove_bytecode(file)
        for folder in (file.parent / "__pycache__", *file.parents):
            if self.root in folder.parents and folder.is_dir() and not any(folder.iterdir()):
                folder.rmdir()


def _remove_bytecode(file: Path) -> None:
    """It would outlive an edit of the same size within a second, or keep an emptied package."""
    for bytecode in file.parent.glob(f"__pycache__/{glob.escape(file.stem)}.*.pyc"):
        bytecode.unlink(missing_ok=True)


def _with_manifest(files: Mapping[str, bytes]) -> dict[str, bytes]:
    return {**files, MANIFEST: os.fsencode("\n".join([_MANIFEST_HEADER, *sorted(files), ""]))}
