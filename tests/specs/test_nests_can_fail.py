"""The cases find their own inputs for a nest, and notice when its C is not what its spec says."""

import pytest

import opwright as ow
from opwright.generator.analysis import analyse
from opwright.generator.spec.files import read_specs
from opwright.runtime.spec_tests import CaseFailedError, spec_cases

SPEC = """
- op: Bags
  summary: Offsets, ids and an optional input.
  inputs:
    table: float32[rows, d]
    ids: int32[k]
    offsets: int32[ends]
    weight: {type: "float32[k]", default: 1}
  dims: {bags: ends - 1}
  outputs: {y: "float32[bags, d]"}
  gradient: {table: none, weight: none}
  kernel: |
    start, end = offsets[{ends: arange(bags)}], offsets[{ends: arange(bags) + 1}]
    y = sum(table[{rows: ids}] * weight, k, where=start <= arange(k) < end)

- op: Picked
  summary: Sizes that are hard to guess, and positions that follow from floats.
  attrs: {k: {type: int, minimum: 2}}
  inputs: {x: "float32[m, n]", z: "float32[e]"}
  dims: {e: 2 * n}
  outputs: {top: "float32[m, k]", best: "float32[m]"}
  requires: [n % 7 == 0, k < n, m > k]
  gradient: {x: none, z: none}
  kernel: |
    top = x[{n: argsort(exp(-x), n)[{n: arange(k)}]}]
    best = z[{e: argmax(tanh(x), n)}]

- op: Decay
  summary: A loop.
  inputs: {x: "float64[..., t]"}
  outputs: {y: "float64[..., t]"}
  kernel: |
    h = 0
    for i in arange(t):
        h = 0.5 * h + x
        y = h
"""


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    path = tmp_path_factory.mktemp("nests") / "ops.yaml"
    path.write_text(SPEC)
    return ow.load(path)


def cases_of(text, pack, folder):
    (folder / "ops.yaml").write_text(text)
    return {case.name: case for case in spec_cases(analyse(read_specs(folder)), pack)}


def test_right_kernels_pass(pack, tmp_path):
    cases = cases_of(SPEC, pack, tmp_path)
    assert all(case.run() > 10 for case in cases.values())
    assert "Decay: gradient of x" in cases


@pytest.mark.parametrize(
    ("case", "right", "wrong", "problem"),
    [
        ("Bags: kernel", "arange(k) < end", "arange(k) <= end", "got y|should be an error"),
        ("Bags: kernel", "default: 1", "default: 2", "got y"),
        ("Bags: kernel", "rows: ids", "rows: clip(ids, 0, rows - 1)", "out of range"),
        ("Picked: kernel", "exp(-x)", "exp(-abs(x))", "got top"),
        ("Picked: kernel", "argmax(tanh(x), n)", "argmax(tanh(x), n) + 1", "got best"),
        ("Decay: kernel", "0.5 * h", "0.500000001 * h", "got y"),
        ("Decay: gradient of x", "0.5 * h", "0.5 * stop_gradient(h)", "finite differences"),
    ],
)
def test_a_kernel_that_differs_from_its_spec_fails(pack, tmp_path, case, right, wrong, problem):
    with pytest.raises(CaseFailedError, match=problem):
        cases_of(SPEC.replace(right, wrong), pack, tmp_path)[case].run()
