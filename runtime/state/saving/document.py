"""The JSON envelope of an index, a state file and an exported graph: checksum, format, version."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from reprlib import repr as brief
from typing import Any, NamedTuple

from ...core import FailedPreconditionError, InvalidArgumentError, NotFoundError
from .files import storage_errors
from .foreign import foreign_format

_OPENING_SIZE = len('{"sha256": "",') + 64


class Format(NamedTuple):
    """A kind of document. For `schema`, see `check`."""

    name: str
    version: int
    schema: Mapping[Any, Any]

    def encode(self, body: Mapping[str, Any]) -> bytes:
        """JSON whose first member is the checksum of every byte after it."""
        members = {"format": self.name, "version": self.version, **body}
        lines = (f"{_json(key)}: {_one_a_line(value)}" for key, value in members.items())
        rest = ("\n" + ",\n".join(lines) + "\n}\n").encode()
        return _opening(rest) + rest

    def read(self, path: Path) -> dict[str, Any]:
        if not os.path.isfile(path):
            raise NotFoundError(f"there is no {self.name} at {str(path)!r}")
        with storage_errors(f"read {str(path)!r}"):
            return self.decode(path.read_bytes(), path)

    def decode(self, data: bytes, path: Path) -> dict[str, Any]:
        try:
            document = json.loads(data)
        except (ValueError, RecursionError):
            refuse_foreign(path)
            raise damaged(path, "it is not complete JSON") from None
        if not isinstance(document, dict) or document.get("format") != self.name:
            raise InvalidArgumentError(f"{str(path)!r} is not an {self.name}")
        # Before the checksum, which a later version may compute in another way.
        version = document.get("version")
        if type(version) is int and version > self.version:
            raise FailedPreconditionError(
                f"{str(path)!r} is an {self.name} of version {version}, but this opwright reads up"
                f" to version {self.version}; upgrade opwright"
            )
        if data[:_OPENING_SIZE] != _opening(data[_OPENING_SIZE:]):
            raise damaged(path, "its checksum does not match")
        if type(version) is not int or version < 1:
            raise damaged(path, f"its version is {brief(version)}")
        check(document, self.schema, f"{str(path)!r} is damaged: $")
        return document


def refuse_foreign(path: Path) -> None:
    if what := foreign_format(path):
        raise InvalidArgumentError(
            f"{str(path)!r} is {what}, which opwright neither reads nor replaces"
        ) from None


def damaged(path: Path, reason: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"{str(path)!r} is damaged: {reason}")


def check(value: Any, schema: Any, where: str) -> None:
    """Refuse parsed JSON that does not fit `schema`.

    A schema is a type, a tuple of types, `object` for anything, `[item]`, `{str: item}` for any
    keys, or `{"key": item, ...}` for at least those.
    """
    if schema is object:
        return
    expected = type(schema) if isinstance(schema, list | dict) else schema
    kinds = expected if isinstance(expected, tuple) else (expected,)
    if type(value) not in kinds:
        names = " or ".join(kind.__name__ for kind in kinds)
        raise InvalidArgumentError(f"{where} must be of type {names}, but is {brief(value)}")
    if isinstance(schema, list):
        for position, item in enumerate(value):
            check(item, schema[0], f"{where}[{position}]")
    elif isinstance(schema, dict):
        for key, inner in (dict.fromkeys(value, schema[str]) if str in schema else schema).items():
            if key not in value:
                raise InvalidArgumentError(f"{where} lacks {key!r}")
            check(value[key], inner, f"{where}.{key}")


def _opening(rest: bytes) -> bytes:
    return f'{{"sha256": "{hashlib.sha256(rest).hexdigest()}",'.encode()


def _one_a_line(value: Any) -> str:
    if isinstance(value, list) and value:
        return "[\n  " + ",\n  ".join(map(_json, value)) + "\n]"
    return _json(value)


def _json(value: Any) -> str:
    return json.dumps(value, allow_nan=False)
