"""The compiler's own report must say that the generated float32 loops became vector code."""

import re
from pathlib import Path

import pytest
import yaml

import opwright as ow
from opwright.generator.build.compiler import Compiler
from opwright.generator.pipeline import Settings, generate
from opwright.generator.spec.files import read_specs
from opwright.runtime.core.calls import available_isas

PACKAGE = Path(ow.__file__).parent
KERNELS = PACKAGE / "ops" / "kernels"
CLANG_REMARKS = ["-Rpass=loop-vectorize", "-Rpass-missed=loop-vectorize"]
VECTORISED = "optimized: loop vectorized|remark: vectorized"
MISSED = "missed: couldn't vectorize loop|remark: loop not vectorized"
# One unit for each kind of loop. Backward kernels share their op's unit.
UNITS = [
    "apply_adam_w",
    "apply_guarded_adagrad_da",
    "apply_guarded_ftrl",
    "apply_rowwise_adagrad",
    "apply_yogi",
    "div_no_nan",
    "elu",
    "gelu",
    "is_finite",
    "layer_norm",
    "log1p",
    "mish",
    "pow",
    "select_v2",
    "sigmoid_cross_entropy_with_logits",
    "softmax",
    "sparse_softmax_cross_entropy_with_logits",
    "tanh",
]


@pytest.fixture(scope="module")
def compiler():
    return Compiler.find()


def element_loops(source):
    """The function and the lines of each loop over elements, its pragma included."""
    lines = source.read_text("utf-8").splitlines()
    for number, line in enumerate(lines, 1):
        if header := re.match(
            r"(?:OW_INLINE|static OW_[A-Z]+) .*?(\w+?)(_loop_row)?\((?!\()", line
        ):
            function = header[1]
        elif pragma := re.match(r"( +)OW_(INDEPENDENT|BLOCK)", line):
            end = lines.index(pragma[1] + "}", number)
            yield function, range(number, end + 2)


def report_of(compiler, source, folder):
    (best,) = (isa for isa in compiler.instruction_sets if isa.name == available_isas()[-1])
    is_clang = "clang version" in compiler.version
    flags = [
        *best.flags,
        f"-DOW_ISA={best.name}",
        f"-I{PACKAGE / 'runtime' / 'native' / 'include'}",
        *(CLANG_REMARKS if is_clang else ["-fopt-info-vec-optimized-missed"]),
    ]
    return compiler.compile(source, folder / "unit.o", flags)


def scalar_loops(compiler, source, instances, folder):
    """Of the loops whose function matches `instances`, those with a specialisation left scalar."""
    report = report_of(compiler, source, folder)
    place = rf"{re.escape(source.name)}:(\d+):\d+: "
    vectorised, missed = (
        set(map(int, re.findall(f"{place}(?:{remark})", report))) for remark in (VECTORISED, MISSED)
    )
    loops = [loop for loop in element_loops(source) if re.search(instances, loop[0])]
    assert loops, f"{source.name} has no loop that matches {instances}"
    return [
        f"{name}:{lines[0]}"
        for name, lines in loops
        if vectorised.isdisjoint(lines) or not missed.isdisjoint(lines)
    ]


@pytest.mark.parametrize("unit", UNITS)
def test_float32_loops_vectorise(compiler, unit, tmp_path):
    assert scalar_loops(compiler, KERNELS / f"{unit}.c", "_f32", tmp_path) == []


@pytest.mark.skipif("avx512" not in available_isas(), reason="needs AVX-512")
def test_avx512_fills_its_registers_and_keeps_rows_of_eight_in_vectors(compiler, tmp_path):
    report = report_of(compiler, KERNELS / "tanh.c", tmp_path)
    assert re.search(r"using 64 byte vectors|vectorization width: 16", report)
    assert "using 32 byte vectors" in report or "clang version" in compiler.version


def test_bools_become_floats_in_vector_code(compiler, tmp_path):
    assert scalar_loops(compiler, KERNELS / "cast.c", "_bool_f32", tmp_path) == []


def test_casts_to_16_bits_round_in_vector_code(compiler, tmp_path):
    spec = tmp_path / "ops.yaml"
    spec.write_text(
        "{op: Rounded, summary: S., attrs: {T: [float32, float64]}, inputs: {x: T},"
        " outputs: {y: T}, kernel: 'y = cast(x, float16) - cast(x, bfloat16)'}"
    )
    generate(read_specs(spec), tmp_path / "out", Settings())
    assert scalar_loops(compiler, tmp_path / "out/kernels/rounded.c", "_f", tmp_path) == []


def test_the_gradient_of_many_branches_is_vector_code(compiler, tmp_path):
    choices = "".join(f"x * x * {k} if x < {k} else " for k in range(2, 14))
    spec = tmp_path / "ops.yaml"
    spec.write_text(
        "{op: Branches, summary: S., attrs: {T: [float32, float64]}, inputs: {x: T},"
        f" outputs: {{y: T}}, kernel: 'y = {choices}x'}}"
    )
    generate(read_specs(spec), tmp_path / "out", Settings())
    source = tmp_path / "out/kernels/branches.c"
    assert "OW_BLEND" in source.read_text()
    assert scalar_loops(compiler, source, "_f", tmp_path) == []


@pytest.mark.parametrize("unit", ["causal_conv", "rope"])
def test_the_loops_of_nests_vectorise(compiler, unit, tmp_path):
    assert (
        scalar_loops(compiler, KERNELS / f"{unit}.c", r"(grad_f32_nest|_f32_nest_[2-9])", tmp_path)
        == []
    )


def test_a_stencil_with_many_steady_choices_vectorises(compiler, tmp_path):
    further = yaml.safe_load((Path(__file__).parents[2] / "benchmarks/further.yaml").read_text())
    (spec,) = (each | {"attrs": {"T": ["float32"]}} for each in further if each["op"] == "Diffuse")
    (tmp_path / "ops.yaml").write_text(yaml.safe_dump(spec))
    generate(read_specs(tmp_path / "ops.yaml"), tmp_path / "out", Settings())
    assert scalar_loops(compiler, tmp_path / "out/kernels/diffuse.c", "_grad_", tmp_path) == []


def test_a_scalar_loop_is_noticed(compiler, tmp_path):
    unoptimised = compiler._replace(compile_flags=(*compiler.compile_flags, "-O0"))
    assert len(scalar_loops(unoptimised, KERNELS / "tanh.c", "_f32", tmp_path)) == 2
