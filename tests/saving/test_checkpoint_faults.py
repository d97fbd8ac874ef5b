"""Kills, full disks and damaged files."""

import errno
import itertools
import json
import os
import resource
import shutil
import signal
import sys
import traceback
from pathlib import Path

import numpy as np
import pytest
from saving_helpers import Model, mutants, restored, rewrite, saved, sign

import opwright as ow
from opwright.runtime.state.saving import kept_checkpoints

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

FILE_EVENTS = {"open", "os.mkdir", "os.chmod", "os.rename", "os.remove", "os.rmdir"}
OLD, NEW = np.full(4096, 1.0), np.full(4096, 2.0)
UNTOUCHED, REFUSED, SURVIVED = 0, 3, 4


def in_child(function):
    """The exit code of a fork that calls `function`."""
    child = os.fork()
    if not child:
        try:
            os._exit(function())
        except ow.OpwrightError as error:
            os._exit(REFUSED if getattr(error, "errno", 0) in (errno.ENOSPC, errno.EFBIG) else 1)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def new_saver(value, folder):
    """Two shards, and a graph."""
    model = Model("graph")
    variables = [model.tf.with_device(name).variable(value, name=name) for name in "ab"]
    model.session.initialize()
    saver = ow.Saver(variables, sharded=True, max_to_keep=1)
    saver.recover_last_checkpoints(kept_checkpoints(folder))
    return lambda step: saver.save(model.session, folder / "m", step, write_graph=True)


def latest_value(folder):
    prefix = ow.latest_checkpoint(folder)
    values = restored(prefix, a=OLD, b=OLD)
    assert ow.import_graph(prefix).operation("b")
    (value,) = {*values["a"], *values["b"]}
    return value


@pytest.mark.parametrize("step", [1, 2], ids=["same prefix", "new prefix"])
@pytest.mark.parametrize("fault", ["kill", "fail once", "fail from then on"])
def test_a_fault_at_any_step_leaves_a_whole_checkpoint(fault, step, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: sys.audit("open"))  # a step too, but a quick one
    outcomes = []

    def attempt():
        calls = itertools.count()

        def hook(event, _):
            if event in FILE_EVENTS and (call := next(calls)) >= position:
                if fault == "kill":
                    os.kill(os.getpid(), signal.SIGKILL)
                if call == position or fault == "fail from then on":
                    raise OSError(errno.ENOSPC, "No space left on device")

        sys.addaudithook(hook)
        save(step)
        return SURVIVED if next(calls) > position else UNTOUCHED

    for position in itertools.count():
        folder = tmp_path / str(position)
        folder.mkdir()
        new_saver(OLD, folder)(1)
        save = new_saver(NEW, folder)
        code = in_child(attempt)
        outcomes.append(latest_value(folder))
        if code == UNTOUCHED:
            break
        assert code in ([-signal.SIGKILL] if fault == "kill" else [REFUSED, SURVIVED])
        assert code != SURVIVED or outcomes[-1] == 2
        new_saver(NEW, folder)(3)
        assert len(list(folder.glob("*.ow-*"))) == 3 * len(list(folder.glob("*.index")))
    assert outcomes.count(1) > 15
    assert outcomes.count(2) > 5


@pytest.mark.parametrize("kills", [False, True])
@pytest.mark.parametrize("limit", [0, 100, 20_000])
def test_a_file_that_the_system_cuts_short(limit, kills, tmp_path):
    saved(tmp_path / "m", w=OLD)
    before = set(os.listdir(tmp_path))

    def attempt():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if kills else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        saved(tmp_path / "m", w=NEW)
        return UNTOUCHED

    assert in_child(attempt) == (-signal.SIGXFSZ if kills else REFUSED)
    assert restored(ow.latest_checkpoint(tmp_path), w=OLD) == {"w": OLD.tolist()}
    assert kills or set(os.listdir(tmp_path)) == before
    saved(tmp_path / "m", w=NEW)
    assert len(os.listdir(tmp_path)) == len(before)


def test_each_file_is_on_the_disk_before_the_next_names_it(tmp_path, monkeypatch):
    saved(tmp_path / "m", w=OLD)
    events, replace, unlink = [], os.replace, os.unlink

    def logged(label, function):
        return lambda *paths: (events.append(label + Path(paths[-1]).suffix), function(*paths))

    def fsync(descriptor):
        is_folder = os.path.samestat(os.fstat(descriptor), tmp_path.stat())
        events.append("folder" if is_folder else "file")

    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.setattr(os, "replace", logged("rename", replace))
    monkeypatch.setattr(os, "unlink", logged("remove", unlink))
    saved(tmp_path / "m", w=NEW)
    assert events == [
        *("file", "rename.safetensors", "folder"),
        *("file", "rename.index", "folder"),
        *("file", "rename", "folder"),
        *("folder", "remove.safetensors"),
    ]


