"""Maps and row reductions in float32, allocation included, against PyTorch and jitted JAX."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import opwright as ow

from ..harness import OURS, THREADS, Case, Side

PEER = "Faster peer"
SIZE = 1024
EPSILON = 1e-5
MEAN_TARGET = 1.5


class Spellings(NamedTuple):
    """One op in each library, as a function of that library and the inputs."""

    opwright: Callable[..., Any]
    torch: Callable[..., Any]
    jax: Callable[..., Any]
    vectors: int = 0  # how many inputs with a value per column follow the matrix


def _jax_rms_norm(jax: Any, x: Any, gain: Any) -> Any:
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + EPSILON) * gain


OPS = {
    "Exp": Spellings(
        lambda tf, x: tf.math.exp(x),
        lambda torch, x: torch.exp(x),
        lambda jax, x: jax.numpy.exp(x),
    ),
    "Tanh": Spellings(
        lambda tf, x: tf.math.tanh(x),
        lambda torch, x: torch.tanh(x),
        lambda jax, x: jax.numpy.tanh(x),
    ),
    "Gelu": Spellings(
        lambda tf, x: tf.nn.gelu(x),
        lambda torch, x: torch.nn.functional.gelu(x),
        lambda jax, x: jax.nn.gelu(x, approximate=False),
    ),
    "Mish": Spellings(
        lambda tf, x: tf.nn.mish(x),
        lambda torch, x: torch.nn.functional.mish(x),
        lambda jax, x: jax.nn.mish(x),
    ),
    "Softmax": Spellings(
        lambda tf, x: tf.nn.softmax(x),
        lambda torch, x: torch.softmax(x, -1),
        lambda jax, x: jax.nn.softmax(x),
    ),
    "LayerNorm": Spellings(
        lambda tf, x, gain, bias: tf.nn.layer_norm(x, gain, bias, epsilon=EPSILON),
        lambda torch, x, gain, bias: torch.layer_norm(x, (SIZE,), gain, bias, EPSILON),
        lambda jax, x, gain, bias: jax.nn.standardize(x, epsilon=EPSILON) * gain + bias,
        vectors=2,
    ),
    "RmsNorm": Spellings(
        lambda tf, x, gain: tf.nn.rms_norm(x, gain, epsilon=EPSILON),
        lambda torch, x, gain: torch.rms_norm(x, (SIZE,), gain, EPSILON),
        _jax_rms_norm,
        vectors=1,
    ),
}


def _side(name: str, form: str, function: Callable[..., Any], inputs: Sequence[Any]) -> Side:
    call = partial(function, *inputs)
    return Side(name, call, results=lambda: [call()], form=form)


@contextmanager
def _sides(op: Spellings) -> Iterator[list[Side]]:
    torch, jax = map(importlib.import_module, ("torch", "jax"))
    torch.set_num_threads(THREADS)
    random = np.random.default_rng(0)
    shapes = [(SIZE, SIZE), *[(SIZE,)] * op.vectors]
    arrays = [random.standard_normal(shape, np.float32) for shape in shapes]
    jitted = jax.jit(partial(op.jax, jax))
    with ow.EagerSession() as session:
        yield [
            _side(OURS, "", op.opwright, [ow.Ops.create(session), *arrays]),
            _side(PEER, "PyTorch", op.torch, [torch, *map(torch.tensor, arrays)]),
            _side(PEER, "JAX", lambda *xs: jitted(*xs).block_until_ready(), jax.device_put(arrays)),
        ]


CASES = [Case(name, partial(_sides, op), {PEER: 1}) for name, op in OPS.items()]
