"""Derived gradients of the first three orders, computed by the NumPy evaluator of the IR."""

import numpy as np
import pytest
from spec_helpers import ROOT, families, spec

from opwright.generator.ir.arrays import conjuncts
from opwright.generator.ir.evaluate import evaluate
from opwright.generator.ir.nodes import REDUCE, SCAN, SELECT, reachable
from opwright.generator.lower.backward import Backward, Underivable, lower_backward

SIZES = {"...": 2, "m": 3, "n": 4, "k": 2, "j": 4}
TENSORS = {"x": "[m, n]", "a": "[m]", "b": "[n]", "w": "[k]", "s": "[]"}
GALLERY = {f.rule.name: f for f in families((ROOT / "tests/specs/gallery.yaml").read_text())}

# The axes of y, and the kernel.
KERNELS = {
    "spread": ("m, n", "y = sin(a) * s + w[{k: 1}]"),
    "masked mean": ("m", "y = mean(x * b, n, where=arange(n) != arange(m))"),
    "product": ("m", "y = prod(x * a, n, where=arange(n) > 0)"),
    "product into": ("m", "y = prod(x, m, n, into={m: ids})"),
    "greatest into": ("m", "y = amax(x * b, m, n, into={m: (ids + arange(m)) % m}) ** 2"),
    "two destinations": ("m, k", "y = sum(b * b, n, into={m: ids, k: arange(n) // 2})"),
    "segment softmax": ("n", "y = exp(b - logsumexp(b, n, into={m: ids % 2})[{m: ids % 2}])"),
    "gather": ("n", "y = exp(a * s)[{m: ids}] * b"),
    "gather of a gather": ("n", "y = (a[{m: ids}] * sum(x, m))[{n: ids}]"),
    "pick": ("m", "y = x[{n: ids[{n: arange(m)}]}] ** 2"),
    "diagonal": ("m", "y = x[{m: arange(m), n: arange(m)}] * a"),
    "transpose": ("m, n", "y = x * x[{m: arange(n), n: arange(m)}] if arange(n) < m else x"),
    "flip": ("n", "y = b * b[{n: n - 1 - arange(n)}]"),
    "stride": ("k", "y = sin(b[{n: 2 * arange(k) + 1}]) * b[{n: 3 - 2 * arange(k)}]"),
    "correlation": ("m", "y = tanh(sum(b[{n: arange(m) + arange(k)}] * w, k))"),
    "half solved": ("n", "y = x[{m: ids, n: arange(n) - 1}] * b if arange(n) > 0 else b"),
    "all pairs": ("n", "y = sum(exp(-sum((x - x[{n: arange(j)}]) ** 2, m)), j)"),
    "ragged": ("m, k", "y = sum(sin(b * w), n, where=arange(n) < ids[{n: arange(m)}] + 1)"),
    "ragged greatest": ("m, k", "y = amax(b * w, n, where=arange(n) <= ids[{n: arange(m)}])"),
    "sort": ("m, n", "y = x[{n: argsort(x, n)}] * b"),
    "weighted mean": ("m, k", "e = exp(x)|y = sum(e / sum(e, n) * (b * w), n)"),
    "last state": ("m", "h = a|for i in arange(n):|  h = tanh(h * x + b)|y = h"),
    "state before": ("m, n", "h = s|for i in reversed(arange(n)):|  y = h * b|  h = sin(h) * x"),
    "states that swap": (
        "m, n",
        "p, q = a, s|for i in arange(n):|  p, q = q * x, sin(p) + b|  y = p * q",
    ),
    "state that is read back": ("m, n", "h = a|for i in arange(n):|  h = tanh(h * x)|  y = h"),
    "integer state": (
        "n",
        "p, h = 0, s|for i in arange(n):|  p = (p + ids + 1) % m|  h = h * a[{m: p}] + b[{n: p}]|"
        "  y = h",
    ),
    "reduction in a loop": (
        "m, n",
        "h = a|for i in arange(n):|  h = h * x / sum(h * h, m) if ids > 0 else h + b|  y = h",
    ),
    "shifted state": (
        "m",
        "h = a|for i in arange(n):|  h = h * x + (h[{m: arange(m) - 1}] if arange(m) > 0 else s)|"
        "y = h",
    ),
    "nested loops": (
        "m, n",
        "above = b|for i in arange(m):|  left, count = a, s|  for l in arange(n):|"
        "    left, count = tanh(left * x + above) + count, count * s|    row = left|"
        "  above = row * count|  y = above * row",
    ),
    "two loops": (
        "n",
        "h, g = 0, 1|for i in arange(n):|  h = h * s + b|  z = h|"
        "for i in reversed(arange(n)):|  g = sin(g * z) + h|  y = g",
    ),
}


