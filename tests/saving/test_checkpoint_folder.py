"""The state file, pruning, and the tidying of orphans."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from saving_helpers import Model, restored, rewrite, saved

import opwright as ow
from opwright.runtime.state.saving import kept_checkpoints
from opwright.runtime.state.saving import saver as saver_module

ONE = np.float32(1)


def new_saver(**settings):
    return ow.Saver([Model().variable(ONE)], **settings)


def on_disk(folder):
    prefixes = sorted(path.stem for path in folder.glob("*.index"))
    data = sorted(path.name.partition(".ow-")[0] for path in folder.glob("*.ow-*"))
    assert data == prefixes
    return prefixes


def test_the_oldest_goes_and_saving_again_renews(tmp_path):
    saver = new_saver(max_to_keep=2)
    for step in (1, 2, 1, 3):
        saver.save(None, tmp_path / "m", step)
    assert on_disk(tmp_path) == ["m-1", "m-3"]
    assert kept_checkpoints(tmp_path) == [f"{tmp_path}/m-1", f"{tmp_path}/m-3"]
    assert saver.last_checkpoints == kept_checkpoints(tmp_path)


@pytest.mark.parametrize("limit", [0, None])
def test_no_limit(limit, tmp_path):
    saver = new_saver(max_to_keep=limit)
    for step in range(7):
        saver.save(None, tmp_path / "m", step)
    assert len(on_disk(tmp_path)) == 7


def test_one_stays_every_n_hours(tmp_path, monkeypatch):
    minutes = 0
    monkeypatch.setattr(saver_module, "time", lambda: minutes * 60)
    saver = new_saver(max_to_keep=1, keep_checkpoint_every_n_hours=2)
    for minutes in range(50, 400, 50):
        saver.save(None, tmp_path / "m", minutes)
    assert on_disk(tmp_path) == ["m-150", "m-300", "m-350"]


def test_a_new_saver_prunes_only_what_it_recovered(tmp_path):
    earlier = [saved(tmp_path / "old", step, w=ONE) for step in (1, 2, 3)]
    saver = new_saver(max_to_keep=2)
    saver.save(None, tmp_path / "m", 4)
    saver.recover_last_checkpoints([tmp_path / "gone", *earlier[1:]])
    saver.save(None, tmp_path / "m", 5)
    assert on_disk(tmp_path) == ["m-4", "m-5", "old-1"]


def test_each_folder_has_its_own_count(tmp_path):
    saver = new_saver(max_to_keep=1)
    for name in "ab":
        (tmp_path / name).mkdir()
        saver.save(None, tmp_path / name / "m")
    assert on_disk(tmp_path / "a") == on_disk(tmp_path / "b") == ["m"]


def test_latest_trusts_the_state_file_and_survives_a_move(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    assert ow.latest_checkpoint(old) is None
    old.mkdir()
    for step in (9, 1):
        saved(old / "m", step, w=np.float32(step))
    os.utime(old / "m-9.index", (2**32, 2**32))
    old.rename(new)
    assert restored(ow.latest_checkpoint(new), w=ONE) == {"w": 1}
    for pattern in ("m-1.*.safetensors", "m-1.index"):
        next(new.glob(pattern)).unlink()
        with pytest.raises(ow.NotFoundError, match="m-1"):
            ow.latest_checkpoint(new)


def test_the_state_file_cannot_name_another_folder(tmp_path):
    (tmp_path / "inner").mkdir()
    saved(tmp_path / "m", w=ONE)
    saved(tmp_path / "inner" / "m", w=ONE)
    rewrite(tmp_path / "inner" / "checkpoint", lambda state: state.update(latest="../m"))
    with pytest.raises(ow.InvalidArgumentError, match="not a prefix in its folder"):
        ow.latest_checkpoint(tmp_path / "inner")


def test_only_a_savers_own_unlisted_files_are_removed(tmp_path):
    saver = new_saver(max_to_keep=1)
    saver.save(None, tmp_path / "m", 1)
    shutil.copy(tmp_path / "m-1.index", tmp_path / "best.index")
    token = "ow-0123456789abcdef"
    others = ["m-1.safetensors", "m-1.notes", "tf.index", f"m-1.{token}.00000.safetensors.bak"]
    others += [f"other.{token}.00000.safetensors", "m-7.index"]
    others += [f"m-7.{token}.00000.safetensors", f"m-7.{token[:-1]}0.00000.safetensors"]
    orphan = f"m-0.{token}.00000.safetensors"
    for name in (*others, orphan):
        (tmp_path / name).write_text("mine")
    saver.save(None, tmp_path / "m", 2)
    left = set(os.listdir(tmp_path))
    assert set(others) <= left
    assert not {orphan, "m-1.index"} & left
    assert restored(tmp_path / "best", w=ONE) == {"w": 1}


def test_savers_that_share_a_prefix_take_turns(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: saved(tmp_path / "m", w=ONE), range(24)))
    assert on_disk(tmp_path) == ["m"]
    assert restored(tmp_path / "m", w=ONE) == {"w": 1}
