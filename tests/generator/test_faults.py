"""Which positions raise, on graphs that are made by hand."""

import pytest

from opwright.generator.ir import arrays
from opwright.generator.ir.dtypes import BOOL, FLOAT64, INT64
from opwright.generator.ir.elementwise import apply, select
from opwright.generator.ir.evaluate import evaluate
from opwright.generator.ir.nodes import AFTER, LAST, REDUCE, Builder, Scan, reachable
from opwright.generator.lower.faults import faults_of


def faults(b, result):
    return faults_of(b, {"y": result}, {"y": sorted(result.axes)}, {}, is_nest=True)


def raised(b, result, inputs, sizes):
    for message, happens, may_happen, values in faults(b, result):
        does, may, *numbers = evaluate([happens, may_happen, *values], inputs, sizes)
        if does:
            assert may
            return message.format(*numbers)
    return None


def gather(b, axis):
    return arrays.subscript(b.read("table", FLOAT64, "dr"), {"r": b.read("ids", INT64, axis)})


@pytest.mark.parametrize(
    ("ids", "d", "position"),
    [([9, 1, 2, -1], 2, None), ([0, 3, 0, 0], 2, 3), ([0, 0, -1, 0], 2, -1), ([9] * 4, 0, None)],
)
def test_a_ragged_mask_bounds_the_check_too(ids, d, position):
    b = Builder()
    start, end, k = b.read("start", INT64, "b"), b.read("end", INT64, "b"), b.arange("k")
    mask = apply("and", apply("le", start, k), apply("lt", k, end))
    total = arrays.reduce("sum", gather(b, "k"), "k", mask)
    inputs, sizes = {"start": [1, 2], "end": [2, 3], "ids": ids}, {"b": 2, "k": 4, "r": 3, "d": d}
    message = position and f"position {position} is out of range for axis 'r', of size 3"
    assert raised(b, total, inputs, sizes) == message
    searches = [n for n in reachable([faults(b, total)[0].happens]) if n.op == REDUCE]
    assert {(n.value.over, n.args[1]) for n in searches} == {(("b", "k"), mask)}


@pytest.mark.parametrize(("picks", "raises"), [([0, 2], False), ([2, 1], True)])
def test_only_what_a_subscript_picks_can_raise(picks, raises):
    b = Builder()
    picked = arrays.subscript(gather(b, "k"), {"k": b.read("picks", INT64, "k")})
    inputs = {"ids": [0, 7, 1], "picks": [*picks, 0]}
    assert bool(raised(b, picked, inputs, {"k": 3, "r": 2, "d": 2})) == raises


@pytest.mark.parametrize("is_reversed", [False, True])
@pytest.mark.parametrize(("bad", "raises"), [(0, False), (1, True), (2, True), (3, False)])
def test_a_step_raises_only_if_its_state_reaches_a_result(is_reversed, bad, raises):
    b = Builder()
    h = arrays.carry(b, FLOAT64, "dt")
    step = apply("add", select(b.read("reset", BOOL, "t"), b.const(0), h), gather(b, "t"))
    scan = arrays.scan(Scan("t", is_reversed, (h,)), [b.const(0)], [step])
    shown = select(b.read("shown", BOOL, "t"), arrays.state(AFTER, scan, 0), b.const(0))
    inputs = {
        "reset": [0, 1, 0, 0],
        "shown": [0, 0, 1, 0],
        "ids": [5 * (k == bad) for k in range(4)],
    }
    inputs = {name: row[:: -1 if is_reversed else 1] for name, row in inputs.items()}
    assert bool(raised(b, shown, inputs, {"t": 4, "r": 2, "d": 2})) == raises


@pytest.mark.parametrize(("steps", "raises"), [(0, False), (2, False), (3, True)])
def test_a_position_may_be_the_state(steps, raises):
    b = Builder()
    at = arrays.carry(b, INT64, "t")
    step = arrays.subscript(b.read("links", INT64, "n"), {"n": at})
    scan = arrays.scan(Scan("t", False, (at,)), [b.const(0)], [step])
    last = arrays.state(LAST, scan, 0)
    assert bool(raised(b, last, {"links": [1, 2]}, {"t": steps, "n": 2})) == raises
