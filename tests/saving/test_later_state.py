"""A default Saver holds the state that is made after it, and a restore reaches that state."""

import copy
import os
import tracemalloc

import numpy as np
import pytest
from in_process_cluster import InProcessCluster
from saving_helpers import Model, saved

import opwright as ow

both_modes = pytest.mark.parametrize("mode", ["eager", "graph"])
TABLE = np.arange(24, dtype="float32").reshape(6, 4)


class Late(Model):
    """Its Saver is older than its slots, its random state and its moving averages."""

    def __init__(self, mode="eager", parts=2, *, traced=False):
        super().__init__(mode)
        with self.tf:
            ow.set_random_seed(1)
            self.table = self.variable(TABLE, "table", parts)
            self.saver = ow.Saver()
        self.optimizer = ow.optimizers.Adam(0.1)
        self.average = ow.optimizers.ExponentialMovingAverage(0.5)
        self.step = ow.function(self.update) if traced else self.update
        self.ops = None

    def update(self):
        if self.session:
            loss = ow.random.dropout(self.table * self.table, 0.5)
        else:
            with self.env.record():
                loss = ow.random.dropout(self.table * self.table, 0.5)
        ops = [self.average.compute_for_variables(), self.optimizer.minimize(loss)]
        return ops if self.session else None

    def train(self, steps):
        with self.tf:
            for _ in range(steps):
                self.ops = self.ops or self.step()
                if self.session:
                    self.session.run(targets=self.ops)
        return self

    def save(self, path):
        return self.saver.save(self.session, path)

    def restore(self, prefix):
        self.saver.restore(self.session, prefix)
        return self

    def bits(self):
        found = {}
        for each in self.saver.variables:
            name = each.partition_info.full_name if each.partition_info else each.name
            found[name] = found.get(name, b"") + self.value(each).tobytes()
        return found


@pytest.mark.parametrize(("mode", "traced"), [("eager", False), ("eager", True), ("graph", False)])
def test_a_resumed_run_has_the_bits_of_one_that_never_stopped(mode, traced, tmp_path):
    prefix = Late(mode, traced=traced).train(3).save(tmp_path / "m")
    expected = Late(mode).train(5).bits()
    assert {"table/Adam/m", "random_state", "table/ExponentialMovingAverage"} < expected.keys()
    assert Late(mode, 3, traced=traced).restore(prefix).train(2).bits() == expected


@both_modes
def test_what_waits_survives_saves_that_replace_or_prune_its_checkpoint(mode, tmp_path):
    expected = Late(mode).train(5).bits()
    model = Late(mode).restore(Late(mode).train(3).save(tmp_path / "m"))
    for _ in range(2):
        prefix = model.save(tmp_path / "m")
    assert Late(mode).restore(prefix).train(2).bits() == expected
    for path in tmp_path.iterdir():
        path.unlink()
    assert model.train(2).bits() == expected


@pytest.mark.parametrize("axis", [0, 1])
def test_a_save_keeps_the_rest_of_a_slot_that_only_some_parts_have_made(axis, tmp_path):
    def slots_after(restore, parts, made, save):
        model, optimizer = Model(), ow.optimizers.AdaGrad(0.1)
        with model.tf:
            table, saver = list(model.variable(TABLE, "table", parts, axis)), ow.Saver()
            if restore:
                saver.restore(None, tmp_path / restore)
                optimizer.create_slots(table[made])
            else:
                optimizer.apply_gradients([(part.read(), part) for part in table])
            saver.save(None, tmp_path / save)
            return np.concatenate([slot.numpy() for slot in optimizer.state], axis)

    first = slots_after(None, 1, None, "first")
    slots_after("first", 3, slice(1, 2), "second")
    assert np.array_equal(slots_after("second", 2, slice(None), "third"), first)


@both_modes
def test_going_back_to_before_the_first_step_resets_what_it_made(mode, tmp_path):
    model = Late(mode)
    prefix = model.save(tmp_path / "m")
    assert model.train(2).restore(prefix).train(3).bits() == Late(mode).train(3).bits()


@both_modes
def test_a_checkpoint_must_have_what_is_older_than_the_saver(mode, tmp_path):
    prefix, model = saved(tmp_path / "m", table=TABLE), Late(mode).train(1)
    with model.tf, pytest.raises(ow.NotFoundError, match="random_state"):
        ow.Saver().restore(model.session, prefix)


def test_a_list_of_variables_reaches_nothing_later(tmp_path):
    model = Model()
    ow.Saver([model.variable(0.0)]).restore(None, saved(tmp_path / "m", w=1.0, later=2.0))
    assert float(model.variable(0.0, "later")) == 0