@pytest.fixture
def small(tmp_path):
    """A checkpoint's prefix, and a restore of one of its two tensors that must be refused."""
    prefix = saved(tmp_path / "m", a=np.ones(3), b=np.ones((2, 1), "int8"))
    variable = Model().variable(np.zeros(3), "a")

    def refused(error=ow.OpwrightError, match=None):
        with pytest.raises(error, match=match):
            ow.Saver([variable]).restore(None, prefix)
        assert not variable.numpy().any()

    return prefix, refused


@pytest.mark.parametrize("pattern", ["*.index", "*.safetensors"])
def test_any_changed_byte_or_length_is_refused(pattern, small, tmp_path):
    _, refused = small
    (path,) = tmp_path.glob(pattern)
    data = path.read_bytes()
    for k in range(0, len(data), 1 + len(data) // 300):
        for damaged in (data[:k], data[:k] + bytes([data[k] ^ 1]) + data[k + 1 :]):
            path.write_bytes(damaged)
            refused()
    path.write_bytes(data + b" ")
    refused(ow.InvalidArgumentError, "damaged")
    path.unlink()
    refused(ow.NotFoundError)


def test_a_wrong_index_with_a_right_checksum_never_gives_wrong_values(small):
    prefix, _ = small
    path = Path(f"{prefix}.index")
    document, refusals = json.loads(path.read_text()), 0
    for _ in mutants(document, [None, True, -1, 0, 10**30, 1.5, "", "string", "b", [], [9], {}]):
        sign(path, document)
        try:
            assert restored(prefix, a=np.ones(3)) == {"a": [1, 1, 1]}
        except ow.OpwrightError:
            refusals += 1
    assert refusals > 300


def test_overlapping_slices_cannot_hide_a_gap(tmp_path):
    prefix = ow.Saver([Model().variable(OLD, "w", 2)]).save(None, tmp_path / "m")
    rewrite(f"{prefix}.index", lambda index: index["slices"][1].update(offsets=[5]))
    with pytest.raises(ow.InvalidArgumentError, match="overlap"):
        restored(prefix, w=OLD)


@pytest.mark.parametrize("name", ["../{folder}/data", "{path}/data", "sub/data"])
def test_an_index_cannot_name_a_file_outside_its_folder(name, small, tmp_path):
    prefix, refused = small
    (tmp_path / "sub").mkdir()
    name = name.format(folder=tmp_path.name, path=tmp_path)
    (path,) = tmp_path.glob("*.safetensors")
    shutil.copy(path, tmp_path / name)
    index = Path(f"{prefix}.index")
    sign(index, json.loads(index.read_text().replace(path.name, name)))
    refused(ow.InvalidArgumentError, "not the name of a file in its folder")


def test_a_newer_version_is_refused_as_such(small, tmp_path):
    prefix, refused = small
    for path in (f"{prefix}.index", tmp_path / "checkpoint"):
        rewrite(path, lambda document: document.update(version=2, slices=None, kept=None))
    refused(ow.FailedPreconditionError, "version 2.*up to version 1")
    with pytest.raises(ow.FailedPreconditionError, match="upgrade"):
        ow.latest_checkpoint(tmp_path)


@pytest.mark.parametrize(
    ("member", "message"),
    [
        ({"start": "8"}, r"Expected `int`, got `str` - at `\$.slices\[1\].start`"),
        ({"shape": [True]}, r"got `bool` - at `\$.slices\[1\].shape\[0\]`"),
        ({"dtype": "float7"}, r"float7.* at `\$.slices\[1\].dtype`"),
        ({"dtype": ["int8"]}, r"name of a dtype - at `\$.slices\[1\].dtype`"),
        ({"\ud800": 1}, "surrogates"),
    ],
)
def test_a_member_of_the_wrong_type_is_named(member, message, small):
    prefix, refused = small
    rewrite(f"{prefix}.index", lambda index: index["slices"][1].update(member))
    refused(ow.InvalidArgumentError, rf"m\.index' is damaged: .*{message}")
