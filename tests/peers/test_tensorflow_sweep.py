"""Every op that can be exported, over dtypes, ranks and special values, gives our results."""

import os
from contextlib import suppress

import ml_dtypes
import numpy as np
import pytest
import tensorflow
from tensorflow_runs import tensorflow_session

import opwright as ow
from opwright.generator.analysis import analyse
from opwright.generator.spec.files import read_specs
from opwright.ops._pack import PACK
from opwright.packs.builtin import SPECS
from opwright.runtime.spec_tests.calls import Accessor, Subject
from opwright.runtime.spec_tests.inputs import Inputs, Scenario, combinations, generator_for
from opwright.tensorflow.counterparts import COUNTERPARTS
from opwright.tensorflow.recipes import RECIPES

IS_FULL = bool(os.environ.get("OPWRIGHT_EXAMPLES"))  # or else each op gets a few of the cases
KERNELS = {op.name: (f, op) for f in analyse(read_specs(SPECS)) if f.program for op in f.ops}
KERNELS = {k: (f, op) for k, (f, op) in KERNELS.items() if not f.program.is_nest or k in RECIPES}
SCENARIOS = [
    Scenario((60, 5), "special"),
    Scenario((2, 3, 4), "mixed", broadcasts=True),
    Scenario((3,), "fractions"),
    Scenario((), "fractions"),
    Scenario((2, 0), "mixed"),
    Scenario((0, 2), "mixed"),
]
FLOATS = [np.dtype(x) for x in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)]
INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]


def without_denormals(array):
    """TensorFlow flushes them to zero, so no value may be one, or scale one up to matter."""
    if array.dtype not in FLOATS[1:]:
        return array
    largest = np.inf if array.dtype == np.float64 else 1e30
    is_extreme = (abs(array) < 1e-30) | (np.isfinite(array) & (abs(array) > largest))
    return np.where(is_extreme, 0, array).astype(array.dtype)


class Cases:
    """One graph of many calls. Tensors are fed, so that TensorFlow folds nothing beforehand."""

    def __init__(self):
        self.graph, self.feeds, self.cases = ow.Graph(), {}, []

    def fed(self, array):
        array = without_denormals(np.asarray(array))
        placeholder = ow.Ops.create(self.graph).placeholder(array.dtype, array.shape)
        self.feeds[placeholder.as_output().name] = array
        return placeholder

    def check(self):
        problems, compared = [], 0
        # Optimising the graph for each of the runs would take far longer than they do.
        config = tensorflow.compat.v1.ConfigProto()
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        with ow.Session(self.graph) as ours, tensorflow_session(self.graph, config) as theirs:
            runs = []
            for label, fetches, target in self.cases:
                try:
                    ours.run(feeds=self.feeds, targets=target)
                    runs.append((label, fetches, target, ours.run(fetches, self.feeds)))
                except ow.InvalidArgumentError:
                    with suppress(tensorflow.errors.OpError):
                        theirs.run([each.op.name for each in (*fetches, *target)], self.feeds)
                        problems.append(f"{label}: only we refuse it")
            theirs.run([each.op.name for run in runs for each in run[2]], self.feeds)
            found = theirs.run([[x.as_output().name for x in run[1]] for run in runs], self.feeds)
        for (label, _, _, wanted), got in zip(runs, found, strict=True):
            for pair in zip(got, wanted, strict=True):
                compared += 1
                if problem := difference(np.asarray(pair[0]), pair[1]):
                    problems.append(f"{label}: {problem}")
        assert compared and not problems, "\n".join(problems)


def difference(got, wanted):
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return f"{got.dtype}{got.shape} is not {wanted.dtype}{wanted.shape}"
    is_right = got == wanted
    if got.dtype in FLOATS:
        tolerance = float(ml_dtypes.finfo(got.dtype).eps) * (1 if got.itemsize == 2 else 200)
        is_right = np.isclose(got.astype(float), wanted.astype(float), tolerance, tolerance, True)
    return None if np.all(is_right) else f"{got[~is_right][:4]} is not {wanted[~is_right][:4]}"


