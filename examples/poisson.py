"""Train a small physics-informed network, whose loss holds the network's second derivative.

It solves u''(x) = -pi^2 sin(pi x) with u(0) = u(1) = 0, and is never shown the answer, sin(pi x).
"""

import argparse
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

import opwright as ow

WIDTHS, POINTS, RATE = (1, 32, 32, 1), 64, 0.003

Array = NDArray[np.float64]
Floats = ow.Operand[np.float64]

tf = ow.Ops.create()


def initial_weights(random: np.random.Generator) -> list[Array]:
    """A matrix and a bias for each layer."""
    return [
        random.normal(0, inputs**-0.5, shape)
        for inputs, outputs in pairwise(WIDTHS)
        for shape in [(inputs, outputs), (outputs,)]
    ]


def solution(weights: Sequence[Floats], x: Floats) -> Floats:
    h = x
    for layer in range(0, len(weights) - 2, 2):
        h = tf.math.tanh(h @ weights[layer] + weights[layer + 1])
    return x * (1 - x) * (h @ weights[-2] + weights[-1])  # which is 0 at both ends


def derivative(y: Floats, x: Floats) -> Floats:
    """Each row of `y` depends on one row of `x`, so the gradient of the sum has every slope."""
    slope = ow.gradients(y, x)
    assert isinstance(slope, ow.Operand)
    return slope


def training_step(weights: Sequence[ow.Variable[np.float64]]) -> Callable[[Any], Floats]:
    optimizer = ow.optimizers.Adam(RATE, epsilon=1e-8)

    @ow.function
    def step(x: Floats) -> Floats:
        with tf.scope.env.record():
            curvature = derivative(derivative(solution(weights, x), x), x)
            residual = curvature + np.pi**2 * tf.math.sin(np.pi * x)
            loss = tf.math.mean(tf.math.square(residual), [0, 1])
        optimizer.minimize(loss, variables=weights)
        return loss

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3000)
    steps = parser.parse_args().steps

    random = np.random.default_rng(0)
    weights = [tf.variable(each) for each in initial_weights(random)]
    step = training_step(weights)
    for number in range(1, steps + 1):
        loss = step(random.random((POINTS, 1)))
        if number % 500 == 0:
            print(f"step {number}: loss {loss:.2e}")

    x = np.linspace(0, 1, 101)[:, None]
    error = abs(solution(weights, tf.constant(x)).numpy() - np.sin(np.pi * x)).max()
    print(f"largest error {error:.4f}")


if __name__ == "__main__":
    main()
