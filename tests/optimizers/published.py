"""Each optimizer as its paper gives it, in float64 NumPy on whole dense arrays.

A rule is `(w, g, state, t, **settings) -> new w`, where `t` counts from 1.
"""

import numpy as np


def momentum(w, g, s, t, lr=0.01, momentum=0.0, use_nesterov=False):
    s["b"] = momentum * s.get("b", 0) + g
    return w - lr * (g + momentum * s["b"] if use_nesterov else s["b"])


def adagrad(w, g, s, t, lr=0.01, initial_accumulator_value=1e-8):
    s["a"] = s.get("a", 0) + g**2
    return w - lr * g / np.sqrt(initial_accumulator_value + s["a"])


def rowwise_adagrad(w, g, s, t, lr=0.01, initial_accumulator_value=0.0, epsilon=1e-8):
    s["a"] = s.get("a", 0) + (np.mean(g**2, -1, keepdims=True) if g.ndim > 1 else g**2)
    return w - lr * g / (np.sqrt(initial_accumulator_value + s["a"]) + epsilon)


def adadelta(w, g, s, t, lr=0.01, rho=0.95, epsilon=1e-8):
    s["g"] = rho * s.get("g", 0) + (1 - rho) * g**2
    step = g * np.sqrt((s.get("d", 0) + epsilon) / (s["g"] + epsilon))
    s["d"] = rho * s.get("d", 0) + (1 - rho) * step**2
    return w - lr * step


def rms_prop(w, g, s, t, lr=0.01, rho=0.9, momentum=0.0, epsilon=1e-10, centered=False):
    s["n"] = 1 + rho * (s.get("n", 1) - 1) + (1 - rho) * (g**2 - 1)
    s["g"] = rho * s.get("g", 0) + (1 - rho) * g
    s["d"] = momentum * s.get("d", 0) + lr * g / np.sqrt(s["n"] - centered * s["g"] ** 2 + epsilon)
    return w - s["d"]


def adagrad_da(w, g, s, t, lr=0.001, initial_accumulator_value=0.1, l1=0.0, l2=0.0):
    s["u"], s["a"] = s.get("u", 0) + g, s.get("a", 0) + g**2
    excess = np.maximum(abs(s["u"]) / t - l1, 0)
    root = np.sqrt(initial_accumulator_value + s["a"])
    return -np.sign(s["u"]) * lr * t * excess / (root + lr * t * l2)


def ftrl(w, g, s, t, lr=0.001, learning_rate_power=-0.5, l1=0.0, l2=0.0, l2_shrinkage=0.0):
    def inverse_rate():
        return (0.1 + s.get("n", 0)) ** -learning_rate_power / lr

    before = inverse_rate()
    s["n"] = s.get("n", 0) + g**2
    s["z"] = s.get("z", 0) + g + 2 * l2_shrinkage * w - (inverse_rate() - before) * w
    return -np.sign(s["z"]) * np.maximum(abs(s["z"]) - l1, 0) / (inverse_rate() + 2 * l2)


def _moments(g, s, beta1, beta2):
    s["m"] = beta1 * s.get("m", 0) + (1 - beta1) * g
    s["v"] = beta2 * s.get("v", 0) + (1 - beta2) * g**2


def _adam_step(m, v, t, lr, beta1, beta2, epsilon):
    return lr * np.sqrt(1 - beta2**t) / (1 - beta1**t) * m / (np.sqrt(v) + epsilon)


def adam(w, g, s, t, lr=0.001, beta1=0.9, beta2=0.999, epsilon=1e-8, use_nesterov=False):
    _moments(g, s, beta1, beta2)
    m = beta1 * s["m"] + (1 - beta1) * g if use_nesterov else s["m"]
    return w - _adam_step(m, s["v"], t, lr, beta1, beta2, epsilon)


def amsgrad(w, g, s, t, lr=0.001, beta1=0.9, beta2=0.999, epsilon=1e-8):
    _moments(g, s, beta1, beta2)
    s["peak"] = np.maximum(s.get("peak", 0), s["v"])
    return w - _adam_step(s["m"], s["peak"], t, lr, beta1, beta2, epsilon)


def yogi(w, g, s, t, lr=0.001, beta1=0.9, beta2=0.999, epsilon=1e-8, use_nesterov=False):
    s["m"] = beta1 * s.get("m", 0) + (1 - beta1) * g
    s["v"] = s.get("v", 0) - (1 - beta2) * np.sign(s.get("v", 0) - g**2) * g**2
    m = beta1 * s["m"] + (1 - beta1) * g if use_nesterov else s["m"]
    return w - _adam_step(m, s["v"], t, lr, beta1, beta2, epsilon)


