"""What `opwright explain` says of a kernel's loops, storage and cost."""

import re

import pytest
from spec_helpers import ROOT, families, spec

from opwright.cli import main
from opwright.generator.emit.outline import outline

GALLERY = ROOT / "tests/specs/gallery.yaml"
LARGE = {f.rule.name: f for f in families(GALLERY.with_name("large_values.yaml").read_text())}


@pytest.fixture(scope="module")
def gallery():
    return {family.ops[0].name: family for family in families(GALLERY.read_text())}


def parts(program):
    """The loops, what is stored, and the axes in each term of the cost."""
    text = outline(program, program.instances[0])
    loops, stored, cost = re.split(r"^\w.*:\n", text, flags=re.M)[1:]
    terms = [set(re.findall(r"[a-z]\w*|\.\.\.", term)) for term in cost.split("+")]
    return loops, stored, terms


def test_every_kernel_of_the_gallery_names_all_that_it_writes(gallery):
    for family in gallery.values():
        for program in [family.program, *([family.backward.program] if family.backward else [])]:
            loops, _, terms = parts(program)
            written = re.findall(r"^ +([\w, ]+): ", loops, re.M)
            assert program.instances[0].results.keys() <= set(", ".join(written).split(", "))
            assert all(terms)


def test_attention_is_bounded_products_in_tiles(gallery):
    for program in (gallery["Attention"].program, gallery["Attention"].backward.program):
        loops, stored, terms = parts(program)
        assert "(a matrix product; a mask bounds" in loops
        arrays = [set(axes.split(", ")) for axes in re.findall(r"\[(.*)\]", stored)]
        assert arrays and not any({"m", "n"} <= axes for axes in arrays)
        assert {"...", "m", "n", "d"} in terms and {"...", "m", "n", "e"} in terms


def test_a_row_goes_from_one_value_to_the_next(gallery):
    loops, stored, _ = parts(gallery["KernelSum"].program)
    assert re.search(r"for m:\n.*\n.*: for d, n .*\n *total: for n ", loops)
    assert "[tile of n]" in stored and "tile of m" not in stored


@pytest.mark.parametrize("name", ["GatedScan", "SelectiveScan"])
def test_a_scan_holds_no_steps_that_only_its_own_loop_reads(gallery, name):
    assert "chunk of t" not in parts(gallery[name].program)[1]


def test_a_window_and_its_gradients_share_their_tiles(gallery):
    loops, stored, _ = parts(gallery["CausalConv"].backward.program)
    assert "stage 2" not in loops and "whole" not in stored


def test_bags_cost_their_own_lengths(gallery):
    loops, _, terms = parts(gallery["BagMean"].program)
    assert "look for faults" in loops and "a mask bounds k" in loops
    assert {"k", "d"} in terms and not any({"bags", "k"} <= term for term in terms)


def test_a_ragged_product_shows_its_loops():
    text = spec(
        inputs='{v: "T[k, d]", w: "T[b, d, e]", start: "int64[b]", end: "int64[b]"}',
        outputs='{y: "T[k, e]"}',
        kernel="y = sum(sum(v * w, d), b, where=start <= arange(k) < end)",
    )
    assert "(a matrix product; a mask bounds k)" in parts(families(text)[0].program)[0]


def test_the_gradient_of_a_scan_runs_backwards_and_keeps_marks(gallery):
    loops, stored, _ = parts(gallery["SelectiveScan"].backward.program)
    assert "for t, backwards:" in loops
    assert re.search(r"h_marks: float32\[chunks of t", stored)


def test_a_row_kernel_shows_its_passes():
    code = ["top = amax(x)", "e = exp(x - top)", "total = sum(e)", "y = e / total"]
    loops, stored, terms = parts(families(spec(inputs='{x: "T[..., n]"}', kernel=code))[0].program)
    assert [line.strip() for line in loops.splitlines()] == [
        "for each row of [...]:",
        *(f"{name}: for n (in vectors)" for name in ("top", "total", "y")),
    ]
    assert "float32[n]" in stored and terms == [{"...", "n"}]


def test_explain_shows_sizes_defaults_and_both_passes(capsys):
    assert main(["explain", "Pool", str(GALLERY), "--dtype", "float64"]) == 0
    assert main(["explain", "Neighbours", str(GALLERY), "--dtype", "float64"]) == 0
    text = capsys.readouterr().out
    for part in ("oh = h // size", "Default: 0.0.", "(a sort)", "# x, others, penalty: derived"):
        assert part in text
    assert re.findall(r"^(\w+) pass", text, re.M) == ["Forward", "Backward"] * 2
    assert "float32[" not in text


@pytest.mark.parametrize("name", sorted(LARGE.keys() - {"Separable", "GroupedProduct"}))
def test_no_value_has_two_long_axes_that_no_tensor_has(name):
    for program in (LARGE[name].program, LARGE[name].backward.program):
        stored = parts(program)[1]
        for axes in (set(each.split(", ")) for each in re.findall(r"\[(.*)\]", stored)):
            assert not any(pair <= axes for pair in ({"m", "h"}, {"m", "n"}, {"n", "n'"}))


def test_an_axis_that_dims_bound_may_be_stored():
    loops, stored, _ = parts(LARGE["Separable"].program)
    assert "down: float64[" in stored and "down: for d, n" in loops


def test_a_costly_scan_runs_once_for_its_gradient():
    code = [
        "h = 0 * x[{t: 0}]",
        "for i in arange(t):",
        "    h = tanh(x + sum(h, d))",
        "    y = h * h",
    ]
    (family,) = families(spec(inputs='{x: "T[t, d]"}', kernel=code))
    loops = parts(family.backward.program)[0]
    assert (loops.count("for t:"), loops.count("for t, backwards:")) == (1, 1)


def test_a_loop_whose_steps_are_not_read_keeps_none_of_them():
    code = ["y = x", "for _ in arange(k):", "    y -= logsumexp(y, m)", "    y -= logsumexp(y, n)"]
    (family,) = families(spec(inputs='{x: "T[m, n]", k: "int64[]"}', kernel=code))
    assert "chunk" not in parts(family.program)[1]


def test_ranges_of_rows_are_matrix_products():
    family = LARGE["GroupedProduct"]
    counts = [
        parts(p)[0].count("a matrix product") for p in (family.program, family.backward.program)
    ]
    assert counts == [1, 2]


def test_a_chain_of_reductions_is_not_computed_again_from_its_start():
    def length(count):
        code = ["y = x", *["y = y * x + mean(y, m)"] * count]
        (family,) = families(spec(inputs='{x: "T[m, n]"}', kernel=code))
        return len(parts(family.backward.program)[0].splitlines())

    assert length(30) < 4 * length(10)
