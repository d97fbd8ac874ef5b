"""What the kernel language means: lowered graphs, evaluated, against NumPy written by hand."""

import numpy as np
import pytest
from spec_helpers import ROOT, families, spec

from opwright.generator.emit.formula import formula_of
from opwright.generator.ir.evaluate import arranged, evaluate
from opwright.generator.ir.nodes import SCAN

SIZES = {"t": 5, "d": 3, "k": 4, "...": 1}
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(5, 3))
IDS = np.array([2, 0, 2, 1, 0])
INPUTS = '{x: "float64[t, d]", ids: "int64[t]", w: "float64[k]"}'
W = np.array([1.0, np.nan, -2.0, np.nan])


def program(code, output="float64[t, d]", inputs=INPUTS, **keys):
    keys = {"attrs": None, "outputs": f'{{y: "{output}"}}', **keys}
    return families(spec(kernel=code.split("\n"), inputs=inputs, **keys))[0].program


def run(lowered, sizes=SIZES, **inputs):
    """Each result, or the message of the first fault."""
    instance, shapes = lowered.instances[0], lowered.layout.shapes
    inputs = {"x": X, "ids": IDS, "w": W} | inputs
    for name in inputs.keys() & shapes.keys():
        inputs[name] = arranged(np.asarray(inputs[name]), shapes[name], sorted(shapes[name]))
    for fault in instance.faults:
        happens, may_happen, *values = evaluate(fault.nodes, inputs, sizes)
        if happens.any():
            assert may_happen.any()
            return fault.message.format(*values)
    results = {}
    for name, node in instance.results.items():
        array = arranged(evaluate([node], inputs, sizes)[0], sorted(node.axes), shapes[name])
        results[name] = np.broadcast_to(
            array, [sizes.get(a) or array.shape[k] for k, a in enumerate(shapes[name])]
        )
    return results


def scanned(step, start=0.0, order=range(5)):
    steps = {}
    for i in order:
        steps[i] = start = step(start, i)
    return np.array([np.broadcast_to(steps[i], 3) for i in range(5)])


def by_bin(combine):
    return np.array([combine(X[bin == IDS]) if bin < 3 else combine(X[:0]) for bin in range(4)])


