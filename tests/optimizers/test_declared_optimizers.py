"""Optimizers made from a user's own update ops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opwright as ow

opt = ow.optimizers
SPEC = """
- op: Nudge
  summary: Step against a decaying sum of gradients, over the largest that each row has had.
  attrs: {T: [float64]}
  inputs:
    w: ref T[..., n]
    total: ref T[..., n]
    peak: ref T[...]
    g: T[..., n]
    lr: T[]
    keep: T[]
  options:
    uphill: {type: bool, default: false}
  variants:
    Nudge: {form: plain}
    Poke: {form: resource_sparse, rename: {g: rows, keep: share}}
  kernel: |
    total = keep * total + g
    peak = max(peak, amax(abs(g)))
    w -= (-lr if uphill else lr) * total / peak
- op: ApplyCounted
  summary: Step by less and less.
  attrs: {T: [float64]}
  inputs: {w: ref T, g: T, b: "T[]", b_power: "T[]", t: "int64[]"}
  kernel: w -= b_power / t * g + b
- op: TwoGradients
  summary: Not a rule.
  inputs: {w: ref float32, a: float32, b: float32}
"""
ROWS = (np.array([[1.0, 0.0], [3.0, -2.0]]), np.array([1, 1]))


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    path = tmp_path_factory.mktemp("rules") / "rules.yaml"
    path.write_text(SPEC)
    return ow.load(path)


@pytest.mark.parametrize(("form", "keep"), [("Nudge", "keep"), ("Poke", "share")])
def test_any_form_declares_the_dense_and_the_sparse_step(mode, pack, form, keep):
    cls = opt.from_op(getattr(pack, form), initial={"peak": 2}, lr=9.0, **{keep: 0.5})
    w, optimizer = mode.tf.variable(np.zeros((2, 2)), name="w"), cls(1.0, name="N")
    assert_allclose(mode.train(optimizer, w, [(np.ones((2, 2)),)]), np.full((1, 2, 2), -0.5))
    assert_allclose(mode.train(optimizer, w, [ROWS]), [[[-0.5, -0.5], [-1.625, -0.125]]])
    state = {slot.name: mode.value(slot).tolist() for slot in optimizer.state}
    assert state == {"w/N/peak": [2, 4], "w/N/total": [[1, 1], [4.5, -1.5]]}


def test_options_are_hyperparameters_and_a_single_row_is_densified(mode, pack):
    optimizer = opt.from_op(pack.Nudge)(lr=1, keep=0, uphill=True)
    batch = (np.array([1.0, 3.0, 2.0]), np.array([0, 0, 1]))
    assert_allclose(mode.train(optimizer, mode.tf.variable(np.zeros(3)), [batch]), [[1, 0.5, 0]])


def test_powers_and_steps_advance_and_a_rule_with_no_sparse_form_is_densified(mode, pack):
    class Counted(opt.RuleOptimizer):
        rule = opt.Rule(pack.ApplyCounted, powers={"b_power": "b"}, step="t")

    w, optimizer = mode.tf.variable(np.zeros((2, 2))), Counted(b=0.5)
    assert_allclose(mode.train(optimizer, w, [ROWS] * 2)[1], [[-1, -1], [-3.5, 0.25]])
    state = {each.name: mode.value(each) for each in optimizer.state}
    assert state == {"Counted/b_power": 0.125, "Counted/step": 3}


def test_refusals(eager, pack):
    for declare, message in [
        (lambda: opt.from_op(pack.nudge), "class of an op with a `ref` input"),
        (lambda: opt.from_op("AddV2"), "class of an op with a `ref` input"),
        (lambda: opt.from_op(pack.TwoGradients), r"one gradient .* \['a', 'b'\]"),
        (lambda: opt.from_op("ApplyWeightDecay"), "no input that could be the gradient"),
        (lambda: opt.from_op(pack.Nudge, initial={"pek": 1}), "'pek', which is not one of"),
        (lambda: opt.from_op(pack.Nudge)(0.1), r"needs a value for each of \['keep'\]"),
    ]:
        with pytest.raises(ow.InvalidArgumentError, match=message):
            declare()
    with pytest.raises(ow.ShapeMismatchError, match="Nudge updates the shape"):
        opt.from_op(pack.Nudge)(0.1, keep=0).create_slots([eager.tf.variable(np.zeros(()))])
    with pytest.raises(ow.InvalidArgumentError, match="ScatterMin has no dense form"):
        eager.train(opt.from_op("ScatterMin")(), eager.tf.variable([1.0]), [(np.ones(1),)])
