"""Shards write and read the Saver's own format."""

from pathlib import Path

import numpy as np
import pytest
from cluster_models import Recommender, assert_same_state, state_of, trained
from in_process_cluster import InProcessCluster

import opwright as ow
from opwright.runtime.cluster import ProcessDiedError, shard

SIZES = [4, 6, 5, 3]


def session_of(model, shards):
    return InProcessCluster(shards).session(model.graph) if shards else ow.Session(model.graph)


def saver_of(model):
    with model.tf:
        return ow.Saver()


@pytest.mark.parametrize("shard_counts", [(3, 2, 0), (0, 4, 1)])
def test_training_goes_on_with_any_number_of_shards(shard_counts, tmp_path):
    for epochs, shards in enumerate(shard_counts, 1):
        model = Recommender(ow.optimizers.Adam(), parts=shards or 1)
        settings = {"cluster": InProcessCluster(shards) if shards else None, "epochs": epochs}
        result, state = trained(model, model.batches(SIZES), checkpoint_dir=tmp_path, **settings)
        assert len(list(tmp_path.glob(f"model-{result.step}.*.safetensors"))) == (shards or 1)
    model = Recommender(ow.optimizers.Adam())
    assert_same_state(state, trained(model, model.batches(SIZES), epochs=3)[1])


def test_a_restore_replaces_the_initializers_and_a_relative_path_works(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = Recommender()
    first, second = session_of(model, 3), session_of(model, 2)
    first.run(feeds=model.batches([9])[0], targets=model.step)
    assert saver_of(model).save(first, "model", write_graph=True) == "model"
    saver_of(model).restore(second, "model")
    assert_same_state(state_of(second), state_of(first))
    assert ow.import_graph("model").operation("model/table/part_2")


def test_damage_in_one_shards_file_changes_no_shard(tmp_path):
    model = Recommender()
    session, saver = session_of(model, 3), saver_of(model)
    prefix = saver.save(session, tmp_path / "model")
    session.run(feeds=model.batches([9])[0], targets=model.step)
    before, (last,) = state_of(session), tmp_path.glob("*.00002.safetensors")
    last.write_bytes(last.read_bytes()[:-1] + b"?")
    with pytest.raises(ow.OpwrightError, match="checksum"):
        saver.restore(session, prefix)
    with pytest.raises(ow.NotFoundError):
        saver.restore(session, tmp_path / "absent")
    assert_same_state(state_of(session), before)


def test_a_death_during_a_save_leaves_the_last_checkpoint_alone(tmp_path):
    model, cluster = Recommender(), InProcessCluster(3)
    session, saver = cluster.session(model.graph), saver_of(model)
    prefix, files = saver.save(session, tmp_path / "model", 1), set(tmp_path.iterdir())
    cluster.kill_at("shard 1", "save", 1)
    with pytest.raises(ProcessDiedError, match=r"^shard 1 died"):
        saver.save(session, tmp_path / "model", 2)
    assert ow.latest_checkpoint(tmp_path) == prefix and set(tmp_path.iterdir()) == files


def test_a_folder_that_is_not_shared_is_noticed(tmp_path, monkeypatch):
    def write_elsewhere(draft, number, parts, write=shard.write_shard):
        written = write(draft, number, parts)
        Path(draft.shard_path(number)).unlink()
        return written

    monkeypatch.setattr(shard, "write_shard", write_elsewhere)
    model = Recommender()
    with pytest.raises(ow.OpwrightError, match=r"shard 0 wrote .* must share that folder"):
        saver_of(model).save(session_of(model, 2), tmp_path / "model")
    assert list(tmp_path.iterdir()) == []


def test_a_restore_reaches_later_slots_and_widens_16_bit_state(cluster, tf, tmp_path):
    with ow.Ops.create(ow.EagerSession()):
        for name, value in {"w": [1, 2], "w/AdaGrad/accumulator": [3, 4]}.items():
            ow.get_variable(name, dtype="float16", initializer=ow.initializers.Constant(value))
        saved = ow.Saver().save(None, tmp_path / "model")
    weights = ow.get_variable("w", shape=[2], dtype="float16")
    with cluster.session(tf.scope.env) as session:
        ow.Saver().restore(session, saved)
        ow.optimizers.AdaGrad(0.1).create_slots([weights])
        slot = session.run(tf.scope.env.get_collection(ow.Keys.GLOBAL_VARIABLES)[-1])
    assert (slot.dtype, slot.tolist()) == (np.float32, [3, 4])
