"""The host functions of gradient_ops.yaml."""

behaviour = None  # what `gradient` does: each test sets its own


def gradient(op):
    return behaviour(op)


def multiply(a, b):
    return a * b


def swap(xs):
    return xs[::-1]


def swapped_shapes(xs):
    return [x.shape for x in xs[::-1]]
