"""Eight Python threads on the same variables. `make sanitize` also runs these under TSan."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import opwright as ow

THREADS, STEPS = 8, 20
SHAPE = (1024, 64)  # large enough to release the GIL, and to use the pool
ONES, IDS = np.ones(SHAPE, "float32"), np.arange(SHAPE[0])[::-1].copy()


@pytest.fixture(autouse=True)
def _use_the_pool(set_num_threads):
    set_num_threads(3)


def count_in(tf, var, accum, is_sparse, grad):
    """var -= 0 and accum += grad."""
    grad = tf.math.abs(tf.math.neg(grad))  # which a plan fuses, and keeps in its arena
    if is_sparse:
        return tf.train.sparse_apply_momentum(var, accum, 0.0, grad, IDS, 1.0, use_locking=True)
    return tf.train.apply_momentum(var, accum, 0.0, grad, 1.0, use_locking=True)


def ways_to_count(first, second):
    """Dense and sparse, with the states in both orders."""
    orders = [(first, second), (second, first)]
    return [(*order, is_sparse) for order in orders for is_sparse in (False, True)]


def run_together(step):
    start = threading.Barrier(THREADS)

    def work(number):
        start.wait()
        for _ in range(STEPS):
            step(number)

    with ThreadPoolExecutor(THREADS) as executor:
        list(executor.map(work, range(THREADS)))


@pytest.mark.parametrize("wrap", [lambda python: python, ow.function], ids=["eager", "function"])
def test_locked_updates_of_eager_variables_lose_nothing(wrap):
    tf = ow.Ops.create()
    states = [tf.variable(0 * ONES) for _ in range(2)]
    ways = ways_to_count(*states)

    @wrap
    def step(way, grad):
        count_in(tf, *ways[way], grad)

    run_together(lambda number: step(number % len(ways), ONES))
    assert all((state.numpy() == THREADS * STEPS / 2).all() for state in states)


def test_locked_updates_through_one_session_lose_nothing():
    graph = ow.Graph()
    tf = ow.Ops.create(graph)
    states, grad = [tf.variable(0 * ONES) for _ in range(2)], tf.placeholder("float32", SHAPE)
    steps = [count_in(tf, *way, grad) for way in ways_to_count(*states)]
    with ow.Session(graph) as session:  # the threads also race to initialise it
        run_together(lambda number: session.run((), {grad: ONES}, steps[number % len(steps)]))
        assert all((value == THREADS * STEPS / 2).all() for value in session.run(states))


def test_locked_updates_by_a_c_body_are_as_if_one_by_one():
    rule = ow.load(Path(__file__).with_name("rule_in_c.yaml")).apply_decay_in_c
    shared, alone = ONES.copy(), ONES.copy()
    run_together(lambda _: rule(shared, 2.0, 0.99, use_locking=True))
    for _ in range(THREADS * STEPS):
        rule(alone, 2.0, 0.99)
    assert np.array_equal(shared, alone)


def test_locked_updates_by_a_nest_are_as_if_one_by_one():
    def step(state):
        ow.ops.train.apply_adafactor(*state, ONES, 0.01, 0.99, 1.0, 0.0, 1e-3, use_locking=True)

    shared, alone = ([ONES.copy(), *(np.zeros(n, "float32") for n in SHAPE)] for _ in range(2))
    run_together(lambda _: step(shared))
    for _ in range(THREADS * STEPS):
        step(alone)
    assert all(map(np.array_equal, shared, alone))
