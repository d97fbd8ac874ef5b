"""Optimizer updates in float32, against TensorFlow's kernels and against bare memory traffic."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import opwright as ow

from ..harness import OURS, THREADS, Case, Side
from ..stream import BARE_LOOP, bare_loop
from ..tensorflow_peer import tensorflow

TENSORFLOW = "TensorFlow"
ID_COUNT = 65_536


@dataclass(frozen=True)
class Rule:
    """An update op's inputs by name, which are the same in both libraries."""

    op_type: str
    method: str
    state: Mapping[str, float]  # what each starts at
    scalars: Mapping[str, float]
    reads_var: bool = True


FTRL_STATE = {"var": 0.1, "accum": 0.1, "linear": 0.0}
FTRL_SCALARS = {"lr": 0.1, "l1": 1.0, "l2": 0.01, "l2_shrinkage": 0.0, "lr_power": -0.5}
SPARSE_FTRL = Rule(
    "ResourceSparseApplyFtrlV2", "resource_sparse_apply_ftrl", FTRL_STATE, FTRL_SCALARS
)
DENSE_RULES = {
    "Adam": Rule(
        "ResourceApplyAdam",
        "resource_apply_adam",
        {"var": 0.1, "m": 0.0, "v": 0.0},
        {
            "beta1_power": 0.9,
            "beta2_power": 0.999,
            "lr": 0.01,
            "beta1": 0.9,
            "beta2": 0.999,
            "epsilon": 1e-7,
        },
    ),
    "FTRL": Rule("ResourceApplyFtrlV2", "resource_apply_ftrl", FTRL_STATE, FTRL_SCALARS),
    "AdagradDA": Rule(
        "ResourceApplyAdagradDA",
        "resource_apply_adagrad_da",
        {"var": 0.1, "gradient_accumulator": 0.0, "gradient_squared_accumulator": 0.1},
        {"lr": 0.1, "l1": 0.01, "l2": 0.01, "global_step": 10},
        reads_var=False,
    ),
}


class Work:
    """The data of one case. Every side makes its own variables from it."""

    def __init__(self, rule: Rule, shape: tuple[int, ...]) -> None:
        self.rule = rule
        self.shape = shape
        self.is_sparse = "Sparse" in rule.op_type
        grad_shape = (ID_COUNT, *shape[1:]) if self.is_sparse else shape
        self.grad = np.random.default_rng(0).standard_normal(grad_shape, np.float32)
        self.input_names = [arg.name for arg in ow.op_class(rule.op_type).DEFINITION.inputs]

    def state(self) -> dict[str, NDArray[np.float32]]:
        return {name: np.full(self.shape, x, np.float32) for name, x in self.rule.state.items()}

    def ids(self, call_number: int) -> tuple[NDArray[np.int64], ...]:
        """What changes from call to call: fresh ids, or for a dense update nothing."""
        if not self.is_sparse:
            return ()
        return (np.random.default_rng(call_number).integers(0, self.shape[0], ID_COUNT),)

    def in_order(self, inputs: Mapping[str, object], *ids: object) -> tuple[object, ...]:
        return tuple(ids[0] if name == "indices" else inputs[name] for name in self.input_names)


def _opwright(work: Work, with_bare_loop: bool, stack: ExitStack) -> Iterator[Side]:
    tf = ow.Ops.create(stack.enter_context(ow.EagerSession()))
    variables = {name: tf.variable(array) for name, array in work.state().items()}
    inputs = {**variables, **work.rule.scalars, "grad": work.grad}
    views = [np.asarray(variable) for variable in variables.values()]
    yield Side(
        OURS,
        getattr(tf.train, work.rule.method),
        results=lambda: views,
        arguments=lambda number: work.in_order(inputs, *work.ids(number)),
    )
    if with_bare_loop:
        yield bare_loop([*views, work.grad], reads_var=work.rule.reads_var)


