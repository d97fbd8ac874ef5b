"""Ways to spoil a valid call of any op. Each takes the call and a `random.Random`."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import as_strided

from opwright.generator.ir.dtypes import DTYPES
from opwright.generator.ir.evaluate import numpy_dtype
from opwright.runtime.spec_tests.inputs import LAYOUTS

WRAPS_TO_ONE = 2**32 + 1
_INTEGERS = (-1, -2, 0, 1, 2, 65, 2**31 - 1, -(2**31), WRAPS_TO_ONE, 2**62, 2**63 - 1, -(2**63))
_FLOATS = (np.nan, np.inf, -np.inf, -1.0, 0.0, 1e-40, 6e4)
_HUGE = (WRAPS_TO_ONE, 2**40, 2**56)
_DTYPES = ("bool", "int8", "uint8", "int32", "int64", "uint64", "float16", "bfloat16", "float32")
_JUNK = ("word", 1.5, True, 2**64, (), [[1], [2, 3]], [None], {}, 1j, b"\xff", object)


def _one_tensor(change, among=lambda array: True):
    """The mutation that applies `change(array, random)` to one tensor."""

    def mutation(call, random):
        labels = [label for label, array in call.tensors.items() if among(array)]
        chosen = random.choice(labels) if labels else None
        return call.mapped(lambda label, x: change(x, random) if label == chosen else x)

    return mutation


def _resized(array, shape):
    """With the array's own values if it is small. Otherwise one of them fills it, at no cost."""
    items = array.flat[:64] if array.size else np.ones(1, array.dtype)
    if max(shape, default=0) < 100:
        return np.resize(items, shape)
    try:
        return as_strided(items, shape, (0,) * len(shape))
    except (ValueError, TypeError):  # NumPy has no such array
        return array


def _rank(array, random):
    shape = array.shape
    shapes = [(), shape[1:], shape[:-1], (1, *shape), (*shape, 1), (2, *shape)]
    return _resized(array, random.choice([*shapes, (1,) * (30 - len(shape)) + shape]))


def _size(array, random):
    shape, axis = list(array.shape), random.randrange(array.ndim)
    shape[axis] = random.choice([0, 1, shape[axis] + 1, max(shape[axis] - 1, 0), *_HUGE])
    return _resized(array, shape)


def _hollow(array, random):
    shape = [*array.shape, *[1] * (2 - array.ndim)]
    empty, huge = random.sample(range(len(shape)), 2)
    shape[empty], shape[huge] = 0, random.choice(_HUGE)
    return _resized(array, shape)


def _all_sizes(call, random):
    """Equal sizes stay equal, so the call gets past the shape checks."""
    sizes = sorted({size for array in call.tensors.values() for size in array.shape})
    random.shuffle(sizes)
    huge = random.choice(_HUGE)
    new = dict(zip(sizes, random.choice([[0], [1], [huge], [0, huge], [huge, 0]]), strict=False))
    return call.each_tensor(lambda x: _resized(x, [new.get(size, size) for size in x.shape]))


def _all_hollow(call, random):
    """As above, with an empty axis and an enormous one added to the tensors of highest rank."""
    rank = max((array.ndim for array in call.tensors.values()), default=0)
    first, second = random.sample([0, random.choice(_HUGE)], 2)
    grown = random.choice(
        [
            lambda shape: (first, second, *shape),
            lambda shape: (*shape, first, second),
            lambda shape: (first, *shape[1:-1], second),
        ]
    )
    return call.each_tensor(lambda x: _resized(x, grown(x.shape)) if x.ndim == rank else x)


def is_small(array):
    return max(array.shape, default=0) < 2**20 and array.size < 2**20


def _has_numbers(array):
    return is_small(array) and array.size and array.dtype != object


def _dtype(array, random):
    return array.astype(numpy_dtype(random.choice(_DTYPES)))


