"""A small network, a chain of maps and dense Adam, against jitted JAX and PyTorch."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import opwright as ow

from ..harness import OURS, THREADS, Case, Side
from ..models import training_step

JAX, PYTORCH = "JAX", "PyTorch"
# Libraries add epsilon before or after the bias correction. One this small makes no difference.
RATE, BETA1, BETA2, EPSILON = 1e-3, 0.9, 0.999, 1e-12
BATCH, INPUTS, HIDDEN, CLASSES = 32, 64, 128, 10
Arrays = Sequence[NDArray[np.float32]]


def _peers() -> tuple[Any, Any]:
    torch, jax = map(importlib.import_module, ("torch", "jax"))
    torch.set_num_threads(THREADS)
    return torch, jax


def _normal(seed: int, *shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def _adam() -> Any:
    return ow.optimizers.Adam(RATE, beta1=BETA1, beta2=BETA2, epsilon=EPSILON)


def _torch_adam(torch: Any, parameters: Sequence[Any]) -> Any:
    return torch.optim.Adam(parameters, RATE, (BETA1, BETA2), EPSILON, fused=True)


def _batch(number: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    x = _normal(number, BATCH, INPUTS)
    return x, x[:, :CLASSES].argmax(1)


def _opwright_mlp(env: ow.EagerSession, initial: Arrays) -> Side:
    tf = ow.Ops.create(env)
    w1, b1, w2, b2 = variables = [tf.variable(array) for array in initial]

    def loss_of(x: Any, labels: Any) -> Any:
        logits = tf.nn.relu(x @ w1 + b1) @ w2 + b2
        return tf.math.mean(tf.nn.sparse_softmax_cross_entropy_with_logits(logits, labels).loss, 0)

    return Side(OURS, training_step(env, _adam(), variables, loss_of), lambda: variables, _batch)


def _jax_mlp(jax: Any, initial: Arrays) -> Side:
    jnp = jax.numpy

    def loss_of(parameters: Any, x: Any, labels: Any) -> Any:
        w1, b1, w2, b2 = parameters
        scores = jax.nn.log_softmax(jax.nn.relu(x @ w1 + b1) @ w2 + b2)
        return -jnp.take_along_axis(scores, labels[:, None], 1).mean()

    def update(state: Any, x: Any, labels: Any) -> Any:
        parameters, m, v, count = state
        loss, grads = jax.value_and_grad(loss_of)(parameters, x, labels)
        count += 1
        rate = RATE * jnp.sqrt(1 - BETA2**count) / (1 - BETA1**count)
        m = jax.tree.map(lambda m, g: BETA1 * m + (1 - BETA1) * g, m, grads)
        v = jax.tree.map(lambda v, g: BETA2 * v + (1 - BETA2) * g * g, v, grads)
        moved = jax.tree.map(
            lambda w, m, v: w - rate * m / (jnp.sqrt(v) + EPSILON), parameters, m, v
        )
        return (moved, m, v, count), loss

    jitted = jax.jit(update, donate_argnums=0)
    moments = ([jnp.zeros(array.shape) for array in initial] for _ in range(2))
    state = ([jnp.array(array) for array in initial], *moments, jnp.zeros(()))

    def step(x: Any, labels: Any) -> None:
        nonlocal state
        state, loss = jitted(state, x, labels)
        loss.block_until_ready()

    def results() -> list[Any]:
        return [np.array(each) for each in state[0]]  # a view would prevent the donation

    return Side(JAX, step, results, lambda number: jax.device_put(_batch(number)), "jit")


def _pytorch_mlp(torch: Any, initial: Arrays) -> Side:
    w1, b1, w2, b2 = parameters = [torch.tensor(array, requires_grad=True) for array in initial]
    optimizer = _torch_adam(torch, parameters)

    def step(x: Any, labels: Any) -> None:
        optimizer.zero_grad()
        logits = torch.addmm(b2, torch.addmm(b1, x, w1).relu_(), w2)
        torch.nn.functional.cross_entropy(logits, labels).backward()
        optimizer.step()

    return Side(
        PYTORCH,
        step,
        lambda: [each.detach() for each in parameters],
        lambda number: tuple(map(torch.from_numpy, _batch(number))),
        "fused Adam",
    )


@contextmanager
def _mlp() -> Iterator[list[Side]]:
    torch, jax = _peers()
    shapes = [(INPUTS, HIDDEN), (HIDDEN,), (HIDDEN, CLASSES), (CLASSES,)]
    initial = [_normal(seed, *shape) / np.float32(10) for seed, shape in enumerate(shapes)]
    with ow.EagerSession() as env:
        yield [_opwright_mlp(env, initial), _jax_mlp(jax, initial), _pytorch_mlp(torch, initial)]


def _ten_ops(math: Any, x: Any, y: Any) -> Any:
    return math.maximum(math.sqrt(math.abs(math.tanh(x * y + 0.5) * 1.5 - y)), 0.25) * 0.5 + y


def _iterated(name: str, form: str, function: Callable[..., Any], x: Any, y: Any) -> Side:
    """Each result is the next call's `x`, so that JAX has a buffer to donate."""

    def call() -> None:
        nonlocal x
        x = function(x, y)

    return Side(name, call, lambda: [np.array(x)], form=form)


