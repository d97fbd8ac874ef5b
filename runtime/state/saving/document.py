"""The JSON envelope of an index, a state file and an exported graph: checksum, format, version."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from reprlib import repr as brief
from typing import Any, ClassVar, Self

import numpy as np

from ...core import FailedPreconditionError, InvalidArgumentError, NotFoundError
from ...core.dtypes import dtype_name
from ..records import typed
from .files import storage_errors
from .foreign import foreign_format

_OPENING_SIZE = len('{"sha256": "",') + 64


@dataclass(frozen=True)
class Document:
    """A file whose members are a subclass's fields."""

    FORMAT: ClassVar[str]
    VERSION: ClassVar[int] = 1

    def encode(self) -> bytes:
        """JSON whose first member is the checksum of every byte after it."""
        body = {field.name: getattr(self, field.name) for field in fields(self)}
        members = {"format": self.FORMAT, "version": self.VERSION, **body}
        lines = (f"{_json(key)}: {_one_a_line(value)}" for key, value in members.items())
        rest = ("\n" + ",\n".join(lines) + "\n}\n").encode()
        return _opening(rest) + rest

    @classmethod
    def read(cls, path: Path) -> Self:
        if not os.path.isfile(path):
            raise NotFoundError(f"there is no {cls.FORMAT} at {str(path)!r}")
        with storage_errors(f"read {str(path)!r}"):
            return cls.decode(path.read_bytes(), path)

    @classmethod
    def decode(cls, data: bytes, path: Path) -> Self:
        try:
            document = json.loads(data)
        except (ValueError, RecursionError):
            refuse_foreign(path)
            raise damaged(path, "it is not complete JSON") from None
        if not isinstance(document, dict) or document.get("format") != cls.FORMAT:
            raise InvalidArgumentError(f"{str(path)!r} is not an {cls.FORMAT}")
        # Before the checksum, which a later version may compute in another way.
        version = document.get("version")
        if type(version) is int and version > cls.VERSION:
            raise FailedPreconditionError(
                f"{str(path)!r} is an {cls.FORMAT} of version {version}, but this opwright reads up"
                f" to version {cls.VERSION}; upgrade opwright"
            )
        if data[:_OPENING_SIZE] != _opening(data[_OPENING_SIZE:]):
            raise damaged(
                path, "its checksum, which covers spaces and line ends too, does not match"
            )
        if type(version) is not int or version < 1:
            raise damaged(path, f"its version is {brief(version)}")
        found = typed(document, cls, f"{str(path)!r} is damaged")
        for fault in found.faults():
            raise damaged(path, fault)
        return found

    def faults(self) -> Iterable[str]:
        """What is wrong with members that have the right types."""
        return ()


def refuse_foreign(path: Path) -> None:
    if what := foreign_format(path):
        raise InvalidArgumentError(
            f"{str(path)!r} is {what}, which opwright neither reads nor replaces"
        ) from None


def damaged(path: Path, reason: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"{str(path)!r} is damaged: {reason}")


def _opening(rest: bytes) -> bytes:
    return f'{{"sha256": "{hashlib.sha256(rest).hexdigest()}",'.encode()


def _one_a_line(value: Any) -> str:
    if isinstance(value, list) and value:
        return "[\n  " + ",\n  ".join(map(_json, value)) + "\n]"
    return _json(value)


def _plain(value: Any) -> object:
    return dtype_name(value) if isinstance(value, np.dtype) else vars(value)


_json = json.JSONEncoder(allow_nan=False, default=_plain).encode