def _integer(call, random):
    """A wrong id, axis, offset or size. `n` is any size in the call."""
    sizes = [size for array in call.tensors.values() for size in (*array.shape, array.ndim)]

    def change(array, random):
        low, high = DTYPES[array.dtype.name].limits
        n = random.choice(sizes)
        value = min(max(random.choice([*_INTEGERS, n, n, -n - 1]), low), high)
        array = array.copy()
        array.flat[random.choice([0, -1, random.randrange(array.size), slice(None)])] = value
        return array

    return _one_tensor(change, lambda x: _has_numbers(x) and x.dtype.kind in "iu")(call, random)


def _float(array, random):
    array = array.copy()
    array.flat[random.randrange(array.size)] = random.choice(_FLOATS)
    return array


def _attribute(call, random):
    attrs = [attr for attr in call.subject.op.signature.attrs if attr.role != "inferred"]
    if not attrs:
        return call
    attr = random.choice(attrs)
    integers = [random.choice(_INTEGERS) for _ in range(random.randrange(4))]
    fitting = {"int": _INTEGERS, "float": _FLOATS, "bool": (False, True), "type": _DTYPES}
    pool = _JUNK if random.random() < 0.2 else fitting.get(attr.kind, attr.choices or [integers])
    return replace(call, attrs={**call.attrs, attr.name: random.choice(pool)})


def _list_length(call, random):
    length = random.choice([0, 1, 3, 70])
    lists = {k: (v * length)[:length] for k, v in call.inputs.items() if isinstance(v, list)}
    changed = random.sample(sorted(lists), random.randint(bool(lists), len(lists)))
    return replace(call, inputs={**call.inputs, **{name: lists[name] for name in changed}})


def _strided(array, random):
    return LAYOUTS[random.choice(["stepped", "reversed", "transposed"])](array)


def _unaligned(array, random):
    """At an odd address, or with odd strides as a field of a packed record."""
    if random.random() < 0.5:
        view = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    else:
        view = np.zeros(array.shape, [("value", array.dtype), ("pad", "u1")])["value"]
    view[...] = array
    return view


def _byte_swapped(array, _):
    return array.astype(array.dtype.newbyteorder()) if array.dtype.kind in "iuf" else array


def _read_only(array, _):
    view = array.view()
    view.flags.writeable = False
    return view


def _self_overlapping(array, random):
    if array.dtype.kind not in "biuf":
        return array
    return as_strided(array.copy(), strides=[random.choice([0, array.itemsize])] * array.ndim)


def _overlapping(call, random):
    """Two tensors in the same memory: in step, one element apart, or in opposite orders."""
    tensors = {label: array for label, array in call.tensors.items() if _has_numbers(array)}
    pairs = [(a, b) for a in tensors for b in tensors if a != b]
    pairs = [(a, b) for a, b in pairs if tensors[a].dtype == tensors[b].dtype]
    if not pairs:
        return call
    a, b = random.choice(pairs)
    memory = np.resize(tensors[a], max(tensors[a].size, tensors[b].size) + 1)
    other = random.choice([memory, memory[1:], memory[-2::-1]])
    views = {
        label: items[: tensors[label].size].reshape(tensors[label].shape)
        for label, items in ((a, memory), (b, other))
    }
    return call.mapped(views.get)


CONTENTS = {
    "rank": _one_tensor(_rank),
    "size": _one_tensor(_size, lambda array: array.ndim),
    "hollow": _one_tensor(_hollow),
    "all sizes": _all_sizes,
    "all hollow": _all_hollow,
    "dtype": _one_tensor(_dtype, _has_numbers),
    "integer": _integer,
    "float": _one_tensor(_float, lambda array: _has_numbers(array) and array.dtype.kind == "f"),
    "attribute": _attribute,
    "list length": _list_length,
}
MEMORY = {
    "strided": _one_tensor(_strided, lambda array: is_small(array) and array.ndim < 8),
    "unaligned": _one_tensor(_unaligned, _has_numbers),
    "byte-swapped": _one_tensor(_byte_swapped, _has_numbers),
    "read-only": _one_tensor(_read_only),
    "self-overlapping": _one_tensor(_self_overlapping, _has_numbers),
    "overlapping": _overlapping,
}
