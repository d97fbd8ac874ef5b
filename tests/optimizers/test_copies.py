"""Optimizers, schedules and moving averages are pickled and copied with their state."""

import copy
import gc
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright as ow

opt = ow.optimizers


def add_sign():
    return opt.from_op(ow.ops.train.ApplyAddSign, alpha=1, sign_decay=1, beta=0.9)


class Subclass(add_sign()):
    pass


CLASSES = [each for each in map(vars(opt).get, opt.__all__) if hasattr(each, "rule")]
for_both_ways = pytest.mark.parametrize(
    "twin_of", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["copy", "pickle"]
)


@for_both_ways
@pytest.mark.parametrize(
    ("cls", "settings"),
    [(cls, {}) for cls in (*CLASSES, add_sign(), Subclass)] + [(opt.RMSProp, {"centered": True})],
)
def test_a_twin_goes_on_as_the_original_does(twin_of, cls, settings):
    def step(w, count, optimizer, average):
        optimizer.apply_gradients([(w * w, w)], iteration=count)
        average.compute_for_variables([w])
        return w.numpy(), average.average(w).numpy()

    with ow.Ops.create(ow.EagerSession()) as tf:
        optimizer = cls(0.1, decay=opt.WarmUpLinearSchedule(3) >> opt.CosineDecay(9), **settings)
        held = tf.variable(np.eye(2)), tf.variable(0), optimizer, opt.ExponentialMovingAverage(0.5)
        step(*held)
        twin = twin_of(held)
        assert type(twin[2]) is cls
        assert_array_equal([step(*twin) for _ in range(2)], [step(*held) for _ in range(2)])


def test_a_class_from_an_op_is_made_again_where_it_does_not_exist(eager):
    pickled = pickle.dumps(add_sign()(0.5))
    gc.collect()
    w = eager.tf.variable([1.0])
    pickle.loads(pickled).apply_gradients([(np.ones(1), w)])
    assert float(w) == 0
