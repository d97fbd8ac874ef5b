"""A folder of checkpoints: its state file, and the removal of files that no index needs."""

from __future__ import annotations

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...core import InvalidArgumentError, NotFoundError, OpwrightError
from .document import Document
from .files import DRAFTED, PathLike, as_path, is_plain_name, sync
from .foreign import foreign_format
from .index import INDEX_SUFFIX, index_path, read_index

STATE_FILE = "checkpoint"


@dataclass(frozen=True)
class State(Document):
    FORMAT = "opwright checkpoint state"

    latest: str
    kept: list[str]

    def faults(self) -> Iterable[str]:
        names = (name for name in (*self.kept, self.latest) if not is_plain_name(name))
        return (f"{name!r} is not a prefix in its folder" for name in names)


def latest_checkpoint(directory: PathLike) -> str | None:
    """The prefix that the state file names as the newest, or None if there is no state file."""
    kept = kept_checkpoints(directory)
    if not kept:
        return None
    prefix = Path(kept[-1])
    for file in read_index(prefix).files:
        if not os.path.isfile(prefix.parent / file.name):
            raise NotFoundError(f"the checkpoint {kept[-1]!r} lacks its file {file.name!r}")
    return kept[-1]


def kept_checkpoints(directory: PathLike) -> list[str]:
    """The prefixes in the state file, the newest last, for `Saver.recover_last_checkpoints`."""
    folder = as_path(directory, "the directory")
    if not os.path.isdir(folder) and any(map(os.path.isfile, (folder, index_path(folder)))):
        what = foreign_format(folder) or "a file or a prefix"
        raise InvalidArgumentError(f"{str(folder)!r} is {what}, not a folder of checkpoints")
    path = folder / STATE_FILE
    if not os.path.exists(path):
        return []
    state = State.read(path)
    older = (name for name in state.kept if name != state.latest)
    return [str(folder / name) for name in (*older, state.latest)]


def tidy(folder: Path, series: Collection[str]) -> None:
    """Remove what saves under the names in `series`, with any step, wrote and no index lists.

    Other names are left alone: another process may be writing them. What cannot be removed
    waits for the next call.
    """
    is_ours = re.compile(f"({'|'.join(map(re.escape, series))})(-[0-9]+)?").fullmatch
    with suppress(OSError):
        orphans = [found for found in _orphans(folder) if is_ours(found["prefix"])]
        if orphans:
            sync(folder)  # a power cut must not bring back an index that lists them
        for found in orphans:
            if found["part"] == "tmp":
                shutil.rmtree(folder / found[0], ignore_errors=True)
            else:
                with suppress(OSError):
                    os.unlink(folder / found[0])


def _orphans(folder: Path) -> list[re.Match[str]]:
    names = os.listdir(folder)
    drafted = list(filter(None, map(DRAFTED.fullmatch, names)))
    tokens: defaultdict[str, set[str]] = defaultdict(set)
    for found in drafted:
        tokens[found["prefix"]].add(found["token"])
    spared, listed = set(), set()
    for prefix in (
        name.removesuffix(INDEX_SUFFIX) for name in names if name.endswith(INDEX_SUFFIX)
    ):
        # The usual case needs no reading. An index without files of its own is a renamed one.
        if len(tokens[prefix]) == 1:
            spared.add(prefix)
            continue
        try:
            listed |= {file.name for file in read_index(folder / prefix).files}
        except OpwrightError:
            spared.add(prefix)
    return [
        found
        for found in drafted
        if found["part"] == "tmp" or not (found["prefix"] in spared or found[0] in listed)
    ]