def add_kernel(cases, name):
    family, op = KERNELS[name]
    random, tf = generator_for(name), Accessor.create(cases.graph)
    inputs = Inputs(Subject(family, op, ow.op_class(name), ()), random)
    choices = {key: attr.choices for key, attr in op.signature.type_attrs.items()}
    refs = {ref.name for ref in op.signature.refs}
    for number, types in enumerate(combinations(choices, 200 if IS_FULL else 1, random)):
        for scenario in SCENARIOS if IS_FULL else [SCENARIOS[number % 2]]:
            call = inputs.draw(types, scenario).each_tensor(without_denormals)
            with suppress(ow.ShapeMismatchError):  # a loss refuses some broadcasts
                call = call.mapped(lambda k, v: tf.variable(v) if k in refs else cases.fed(v))
                built, results = call.build(tf)
                fetches = [each.read() if refs else each for each in results.values()]
                cases.cases.append((f"{name} {types} {scenario}", fetches, [built] if refs else []))


@pytest.mark.parametrize("name", KERNELS)
def test_kernels(name):
    add_kernel(cases := Cases(), name)
    cases.check()


def values(dtype, *shape, special=()):
    random = np.random.default_rng(len(shape))
    drawn = random.normal(0, 2, shape) if dtype in FLOATS else random.integers(-99, 99, shape)
    drawn = np.array(drawn > 0 if dtype.kind == "b" else drawn.astype(dtype))
    if dtype in FLOATS:
        drawn.flat[1 : 1 + len(special)] = special
    return drawn


ODD = (np.nan, 7, 7, np.inf, -0.0, 0.0, np.nan)
SEED = np.int64([3, -(2**40)])


def reductions(function):
    return lambda tf, x, dtype: [
        function(tf, x(*shape, **special), np.int64(axes))
        for shape, axes in [((), []), ((3, 2), []), ((300,), 0), ((2, 3, 4), [-1, 0]), ((0, 2), 1)]
        for special in ({}, {"special": ODD[: int(np.prod(shape)) - 1]} if any(shape) else {})
    ] + ([] if "arg" in function.__name__ else [function(tf, x(0, 2), 0)])


def arg_max(tf, *inputs):
    return tf.math.arg_max(*inputs)


def arg_min(tf, *inputs):
    return tf.math.arg_min(*inputs, output_type="int32")


