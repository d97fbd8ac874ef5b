"""A table from strings to ids, filled from a text file."""

from __future__ import annotations

import os
import re
import unicodedata
import warnings
from typing import Any, Self

import numpy as np

from ....opdefs.lookup.vocabulary import digest_of, keys_of, read_text
from ....ops import Ops
from ...core import InvalidArgumentError, Op, Operand, StringLike, scope_of
from ...core.operand import build_operand
from ...state.collections import Keys, register_resource
from ...state.saving.assets import ASSETS, Asset
from ...state.saving.files import as_path

_LONE_CR = re.compile("\r(?!\n)")
# Joiners and selectors belong to the spelling of Persian and Indic words, and of emoji.
_SPELLING = re.compile("(?<=[^\0-\x7f])([\u200c\u200d](?=[^\0-\x7f])|[\ufe0e\ufe0f])")
_BLANK_LETTERS = re.compile("[\u034f\u115f\u1160\u2800\u3164\ufe00-\ufe0f\uffa0]")


class VocabularyTable:
    """Gives the key on each line of a file its line number, counted from 0.

    An unknown key gets `default_value`, or with `num_oov_buckets` one of that many further ids.
    The file is read now, to count and check its keys. Each `Session` reads it again into a table
    of its own. Graphs and checkpoints keep only a digest, by which they refuse a changed file.

    Keys are taken exactly, with a warning if one is not what it looks like. `verbatim` says that
    this is meant, as in a tokenizer's vocabulary.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        default_value: int | None = None,
        num_oov_buckets: int = 0,
        verbatim: bool = False,
        name: str = "Vocabulary",
    ) -> None:
        if num_oov_buckets < 0 or (num_oov_buckets and default_value is not None):
            raise InvalidArgumentError(
                "a VocabularyTable takes a default_value or a positive num_oov_buckets,"
                f" but got {default_value} and {num_oov_buckets}"
            )
        path = os.path.abspath(as_path(path, "a vocabulary file"))
        keys = _checked_keys(path, verbatim)
        key_count, self._digest = len(keys), digest_of(keys)
        self._path, self._settings = path, {"verbatim": verbatim, "name": name}
        self._size = key_count + num_oov_buckets
        self._options = {"default_value": default_value, "num_oov_buckets": num_oov_buckets}

        scope = scope_of().with_sub_scope(name).with_control_dependencies(None)
        asset = Asset(scope.prefix.removesuffix("/"), path, self._digest)
        scope.env.add_to_collection(ASSETS, asset.encode())
        tf = Ops(scope.with_init_scope())
        filename = tf.with_name("filename").constant(path)
        read = tf.lookup.read_vocabulary(
            filename, key_count, digest=self._digest, verbatim=verbatim
        )
        rows = tf.lookup.index_vocabulary(read)
        # A bare handle, since a variable would join the collections of variables.
        self._handle = build_operand(
            tf.scope.with_name("table"), "VarHandleOp", dtype=rows.dtype, shape=rows.shape
        )
        self._initializer = tf.assign_variable_op(self._handle, rows)
        if scope.env.is_graph:  # an eager table is full already, and goes when it is dropped
            is_initialized = build_operand(scope, "VarIsInitializedOp", self._handle)
            register_resource(self._handle, self._initializer, is_initialized, shared=False)
            scope.env.add_to_collection(Keys.TABLE_INITIALIZERS, self._initializer)
            scope.env.add_to_collection(Keys.ASSET_FILEPATHS, filename)

    @property
    def size(self) -> int:
        """How many ids there are, the buckets included."""
        return self._size

    @property
    def initializer(self) -> Op:
        """The op that reads the file. An eager one has run already."""
        return self._initializer

    def lookup(self, keys: StringLike) -> Operand[np.int64]:
        """The id of each key, in the shape of `keys`."""
        scope = self._handle.env.current_scope
        return build_operand(scope, "LookupVocabulary", self._handle, keys, **self._options)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it never changes

    def __reduce__(self) -> tuple[Any, ...]:
        return _read_again, (self._path, self._digest, self._options | self._settings)


def _read_again(path: str, digest: str, settings: dict[str, Any]) -> VocabularyTable:
    if digest_of(keys_of(read_text(path), path, verbatim=settings["verbatim"])) != digest:
        raise InvalidArgumentError(f"vocabulary file {path!r} has changed since it was pickled")
    return VocabularyTable(path, **settings)


def _checked_keys(path: str, verbatim: bool) -> list[str]:
    text, where = read_text(path), f"vocabulary file {path!r}"
    if not verbatim and "\n" in text and (found := _LONE_CR.search(text)):
        line = text.count("\n", 0, found.start()) + 1
        raise InvalidArgumentError(
            f"{where}: line {line} has a carriage return, which some programs take for the end of"
            " a line; remove it, or give verbatim=True if it is part of a key"
        )
    keys = keys_of(text, path, verbatim=verbatim)
    if not keys:
        raise InvalidArgumentError(f"{where} has no keys")
    if not verbatim and (odd := [k for k, key in enumerate(keys) if _is_deceptive(key)]):
        shown = ", ".join(f"{keys[k]!a} on line {k + 1}" for k in odd[:3])
        warnings.warn(
            f"{where}: {len(odd)} of its keys have characters that do not show, and only match"
            f" text that has them too: {shown}. Remove those, or give verbatim=True",
            stacklevel=3,
        )
    return keys


def _is_deceptive(key: str) -> bool:
    """Whether someone who types what they see would get another string."""
    if key != key.strip() or "  " in key:
        return True
    if key.isascii():
        return not key.replace("\t", "").isprintable()
    if not unicodedata.is_normalized("NFC", key):
        return True
    letters = _SPELLING.sub("", key).replace("\t", "")
    return not letters.isprintable() or _BLANK_LETTERS.search(letters) is not None
