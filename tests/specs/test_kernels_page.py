"""docs/kernels.md shows specs of the gallery, and each equals the NumPy beside it."""

import re
import textwrap

import numpy as np
import pytest
import yaml
from spec_packs import HERE, families_of

from opwright.cli import main
from opwright.generator.lower.evaluate import evaluate
from opwright.generator.lower.language import BUILTINS, RESERVED

PAGE = (HERE.parents[1] / "docs/kernels.md").read_text()
GALLERY = {spec["op"]: spec for spec in yaml.safe_load((HERE / "gallery.yaml").read_text())}
FIRST, *EXCERPTS = map(yaml.safe_load, re.findall(r"^```yaml\n(.*?)^```", PAGE, re.S | re.M))


def section(heading):
    return PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def test_the_specs_are_those_of_the_gallery():
    assert EXCERPTS
    for excerpt in EXCERPTS:
        assert excerpt == {key: GALLERY[excerpt["op"]][key] for key in excerpt}
    assert set(re.findall(r"`([A-Z]\w+)`", section("The gallery"))) == GALLERY.keys()


def test_the_python_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "smooth.yaml").write_text(yaml.safe_dump(FIRST, sort_keys=False))
    shown = [GALLERY[excerpt["op"]] for excerpt in EXCERPTS]
    (tmp_path / "gallery.yaml").write_text(yaml.safe_dump(shown, sort_keys=False))
    code = "".join(re.findall(r"^```python\n(.*?)^```", PAGE, re.S | re.M))
    assert code.count("assert np.allclose") == 1 + len(EXCERPTS)
    exec(code, {})


@pytest.mark.parametrize(
    ("numpy", "kernel", "axes"),
    re.findall(r"^\| `(.+?)` \| `(.+?)` \|(?: `(.+?)`)? \|$", section("From NumPy"), re.M),
)
def test_a_kernel_equals_its_numpy(tmp_path, numpy, kernel, axes):
    spec = {
        "op": "Row",
        "summary": "A row of the table.",
        "attrs": {"T": "float64"},
        "inputs": {"x": "T[m, n]", "v": "T[n]", "w": "T[n, p]", "ids": "int64[k]"},
        "outputs": {"y": f"T[{axes}]"},
        "kernel": f"y = {kernel}\n",
    }
    (tmp_path / "row.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
    (family,) = families_of(tmp_path / "row.yaml")
    rng = np.random.default_rng(0)
    inputs = {"x": rng.random((4, 5)), "v": rng.random(5), "w": rng.random((5, 2))}
    inputs["ids"] = np.array([3, 0, 3])
    expected = eval(numpy, {"np": np, "n": 5, "k": 3, **inputs})
    got = evaluate(family, family.ops[0], inputs)["y"]
    np.testing.assert_allclose(got, np.float64(expected), rtol=1e-12, strict=True)


def test_the_rules_list_every_function():
    rules = section("The rules")
    listed = re.findall(r"^\| (?:Basics|\[Math|Reductions|Along).* \| `(.+)` \|$", rules, re.M)
    assert sorted(" ".join(listed).split()) == sorted(BUILTINS)
    assert sorted(re.search(r"except for `(.+?)`", rules, re.S)[1].split()) == sorted(RESERVED)


def test_the_commands_run_and_explain_prints_the_outline(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "smooth.yaml").write_text(yaml.safe_dump(FIRST, sort_keys=False))
    commands = re.findall(r"`opwright (\w+ .*?smooth.yaml.*?)`", PAGE)
    assert len(commands) == 4
    for command in commands:
        assert main(command.split() + ["-k", "gradient"] * command.startswith("test")) == 0
    shown = re.search(r"```text\n(.*?)```", section("What it compiles to"), re.S)[1]
    # The factors of the cost are tuned.
    shown, printed = (re.sub(r"\d+ \*", "", text) for text in (shown, capsys.readouterr().out))
    assert textwrap.indent(shown, "    ") in printed