LOOP = "h = 0\nfor i in arange(t):\n  "
# fmt: off
MEANINGS = [
    ("y = x", "[d, t]", X.T),
    ("y = sum(x, t)", "[t, d]", np.tile(X.sum(0), (5, 1))),
    ("y = prod(x, t, d)", "[]", X.prod()),
    ("y = mean(x, t, where=x > 0)", "[d]", X.mean(0, where=X > 0)),
    ("y = mean(x, t, where=x > 9)", "[d]", [np.nan] * 3),
    ("y = sum(1, t, where=x > 0)", "[d]", (X > 0).sum(0)),
    ("y = logsumexp(1000 * x, d)", "[t]", np.logaddexp.reduce(1000 * X, 1)),
    ("y = logsumexp(x, d, where=x > 9)", "[t]", [-np.inf] * 5),
    ("y = any(x > 0.5, d) + 2 * all(ids, t)", "[t]", (X > 0.5).any(1)),
    ("y = argmax(x, t) + 10 * argmin(x, t)", "[d]", X.argmax(0) + 10 * X.argmin(0)),
    ("y = argmax(ids, t) + 10 * argmin(w, k)", "[]", 10),
    ("y = argmax(x, t, where=x > 9)", "[d]", [-1] * 3),
    ("y = sum(1, t, into={k: ids})", "[k]", [2, 1, 2, 0]),
    ("y = sum(x, t, into={t: 4 - arange(t)})", "[t, d]", X[::-1]),
    ("y = amax(x, t, into={k: ids})", "[k, d]", by_bin(lambda a: a.max(0, initial=-np.inf))),
    ("y = logsumexp(x, t, into={k: ids})", "[k, d]", by_bin(np.logaddexp.reduce)),
    ("y = argmin(-arange(t), t, into={k: ids})", "[k]", [4, 3, 2, -1]),
    ("y = mean(arange(t), t, into={k: ids})", "[k]", [2.5, 3, 1, np.nan]),
    ("y = (2 * x)[{t: ids, d: 2 - arange(d)}]", "[t, d]", 2 * X[IDS, ::-1]),
    ("y = x[{t: arange(d), d: arange(t) % 3}]", "[t, d]", X[:3, np.arange(5) % 3].T),
    ("b = arange(t) - 1\nz = x[{t: b}]\ny = where(b >= 0, x - z, x)", "[t, d]",
     np.diff(X, axis=0, prepend=0)),
    ("y = x[{t: argsort(x, t)}]", "[t, d]", np.sort(X, 0)),
    ("y = argsort(w, k)", "[k]", [2, 0, 1, 3]),
    ("y = argsort(ids, t, descending=True)", "[t]", [0, 2, 3, 1, 4]),
    ("y = argsort(cast(arange(k) // 2, uint8), k, descending=k > 1)", "[k]", [2, 3, 0, 1]),
    ("y = argsort(arange(k) > 0, k, descending=True)", "[k]", [1, 2, 3, 0]),
    ("y = (ids << 2 | 1) ^ (ids >> 1 & 1)", "[t]", (IDS << 2 | 1) ^ (IDS >> 1 & 1)),
    ("axis = t\ny = sum(x, axis) / axis", "[d]", X.mean(0)),
    (LOOP + "h += x\n  y = h", "[t, d]", X.cumsum(0)),
    (LOOP + "y = h\n  h += x", "[t, d]", X.cumsum(0) - X),
    (LOOP + "h += x\ny = h", "[d]", X.sum(0)),
    (LOOP + "h += i\n  z = h\ny = sum(z, t)", "[]", 20),
    ("y = 1\nfor i in arange(t):\n  y *= x", "[d]", X.prod(0)),
    ("for i in reversed(arange(t)):\n  y = i", "[t]", range(5)),
    ("h = 0\nfor i in reversed(arange(t)):\n  h = h / 2 + x\n  y = h", "[t, d]",
     scanned(lambda h, i: h / 2 + X[i], order=range(4, -1, -1))),
    (LOOP + "if ids > 0:\n    h += x\n  y = h", "[t, d]",
     scanned(lambda h, i: h + X[i] * (IDS[i] > 0))),
    (LOOP + "h = sum(h, d) / 4 + x[{t: t - 1 - i}]\n  y = h", "[t, d]",
     scanned(lambda h, i: h.sum() / 4 + X[4 - i], np.zeros(3))),
    ("a, b = 0, 1\nfor i in arange(t):\n  a, b = b, a + b\n  y = a", "[t]", [1, 1, 2, 3, 5]),
    ("a = b = c = 0\nfor i in arange(t):\n  y = sum(a, d)\n  a, b, c = b, c, x", "[t]",
     [0, 0, 0, *X[:2].sum(1)]),
    (LOOP + "for j in arange(d):\n    h += x\n    y = h", "[t, d]", X.cumsum().reshape(5, 3)),
    (LOOP + "g = h\n  for j in arange(d):\n    g += x\n    z = g\n  h = amax(z, d)\n  y = h", "[t]",
     np.cumsum(X.cumsum(1).max(1))),
    ("h = 0\nif arange(d) > 0:\n  for i in arange(t):\n    h += x\ny = h", "[d]", X.sum(0) * [0, 1, 1]),
    ("h = 2\nfor i in arange(t):\n  h = h ** -1 * x\ny = h", "[d]",
     scanned(lambda h, i: X[i] / h, 2)[-1]),
    (LOOP + "h += x\n  y = h\nh = 0\nfor i in reversed(arange(t)):\n  y += h\n  h += x", "[t, d]",
     np.tile(X.sum(0), (5, 1))),
    ("z = x * x\nh = sum(z, t)\nfor i in arange(t):\n  z = 2 * x\n  h += z\ny = h", "[d]",
     (X * X + 2 * X).sum(0)),
    ("p = 0\nfor i in arange(t):\n  p = ids[{t: p}]\n  y = p", "[t]", [2] * 5),
]
# fmt: on