def program_of(axes, kernel, outputs=None):
    """The inputs give every axis its size, whether or not the kernel reads them."""
    inputs = {name: f"float64{shape}" for name, shape in TENSORS.items()} | {"ids": "int64[n]"}
    lines = kernel.split("|")
    outputs = outputs or {"y": f"float64[{axes}]"}
    (family,) = families(
        spec(attrs=None, inputs=inputs, dims="{j: n}", outputs=outputs, kernel=lines)
    )
    return family.program


def instance_of(program):
    doubles = (each for each in program.instances if "float32" not in str(each.context.types))
    return next(doubles)


def backward_of(program):
    floats = [arg for arg in program.signature.inputs if program.signature.can_be_float(arg)]
    found = lower_backward(program, floats).values()
    return next(each for each in found if isinstance(each, Backward))


def run(program, values, sizes=SIZES):
    """Arrays have their axes in alphabetical order."""
    results = instance_of(program).results
    flags = {arg.wanted_by: True for arg in program.signature.outputs}
    arrays = evaluate(results.values(), flags | values, sizes)
    outputs = {}
    for (name, node), array in zip(results.items(), arrays, strict=True):
        axes = sorted(program.layout.shapes[name])
        array = array.reshape([sizes[axis] if axis in node.axes else 1 for axis in axes])
        outputs[name] = np.broadcast_to(array, [sizes[axis] for axis in axes])
    return outputs


def gradients(program, values, seeds, sizes=SIZES):
    """By input, and the arguments that the backward kernel got."""
    backward = backward_of(program)
    given = values | run(program, values, sizes) | {k: seeds[y] for k, y in backward.seeds.items()}
    found = run(backward.program, given, sizes)
    return {name: found[result] for name, result in backward.results.items()}, backward, given


def drawn(program, sizes=SIZES, **fixed):
    random, shapes = np.random.default_rng(0), program.layout.shapes
    return {
        arg.name: random.uniform(0.3, 1.3, [sizes[axis] for axis in sorted(shapes[arg.name])])
        for arg in program.signature.inputs
    } | {name: np.array(value) for name, value in {"ids": [2, 0, 1, 2], **fixed}.items()}


def check_orders(program, values, orders, sizes=SIZES, seed=None, step=1e-6):
    random = np.random.default_rng(1)
    for order in range(1, orders + 1):
        seeds = {k: random.normal(size=y.shape) for k, y in run(program, values, sizes).items()}
        seeds |= seed if seed and order == 1 else {}
        found, backward, given = gradients(program, values, seeds, sizes)
        for name, gradient in found.items():
            way = random.normal(size=gradient.shape)
            ends = [
                run(program, values | {name: values[name] + h * way}, sizes) for h in (step, -step)
            ]
            with np.errstate(invalid="ignore"):
                changes = (np.nan_to_num(ends[0][k] - ends[1][k]) * seeds[k] for k in seeds)
                slope = sum(change.sum() for change in changes) / (2 * step)
            assert (gradient * way).sum() == pytest.approx(slope, 1e-5, 1e-5), (order, name)
        program, values = backward.program, given


@pytest.mark.parametrize("name", KERNELS)
def test_three_orders_are_the_finite_differences(name):
    program = program_of(*KERNELS[name])
    check_orders(program, drawn(program), 3)


@pytest.mark.parametrize("name", [name for name in GALLERY if not name.startswith("Apply")])
def test_the_gallery_has_second_gradients(name):
    program = GALLERY[name].program
    sizes = dict.fromkeys(set().union(*program.layout.shapes.values()), 4) | {"...": 2}
    sizes |= {"kh": 2, "kw": 2, "oh": 2, "ow": 2, "bags": 3, "k": 4 if name == "BagMean" else 3}
    integers = {"labels": [3, -100], "source": [1, 1, 0, 3], "target": [2, 0, 2, 3]}
    integers |= {"offsets": [0, 1, 1, 4], "done": [[False, True, False, False]] * 2}
    options = {attr.name: attr.default for attr in program.signature.options}
    options |= {"smoothing": 0.1, "stride": 3, "pad": 1, "size": 2}
    check_orders(program, drawn(program, sizes, **integers) | options, 2, sizes)


def test_a_product_has_three_orders_at_zeros():
    program = program_of("m", "y = prod(x, n)")
    check_orders(
        program, drawn(program, x=[[0.0, 2, 3, 4], [0, 0, 3, 4], [0, 0, 0, 4]]), 3, step=1e-3
    )


@pytest.mark.parametrize(
    "kernel",
    [
        "y = sum(sin(b) * a, n, where=arange(n) > arange(m))",
        "y = sin(sum(x * b, m))[{n: ids[{n: arange(m)}]}] * a",
        "h = a|for i in arange(n):|  y0 = h|  h = sin(h * x)|y = sum(y0, n)",
    ],
)
def test_the_next_order_is_right_where_a_gradient_is_zero(kernel):
    program = program_of("m", kernel)
    check_orders(program, drawn(program), 3, seed={"y": np.zeros(3)})


