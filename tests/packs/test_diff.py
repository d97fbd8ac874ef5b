"""`opwright diff`."""

import pytest
from pack_helpers import saved, scale

from opwright.cli import main

BASE = {
    "attrs": "{T: [float32, float64]}",
    "inputs": '{x: "T[..., n]", b: "T[]"}',
    "outputs": '{y: "T[..., n]"}',
    "options": "{k: {type: float, default: 1}}",
    "requires": "[k > 0]",
    "kernel": "y = k * x + b / n",
}
WITH_FLAG = "{k: {type: float, default: 1}, flip: {type: bool, default: false}}"
C_BODY = {"kernel": None, "c": "y[0] = 1;"}


def diff(tmp_path, capsys, old, new):
    paths = [
        saved(tmp_path, scale(**{**BASE, **keys}), name)
        for keys, name in ((old, "a.yaml"), (new, "b.yaml"))
    ]
    return main(["diff", *map(str, paths)]), capsys.readouterr().out


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ({}, {"op": "Other"}, "removed"),
        ({}, {"class_": "Times"}, "the class was Scale, and is Times"),
        ({}, {"group": "nn"}, "the group was None, and is nn"),
        ({}, {"inputs": '{b: "T[]", x: "T[..., n]"}'}, "the inputs were (x, b), and are (b, x)"),
        ({}, {"inputs": '{x: "T[..., n]", b: "T[n]"}'}, "the input 'b' was T[], and is T[n]"),
        ({}, {"attrs": "{T: [float32]}"}, "the attribute 'T' no longer takes float64"),
        ({}, {"attrs": "{T: [float32, float64], a: {type: int}}"}, "the attribute 'a' was added"),
        (
            {},
            {"options": "{k: {type: float, default: 2}}"},
            "the default of the option 'k' was 1.0",
        ),
        ({}, {"options": "{k: {type: int, default: 1}}"}, "the option 'k' was float"),
        ({"options": WITH_FLAG}, {}, "the option 'flip' was removed"),
        ({}, {"requires": "[k > 1]"}, "now requires k > 1"),
        (
            {},
            {"kernel": "y = k * x - b / n"},
            "the math changed\n  - y = k * x + b / n\n  + y = k * x - b / n",
        ),
        (
            {},
            {"options": WITH_FLAG, "kernel": "y = k * x + b / n if flip else x"},
            "the math changed",
        ),
        ({}, {"gradient": "{x: 2 * grad_y}"}, "the gradient of 'x' changed"),
        ({}, {"gradient": "{x: none}"}, "the gradient of 'x' changed"),
        ({}, C_BODY, "the gradient of 'b' is no longer available"),
        (C_BODY, {**C_BODY, "c": "y[0] = 2;"}, "the 'c' body changed"),
        (
            {"kernel": None, "python": "a:b"},
            {"kernel": None, "python": "a:c"},
            "the body names another",
        ),
    ],
)
def test_breaking(tmp_path, capsys, old, new, message):
    code, text = diff(tmp_path, capsys, old, new)
    assert code == 1
    assert f"breaking: Scale: {message}" in text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ({}, {"summary": "Other words."}, None),
        (
            {},
            {"kernel": "|\n  scaled = x * k  # why\n  y = b / n + scaled", "requires": "[0 < k]"},
            None,
        ),
        (
            {},
            {key: BASE[key].replace("n", "width") for key in ("inputs", "outputs", "kernel")},
            None,
        ),
        ({}, {"gradient": "{x: k * grad_y}"}, None),
        (C_BODY, {**C_BODY, "c": "y[0]=1; /* one */"}, None),
        ({}, {"attrs": "{T: float}"}, "the attribute 'T' now also takes float16, bfloat16"),
        ({}, {"requires": None}, "no longer requires k > 0"),
        (
            {},
            {"options": WITH_FLAG, "kernel": "y = x if flip else k * x + b / n"},
            "the option 'flip' was added",
        ),
        ({"kernel": None}, {}, "it now has a body"),
    ],
)
def test_compatible(tmp_path, capsys, old, new, message):
    code, text = diff(tmp_path, capsys, old, new)
    assert code == 0
    assert f"compatible: Scale: {message}" in text if message else text == "no breaking changes\n"
