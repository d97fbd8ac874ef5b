"""Says what a path is, when it is not what was asked for."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from .files import DRAFTED

_TENSORFLOW = "a file of a TensorFlow checkpoint"
_TABLE_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")  # ends TensorFlow's index
_OPENINGS = {
    b"model_checkpoint_path:": _TENSORFLOW,
    b"\x93NUMPY": "a NumPy .npy file",
    b"\x89HDF": "an HDF5 file, as Keras writes",
    b"\x80": "a pickle, as older PyTorch writes",
}
_ZIP_MEMBERS = {
    b"data.pkl": "a PyTorch checkpoint",
    b".npy": "a NumPy .npz file",
    b"metadata.json": "a Keras model",
}


def foreign_format(path: Path) -> str | None:
    """What another library's file is, by its first and last bytes or else by its name."""
    if not os.path.isfile(path):
        return None
    with suppress(OSError), path.open("rb") as file:
        head = file.read(512)
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(_TABLE_MAGIC)))
        if file.read() == _TABLE_MAGIC or path.suffix.startswith(".data-0"):
            return _TENSORFLOW
        if path.suffix in (".pb", ".pbtxt", ".meta") and not head.startswith(b"{"):
            return "a TensorFlow graph"
        if head[4:10] == b'\0\0\0\0{"':
            return "a safetensors file"
        if head.startswith(b"PK"):
            return next((what for name, what in _ZIP_MEMBERS.items() if name in head), None)
        return next((what for start, what in _OPENINGS.items() if head.startswith(start)), None)
    return None


def why_no_prefix(path: Path) -> str | None:
    """Why a path that has no index beside it may have been given as a checkpoint's prefix."""
    if os.path.isfile(path / "saved_model.pb"):
        return "it is a TensorFlow SavedModel, which opwright does not read"
    if os.path.isdir(path):
        if what := foreign_format(path / "checkpoint"):
            return f"it is a folder that has {what}, which opwright does not read"
        return "it is a folder, whose newest prefix ow.latest_checkpoint(folder) gives"
    is_index = path.suffix == ".index" and os.path.isfile(path)
    if found := DRAFTED.fullmatch(path.name):
        return f"it is one of the files of the prefix {str(path.parent / found['prefix'])!r}"
    if what := foreign_format(path):
        return f"it is {what}, which opwright does not read"
    return f"it is the index of the prefix {str(path.with_suffix(''))!r}" if is_index else None
