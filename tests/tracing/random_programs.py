"""Draws programs that any environment can build: a list of steps, each a function of the values."""

from dataclasses import dataclass, field

import numpy as np
from hypothesis import strategies as st

import opwright as ow

FLOATS = ("float32", "float64", "float16")
# The last two reach the thread pool and span many fusion blocks, with a ragged end.
SIZES = [(1, 1), (3, 5), (0, 4), (37, 16), (2053, 67), (19, 9001)]
UNARY = ("neg", "abs", "tanh", "sigmoid", "square", "softplus", "sin", "floor")
BINARY = ("add", "sub", "mul", "maximum", "minimum", "squared_difference")
INTEGER_BINARY = ("add", "sub", "mul", "maximum")
ID_COUNT = 1500


@dataclass(frozen=True)
class Program:
    size: tuple[int, int]
    dtypes: tuple[str, ...]
    seed: int
    steps: tuple[tuple, ...]  # a method of `Builder`, and numbers that pick its arguments
    fetches: tuple[int, ...]

    def arrays(self, purpose):
        """For each dtype, one array of each shape that broadcasts to `size`."""
        random = np.random.default_rng([self.seed, purpose])
        rows, columns = self.size
        shapes = [(), (rows, 1), (columns,), self.size]
        return [
            np.asarray(random.uniform(-2, 2, shape)).astype(dtype)
            for dtype in self.dtypes
            for shape in shapes
        ]

    def feeds(self, call):
        rows = self.size[0]
        ids = np.random.default_rng([self.seed, call]).integers(0, rows or 1, rows and ID_COUNT)
        return [ids, *self.arrays(call + 1)]

    def variables(self, tf):
        return [tf.variable(array) for array in self.arrays(0)]

    def build(self, tf, variables, ids, *inputs):
        """The results, and the updates, which a graph must be told to run."""
        builder = Builder(tf, variables, ids, [*variables, *inputs])
        for name, *picks in self.steps:
            getattr(builder, name)(*picks)
        results = [builder.values[-1], *(builder.pick(each) for each in self.fetches)]
        return [builder.settled(each) for each in results], builder.updates


@dataclass
class Builder:
    tf: ow.Ops
    variables: list
    ids: ow.Operand
    values: list
    updates: list = field(default_factory=list)
    has_differentiated: bool = False

    def pick(self, number, like=None):
        """Small numbers pick recent values, which makes chains."""
        fitting = [each for each in self.values if like is None or each.dtype == like.dtype]
        return fitting[-1 - number % len(fitting)]

    def settled(self, value):
        """A reference as its value at this point."""
        is_reference = value.as_output().is_reference
        return self.tf.identity(value) if is_reference else value

    def as_float(self, value):
        return value if value.dtype.kind == "f" else self.tf.dtypes.cast(value, "float32")

    def spread(self, value, variable):
        """`value`, bounded, with the shape of `variable`."""
        value = self.tf.math.tanh(value) if value.dtype.kind == "f" else value
        return self.tf.sum_like(value + self.tf.zeros_like(variable), variable)

    def unary(self, op, x, _):
        function = getattr(self.tf.math, UNARY[op % len(UNARY)])
        self.values.append(function(self.as_float(self.pick(x))))

    def binary(self, op, x, y):
        x = self.pick(x)
        names = BINARY if x.dtype.kind == "f" else INTEGER_BINARY
        self.values.append(getattr(self.tf.math, names[op % len(names)])(x, self.pick(y, x)))

    def constant(self, value, x, _):
        self.values.append(self.pick(x) * (self.tf.constant(value % 3, self.pick(x).dtype) + 1))

    def select(self, x, y, z):
        x = self.pick(x)
        self.values.append(
            self.tf.select(self.tf.math.less(x, self.pick(y, x)), x, self.pick(z, x))
        )

    def cast(self, dtype, x, _):
        bounded = self.tf.math.tanh(self.as_float(self.pick(x))) * 3
        self.values.append(self.tf.dtypes.cast(bounded, (*FLOATS, "int32")[dtype % 4]))

    def reduce(self, axis, x, _):
        x = self.pick(x)
        if x.rank:
            bounded = self.tf.math.sin(self.as_float(x))
            self.values.append(self.tf.sum(bounded, axis % x.rank, keep_dims=True) / 64)

    def softmax(self, x, _, __):
        if self.pick(x).rank:
            self.values.append(self.tf.nn.softmax(self.as_float(self.pick(x))))

    def read(self, variable, _, __):
        self.values.append(self.variables[variable % len(self.variables)].read())

    def control(self, x, clear, _):
        outer = self.tf.with_control_dependencies(None) if clear % 2 else self.tf
        self.tf = outer.with_control_dependencies([self.pick(x), *self.updates[-1:]])

    def assign(self, op, variable, x):
        variable = self.variables[variable % len(self.variables)]
        update = (self.tf.assign, self.tf.assign_add, self.tf.assign_sub)[op % 3]
        value = self.pick(x, variable)
        is_direct = value.shape == variable.shape and not value.as_output().is_reference
        self.updates.append(update(variable, value if is_direct else self.spread(value, variable)))
        self.values.append(self.updates[-1])

    def scatter(self, op, table, x):
        table = self.variables[3::4][table % (len(self.variables) // 4)]
        rows = self.tf.gather(self.spread(self.pick(x, table), table), self.ids, 0)
        update = (self.tf.scatter_update, self.tf.scatter_max, self.tf.scatter_add)[op % 3]
        self.updates.append(update(table, self.ids, rows / 64))
        self.values.append(self.updates[-1])

    def descend(self, variable, x, op):
        """Differentiate a short chain, and apply the gradient."""
        variable = self.variables[variable % len(self.variables)]
        other = self.tf.stop_gradient(self.pick(x, variable))
        hidden = self.tf.math.tanh(variable * other + variable)
        loss = getattr(self.tf.math, BINARY[op % len(BINARY)])(hidden, self.tf.math.sin(hidden))
        gradient, inner = ow.gradients(loss, [variable, hidden])
        step = self.tf.math.tanh(gradient)
        self.updates.append(self.tf.train.apply_gradient_descent(variable, 0.125, step))
        self.values += [inner, gradient]

    def descend_rows(self, table, _, __):
        table = self.variables[3::4][table % (len(self.variables) // 4)]
        rows = ow.gradients(self.tf.math.sin(self.tf.gather(table, self.ids, 0)), table)
        self.updates.append(self.tf.scatter_sub(table, rows.indices, rows.values / 64))
        self.values.append(rows.to_dense())

    def differentiate(self, y, x, _):
        """Through whatever lies between two values, unless that cannot be done eagerly."""
        if not self.updates and not self.has_differentiated:
            self.has_differentiated = True
            gradient = ow.gradients(self.as_float(self.pick(y)), self.as_float(self.pick(x)))
            self.values += [] if gradient is None else [gradient]


_STEPS = [
    *["unary", "binary"] * 5,
    *["assign", "differentiate"] * 2,
    *["constant", "select", "cast", "reduce", "softmax", "read", "control"],
    *["scatter", "descend", "descend_rows"],
]
_picks = st.integers(0, 2) | st.integers(0, 23)
programs = st.builds(
    Program,
    size=st.sampled_from(SIZES),
    dtypes=st.lists(st.sampled_from(FLOATS), min_size=1, max_size=2, unique=True).map(tuple),
    seed=st.integers(0, 9),
    steps=st.lists(
        st.tuples(st.sampled_from(_STEPS), _picks, _picks, _picks), min_size=6, max_size=24
    ).map(tuple),
    fetches=st.lists(_picks, max_size=3).map(tuple),
)
