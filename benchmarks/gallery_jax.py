"""The gallery's ops in JAX. Each function gives the forms that may be fastest, by name."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

jax = importlib.import_module("jax")
jnp, lax = jax.numpy, jax.lax
Forms = dict[str, Callable[..., Any]]


def kernel_sum() -> Forms:
    def by_differences(x: Any, y: Any, weight: Any) -> Any:
        apart = sum((a[:, None] - b) ** 2 for a, b in zip(x.T, y.T, strict=True))
        return jnp.exp(-apart) @ weight

    def by_products(x: Any, y: Any, weight: Any) -> Any:
        return jnp.exp(2 * x @ y.T - (x * x).sum(1, keepdims=True) - (y * y).sum(1)) @ weight

    return {"JAX": by_products, "JAX, differences": by_differences}


def _scan(step: Callable[..., Any], state: Any, *sequences: Any) -> Any:
    return lax.scan(step, state, [each.swapaxes(0, 1) for each in sequences])[1].swapaxes(0, 1)


def selective_scan() -> Forms:
    def scan(wrap: Callable[..., Any], u: Any, dt: Any, a: Any, b: Any, c: Any) -> Any:
        def step(h: Any, inputs: Any) -> Any:  # with the longer axis of the state last
            u, dt, b, c = inputs
            h = jnp.exp(dt[:, None] * rates) * h + (dt * u)[:, None] * b[..., None]
            return h, (h * c[..., None]).sum(1)

        rates = a.T
        return _scan(wrap(step), jnp.zeros((len(u), *rates.shape)), u, dt, b, c)

    checkpoint = partial(jax.checkpoint, prevent_cse=False)
    return {"JAX": partial(scan, lambda step: step), "JAX, checkpoint": partial(scan, checkpoint)}


def gated_scan() -> Forms:
    def step(h: Any, inputs: Any) -> Any:
        return (inputs[0] * h + inputs[1],) * 2

    def in_order(gate: Any, x: Any) -> Any:
        return _scan(step, jnp.zeros_like(x[:, 0]), jax.nn.sigmoid(gate), x)

    def join(early: Any, late: Any) -> Any:
        return early[0] * late[0], late[0] * early[1] + late[1]

    def associative(gate: Any, x: Any) -> Any:
        return lax.associative_scan(join, (jax.nn.sigmoid(gate), x), axis=1)[1]

    return {"JAX": in_order, "JAX, associative": associative}


def causal_conv() -> Forms:
    def by_shifts(x: Any, w: Any) -> Any:
        width, padded = w.shape[1], jnp.pad(x, [(0, 0), (0, 0), (w.shape[1] - 1, 0)])
        terms = (padded[..., k : k + x.shape[-1]] * w[:, k, None] for k in range(width))
        return jax.nn.silu(sum(terms))

    return {"JAX": by_shifts}


def cross_entropy() -> Forms:
    def loss(logits: Any, labels: Any) -> Any:
        chosen = jnp.take_along_axis(logits, labels[:, None], 1, mode="clip")[:, 0]
        return jnp.where(labels == -100, 0, jax.nn.logsumexp(logits, 1) - chosen)

    return {"JAX": loss}


def dot_interaction() -> Forms:
    return {"JAX": lambda x: x @ x.mT}


def rope() -> Forms:
    def rotated(x: Any, cosine: Any, sine: Any) -> Any:
        low, high = jnp.split(x, 2, -1)
        return x * cosine + jnp.concatenate([-high, low], -1) * sine

    return {"JAX": rotated}


def attention() -> Forms:
    """Its target is set against PyTorch's hand-written kernel alone."""
    return {}


def convolve() -> Forms:
    layouts = ("NHWC", "HWIO", "NHWC")
    options = {"window_strides": (1, 1), "padding": "SAME", "dimension_numbers": layouts}
    return {"JAX": partial(lax.conv_general_dilated, **options)}