@pytest.mark.parametrize(("code", "shape", "expected"), MEANINGS, ids=[m[0] for m in MEANINGS])
def test_meaning_of_a_kernel_and_of_its_formula(code, shape, expected):
    lowered = program(code, f"float64{shape}")
    np.testing.assert_allclose(run(lowered)["y"], expected, rtol=1e-12, atol=1e-15)
    formula = formula_of(lowered.instances[0])
    if "sum(1" not in formula and "stop_gradient" not in formula:
        again = run(program(formula, f"float64{shape}"))
        np.testing.assert_allclose(again["y"], expected, rtol=1e-12, atol=1e-15)


def test_without_steps_a_state_keeps_its_start():
    lowered = program("h = 7\nfor i in arange(t):\n  h += x\ny = h", "float64[d]")
    assert run(lowered, SIZES | {"t": 0}, x=X[:0], ids=IDS[:0])["y"].tolist() == [7] * 3


def test_a_literal_start_takes_the_dtype_of_the_body():
    lowered = program(LOOP + "h += x\n  y = h", "float32[t]", '{x: "float32[t]"}')
    (scan,) = (node for node in lowered.instances[0].nodes if node.op == SCAN)
    assert [state.type.name for state in scan.value.carries] == ["float32"]


def test_refs_in_a_loop_and_under_a_subscript():
    code = "for i in arange(t):\n  h += x\n  x = h\nh, x = h + x[{t: 0}], 0 * x - x"
    lowered = program(code, inputs='{x: "ref float64[t, d]", h: "ref float64[d]"}', outputs=None)
    results = run(lowered, h=np.ones(3))
    np.testing.assert_allclose(results["x"], -1 - X.cumsum(0))
    np.testing.assert_allclose(results["h"], 2 + X.sum(0) + X[0])


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            "z = x\ny = z[{t: ids - 1}]",
            "line 7: position -1 is out of range for axis 't', of size 5",
        ),
        (
            "y = sum(x, d, into={d: ids + 1})",
            "line 6: position 3 is out of range for axis 'd', of size 3",
        ),
        (LOOP + "for j in arange(d):\n    h += 1\n    y = x[{t: h}]", "line 10: position 15 is"),
        (
            "a = x[{t: ids - 1}] if ids > 0 else 0\ny = a + x[{t: ids - 1}]",
            "line 6 or 7: position -1",
        ),
        ("y = 6 // ids", "integer division by zero"),
        ("q = 6 // ids\ny = q if ids > 0 else 0", None),
        ("q = x[{t: ids - 1}] > 0\ny = ids > 0 and q", None),
        ("q = x[{t: ids - 1}]\ny = sum(q, t, where=ids > 0)", None),
    ],
)
def test_only_what_is_not_left_out_raises(code, message):
    found = run(program(code))
    assert found.startswith(message) if message else "y" in found


def test_a_row_kernel_does_not_raise_for_what_was_named_earlier():
    lowered = program("q = 6 // x\ny = q if x != 0 else 0", "int32", "{x: int32}")
    assert not lowered.is_nest and not lowered.faults


@pytest.mark.parametrize(
    ("code", "inputs", "output", "is_nest"),
    [
        ("y = logsumexp(x) + argmax(x, n) + any(x > 0)", '{x: "T[..., n]"}', "T[...]", False),
        ("y = x * g", '{x: T, g: "T[n]"}', "T", False),
        ("y = sum(x * g)", '{x: T, g: "T[n]"}', "T[]", True),
        ("y = sum(x, ...)", "{x: T}", "T[]", True),
        ("y = x + b", '{x: "T[n]", b: {type: "T[n]", default: 0}}', "T[n]", True),
    ],
)
def test_maps_and_rows_keep_their_driver(code, inputs, output, is_nest):
    assert program(code, output, inputs, attrs="{T: float}").is_nest is is_nest


