import tracemalloc
import weakref
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from core_helpers import f32

import opwright as ow
from opwright import FailedPreconditionError, InvalidArgumentError


def test_results_have_the_nesting_of_the_fetches(lazy, session):
    Pair = namedtuple("Pair", "first second")
    x, nothing = lazy.with_name("x").constant(1), lazy.no_op()
    result = session.run({"a": [x, ("x:0", "x")], "b": Pair(x.as_output(), nothing), "c": "NoOp"})
    assert result == {"a": [1, (1, 1)], "b": (1, None), "c": None}
    assert result["b"].first.dtype == np.int32
    with pytest.raises(ow.NotFoundError, match="'y'"):
        session.run("y:0")


def test_only_ancestors_run_each_once_in_creation_order(lazy, session):
    variable = lazy.variable([1])
    add = variable.assign_add([1])
    variable.assign([100])
    triple = variable.assign_scatter_mul([0], [3])
    both = lazy.with_control_dependencies([triple, add]).no_op()
    assert session.run(variable, targets=[triple, both, add.op.name]).tolist() == [6]


def test_a_feed_stops_the_walk(lazy, session, extra):
    halves = extra.halves(extra.neg(lazy.placeholder("float32")))
    total = extra.add_v2(halves.whole, halves.fraction)
    assert session.run(total, {"Neg:0": [1.5]}).tolist() == [1.5]
    assert session.run(total, {"Neg": [1.5], halves.whole: [7]}).tolist() == [7.5]


def test_a_run_that_cannot_start_changes_nothing(lazy, session):
    variable, x = lazy.variable([0.0]), lazy.with_name("x").placeholder("float32", [None])
    steps = [variable.assign_add([1]), variable.assign_add(x)]
    foreign = ow.Ops.create(ow.Graph()).constant([1.0])
    for fetches, feeds, error, message in [
        (steps, {}, InvalidArgumentError, r"'x:0'.* must be fed"),
        (steps, {x: np.ones(1)}, ow.InvalidDataTypeError, "float64, but must be float32"),
        (steps, {x: [[1]]}, ow.ShapeMismatchError, r"\[1, 1\], but must have shape \[\?\]"),
        (steps, {x: [1], "x:0": [1]}, InvalidArgumentError, "given twice"),
        (steps, {x: [1], variable: [1]}, InvalidArgumentError, "only a value can be fed"),
        (steps, [(x, [1])], InvalidArgumentError, "must map operands to values, but is a list"),
        (steps, {foreign: [1]}, InvalidArgumentError, "not of"),
        ([steps[0], foreign], {}, InvalidArgumentError, "not of"),
        ([steps[0], 3], {}, InvalidArgumentError, "but got 3"),
    ]:
        with pytest.raises(error, match=message):
            session.run(fetches, feeds)
    assert session.run(variable).tolist() == [0]


def test_an_error_while_running_names_the_node(lazy, session, extra, watchers):
    x = lazy.placeholder("float32")
    step = lazy.with_name("step").assign(lazy.variable([0.0]), x)
    with pytest.raises(ow.ShapeMismatchError, match=r"value has shape \(2,\).*node 'step'"):
        session.run(step, {x: [1, 2]})
    watchers.append(lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError, match="node 'Watch'"):
        session.run(extra.watch(x), {x: 1})


def test_sessions_share_no_values_and_see_later_nodes(graph, lazy, session):
    variable = lazy.variable(1)
    assert session.run(variable.assign_add(1)) == 2
    assert ow.Session(graph).run(variable) == 1
    later = lazy.variable(variable)
    count = len(graph.operations)
    assert session.run([later, variable.handle]) == [2, 2]
    assert len(graph.operations) == count


def test_each_fetch_sees_its_own_moment(lazy, session, extra):
    variable = lazy.variable(0)
    early, kept = variable.read(), variable.read()
    first, second = variable.assign_add(1), variable.assign_add(1)
    assert session.run([variable, early, first, second, extra.neg(kept)]) == [2, 0, 1, 2, 0]


def test_fetches_alias_nothing(lazy, session):
    variable, constant, x = lazy.variable([1.0]), lazy.constant([1.0]), lazy.placeholder("float32")
    fetches, fed = [variable, variable.read(), variable.assign(x), constant, x], f32(1)
    for array in session.run(fetches, {x: fed}):
        array[0] = 9
    assert [fed[0], *session.run([variable, constant])] == [1, 1, 1]


def test_a_step_copies_no_variable(lazy, session):
    variable, grad = (lazy.variable(np.ones(2**18, "float32")) for _ in range(2))
    steps = [lazy.train.apply_gradient_descent(variable, 0.25, grad), grad.assign_sub(variable)]
    session.run(targets=steps)
    tracemalloc.start()
    session.run(targets=steps)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**17
    assert session.run(variable)[0] == 0.75 - 0.25 * 0.25


