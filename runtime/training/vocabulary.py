"""A table from strings to ids, filled from a text file."""

from __future__ import annotations

import os

import numpy as np

from ...ops import Ops
from ..collections import Keys, register_resource
from ..core import InvalidArgumentError, Op, Operand, StringLike, scope_of
from ..core.operand import build_operand
from ..host.vocabulary import read_keys


class VocabularyTable:
    """Gives the key on each line of a file its line number, counted from 0.

    An unknown key gets `default_value`, or with `num_oov_buckets` one of that many further ids.
    The file is read now, to count and check its keys. Each `Session` reads it again into a table
    of its own, which checkpoints leave out.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        default_value: int | None = None,
        num_oov_buckets: int = 0,
        name: str = "Vocabulary",
    ) -> None:
        if num_oov_buckets < 0 or (num_oov_buckets and default_value is not None):
            raise InvalidArgumentError(
                "a VocabularyTable takes a default_value or a positive num_oov_buckets,"
                f" but got {default_value} and {num_oov_buckets}"
            )
        path = os.path.abspath(path)
        key_count = len(read_keys(path))
        if not key_count:
            raise InvalidArgumentError(f"vocabulary file {path!r} has no keys")
        self._size = key_count + num_oov_buckets
        self._options = {"default_value": default_value, "num_oov_buckets": num_oov_buckets}

        scope = scope_of().with_sub_scope(name).with_control_dependencies(None)
        tf = Ops(scope.with_init_scope())
        filename = tf.with_name("filename").constant(path)
        rows = tf.lookup.index_vocabulary(tf.lookup.read_vocabulary(filename, key_count))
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
