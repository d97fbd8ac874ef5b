"""Event files for TensorBoard, written with its own records and messages."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, SupportsFloat

import numpy as np

from ..core import FailedPreconditionError, Operand
from ..core.dtypes import Array
from ..host.summaries import parse_summary
from ..saving.files import storage_errors


class SummaryWriter:
    """Writes a new event file in `directory`. TensorBoard can read each summary at once."""

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        try:
            # Not its EventFileWriter, which imports TensorFlow wherever that is installed.
            from tensorboard.compat.proto import event_pb2
            from tensorboard.summary.writer.record_writer import RecordWriter
        except ImportError as error:
            raise FailedPreconditionError(
                "writing summaries needs TensorBoard: pip install 'opwright[tensorboard]'"
            ) from error
        self._messages = event_pb2
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)  # the files are read in name order
        name = f"events.out.tfevents.{seconds:010}.{nanoseconds:09}.{os.getpid()}"
        with storage_errors(f"write summaries in {str(directory)!r}"):
            Path(directory).mkdir(parents=True, exist_ok=True)
            self._records = RecordWriter(Path(directory, name).open("xb"))  # noqa: SIM115
        self._write(file_version="brain.Event:2")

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
        event = self._messages.Event(wall_time=time.time(), **fields)
        self._records.write(event.SerializeToString())
        self._records.flush()