def test_intermediates_are_freed_after_their_last_use(lazy, session, extra, watchers):
    x, seen, alive = lazy.placeholder("float32"), [], []
    y = x
    for _ in range(6):
        y = extra.watch(y)
    watchers.append(lambda array: seen.append(weakref.ref(array.base)))
    watchers.append(lambda _: alive.append(sum(ref() is not None for ref in seen[1:])))
    session.run(y, {x: [1]})
    assert alive == [0, 1, 1, 1, 1, 1]


def test_a_long_chain_needs_no_recursion(lazy, session):
    one, link = lazy.constant(1), lazy.variable(0)
    for _ in range(10_000):
        link = lazy.assign_add(link, one)
    assert session.run(link) == 10_000


def test_the_cache_of_plans_is_bounded(lazy, session):
    constants = [lazy.constant(number) for number in range(100)]
    assert [session.run(x) for x in constants + constants[-1:]] == [*range(100), 99]
    cache = session._plan.cache_info()
    assert cache.currsize < 100 and cache.misses == 100 and len(session._requests) < 100


def test_a_list_of_fetches_may_change_between_runs(lazy, session):
    one, two = lazy.constant(1), lazy.constant(2)
    fetches = [one]
    fixed = session.make_callable(fetches)
    assert [session.run(fetches), session.run((one,)), session.run(one)] == [[1], (1,), 1]
    fetches.append(inner := [two])
    assert session.run(fetches) == [1, [2]]
    inner.append(one)
    assert [session.run(fetches), session.run([one]), fixed()] == [[1, [2, 1]], [1], [1]]


def test_threads_share_a_session(lazy, session):
    variable, x = lazy.variable(np.zeros(1000)), lazy.placeholder("float64")
    step = lazy.assign_add(variable, x, use_locking=True)

    def work(value):
        return session.run(x, {x: np.full(1000, float(value))}, step)[0]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(200))) == list(range(200))
    assert set(session.run(variable)) == {sum(range(200))}


def test_a_closed_session_or_graph_refuses_to_run(graph, lazy, session):
    x = lazy.constant(1)
    with ow.Session(graph) as closed:
        closed.run(x)
    with pytest.raises(FailedPreconditionError, match="Session is closed"):
        closed.run(x)
    graph.close()
    with pytest.raises(FailedPreconditionError, match="Graph"):
        session.run(x)


class TestInitialisation:
    @pytest.fixture
    def manual(self, graph):
        return ow.Session(graph, auto_init=False)

    def test_runs_proceed_until_they_touch_something_uninitialised(self, lazy, manual):
        variable = lazy.variable([1.0], name="w")
        assert manual.run([lazy.constant(1), variable.is_initialized]) == [1, False]
        for use in (
            variable,
            variable.read(),
            variable.assign_add([1]),
            variable.assign_scatter([0], [1]),
            variable.assign(variable),
        ):
            with pytest.raises(FailedPreconditionError, match="'w' is not initialised"):
                manual.run(use)

    def test_an_assignment_initialises_only_if_it_succeeds(self, lazy, manual):
        variable, x = lazy.variable([1.0]), lazy.placeholder("float32")
        assign = variable.assign(x)
        with pytest.raises(ow.ShapeMismatchError):
            manual.run(assign, {x: [1, 2]})
        assert not manual.run(variable.is_initialized)
        assert manual.run([assign, variable.is_initialized], {x: [5]}) == [5, True]

    def test_each_initializer_runs_once_unless_forced(self, lazy, manual):
        first, second = lazy.variable(1), lazy.variable(2)
        manual.run(targets=first.initializer)
        manual.run(first.assign(5))
        manual.initialize()
        assert manual.run([first, second]) == [5, 2]
        manual.force_initialize()
        assert manual.run(first) == 1

    def test_a_later_initializer_does_not_repeat_those_it_waits_for(self, lazy, session):
        init, variable = lazy.with_init_scope(), lazy.variable(1)
        bumped = init.assign_add(variable, 1)
        assert session.run(variable.assign_add(10)) == 12
        init.with_control_dependencies([variable.initializer]).assign_add(bumped, 100)
        assert session.run(variable) == 112

    def test_an_initial_value_may_be_fed(self, lazy, session):
        x, constant = lazy.placeholder("int32", []), lazy.constant(1)
        variables = lazy.variable(x), lazy.variable(constant)
        with pytest.raises(InvalidArgumentError, match="must be fed"):
            session.run(variables)
        assert session.run(variables, {x: 7, constant: 8}) == (7, 1)
        assert session.run(variables) == (7, 1)
