"""The host functions of the wrong ops."""


def copy(x):
    return x.copy()


def flip(x):
    return x[::-1].copy()


def guessed_shape(x):
    return None if x.shape is None else tuple(1 if size is None else size for size in x.shape)


IGNORED = -100


def sum_of_labelled(x, label):
    return x[label != IGNORED].sum()


def capped(x):
    return x.clip(max=1000)