def test_a_bare_type_has_the_axes_of_the_tensor_that_has_them_all():
    def bare(output):
        return program("y = 0", output, '{a: float32, b: "float32[m, n]"}').layout.shapes["a"]

    assert (bare("float32[m]"), bare("float32")) == (("m", "n"), ("...", "m", "n"))


@pytest.mark.parametrize(
    "keys",
    [
        {"attrs": "{size: {type: int}}"},
        {"inputs": '{x: "float64[t, d]", size: "int32[]"}'},
        {"dims": "{size: half * 2, half: t - 3}"},
    ],
)
def test_whatever_gives_a_size_is_an_axis(keys):
    lowered = program("y = sum(x[{t: arange(size)}], size) / size", "float64[d]", **keys)
    assert "size" in lowered.scalars and "size" in lowered.mixed_axes
    np.testing.assert_allclose(run(lowered, SIZES | {"size": 4})["y"], X[:4].mean(0))


def test_a_gradient_is_given_the_size_of_an_axis_that_only_a_loop_has():
    code = ["y = x", "for _ in arange(steps):", "  y = tanh(y)"]
    (family,) = families(spec(kernel=code, attrs="{T: float, steps: {type: int}}"))
    assert "steps" in family.gradients["x"].program.scalars


def test_a_function_may_take_an_axis():
    lowered = program(
        "y = norm(x, ...) + amax(norm(x, d), ...)",
        "float64[d]",
        '{x: "float64[..., d]"}',
        functions='{"norm(a, axis)": "sqrt(sum(a * a, axis))"}',
    )
    expected = np.linalg.norm(X, axis=0) + np.linalg.norm(X, axis=1).max()
    np.testing.assert_allclose(run(lowered, SIZES | {"...": 5})["y"], expected)


@pytest.mark.parametrize("name", ["where", "any", "prod", "tan", "uniform", "argsort", "range"])
def test_a_packs_own_function_wins_over_a_new_name(name):
    lowered = program(f"y = {name}(x)", functions=f"{{{name}(a): 2 * a}}")
    np.testing.assert_array_equal(run(lowered)["y"], 2 * X)


@pytest.mark.parametrize("name", ["in", "for", "where", "into", "dims", "reversed", "any"])
def test_an_input_may_have_a_name_that_the_language_uses(name):
    code = f"h = 0\nfor i in reversed(arange(t)):\n  h += sum({name}, d, where={name} > 0)\ny = h"
    lowered = program(code, "float64[]", f'{{{name}: "float64[t, d]"}}')
    given = {lowered.signature.inputs[0].name: X}
    np.testing.assert_allclose(run(lowered, **given)["y"], X[X > 0].sum())


def test_a_long_chain_of_branches_loads_in_steps_that_grow_with_it():
    def lowered(count):
        branches = "".join(f"elif x < {k}:\n  y = {k} * x\n" for k in range(count))
        return program(f"if x < -1:\n  y = 0\n{branches}else:\n  y = 1", gradient="{x: none}")

    short, long = (lowered(count).instances[0].context.builder.count for count in (60, 180))
    assert long < 3.1 * short


def test_nested_loops_settle_together():
    """Each loop hands its type on through three states, which would take 4**4 passes one by one."""
    lines = []
    for depth, axis in enumerate("tdke"):
        a, b, c = (f"{name}{depth}" for name in "abc")
        source = f"a{depth - 1}" if depth else "x"
        block = [
            f"{a} = {b} = {c} = 0",
            f"for _ in arange({axis}):",
            f"  {a}, {b}, {c} = {b}, {c}, {source}",
        ]
        lines += ["  " * depth + line for line in block]
    lowered = program("\n".join([*lines, "y = a0"]), dims="{e: 2}", gradient="{x: none}")
    assert lowered.instances[0].context.builder.count < 2000
    np.testing.assert_array_equal(run(lowered)["y"][0], X[2])


def test_the_gallery_is_written_back_as_python():
    for family in families((ROOT / "tests/specs/gallery.yaml").read_text(encoding="utf-8")):
        formula = formula_of(family.program.instances[0])
        assert (
            set(compile(formula, "formula", "exec").co_names)
            >= family.program.instances[0].results.keys()
        )
