"""Long kernels are written in ways of their own, which keep the compiler's time in step."""

import re
from pathlib import Path

import numpy as np
import pytest
from gallery_calls import GALLERY, calls
from orders import dense

import opwright as ow
from opwright.generator.loops import functions
from opwright.generator.names import snake_case

BRANCHES = 14


def load(folder, types, shape, lines):
    (folder / "long.yaml").write_text(
        f"op: Long\nsummary: S.\nattrs: {{T: {types}}}\ninputs: {{x: '{shape}'}}\n"
        f"outputs: {{y: '{shape}'}}\nkernel: |\n" + "".join(f"  {line}\n" for line in lines)
    )
    return ow.load(folder / "long.yaml")


def value_and_gradient(pack, array):
    x = ow.Ops.create(graph := ow.Graph()).constant(array)
    with ow.Session(graph) as session:
        return session.run([y := pack.long(x), ow.gradients(y, x)])


@pytest.fixture(scope="module")
def branching(tmp_path_factory):
    lines = []
    for k in range(BRANCHES):
        lines += [f"{'elif' if k else 'if'} x < {k + 1}:", f"    y = sqrt(x - {k}) * {k + 1}"]
    lines += ["else:", "    y = -x"]
    return load(tmp_path_factory.mktemp("branching"), "[float32, float64]", "T", lines)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_deep_branch_has_its_gradient_and_no_nan_of_another(branching, dtype):
    x = np.arange(BRANCHES + 1, dtype=dtype) + 0.25
    y, gradient = value_and_gradient(branching, x)
    factors = np.arange(1, BRANCHES + 1)
    assert y.tolist() == [*factors / 2, -x[-1]]
    assert gradient.tolist() == [*factors, -1]


def test_a_deep_condition_selects_among_narrow_integers(tmp_path):
    odd = " or ".join(f"x == {2 * k + 1}" for k in range(BRANCHES))
    pack = load(tmp_path, "[int8, uint64]", "T", [f"y = x * 9 if {odd} else x - 100"])
    for x in (np.arange(40, dtype=dtype) for dtype in ("int8", "uint64")):
        is_listed = (x % 2 == 1) & (x < 2 * BRANCHES)
        np.testing.assert_array_equal(pack.long(x), np.where(is_listed, x * 9, x - 100))


@pytest.mark.parametrize("name", ["advantage", "attention", "bag_mean", "selective_scan"])
def test_a_stage_in_parts_gives_the_same_bits(name, tmp_path, monkeypatch):
    def run(limit):
        monkeypatch.setattr(functions, "_LONGEST", limit)
        # The cache's key has the specs' text, but not that limit.
        (tmp_path / "op.yaml").write_text(f"{spec}# {limit}\n")
        pack = ow.load(tmp_path / "op.yaml")
        tf = ow.Ops.create(graph := ow.Graph())
        xs = [tf.constant(x) for x in calls(5)[name][0]]
        y = getattr(pack, name)(*xs)
        code = "".join(file.read_text() for file in Path(pack.__path__[0]).glob("deferred/*"))
        with ow.Session(graph) as session:
            return "noinline" in code, session.run([y, dense(ow.gradients(y, xs[0]))])

    specs = re.split(r"(?m)^(?=- op:)", GALLERY.read_text())[1:]
    spec = next(text for text in specs if snake_case(text.split()[2]) == name)
    monkeypatch.setenv("OPWRIGHT_CFLAGS", "-O0")  # many times quicker to build
    monkeypatch.setattr(functions, "_PART", 1)
    (is_cut, whole), (is_cut_now, cut) = run(10**6), run(0)
    assert is_cut_now > is_cut
    np.testing.assert_equal(cut, whole)