@contextmanager
def _chain() -> Iterator[list[Side]]:
    _, jax = _peers()
    arrays = [_normal(seed, 2**22) for seed in range(2)]

    def jax_side(form: str, *donated: int) -> Side:
        jitted = jax.jit(partial(_ten_ops, jax.numpy), donate_argnums=donated)
        inputs = map(jax.numpy.array, arrays)
        return _iterated(JAX, form, lambda x, y: jitted(x, y).block_until_ready(), *inputs)

    with ow.EagerSession() as env:
        tf = ow.Ops.create(env)
        traced = ow.function(partial(_ten_ops, tf.math))
        ours = _iterated(OURS, "", traced, *map(tf.constant, arrays))
        yield [ours, jax_side("jit"), jax_side("jit, donated", 0)]


def _pytorch_adam(torch: Any, initial: NDArray[np.float32], grad: Any) -> Iterator[Side]:
    parameter = torch.tensor(initial, requires_grad=True)
    parameter.grad = grad
    step = _torch_adam(torch, [parameter]).step
    yield Side(PYTORCH, step, lambda: [parameter.detach()], form="optimizer")

    var, count = torch.tensor(initial), torch.zeros(())
    tensors = [[var], [grad], [torch.zeros_like(var)], [torch.zeros_like(var)], [], [count]]
    options = {"lr": RATE, "beta1": BETA1, "beta2": BETA2, "eps": EPSILON, "weight_decay": 0.0}

    def kernel() -> None:
        count.add_(1)
        torch._fused_adam_(*tensors, **options, amsgrad=False, maximize=False)

    yield Side(PYTORCH, kernel, lambda: [var], form="bare kernel")


@contextmanager
def _dense_adam(size: int) -> Iterator[list[Side]]:
    torch, _ = _peers()
    initial, grad = _normal(0, size), _normal(1, size)
    with ow.EagerSession() as env:
        variable, optimizer = ow.Ops.create(env).variable(initial), _adam()
        step = ow.function(lambda grad: optimizer.apply_gradients([(grad, variable)]))
        yield [
            Side(OURS, partial(step, grad), lambda: [variable]),
            *_pytorch_adam(torch, initial, torch.tensor(grad)),
        ]


CASES = [
    Case(f"MLP {INPUTS}-{HIDDEN}-{CLASSES}, Adam, batch {BATCH}", _mlp, {JAX: 2.5, PYTORCH: 5}),
    Case("Ten chained maps, 2^22", _chain, {JAX: 1}),
    *(
        Case(f"Adam optimizer, 2^{power}", partial(_dense_adam, 2**power), {PYTORCH: 1})
        for power in (16, 20, 24)
    ),
]