def _tensorflow_step(work: Work, variables: Sequence[Any], grad: Any) -> Callable[..., Any]:
    """The raw op as a function of the ids, with every other input already a tensor."""
    tf = tensorflow()
    raw_op = getattr(tf.raw_ops, work.rule.op_type)
    inputs = {name: x.handle for name, x in zip(work.rule.state, variables, strict=True)}
    for name, value in work.rule.scalars.items():
        inputs[name] = tf.constant(value, tf.int64 if name == "global_step" else tf.float32)
    step = partial(raw_op, **inputs, grad=grad)
    return (lambda ids: step(indices=ids)) if work.is_sparse else step


def _tensorflow_eager(work: Work, form: str, **function_options: bool) -> Side:
    """The raw op called eagerly or, given options, through a `tf.function`."""
    tf = tensorflow()
    variables = [tf.Variable(array) for array in work.state().values()]
    step = _tensorflow_step(work, variables, tf.constant(work.grad))

    def arguments(number: int) -> tuple[object, ...]:
        return tuple(map(tf.constant, work.ids(number)))

    def without_result(*ids: object) -> None:  # a tf.function may not return an Operation
        step(*ids)

    call = step
    if function_options:
        function = tf.function(without_result, autograph=False, **function_options)
        call = function.get_concrete_function(*arguments(0))
    return Side(TENSORFLOW, call, lambda: [x.numpy() for x in variables], arguments, form)


def _tensorflow_session(work: Work, stack: ExitStack) -> Side:
    tf = tensorflow()
    v1 = tf.compat.v1
    arrays = [work.grad, *work.state().values()]
    with tf.Graph().as_default() as graph:
        # Fed once rather than embedded, which keeps the graph small.
        sources = [v1.placeholder(tf.float32, array.shape) for array in arrays]
        grad, *variables = map(tf.Variable, sources)
        ids = [v1.placeholder(tf.int64, [ID_COUNT])] if work.is_sparse else []
        step = _tensorflow_step(work, variables, grad.value())(*ids)
    # With no inter-op pool the step runs on the calling thread, which saves a hand-over.
    config = v1.ConfigProto(intra_op_parallelism_threads=THREADS, inter_op_parallelism_threads=-1)
    session = v1.Session(graph=graph, config=config)
    stack.callback(session.close)
    for variable, source, array in zip([grad, *variables], sources, arrays, strict=True):
        session.run(variable.initializer, {source: array})
    call = session.make_callable(step, ids)
    return Side(TENSORFLOW, call, lambda: session.run(variables), work.ids, "session")


@contextmanager
def _sides(
    rule: Rule, shape: tuple[int, ...], *, eager_only: bool = False, with_bare_loop: bool = False
) -> Iterator[list[Side]]:
    work = Work(rule, shape)
    with ExitStack() as stack:
        sides = [
            *_opwright(work, with_bare_loop, stack),
            _tensorflow_eager(work, "eager"),
        ]
        if not eager_only:
            sides.append(_tensorflow_eager(work, "function", jit_compile=False))
            sides.append(_tensorflow_session(work, stack))
            if not work.is_sparse:  # XLA has no sparse updates
                sides.append(_tensorflow_eager(work, "XLA", jit_compile=True))
        yield sides


def _cases() -> Iterator[Case]:
    for power, width in [(24, 1), (21, 16)]:
        name = f"Sparse FTRL, {ID_COUNT:,} ids into 2^{power} x {width}"
        yield Case(name, partial(_sides, SPARSE_FTRL, (2**power, width)), {TENSORFLOW: 7})
    for label, rule in DENSE_RULES.items():
        for power, targets in [
            (16, {TENSORFLOW: 3.0}),
            (20, {TENSORFLOW: 2.0}),
            (24, {TENSORFLOW: 1.3, BARE_LOOP: 0.9}),
        ]:
            sides = partial(_sides, rule, (2**power,), with_bare_loop=BARE_LOOP in targets)
            yield Case(f"Dense {label}, 2^{power}", sides, targets)
    tiny = partial(_sides, DENSE_RULES["Adam"], (16,), eager_only=True)
    yield Case("Eager Adam, 16 elements", tiny, {TENSORFLOW: 5})


CASES = list(_cases())
