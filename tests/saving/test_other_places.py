"""File systems that lack a call, odd paths, other libraries' files, and tables of many parts."""

import cProfile
import errno
import fcntl
import os
import pickle
import pstats
import zipfile

import numpy as np
import pytest
import safetensors.numpy
from saving_helpers import Model, restored, saved

import opwright as ow
from opwright.runtime.state.saving.files import locked

ONE = np.float32(1)


def failing(code):
    def fail(*arguments, **keywords):
        raise OSError(code, os.strerror(code))

    return fail


@pytest.mark.parametrize("code", ["ENOSYS", "EPERM", "ENOTSUP", "ENOLCK", "EINVAL"])
def test_saves_and_exports_need_no_locks_modes_links_or_syncs(code, tmp_path, monkeypatch):
    for module, name in [(fcntl, "flock"), *((os, x) for x in ("chmod", "fsync", "link"))]:
        monkeypatch.setattr(module, name, failing(getattr(errno, code)))
    assert restored(saved(tmp_path / "m", w=ONE), w=ONE) == {"w": 1}
    model = Model("graph")
    model.variable(ONE)
    ow.export_graph(model.env, tmp_path / "graph.json")
    assert ow.import_graph(tmp_path / "graph.json").operation("w")


def test_a_sync_that_really_fails_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", failing(errno.EIO))
    with pytest.raises(ow.OpwrightError, match="Input/output error"):
        saved(tmp_path / "m", w=ONE)


def test_a_child_that_outlives_a_killed_save_does_not_hold_its_folder(tmp_path):
    (ready, say_ready), (end, say_end) = os.pipe(), os.pipe()
    if not (saver := os.fork()):
        with locked(tmp_path):
            if not os.fork():
                os.write(say_ready, b".")
                os.read(end, 1)
            os._exit(0)
    os.waitpid(saver, 0)
    os.read(ready, 1)
    folder = os.open(tmp_path, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    finally:
        os.write(say_end, b".")
        for descriptor in (folder, ready, say_ready, end, say_end):
            os.close(descriptor)


@pytest.mark.parametrize(
    "name", ["a b", "[x]*?", "v1.0.index", "m-1", "größe", ".m", "a\nb", "m" * 200]
)
def test_odd_names(name, tmp_path):
    (folder := tmp_path / name).mkdir()
    for step in (None, None, 1):
        prefix = saved(os.fsencode(folder / name), step, w=ONE)
    assert ow.latest_checkpoint(folder) == prefix and restored(prefix, w=ONE) == {"w": 1}
    assert len(os.listdir(folder)) == 5


def test_a_file_or_the_folder_of_a_checkpoint_is_no_prefix(tmp_path):
    prefix = saved(tmp_path / "m", w=ONE)
    for path in tmp_path.glob("m.*"):
        with pytest.raises(ow.NotFoundError, match=f"of the prefix '{prefix}'"):
            restored(path, w=ONE)
    with pytest.raises(ow.NotFoundError, match="latest_checkpoint"):
        restored(tmp_path, w=ONE)
    with pytest.raises(ow.InvalidArgumentError, match="a prefix, not a folder"):
        ow.latest_checkpoint(prefix)


def test_other_formats_are_named(tmp_path):
    np.savez(tmp_path / "a.npz", w=ONE)
    np.save(tmp_path / "a.npy", ONE)
    safetensors.numpy.save_file({"w": np.ones(1)}, tmp_path / "a.safetensors")
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({}))
    with zipfile.ZipFile(tmp_path / "a.pt", "w") as archive:
        archive.writestr("a/data.pkl", b"")
    formats = {"npz": "npz", "npy": "npy", "safetensors": "safet", "pkl": "pickle", "pt": "PyTorch"}
    for suffix, name in formats.items():
        with pytest.raises(ow.NotFoundError, match=f"it is a .*{name}"):
            restored(tmp_path / f"a.{suffix}", w=ONE)


def test_tensorflows_checkpoint_is_named_and_never_replaced(tmp_path):
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "m"\n')
    (tmp_path / "m.index").write_bytes(bytes(40) + bytes.fromhex("57fb808b247547db"))
    for call in (
        lambda: restored(tmp_path / "m", w=ONE),
        lambda: restored(tmp_path / "m.index", w=ONE),
        lambda: restored(tmp_path, w=ONE),
        lambda: ow.latest_checkpoint(tmp_path),
        lambda: saved(tmp_path / "other", w=ONE),
    ):
        with pytest.raises(ow.OpwrightError, match="TensorFlow checkpoint"):
            call()
    assert len(os.listdir(tmp_path)) == 2


@pytest.mark.parametrize("axis", [0, 1])
def test_the_work_is_linear_in_the_parts(axis, tmp_path):
    def calls(parts):
        old, new, table = Model(), Model(), np.zeros((parts, parts), "int8")
        with cProfile.Profile() as profile, new.tf:
            prefix = ow.Saver([old.variable(table, "t", parts, axis)]).save(None, tmp_path / "m")
            ow.Saver(allow_empty=True).restore(None, prefix)
            ow.Saver([new.variable(table, "t", parts // 2, axis)]).restore(None, prefix)
        return pstats.Stats(profile).total_calls

    calls(2)  # imports
    assert calls(200) < 11 * calls(20)
