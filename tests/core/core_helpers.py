"""The host bodies of core_ops.yaml."""

import numpy as np

watchers = []


def f32(*values):
    return np.array(values, np.float32)


def watch(x):
    for watcher in watchers:
        watcher(x)
    return x.copy()


def count(n):
    return np.arange(n, dtype=np.int64)


def halves(x):
    return np.floor(x), x - np.floor(x)


def reverse(xs):
    return xs[::-1]


def shift(xs, offset):
    return [x + offset for x in xs], sum(x.sum(dtype=x.dtype) for x in xs)


def nothing(**options):
    pass


def answer(x):
    return watchers[0](x)
