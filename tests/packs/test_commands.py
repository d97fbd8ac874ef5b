"""The commands other than `diff`, through `main`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml
from pack_helpers import saved, scale

from opwright.cli import main

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(capsys):
    def run(*arguments, code=0):
        assert main([str(argument) for argument in arguments]) == code
        printed = capsys.readouterr()
        return printed.out + printed.err

    return run


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["frobnicate"],
        ["generate", "x"],
        ["bench", "X", "--shape", "0"],
        ["bench", "X", "--shape", "999999,999999"],
    ],
)
def test_a_wrong_command_line_exits_with_2(arguments):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)


def test_check_reports_without_running_or_writing(run, tmp_path):
    saved(tmp_path, f"open({str(tmp_path / 'ran')!r}, 'w')\n", "trap.py")
    good = saved(tmp_path, scale(kernel=None, python="trap:f", gradient="{x: trap:g}"))
    assert "no mistakes in 1 op" in run("check", good)
    run("generate", good, "-o", tmp_path / "out")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ops.yaml", "out", "trap.py"]
    bad = saved(
        tmp_path,
        scale(kernel=None, c="y[0] = z;") + "---\n" + scale(name="B", kernel=None, c="oops();"),
    )
    assert re.findall(r"ops.yaml:(\d+:\d+): error", run("check", bad, code=1)) == ["6:11", "13:4"]


def test_check_prints_warnings_and_passes(run, tmp_path):
    text = run("check", saved(tmp_path, scale(options="{slope: {type: float, default: 2}}")))
    assert re.search(r"ops.yaml:7:\d+: warning: .*slope", text)
    assert "but 1 warning\n" in text


def test_placeholders_in_template_paths(run, tmp_path):
    spec = saved(tmp_path, scale(group="nn") + "---\n" + scale(name="TwoWords"))
    mine, out = tmp_path / "mine", tmp_path / "out"
    saved(mine / "java/{group}", "{{ view.name }}", "{class_name}.java.j2")
    saved(mine, "{{ view.group }} {{ view.ops | length }}", "{group}.txt.j2")
    run("generate", spec, "-o", out, "--templates", mine)
    assert (out / "java/ungrouped/TwoWords.java").read_text() == "TwoWords"
    assert (out / "nn.txt").read_text() == "nn 1"
    saved(mine, "", "{op}_{kind}.j2")
    text = run("generate", spec, "-o", out, "--templates", mine, code=1)
    assert "unknown placeholder {kind}" in text


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert re.match(r"opwright \d+\.\d+", capsys.readouterr().out)


def test_list(run, tmp_path):
    saved(tmp_path, scale(group="nn") + "---\n" + scale(name="TwoWords"))
    assert (
        run("list", tmp_path) == "TwoWords  two_words  Multiply.\nScale     nn.scale   Multiply.\n"
    )


def test_list_keeps_a_variants_summary_to_one_line(run, tmp_path):
    spec = saved(tmp_path, scale(variants='{Other: {summary: "Two\\nlines."}}'))
    assert run("list", spec) == "Other  other  Two lines.\n"


def test_explain(run, tmp_path):
    spec = saved(tmp_path, scale(attrs="{T: float}", kernel="y = sqrt(x) if x > 0 else 0"))
    text = run("explain", "scale", spec, "--dtype", "float64")
    assert "ops.scale(x)" in text
    assert "grad_y * 0.5 / sqrt(x) if x > 0 else 0" in text
    assert "ow_sqrt_f64" in text
    assert "f32" not in text
    assert "did you mean 'Scale'?" in run("explain", "Scael", spec, code=1)
    assert "has no dtype 'int8'" in run("explain", "Scale", spec, "--dtype", "int8", code=1)


def test_explain_finds_a_built_in_variant(run):
    text = run("explain", "ResourceSparseApplyFtrl")
    assert "ops.train.resource_sparse_apply_ftrl_v1(" in text
    assert "lr_power <= 0" in text


def test_test_has_no_case_for_a_gradient_that_the_language_lacks(run, tmp_path):
    text = run("test", saved(tmp_path, scale(kernel="y = digamma(x)")))
    assert "2 passed, 0 failed" in text


def test_test_fails_on_a_wrong_example_and_on_no_case(run, tmp_path):
    spec = saved(tmp_path, scale(examples="[{inputs: {x: [1]}, outputs: {y: [3]}}]"))
    text = run("test", spec, code=1)
    assert "FAIL  Scale: example 1" in text
    assert text.endswith("3 passed, 1 failed\n")
    assert run("test", spec, "-k", "gradient").endswith("1 passed, 0 failed\n")
    assert run("test", spec, "-k", "scale: k").endswith("1 passed, 0 failed\n")
    assert "nothing to test" in run("test", spec, "-k", "absent", code=1)


def moves(text, megabytes):
    """Whether each row's time and rate, as `bench` rounds them, come to that much."""
    rows = re.findall(r"([\d,.]+) us +([\d.]+) GB/s", text)
    expected = [megabytes * 1e3 / float(time.replace(",", "")) for time, _ in rows]
    return rows and [float(rate) for _, rate in rows] == pytest.approx(expected, 0.02, 0.01)


def test_bench_counts_the_bytes_that_move(run, tmp_path):
    text = run("bench", "Scale", saved(tmp_path, scale()), "--shape", "500,1000")
    assert re.findall(r"(\w+) +[\d,.]+ us", text) == ["opwright", "NumPy"]
    assert moves(text, megabytes=4)