# For the ops without a kernel: `x(*shape)` makes a tensor of the dtype under test.
OTHERS = {
    "Sum": reductions(lambda tf, *inputs: tf.sum(*inputs)),
    "Mean": reductions(lambda tf, *inputs: tf.math.mean(*inputs, keep_dims=True)),
    "Prod": reductions(lambda tf, *inputs: tf.prod(*inputs)),
    "Max": reductions(lambda tf, *inputs: tf.max(*inputs)),
    "Min": reductions(lambda tf, *inputs: tf.min(*inputs)),
    "ArgMax": reductions(arg_max),
    "ArgMin": reductions(arg_min),
    "AddN": lambda tf, x, t: [tf.math.add_n([x(3)]), tf.math.add_n([x(2, 2)] * 19)],
    "MatMul": lambda tf, x, t: [x(2, 99) @ x(99, 3), x(2, 0) @ x(0, 3)],
    "BatchMatMulV2": lambda tf, x, t: [
        tf.train.batch_mat_mul(x(2, 1, 9, 3), x(3, 9, 2), adj_x=True)
    ],
    "BroadcastTo": lambda tf, x, t: [tf.broadcast_to(x(2, 1), [2, 2, n]) for n in (0, 3)],
    "BroadcastLike": lambda tf, x, t: [tf.broadcast_like(x(), x(2, 3))],
    "ConcatV2": lambda tf, x, t: [
        tf.concat([x(2)], 0),
        tf.concat([x(2, 0), x(2, 3)], np.int64(-1)),
    ],
    "DynamicPartition": lambda tf, x, t: [
        *tf.dynamic_partition(x(2, 2, 3), np.int64([[0, 2], [2, 2]]), 3).outputs,
        *tf.dynamic_partition(x(3), 0, 1).outputs,
    ],
    "DynamicStitch": lambda tf, x, t: [
        tf.dynamic_stitch([np.int64([[9, 1]]), np.int64(1)], [x(1, 2, 3), x(3)]),
        tf.dynamic_stitch([np.int32([])], [x(0, 2)]),
    ],
    "ExpandDims": lambda tf, x, t: [tf.expand_dims(x(), -1), tf.expand_dims(x(2, 3), np.int64(-3))],
    "Fill": lambda tf, x, t: [tf.fill(np.int64(shape), x()) for shape in ([], [2, 0], [2, 3])],
    "GatherV2": lambda tf, x, t: [
        tf.gather(x(2, 3, 2), ids, np.int64(-2)) for ids in (1, np.int64([]), [[2, 0]])
    ],
    "OneHot": lambda tf, x, t: [
        tf.one_hot(np.int8([[1, -1, 3]]), depth, x(), np.zeros((), t), axis=axis)
        for depth, axis in [(3, -1), (3, -2), (2, -3), (0, 1)]
    ],
    "Pack": lambda tf, x, t: [tf.stack([x()]), tf.stack([x(2, 3)] * 2, axis=-2)],
    "Unpack": lambda tf, x, t: [
        *tf.unstack(x(1), 1).output,
        *tf.unstack(x(0, 2), 2, axis=-1).output,
    ],
    "Pad": lambda tf, x, t: [
        tf.pad(x(2, 0), np.int64([[1, 0], [1, 2]])),
        tf.pad(x(), np.zeros((0, 2), "int32")),
        tf.pad(x(1, 2, 1, 2, 1), np.ones((5, 2), "int32")),
    ],
    "PadLike": lambda tf, x, t: [tf.pad_like(x(2), x(5), [1])],
    "Range": lambda tf, x, t: [
        tf.range(*np.array(bounds).astype(t))
        for bounds in [(3, 3, 1), (9, -4, -3), *[(0, 0.3, 0.1), (1, 60, 0.07)] * (t in FLOATS)]
    ],
    "Reshape": lambda tf, x, t: [tf.reshape(x(1), np.int64([])), tf.reshape(x(0, 4), [-1, 2])],
    "ReshapeLike": lambda tf, x, t: [tf.reshape_like(x(6), x(2, 3))],
    "SegmentSum": lambda tf, x, t: [
        tf.math.segment_sum(x(99, 2), np.repeat([1, 3, 3], 33)),
        tf.math.segment_sum(x(0, 2), np.int32([])),
    ],
    "UnsortedSegmentSum": lambda tf, x, t: [
        tf.math.unsorted_segment_sum(x(33, 3, 2), np.tile([2, -4, 2], (33, 1)), np.int64(4)),
        tf.math.unsorted_segment_sum(x(2), 1, 2),
    ],
    "MergeSlices": lambda tf, x, t: tf.sparse.merge_slices(
        np.tile([7, 2, 7], 33), x(99)
    ).op.outputs,
    "Shape": lambda tf, x, t: [tf.shape(x()), tf.shape(x(2, 0), out_type="int64")],
    "Size": lambda tf, x, t: [tf.size(x()), tf.size(x(2, 3), out_type="int64")],
    "Slice": lambda tf, x, t: [
        tf.slice(x(2, 3), np.int64([2, 1]), np.int64([-1, 2])),
        tf.slice(x(2, 2, 2, 2, 2), [1, 0, 1, 0, 1], [1, 2, -1, 1, 1]),
        tf.slice(x(), np.int32([]), np.int32([])),
    ],
    "SliceLike": lambda tf, x, t: [tf.slice_like(x(5), x(2), [1])],
    "Split": lambda tf, x, t: [*tf.split(-1, x(2, 4), 2).output, *tf.split(0, x(0), 1).output],
    "SplitV": lambda tf, x, t: tf.split_v(x(2, 4), np.int64([0, -1, 1]), -1, 3).output,
    "SplitLike": lambda tf, x, t: tf.split_like(x(2, 3), [x(2, 1), x(2, 2)], -1).output,
    "SpreadLike": lambda tf, x, t: [tf.spread_like(x(2), x(2, n), -1, divide=True) for n in (0, 3)],
    "SquaredNorm": lambda tf, x, t: [tf.train.squared_norm(x(*shape)) for shape in [(), (9, 9)]],
    "Squeeze": lambda tf, x, t: [tf.squeeze(x(1, 2, 1), squeeze_dims=d) for d in ([], [-1])],
    "SumLike": lambda tf, x, t: [tf.sum_like(x(99, 2, 3), x(*s)) for s in [(), (2, 1), (99, 2, 3)]],
    "Tile": lambda tf, x, t: [
        *(tf.tile(x(2, 1), np.int64([n, 3])) for n in (0, 2)),
        tf.tile(x(), np.int32([])),
    ],
    "Transpose": lambda tf, x, t: [
        tf.linalg.transpose(x(2, 1, 3, 2, 1, 2, 2), [-1, 0, 2, 4, 1, -2, 3]),
        tf.linalg.transpose(x(), np.int32([])),
    ],
    "InverseTranspose": lambda tf, x, t: [tf.linalg.inverse_transpose(x(2, 3, 4), [-1, 0, 1])],
    "Unique": lambda tf, x, t: [
        y for n in (0, 50) for y in tf.unique(x(n, special=ODD[:n])).op.outputs
    ],
    "Zeros": lambda tf, x, t: [tf.zeros([2, 1], dtype=t)],
    "Dropout": lambda tf, x, t: [tf.nn.dropout(x(3, 300, special=ODD), r, SEED) for r in (0, 0.3)],
    "StatelessRandomUniform": lambda tf, x, t: [
        tf.random.stateless_random_uniform([3, 401], SEED, dtype=t)
    ],
    "StatelessRandomNormal": lambda tf, x, t: [
        tf.random.stateless_random_normal([3, 401], [1, -2], dtype=t)
    ],
    "StatelessTruncatedNormal": lambda tf, x, t: [
        tf.random.stateless_truncated_normal(np.int32(shape), SEED, dtype=t)
        for shape in ([], [0], [512], [50, 401])
    ],
    "StatelessScaledRandom": lambda tf, x, t: [
        tf.random.stateless_scaled_random([700], SEED, distribution=d, scale=0.3, shift=1, dtype=t)
        for d in ("uniform", "normal", "truncated_normal")
    ],
    "StatelessRandomUniformInt": lambda tf, x, t: [
        tf.random.stateless_random_uniform_int([2, 300], SEED, *np.array(limits, t))
        for limits in [(-3, 4), (np.iinfo(t).min, np.iinfo(t).max), (5, 5)]
    ],
}
TESTED_ELSEWHERE = {
    *("Const", "NoOp", "Placeholder", "RandomSeed", "ReadVariableOp", "ReportUninitialized"),
    *("StatelessScaledRandomBlock", "VarHandleOp", "VarIsInitializedOp"),
    "StatelessRandomUniformIntBlock",
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_ops(name):
    attrs = {attr.name: attr for attr in ow.op_class(name).DEFINITION.attrs}
    allowed = next(attrs[key].choices for key in ("dtype", "T", "Tparams", "Tidx") if key in attrs)
    cases = Cases()
    for dtype in (each for each in (*FLOATS, *INTEGERS, np.dtype(bool)) if each.name in allowed):

        def tensor(*shape, dtype=dtype, **options):
            return cases.fed(values(dtype, *shape, **options))

        for number, result in enumerate(OTHERS[name](ow.Ops.create(cases.graph), tensor, dtype)):
            cases.cases.append((f"{name} {dtype} {number}", [result], []))
    cases.check()


def test_no_op_is_left_out():
    exported = PACK.ops.keys() & {*COUNTERPARTS, *RECIPES}
    assert exported <= {*KERNELS, *OTHERS, *TESTED_ELSEWHERE}
