"""The gallery's ops in JAX. Each function gives the forms that may be fastest, by name."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import partial
from itertools import product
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


def convolve(pad: int) -> Forms:
    layouts = ("NHWC", "HWIO", "NHWC")
    options = {"window_strides": (1, 1), "padding": [(pad, pad)] * 2, "dimension_numbers": layouts}
    return {"JAX": partial(lax.conv_general_dilated, **options)}


def group_norm() -> Forms:
    def normalised(x: Any, gain: Any, bias: Any) -> Any:
        centred = x - x.mean((2, 3), keepdims=True)
        scale = lax.rsqrt((centred * centred).mean((2, 3), keepdims=True) + 1e-5)
        return centred * (scale * gain[..., None]) + bias[..., None]

    return {"JAX": normalised}


def diffuse() -> Forms:
    def step(u: Any, rate: Any) -> Any:
        p = jnp.pad(u, [(0, 0), (1, 1), (1, 1)])
        around = p[:, :-2, 1:-1] + p[:, 2:, 1:-1] + p[:, 1:-1, :-2] + p[:, 1:-1, 2:]
        return u + rate * (around - 4 * u)

    return {"JAX": step}


def gated_attention() -> Forms:
    def step(state: Any, inputs: Any) -> Any:
        query, key, value, keep = inputs
        state = keep[..., None] * state + key[..., None] * value[:, None]
        return state, (state * query[..., None]).sum(1)

    def scan(wrap: Callable[..., Any], q: Any, k: Any, v: Any, gate: Any) -> Any:
        start = jnp.zeros((len(q), q.shape[-1], v.shape[-1]))
        return _scan(wrap(step), start, q, k, v, jax.nn.sigmoid(gate))

    checkpoint = partial(jax.checkpoint, prevent_cse=False)
    return {"JAX": partial(scan, lambda step: step), "JAX, checkpoint": partial(scan, checkpoint)}


def splat(h: int, w: int) -> Forms:
    def added(features: Any, down: Any, across: Any) -> Any:
        image = jnp.zeros((h, w, features.shape[1]))
        top, left = jnp.floor(down), jnp.floor(across)
        for dy, dx in product((0, 1), repeat=2):
            share = (down - top if dy else top + 1 - down) * (
                across - left if dx else left + 1 - across
            )
            place = image.at[top.astype(int) + dy, left.astype(int) + dx]
            image = place.add(features * share[:, None], mode="drop", wrap_negative_indices=False)
        return image

    return {"JAX": added}


def chamfer() -> Forms:
    def distances(x: Any, y: Any) -> Any:
        return sum((x[:, :, None, k] - y[:, None, :, k]) ** 2 for k in range(x.shape[2]))

    def by_differences(x: Any, y: Any) -> Any:
        apart = distances(x, y)
        return apart.min(2).mean(1) + apart.min(1).mean(1)

    def by_indices(x: Any, y: Any) -> Any:
        apart = distances(x, y)
        there = x - jnp.take_along_axis(y, apart.argmin(2)[..., None], 1)
        back = y - jnp.take_along_axis(x, apart.argmin(1)[..., None], 1)
        return (there**2).sum(2).mean(1) + (back**2).sum(2).mean(1)

    return {"JAX": by_differences, "JAX, indices": by_indices}