@both_modes
def test_a_later_variable_that_does_not_fit_is_refused_and_can_be_made_again(mode, tmp_path):
    model = Late(mode).restore(saved(tmp_path / "m", table=TABLE, head=np.ones(2, "float32")))
    with model.tf:
        with pytest.raises(ow.ShapeMismatchError, match="'head' in the checkpoint"):
            ow.get_variable("head", shape=[3])
        doubled = lambda get, name, **settings: get(name, **settings) * 2.0  # noqa: E731
        with ow.variable_scope(ow.VariableScope(), custom_getter=doubled):
            assert model.value(ow.get_variable("head", shape=[2])).tolist() == [2, 2]


def test_a_file_that_was_altered_meanwhile_is_refused(tmp_path):
    model = Late().restore(saved(tmp_path / "m", table=TABLE, z=np.ones(2, "float32")))
    (path,) = tmp_path.glob("*.safetensors")
    with path.open("r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(b"!")
    with pytest.raises(ow.InvalidArgumentError, match="checksum of 'z'"):
        model.variable(np.zeros(2, "float32"), "z")


def test_waiting_state_is_never_copied_and_its_file_is_closed_once_it_is_taken(tmp_path):
    big = np.ones(1 << 21, "float32")
    prefix, files = saved(tmp_path / "m", table=TABLE, big=big), len(os.listdir("/dev/fd"))
    tracemalloc.start()
    try:
        model = Late().restore(prefix)
        model.save(tmp_path / "again")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < big.nbytes / 2
    assert model.variable(np.zeros_like(big), "big").numpy().all()
    assert len(os.listdir("/dev/fd")) <= files


def test_a_dropped_variable_is_not_brought_back(tmp_path):
    model = Late().restore(saved(tmp_path / "m", table=TABLE, extra=np.float32(1)))
    model.variable(np.float32(0), "extra")
    assert b"extra" not in (tmp_path / f"{model.save(tmp_path / 'm')}.index").read_bytes()


def test_an_imported_saver_goes_on_covering_new_state(tmp_path):
    model = Late("graph")
    model.env.add_to_collection(ow.Keys.SAVERS, model.saver)
    ow.export_graph(model.env, tmp_path / "graph.json")
    with ow.Ops.create(ow.import_graph(tmp_path / "graph.json")) as tf:
        later = tf.variable(1.0)
    assert tf.scope.env.get_collection(ow.Keys.SAVERS)[0].variables[-1] is later


def test_a_variable_that_a_session_has_not_initialised_yet_is_left_out(tmp_path):
    model = Model("graph", auto_init=False)
    with model.tf:
        model.session.run(model.variable(1.0).initializer)
        saver, _ = ow.Saver(), model.variable(2.0, "later")
    saver.save(model.session, tmp_path / "m")
    assert b"later" not in (tmp_path / "m.index").read_bytes()


def test_a_copy_of_a_saver_covers_the_copies_of_its_variables(tmp_path):
    model = Model()
    with model.tf:
        w = model.variable(1.0)
        twin, listed, default = copy.deepcopy((w, ow.Saver([w]), ow.Saver()))
    listed.restore(None, saved(tmp_path / "m", w=5.0))
    assert (float(w), float(twin)) == (1, 5)
    default.save(None, tmp_path / "both")
    assert {each.name for each in default.variables} == {w.name, twin.name}


def test_shards_take_what_waits_unless_the_checkpoint_has_been_replaced(tmp_path):
    prefix, expected = Late("graph").train(3).save(tmp_path / "m"), Late("graph").train(5).bits()
    first, second = Late("graph", 3), Late("graph", 3)
    for model in (first, second):
        model.session = InProcessCluster(2).session(model.env)
        model.restore(prefix)
    assert first.train(2).bits() == expected
    second.save(tmp_path / "m")
    with pytest.raises(ow.FailedPreconditionError, match="replaced since it was restored"):
        second.train(1)
    assert Late("graph").restore(prefix).train(2).bits() == expected


def test_half_of_a_reshaped_slot_cannot_be_saved(tmp_path):
    prefix, model = saved(tmp_path / "m", t=TABLE, **{"t/AdaGrad/accumulator": TABLE}), Model()
    optimizer = ow.optimizers.AdaGrad()
    with model.tf:
        first, _ = model.variable(TABLE.reshape(4, 6), "t", 2)
        saver = ow.Saver(reshape=True)
    saver.restore(None, prefix)
    optimizer.create_slots([first])
    with pytest.raises(ow.ShapeMismatchError, match="make all its parts"):
        saver.save(None, prefix)


@both_modes
def test_an_entry_goes_on_waiting_when_its_variable_is_taken_back(mode, tmp_path):
    model = Late(mode).restore(saved(tmp_path / "m", table=TABLE, head=np.ones(2, "float32")))
    for path in tmp_path.iterdir():
        path.unlink()
    with model.tf:
        with pytest.raises(ow.ShapeMismatchError, match="must give a scalar"):
            ow.get_variable("head", shape=[2], regularizer=lambda w: w)
        assert model.value(ow.get_variable("head", shape=[2])).tolist() == [1, 1]
