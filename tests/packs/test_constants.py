"""A loaded nest is compiled for the small sizes of large calls, and gives the same bits."""

import numpy as np
import pytest

import opwright as ow
from opwright.generator.build.compiler import Compiler
from opwright.runtime.core.calls import constants

SPEC = """
op: Project
summary: Weigh each row of each matrix, and perhaps squash it.
inputs: {x: "float32[n, i, d]", w: "float32[d]"}
options: {squash: {type: bool, default: false}}
outputs: {y: "float32[n, d]", total: "float32[n]"}
kernel: |
  y = sum(tanh(x) if squash else x, i) * w
  total = sum(y * y, d)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The op on random arrays of a shape, and the constants of each compilation so far."""
    monkeypatch.setenv("OPWRIGHT_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "project.yaml").write_text(f"{SPEC}# {tmp_path.name}")
    op, compiled, compile_ = ow.load(tmp_path / "project.yaml").project, [], Compiler.compile

    def noted(self, source, *rest):
        compiled.append(source.read_text().partition("\n")[0].count(" ? "))
        return compile_(self, source, *rest)

    def run(*shape, is_strided=False, **options):
        random = np.random.default_rng(0)
        x, w = random.standard_normal(shape, np.float32), random.random(shape[-1], np.float32)
        result = op(x, np.repeat(w, 2)[::2] if is_strided else w, **options)
        return result.y.numpy().tobytes(), result.total.numpy().tobytes()

    monkeypatch.setattr(Compiler, "compile", noted)
    return run, compiled


def test_the_bits_are_those_of_the_code_for_any_size(project, monkeypatch):
    run, compiled = project
    calls = [((2**15, 3, 16), False), ((2**12, 5, 57), True)]
    found = [run(*shape, squash=squash) for shape, squash in calls]
    assert compiled == [3, 3]
    monkeypatch.setattr(constants, "_SMALL", -1)
    # Another layout, or the prepared calls would be used again.
    assert [run(*shape, is_strided=True, squash=squash) for shape, squash in calls] == found
    assert compiled == [3, 3, 0]


def test_small_calls_and_sizes_that_keep_changing_compile_nothing_more(project):
    run, compiled = project
    for size in range(1, 9):
        run(9, size, size)
    assert compiled == [0]
    for size in range(4, 12):
        run(2**12, size, 65)
    assert compiled == [0, 2, 2, 2, 2, 1]
