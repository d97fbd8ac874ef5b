"""Whatever a spec says stays text, in the package and in its reference."""

import inspect
import json
import re

import numpy as np
import pytest

import opwright as ow
from opwright.cli import main

PROSE = [
    "'''\\N{x} \\u12 \\x */ ??/ ends in \\",
    '""" np typing """" {{ 6*7 }} {% if %} {# {cls} ends in "',
    "# fmt: off | b `c  |  d` <i> &amp; [e](f) *g* _h_ " + "w" * 300,
    "a\tb\u2028c\u200bd\u202ee\xa0f \u03b1 \U0001f600",
]


def shown(text):
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    def op(number, text):
        return {
            "op": f"Op{number}",
            "summary": shown(text),
            "description": f"{text}\n\n    {text}\n\n- {text}",
            "inputs": {"x": {"type": "float32", "doc": text}},
            "options": {
                "mode": {"type": "string", "default": text, "choices": [text, "b"], "doc": text}
            },
            "outputs": {"y": {"type": "float32", "doc": text}},
            "kernel": f"y = x if mode == {text!a} else -x",
        }

    path = tmp_path_factory.mktemp("prose") / 'a "*" \\ {{b}} -->.yaml'
    text = json.dumps([op(*each) for each in enumerate(PROSE)])
    path.write_text(text.replace("\\ud83d\\ude00", "\\U0001f600"))
    return path


def test_the_package_imports_and_runs_and_has_the_text(spec):
    pack = ow.load(spec)
    for number, text in enumerate(PROSE):
        cls, function = getattr(pack, f"Op{number}"), getattr(pack, f"op{number}")
        assert [float(function(np.float32(2), mode=mode)) for mode in (text, "b")] == [2, -2]
        assert repr(text)[1:-1] in inspect.get_annotations(function)["mode"]
        for documented in (cls, function, cls.y, cls.mode):
            assert shown(text) in shown(documented.__doc__)


def test_the_reference_keeps_its_tables_and_holds_no_control_character(spec, tmp_path):
    assert main(["generate", str(spec), "-o", str(tmp_path / "a"), "--docs", str(tmp_path)]) == 0
    page = (tmp_path / "ungrouped.md").read_text("utf-8")
    assert page.replace("\n", "").isprintable()
    rows = [line for line in page.splitlines() if line.startswith("| `mode`")]
    assert [len(re.findall(r"(?<!\\)\|", row)) for row in rows] == [5] * len(PROSE)
