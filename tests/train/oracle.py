"""The update rules in their textbook form, sharing nothing with the specs or the generator.

A rule takes float64 arrays and scalars by name, and returns its new state in order. The algebra
is arranged differently from the kernels on purpose, so results agree only up to rounding.
"""

import numpy as np


def _average(old, new, decay):
    return decay * old + (1 - decay) * new


def _shrink(x, threshold):
    return x - np.clip(x, -threshold, threshold)


def gradient_descent(var, alpha, delta):
    return (var - alpha * delta,)


def proximal_gradient_descent(var, alpha, l1, l2, delta=None, grad=None):
    moved = var - alpha * (grad if delta is None else delta)
    return (_shrink(moved, alpha * l1) / (1 + alpha * l2),)


def heavy_ball(var, accum, lr, grad, momentum, use_nesterov):
    total = momentum * accum + grad
    return var - lr * (grad + momentum * total if use_nesterov else total), total


def keras_momentum(var, accum, lr, grad, momentum, use_nesterov):
    velocity = momentum * accum - lr * grad
    return var + (momentum * velocity - lr * grad if use_nesterov else velocity), velocity


def adagrad(var, accum, lr, grad, update_slots, epsilon=0):
    squares = accum + grad**2 if update_slots else accum
    return var - lr * grad / (squares**0.5 + epsilon), squares


def proximal_adagrad(var, accum, lr, l1, l2, grad):
    squares = accum + grad**2
    return *proximal_gradient_descent(var, lr / squares**0.5, l1, l2, grad), squares


def adagrad_da(
    var, gradient_accumulator, gradient_squared_accumulator, grad, lr, l1, l2, global_step
):
    total, squares = gradient_accumulator + grad, gradient_squared_accumulator + grad**2
    curvature = squares**0.5 / lr + l2 * global_step
    return -_shrink(total, l1 * global_step) / curvature, total, squares


def adadelta(var, accum, accum_update, lr, rho, epsilon, grad):
    squares = _average(accum, grad**2, rho)
    step = grad * ((accum_update + epsilon) / (squares + epsilon)) ** 0.5
    return var - lr * step, squares, _average(accum_update, step**2, rho)


def ftrl(var, accum, linear, grad, lr, l1, l2, lr_power, multiply_linear_by_lr, l2_shrinkage=0):
    unit = lr if multiply_linear_by_lr else 1
    squares = accum + grad**2
    sigma = (squares**-lr_power - accum**-lr_power) / lr
    z = linear / unit + grad + (2 * l2_shrinkage - sigma) * var
    return -_shrink(z, l1) / (squares**-lr_power / lr + 2 * l2), squares, z * unit


def rms_prop(var, ms, mom, lr, rho, momentum, epsilon, grad):
    second = _average(ms, grad**2, rho)
    step = momentum * mom + lr * grad * (second + epsilon) ** -0.5
    return var - step, second, step


def centered_rms_prop(var, mg, ms, mom, lr, rho, momentum, epsilon, grad):
    first, second = _average(mg, grad, rho), _average(ms, grad**2, rho)
    step = momentum * mom + lr * grad * (second - first**2 + epsilon) ** -0.5
    return var - step, first, second, step


def _adam_step(first, second, beta1_power, beta2_power, lr, epsilon):
    # TensorFlow's epsilon joins the root before the bias is corrected, unlike the paper's.
    return lr * (first / (1 - beta1_power)) / ((second**0.5 + epsilon) / (1 - beta2_power) ** 0.5)


def adam(var, m, v, beta1, beta2, grad, use_nesterov, **scalars):
    first, second = _average(m, grad, beta1), _average(v, grad**2, beta2)
    ahead = _average(first, grad, beta1) if use_nesterov else first
    return var - _adam_step(ahead, second, **scalars), first, second


def amsgrad(var, m, v, vhat, beta1, beta2, grad, **scalars):
    first, second = _average(m, grad, beta1), _average(v, grad**2, beta2)
    peak = np.maximum(vhat, second)
    return var - _adam_step(first, peak, **scalars), first, second, peak


def ada_max(var, m, v, beta1_power, lr, beta1, beta2, epsilon, grad):
    first, peak = _average(m, grad, beta1), np.maximum(beta2 * v, np.abs(grad))
    return var - lr * first / ((1 - beta1_power) * (peak + epsilon)), first, peak


def add_sign(var, m, lr, alpha, sign_decay, beta, grad):
    first = _average(m, grad, beta)
    return var - lr * grad * (alpha + sign_decay * np.sign(grad * first)), first


def power_sign(var, m, lr, logbase, sign_decay, beta, grad):
    first = _average(m, grad, beta)
    return var - lr * grad * np.exp(logbase) ** (sign_decay * np.sign(grad * first)), first
