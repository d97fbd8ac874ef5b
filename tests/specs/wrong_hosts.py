"""The host functions of wrong_ops.yaml."""


def copy(x):
    return x.copy()


def guessed_shape(x):
    return None if x.shape is None else tuple(1 if size is None else size for size in x.shape)