@pytest.mark.parametrize(
    "kernel",
    [
        "root = sqrt(b)|y = sum(root * a, n, where=arange(n) < arange(m))",
        "root = sqrt(b)|y = amax(root * x, n, where=b > 0)",
        "root = sqrt(b)|y = prod(root * x, n, where=b > 0)",
        "root = sqrt(b)|y = logsumexp(root * x, n, where=b > 0)",
        "root = sqrt(b) * s|y = sum(where(b > 0, root * x, 0), n)",
        "root = exp(sqrt(b) * s)|y = root[{n: arange(m)}] * root[{n: ids[{n: arange(m)}]}]",
        "h = a|for i in arange(n):|  h = h * sqrt(b) * x|  z = h|y = sum(z, n, where=arange(n) < 3)",
        "h = a|for i in arange(n):|  z = h|  h = h * sqrt(b) * x|y = sum(z, n)",
        "h = a|for i in arange(n):|  new = h * sqrt(b) * x|  h = new if b > 0 else h|y = h",
    ],
)
def test_what_is_left_out_puts_no_nan_in_a_gradient(kernel):
    program = program_of("m", kernel)
    check_orders(program, drawn(program, b=[1.0, 2, 3, -1]), 2)


def test_an_unused_output_puts_no_nan_in_a_gradient():
    outputs = {"y": "float64[m]", "z": "float64[n]"}
    program = program_of("", "y = sum(x * b, n)|z = sqrt(b)", outputs)
    values = drawn(program, b=[1.0, 0, -1, 2])
    found, *_ = gradients(program, values, {"y": np.ones(3), "z": np.zeros(4)})
    np.testing.assert_allclose(found["b"], values["x"].sum(0))


def test_ties_share_a_gradient_and_stop_gradient_gives_none():
    program = program_of("", "y = amax(b, n, where=arange(n) > 0) * stop_gradient(s)")
    found, *_ = gradients(program, drawn(program, b=[5.0, 5, 1, 5], s=3.0), {"y": np.array(1.0)})
    assert (found["b"].tolist(), found["s"]) == ([0, 1.5, 0, 1.5], 0)


def test_an_order_that_needs_a_missing_function_names_it():
    first = backward_of(program_of("m", "y = sum(lgamma(b) * a, n)")).program
    second = lower_backward(first, [arg for arg in first.signature.inputs if arg.name in "ab"])
    assert second["b"] == Underivable(
        "the slope of 'digamma' needs 'trigamma', which the kernel language lacks"
    )
    assert isinstance(second["a"], Backward)


def nodes_of(name, target):
    backward = GALLERY[name].backward
    return reachable([backward.program.instances[0].results[backward.results[target]]])


@pytest.mark.parametrize("name", ["CrossEntropy", "Rope", "CausalConv", "DotInteraction"])
def test_picks_and_stencils_need_no_scatter(name):
    nodes = GALLERY[name].backward.program.instances[0].nodes
    assert not any(node.op == REDUCE and node.value.into for node in nodes)


def test_the_uses_of_a_gather_share_one_scatter():
    program = program_of("n", "rows = a[{m: ids}]|y = sin(rows) + sum(rows * w, k) * rows")
    nodes = backward_of(program).program.instances[0].nodes
    assert sum(node.op == REDUCE and node.value.into == ("m",) for node in nodes) == 1


def test_a_ragged_gradient_is_one_masked_scatter():
    (scatter,) = (node for node in nodes_of("BagMean", "table") if node.op == REDUCE)
    assert scatter.value == ("sum", ("bags", "k"), ("rows",))
    assert {part.op for part in conjuncts(scatter.args[1])} >= {"le", "lt"}


def test_attention_keeps_its_mask_and_takes_the_row_term_from_its_output():
    nodes = nodes_of("Attention", "q")
    over_keys = [node for node in nodes if node.op == REDUCE and node.value.over == ("n",)]
    assert [node.args[1].op for node in over_keys] == ["le"] * 3  # amax, its sum, and grad_q
    assert not any(node.op == SELECT and "n" in node.axes for node in nodes)
    assert "y" in GALLERY["Attention"].backward.reads("q")


def test_a_scan_whose_output_is_its_state_does_not_run_again():
    (scan,) = (node for node in nodes_of("GatedScan", "gate") if node.op == SCAN)
    assert scan.value.is_reversed


def test_the_gradient_grows_in_step_with_the_branches():
    def size(count):
        lines = [f"{'el' * bool(k)}if x < {k}:|  z = sin(x + {k}) * b" for k in range(count)]
        program = program_of("m", "|".join([*lines, "else:|  z = x|y = sum(z * w, n, k)"]))
        return len(backward_of(program).program.instances[0].nodes)

    assert size(60) < 3.1 * size(20)
