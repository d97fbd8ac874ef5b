"""The generated reference: its examples run, and its prose stays text."""

import re

import numpy as np
import pytest
from spec_packs import LIBRARY, families_of

from opwright.cli import main
from opwright.generator.emit import markdown
from opwright.generator.emit.reference import reference_pages
from opwright.generator.emit.render import render

PAGES = {page.path: render(page) for page in reference_pages(families_of(LIBRARY))}

SPEC = r"""
op: Scale
group: demo
summary: Scales by \nu | <b>bold</b> */ {{ 6*7 }}, as `a | *b*` does.
description: "# Not a title\n\n- one_two\n- _three_"
inputs: {x: {type: float32, doc: "Either `p | q` or p | q."}, lambda: float32}
options: {mode: {type: string, default: "a|`b"}}
outputs: {y: float32}
requires: [mode != "c"]
kernel: y = x * lambda
gradient: {lambda: none}
"""


def test_every_op_is_listed_and_every_link_leads_to_a_section():
    for family in families_of(LIBRARY):
        for op in family.ops:
            assert f"| `{op.class_name}` | `{op.name}` |" in PAGES[f"{op.group or 'ungrouped'}.md"]
    with_examples = [f for f in families_of(LIBRARY) if any(op.examples for op in f.ops)]
    assert "".join(PAGES.values()).count("\n**Example**\n") == len(with_examples)
    links = re.findall(r"\]\((\w+\.md)#(\w+)\)", PAGES["README.md"])
    assert len(set(links)) == len(families_of(LIBRARY))
    for page, anchor in links:
        assert f"\n## `{anchor}`\n" in PAGES[page].lower()


@pytest.mark.parametrize("path", [path for path, text in PAGES.items() if "**Example**" in text])
def test_examples_give_the_results_shown(path):
    setting = re.search(r"```python\n(.*?)```", PAGES["README.md"], re.S)[1]
    sections = re.findall(r"\*\*Example\*\*\n(.*?)(?=\n## |\Z)", PAGES[path], re.S)
    assert sections
    for example in re.findall(r"```python\n(.*?)```", "".join(sections), re.S):
        names = {}
        exec(setting + example, names)
        shown = re.findall(r"^(.*numpy\(\).*?)  # (.*)$", example, re.M)
        assert shown
        for expression, value in shown:
            got, expected = eval(expression, names), eval(value, names)
            pairs = zip(got, expected, strict=True) if isinstance(got, list) else [(got, expected)]
            for a, b in pairs:
                if a.dtype.kind in "biuO":
                    assert a.ravel().tolist() == np.ravel(b).tolist(), example
                else:
                    found = a.astype(float).ravel()
                    np.testing.assert_allclose(found, np.ravel(b), 1e-3, 1e-4, err_msg=example)


@pytest.fixture
def generate(tmp_path):
    (tmp_path / "ops.yaml").write_text(SPEC)
    paths = [str(tmp_path / "ops.yaml"), "-o", str(tmp_path / "out")]
    return lambda *flags: main(["generate", *paths, "--docs", str(tmp_path / "docs"), *flags])


def test_prose_stays_text(generate, tmp_path):
    assert generate() == 0
    lines = (tmp_path / "docs/demo.md").read_text().splitlines()
    summary = r"Scales by \\nu \| \<b\>bold\</b\> \*/ \{\{ 6\*7 \}\}, as `a | *b*` does."
    for line in (
        summary,
        r"\# Not a title",
        "- one_two",
        r"- \_three\_",
        "ops.demo.scale(x, lambda_, *options, mode='a|`b')",
        r"| `x` | `float32` | Either `p \| q` or p \| q. |",
        r"| `mode` | `string` | `` 'a\|`b' `` |  |",
        "- `x`: derived from the formula",
        "- `lambda_`: none flows",
    ):
        assert line in lines
    assert summary in (tmp_path / "docs/README.md").read_text()


@pytest.mark.parametrize(
    ("prose", "expected"),
    [("1. a", r"1\. a"), ("- a", r"\- a"), ("a ` b", r"a \` b"), ("``a`b``", "``a`b``")],
)
def test_a_line_of_prose_starts_no_block_and_leaves_no_span_open(prose, expected):
    assert markdown.text(prose) == expected


def test_the_reference_is_checked_repaired_and_tidied(generate, tmp_path, capsys):
    page, notes = tmp_path / "docs/demo.md", tmp_path / "docs/notes.md"
    generate()
    text = page.read_text()
    page.write_text(text + "edited")
    notes.write_text("mine")
    assert generate("--check") == 1
    assert f"{page}: out of date" in capsys.readouterr().err
    assert (generate(), page.read_text(), generate("--check")) == (0, text, 0)

    (tmp_path / "ops.yaml").write_text(SPEC.replace("group: demo", "group: other"))
    generate()
    assert (page.exists(), page.with_stem("other").exists(), notes.exists()) == (False, True, True)
