"""Event files for TensorBoard, written with its own records and messages."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Self, SupportsFloat

import numpy as np

from ....opdefs.summary.summaries import parse_summary
from ...core import FailedPreconditionError, Operand
from ...core.dtypes import Array
from ...state.saving.files import as_path, storage_errors

_PREFIX = "events.out.tfevents."


def tensorboard_parts() -> tuple[Any, Any]:
    """Its messages, and its writer of records."""
    try:
        # Not its EventFileWriter, which imports TensorFlow wherever that is installed.
        from tensorboard.compat.proto import event_pb2
        from tensorboard.summary.writer.record_writer import RecordWriter
    except ImportError as error:
        raise FailedPreconditionError(
            "writing summaries needs TensorBoard: pip install 'opwright[tensorboard]'"
        ) from error
    return event_pb2, RecordWriter


class SummaryWriter:
    """Writes a new event file in `directory`. TensorBoard can read each summary at once."""

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self._messages, self._record_writer = tensorboard_parts()
        self._folder = as_path(directory, "SummaryWriter: directory").absolute()
        with self._errors():
            self._begin_file()

    def add_summary(self, summary: Operand[Any] | Array | str, step: int) -> None:
        """Write the value of a summary op: an eager one, or what `Session.run` gave."""
        array = np.asarray(summary)
        self.add_scalars(parse_summary(array.item() if array.size == 1 else array), step)

    def add_scalars(self, scalars: Mapping[str, SupportsFloat], step: int) -> None:
        values = [{"tag": tag, "simple_value": float(value)} for tag, value in scalars.items()]
        self._write(step=int(step), summary={"value": values})

    def discard_from(self, step: int) -> None:
        """Make TensorBoard drop what an earlier run wrote from `step` on, as that run was lost."""
        self._write(step=int(step), session_log={"status": self._messages.SessionLog.START})

    def close(self) -> None:
        self._records.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _write(self, **fields: object) -> None:
        if self._records.closed:
            raise FailedPreconditionError("this SummaryWriter is closed")
        with self._errors():
            # TensorBoard reads a folder's files in name order, and never goes back to one.
            if not self._known.issuperset(self._event_files()):
                self._records.close()
                self._begin_file()
            self._append(**fields)

    def _begin_file(self) -> None:
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        path = self._folder / f"{_PREFIX}{seconds:010}.{nanoseconds:09}.{os.getpid()}"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._known = {*self._event_files(), path}
        self._records = self._record_writer(path.open("xb"))
        self._append(file_version="brain.Event:2")

    def _event_files(self) -> Iterable[Path]:
        return self._folder.glob(f"{_PREFIX}*")

    def _append(self, **fields: object) -> None:
        event = self._messages.Event(wall_time=time.time(), **fields)
        self._records.write(event.SerializeToString())
        self._records.flush()

    def _errors(self) -> AbstractContextManager[None]:
        return storage_errors(f"write summaries in {str(self._folder)!r}")