def adamax(w, g, s, t, lr=0.001, beta1=0.9, beta2=0.999, epsilon=1e-7):
    s["m"] = beta1 * s.get("m", 0) + (1 - beta1) * g
    s["u"] = np.maximum(beta2 * s.get("u", 0), abs(g))
    return w - lr / (1 - beta1**t) * s["m"] / (s["u"] + epsilon)


def adamw(w, g, s, t, lr=0.001, beta1=0.9, beta2=0.999, epsilon=1e-8, weight_decay=0.01):
    _moments(g, s, beta1, beta2)
    m, v = s["m"] / (1 - beta1**t), s["v"] / (1 - beta2**t)
    return w - lr * (m / (np.sqrt(v) + epsilon) + weight_decay * w)


def nadam(w, g, s, t, lr=0.001, beta1=0.9, beta2=0.999, epsilon=1e-8):
    _moments(g, s, beta1, beta2)
    mu = beta1 * (1 - 0.5 * 0.96 ** (0.004 * np.arange(1, t + 2)))
    m = mu[t] * s["m"] / (1 - mu.prod()) + (1 - mu[t - 1]) * g / (1 - mu[:t].prod())
    return w - lr * m / (np.sqrt(s["v"] / (1 - beta2**t)) + epsilon)


def lion(w, g, s, t, lr=1e-4, beta1=0.9, beta2=0.99, weight_decay=0.0):
    direction = np.sign(beta1 * s.get("m", 0) + (1 - beta1) * g)
    s["m"] = beta2 * s.get("m", 0) + (1 - beta2) * g
    return w - lr * (direction + weight_decay * w)


def adafactor(
    w,
    g,
    s,
    t,
    lr=None,
    decay_rate=None,
    multiply_by_parameter_scale=True,
    beta1=0.0,
    clipping_threshold=1.0,
    factored=True,
):
    def rms(x):
        return np.sqrt(np.mean(x**2))

    decay = 1 - t**-0.8 if decay_rate is None else decay_rate
    if lr is None:
        lr = min(t**-0.5, 0.01) * (1 if multiply_by_parameter_scale else 0.05)
    square = g**2 + 1e-30
    if factored and g.ndim > 1:
        s["r"] = decay * s.get("r", 0) + (1 - decay) * square.sum(-1, keepdims=True)
        s["c"] = decay * s.get("c", 0) + (1 - decay) * square.sum(-2, keepdims=True)
        v = s["r"] @ s["c"] / s["r"].sum(-2, keepdims=True)
    else:
        v = s["v"] = decay * s.get("v", 0) + (1 - decay) * square
    u = g / np.sqrt(v)
    u /= max(1, rms(u) / (clipping_threshold or np.inf))
    scale = max(1e-3, rms(w)) if multiply_by_parameter_scale else 1
    s["m"] = beta1 * s.get("m", 0) + (1 - beta1) * lr * scale * u
    return w - s["m"]


class YellowFinTuner:
    """Sees the gradients of all the variables as one vector."""

    def __init__(
        self,
        lr=1.0,
        momentum=0.0,
        beta=0.999,
        curvature_window_width=20,
        zero_debias=True,
        sparsity_debias=True,
    ):
        self.lr, self.momentum, self.beta = lr, momentum, beta
        self.width = curvature_window_width
        self.zero_debias, self.sparsity_debias = zero_debias, sparsity_debias
        self.squares, self.averages = [], {}

    def average(self, name, value):
        self.averages[name] = self.beta * self.averages.get(name, 0) + (1 - self.beta) * value
        return self.averages[name] / (1 - self.zero_debias * self.beta ** len(self.squares))

    def observe(self, g):
        self.squares.append(g @ g)
        window = np.log(self.squares[-self.width :])
        density = self.average("density", np.mean(g != 0)) if self.sparsity_debias else 1
        low = np.exp(self.average("low", window.min())) * density
        high = np.exp(self.average("high", window.max())) * density
        square, mean = self.average("square", g @ g), self.average("g", g)
        variance = max(square - mean @ mean, 1e-6) * density
        ratio = self.average("norm", np.linalg.norm(g)) / square
        distance = self.average("distance", ratio) / np.sqrt(density)
        if len(self.squares) == 1:
            return
        # Minimises x^2 * distance^2 + (1 - x)^4 * variance / low^2.
        p = distance**2 * low**2 / (2 * variance)
        x = min(np.roots([1, -3, 3 + p, -1]), key=lambda root: abs(root.imag)).real
        mu = max(x**2, ((np.sqrt(high / low) - 1) / (np.sqrt(high / low) + 1)) ** 2)
        self.momentum += (1 - self.beta) * (mu - self.momentum)
        self.lr += (1 - self.beta) * ((1 - np.sqrt(mu)) ** 2 / low - self.lr)