@pytest.mark.parametrize(
    ("flags", "dtypes", "megabytes"),
    [([], "float32, float64", 6), (["--dtype", "float32"], "float32", 4)],
)
def test_bench_times_the_dtype_that_it_names(run, tmp_path, flags, dtypes, megabytes):
    option = "{dtype: {type: type, default: float64, choices: [float32, float64]}}"
    spec = saved(tmp_path, scale(options=option, outputs="{y: dtype}"))
    text = run("bench", "Scale", spec, "--shape", "500,1000", *flags)
    assert text.startswith(f"Scale: {dtypes}, shape")
    assert moves(text, megabytes)


def test_bench_gives_named_sizes_the_shape(run, tmp_path):
    spec = saved(tmp_path, scale(inputs='{x: "T[m, n]"}', outputs='{y: "T[m, n]"}'))
    text = run("bench", "Scale", spec, "--shape", "500,1000")
    assert "shape (500, 1000)" in text and moves(text, megabytes=4)
    assert "shape (2, 7)" in run("bench", "Scale", spec, "--shape", "7")


def test_bench_sizes_each_axis_of_a_nest(run, tmp_path):
    inputs, kernel = '{x: "T[..., m, d]", z: "T[n, d]"}', "y = sum(x * z, d, n)"
    spec = saved(tmp_path, scale(inputs=inputs, outputs='{y: "T[..., m]"}', kernel=kernel))
    text = run("bench", "Scale", spec, "--shape", "3,20,10", "--size", "n=7")
    assert "shape (3, 20, 10)" in text and "Sizes: d=10 m=20 n=7\n" in text and "as fast" in text
    text = run("bench", "Scale", spec, "--shape", "2,1024,64", "--size", "n=1024")
    assert "NumPy is left out" in text
    assert "unknown axis 'k'" in run("bench", "Scale", spec, "--size", "k=7", code=1)


def test_bench_takes_what_it_cannot_make_up_from_an_example(run):
    text = run("bench", "Sum", "--shape", "500,1000")
    assert "From an example: reduction_indices=0\n" in text
    assert moves(text, megabytes=2)
    assert "no example in its spec" in run("bench", "Fill", "--shape", "4,4", code=1)


def test_new_makes_a_project_whose_tests_pass(run, tmp_path):
    run("new", tmp_path / "my-ops")
    result = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=tmp_path / "my-ops", capture_output=True
    )
    assert b"2 passed" in result.stdout
    assert "not an empty folder" in run("new", tmp_path / "my-ops", code=1)
    assert "cannot name a package" in run("new", tmp_path / "2fast", code=1)
    assert "is taken" in run("new", tmp_path / "numpy", code=1)


def test_templates_override_and_add(run, tmp_path):
    spec, mine, out = saved(tmp_path, scale()), tmp_path / "mine", tmp_path / "out"
    saved(mine / "python", '{% include "opwright/python/op.py.j2" %}\nLICENCE = 1\n', "op.py.j2")
    saved(mine, "{% for op in view.ops %}{{ op.name }};{% endfor %}", "all.txt.j2")
    saved(mine / "notes", "{{ view.inputs[0].name }} {{ view.formula }}", "{op}.txt.j2")
    saved(mine, "{{ never_rendered }}", "_macros.j2")
    run("generate", spec, "-o", out, "--templates", mine)
    assert re.search(r"(?s)class Scale.*LICENCE = 1", (out / "_ungrouped/_scale.py").read_text())
    assert (out / "all.txt").read_text() == "Scale;"
    assert (out / "notes/scale.txt").read_text() == "x y = 2 * x"

    saved(mine, "edited", "all.txt.j2")
    assert "wrote 1 files" in run("generate", spec, "-o", out, "--templates", mine)
    assert (out / "all.txt").read_text() == "edited"
    saved(mine, "\n{{ view.opps }}", "all.txt.j2")
    assert "all.txt.j2:2: cannot render" in run(
        "generate", spec, "-o", out, "--templates", mine, code=1
    )
    saved(mine, "", "__init__.py.j2")
    assert "generated already" in run("generate", spec, "-o", out, "--templates", mine, code=1)
    run("generate", spec, "-o", out)
    assert not (out / "notes").exists()


@pytest.fixture(scope="module")
def validator():
    return jsonschema.Draft7Validator(json.loads((ROOT / "docs/spec.schema.json").read_text()))


def test_the_committed_schema_is_current_and_accepts_the_built_in_specs(run, validator):
    assert json.loads(run("schema")) == validator.schema
    validator.check_schema(validator.schema)
    for file in (ROOT / "opdefs").rglob("*.yaml"):
        validator.validate(
            yaml.load(file.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        )


@pytest.mark.parametrize(
    "mistake",
    [
        {"sumary": "S."},
        {"summary": None},
        {"op": "lower"},
        {"attrs": "{T: flaot}"},
        {"inputs": "{x: T(n)}"},
        {"options": "{a: {type: float}}"},
        {"variants": "[dense]"},
        {"python": "a:b"},
    ],
    ids=str,
)
def test_the_schema_refuses(validator, mistake):
    assert validator.is_valid(yaml.safe_load(scale()))
    assert not validator.is_valid(yaml.safe_load(scale(**mistake)))
