"""Small specs for the generator's tests."""

import textwrap
from pathlib import Path

import pytest

from opwright.generator.analysis import analyse
from opwright.generator.diagnostics import Source, SpecError
from opwright.generator.emit.pages import pack_pages
from opwright.generator.emit.render import render
from opwright.generator.formatting import formatted
from opwright.generator.spec.files import Specs

ROOT = Path(__file__).parents[2]

MAP = {"op": "Foo", "summary": "S.", "attrs": "{T: float}", "inputs": "{x: T}", "outputs": "{y: T}"}
UPDATE = {
    "op": "Foo",
    "summary": "S.",
    "attrs": "{T: float}",
    "inputs": '{w: ref T, g: T, lr: "T[]"}',
    "kernel": "w -= lr * g",
}


def spec(base=MAP, **keys):
    """One key a line. None leaves a key out, and a list is the lines of a block."""
    lines = []
    for key, value in {**base, **keys}.items():
        if isinstance(value, list):
            value = "|\n" + textwrap.indent("\n".join(value), "  ")
        if value is not None:
            lines.append(f"{key.rstrip('_')}: {value}")
    return "\n".join(lines) + "\n"


def families(text):
    return analyse(Specs((Source("ops.yaml", "ops.yaml", text),)), lambda: ["Mul", "MatMul"])


def rendered(text, path):
    code = next(render(page) for page in pack_pages(families(text)) if page.path == path)
    return formatted({path: code}, 1)[path] if path.endswith(".py") else code


def mistakes(text):
    with pytest.raises(SpecError) as caught:
        pack_pages(families(text))
    return caught.value.diagnostics
