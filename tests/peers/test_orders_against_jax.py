"""Losses that hold a derivative, and forward mode, against JAX."""

import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import opwright as ow

EXAMPLE = Path(__file__).parents[2] / "examples" / "poisson.py"


@pytest.fixture(autouse=True)
def _double_precision():
    with jax.enable_x64():
        yield


def test_the_example_finds_the_solution():
    printed = subprocess.check_output([sys.executable, EXAMPLE], text=True)
    assert float(re.search(r"largest error ([\d.]+)", printed)[1]) < 0.01


def test_the_example_trains_as_it_would_in_jax():
    example, random = SimpleNamespace(**runpy.run_path(EXAMPLE)), np.random.default_rng(0)
    theirs = example.initial_weights(random)
    ours = [example.tf.variable(each) for each in theirs]
    step = example.training_step(ours)

    def solution(x, weights):
        w1, b1, w2, b2, w3, b3 = weights
        return x * (1 - x) * (jnp.tanh(jnp.tanh(x * w1[0] + b1) @ w2 + b2) @ w3 + b3)[0]

    @jax.jit
    @jax.value_and_grad
    def loss_of(weights, x):
        curvature = jax.vmap(jax.grad(jax.grad(solution)), (0, None))(x, weights)
        return jnp.mean((curvature + np.pi**2 * jnp.sin(np.pi * x)) ** 2)

    m, v = ([np.zeros_like(each) for each in theirs] for _ in range(2))
    for count in range(1, 101):
        x = random.random((example.POINTS, 1))
        loss, gradients = loss_of(theirs, x[:, 0])
        assert float(step(x)) == pytest.approx(float(loss), rel=1e-8)
        rate = example.RATE * np.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        for k, g in enumerate(map(np.asarray, gradients)):
            m[k], v[k] = 0.9 * m[k] + 0.1 * g, 0.999 * v[k] + 0.001 * g * g
            theirs[k] = theirs[k] - rate * m[k] / (np.sqrt(v[k]) + 1e-8)
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found.numpy(), expected, atol=1e-8)


IDS = np.array([2, 0, 2, 4])


def our_critic(table, w, scale):
    tf = ow.Ops.create()
    rows = tf.nn.layer_norm(tf.gather(table, IDS, 0), scale, np.zeros(3), epsilon=1e-5)
    return tf.max(tf.nn.log_softmax(tf.math.softplus(rows @ w)), 1)


def their_critic(table, w, scale):
    rows = jax.nn.standardize(table[IDS], epsilon=1e-5) * scale
    return jax.nn.log_softmax(jax.nn.softplus(rows @ w)).max(1)


def drawn(seed):
    random = np.random.default_rng(seed)
    return tuple(random.normal(size=shape) for shape in [(5, 3), (3, 6), (3,)])


def test_a_gradient_penalty():
    tf = ow.Ops.create()
    xs = [tf.constant(each) for each in drawn(0)]
    with tf.scope.env.record():
        slope = ow.gradients(our_critic(*xs), xs[0]).to_dense()
        penalty = tf.math.square(slope)

    def their_penalty(*xs):
        return (jax.grad(lambda table: their_critic(table, *xs[1:]).sum())(xs[0]) ** 2).sum()

    expected = jax.grad(their_penalty, (0, 1, 2))(*drawn(0))
    for found, gradient in zip(ow.gradients(penalty, xs), expected, strict=True):
        dense = found.to_dense() if isinstance(found, ow.IndexedSlices) else found
        np.testing.assert_allclose(dense.numpy(), gradient, 1e-9, 1e-11)


def test_a_tangent():
    found = ow.jvp(our_critic, drawn(0), drawn(1))
    for ours, theirs in zip(found, jax.jvp(their_critic, drawn(0), drawn(1)), strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs, 1e-9, 1e-11)
