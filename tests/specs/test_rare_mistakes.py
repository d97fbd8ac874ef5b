"""A gradient that is wrong in one rare place fails its case, and its right twin passes."""

import json

import pytest
from spec_packs import families_of

import opwright as ow
from opwright.runtime.spec_tests import CaseFailedError, spec_cases

ROWS = {"inputs": {"x": "float64[..., n]"}, "outputs": {"y": "float64[..., n]"}}
PAIR = {"inputs": {"x": "float64", "z": "float64"}}
LABELLED = {
    "inputs": {"x": "float64[..., n]", "label": "int64[...]"},
    "outputs": {"y": "float64[...]"},
}
FLAT = {"x": "float64[n]", "label": "int64[n]"}
PICK = "sum(x if arange(n) == label else 0)"
EACH = "for (int64_t i = 0; i < x_size; i++) "
EXAMPLE = {"examples": {"inputs": {"x": [1.0, 2.0]}, "outputs": {"y": [1.0, 2.0]}}}


def options(**defaults):
    kinds = {int: "int", float: "float", str: "string", bool: "bool"}
    return {"options": {k: {"type": kinds[type(v)], "default": v} for k, v in defaults.items()}}


# The kernel or None, the right gradient of x, the wrong one, and further keys.
# fmt: off
SPECS = {
    "IgnoredLabel": (
        f"0 if label == -100 else sum(x) - {PICK}",
        "0 if label == -100 else grad_y * (arange(n) != label)", "grad_y * (arange(n) != label)",
        LABELLED | {"requires": "label == -100 or 0 <= label < n"}),
    "IgnoredByOption": (
        "0 if label == ignore else sum(x)", "0 if label == ignore else grad_y",
        "0 if label == 255 else grad_y", LABELLED | options(ignore=255)),
    "IgnoredFloat": ("0 if z == -77 else x * z", "0 if z == -77 else grad_y * z", "grad_y * z", PAIR),
    "IgnoredInNamedRows": (
        "0 if label == 77 else sum(x)", "0 if label == 77 else grad_y", "grad_y",
        {"inputs": {"x": "float64[m, n]", "label": "int64[m]"}, "outputs": {"y": "float64[m]"}}),
    "MissingLabel": ("0 if isnan(z) else x * z", "0 if isnan(z) else grad_y * z", "grad_y * z", PAIR),
    "Masked": ("0 if z == -inf else x", "0 if z == -inf else grad_y", "grad_y", PAIR),
    "FixedShape": (
        "2 * x if 70 < x < 70.5 else x", "grad_y * (1 + (70 < x < 70.5))", "grad_y",
        {"inputs": {"x": "float64[3]"}, "outputs": {"y": "float64[3]"}}),
    "FarThreshold": ("min(x, 1e6)", "grad_y * (x < 1e6)", "grad_y", {}),
    "ComputedThreshold": (
        "max(x, -5000 * limit)", "grad_y * (x > -5000 * limit)", "grad_y", options(limit=900.0)),
    "UnnamedThreshold": ("0 if exp(x) > 1e30 else x", "grad_y * (exp(x) < 1e30)", "grad_y", {}),
    "NarrowBand": (
        "2 * x if 700 < x < 700.5 else x", "grad_y * (1 + (700 < x < 700.5))", "grad_y", {}),
    "DeadZone": ("0 if abs(x) < 1e-5 else x", "grad_y * (abs(x) > 1e-5)", "grad_y", {}),
    "TwoConditions": (
        "0 if x > 40 and z < -90 else x", "grad_y * (x <= 40 or z >= -90)", "grad_y", PAIR),
    "WholeRow": ("0 if amax(x) < -50 else x", "grad_y * (amax(x) >= -50)", "grad_y", ROWS),
    "LongRows": ("2 * x if n > 1000 else x", "grad_y * (1 + (n > 1000))", "grad_y", ROWS),
    "AtZero": (
        "1 if x == 0 else sin(x) / x",
        "grad_y * (-x / 3 if abs(x) < 1e-3 else (cos(x) - y) / x)", "grad_y * (cos(x) - y) / x", {}),
    "OneOptionValue": ("2 * x if k == 37 else x", "grad_y * (1 + (k == 37))", "grad_y", options(k=1)),
    "TwoOptions": (
        "k * x if mode == 'scaled' and k > 100 else x",
        "grad_y * (k if mode == 'scaled' and k > 100 else 1)", "grad_y",
        options(mode="plain", k=1.0)),
    "ThroughHalf": (
        "cast(x, bfloat16) ** 2", "grad_y * 2 * cast(x, bfloat16)", "grad_y * cast(x, bfloat16)", {}),
    "NegativeSeed": ("x", "grad_y", "abs(grad_y)", {}),
    "LargeSeed": ("x", "grad_y", "clip(grad_y, -50, 50)", {}),
    "Saturated": ("log(1 - 1 / (1 + exp(-x)))", "-grad_y * sigmoid(x)", "-grad_y * sigmoid(min(x, 9))", {}),
    "Broadcast": (
        "x * z", "SumLike(grad_y * z, x)", "SumLike(grad_y * z, x) * Cast(Size(x), float64)"
        " / Cast(Size(y), float64)", PAIR),
    "BodyOption": (
        None, "grad_y * scale", "grad_y * 1",
        {"c": EACH + "y[i] = scale * x[i];"} | options(scale=1.0) | EXAMPLE),
    "BodyThreshold": (
        None, "grad_y if x < 4000 else 0 * grad_y", "grad_y * 1",
        {"c": EACH + "y[i] = x[i] < 4000 ? x[i] : 4000;"} | EXAMPLE),
    "BodyLastRow": (
        None, "grad_y * 1",
        "grad_y * Reshape(Cast(Range(0, Size(x), 1) < max(Size(x) - 1, 50), float64), Shape(x))",
        {"python": "wrong_hosts:copy"} | ROWS | EXAMPLE),
    "BodyRowsInteract": (
        None, "GatherV2(grad_y, Range(GatherV2(Shape(x), 0, 0) - 1, -1, -1), 0)", "grad_y * 1",
        {"python": "wrong_hosts:flip", "examples": {"inputs": {"x": [[1.0]]}, "outputs": {"y": [[1.0]]}}}),
    "BodyWithoutExamples": (
        None, "grad_y * Cast(label != 255, float64)", "grad_y * 1",
        {"c": EACH + "y[i] = label[i] == 0xFF ? 0 : x[i];", "inputs": FLAT,
         "outputs": {"y": "float64[n]"}}),
    "ThresholdInPython": (
        None, "grad_y * Cast(x < 1000, float64)", "grad_y * 1", {"python": "wrong_hosts:capped"}),
    "NumberInPython": (
        None, "grad_y * Cast(label != -100, float64)", "grad_y * OnesLike(x)",
        {"python": "wrong_hosts:sum_of_labelled", "inputs": FLAT, "outputs": {"y": "float64[]"}}),
    "BodyIgnoredLabel": (
        None, "grad_y * Cast(label != ignore, float64)", "grad_y * 1",
        {"c": EACH + "y[i] = label[i] == ignore ? 0 : x[i];",
         "inputs": FLAT, "outputs": {"y": "float64[n]"},
         "examples": {"inputs": {"x": [1.0], "label": [0]}, "outputs": {"y": [1.0]}}}
        | options(ignore=-100)),
}
# fmt: on


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    records = [
        {"op": f"{kind}{name}", "summary": "S.", "inputs": {"x": "float64"}}
        | {"outputs": {"y": "float64"}, "gradient": {"z": "none"} if keys is PAIR else {}}
        | ({"kernel": f"y = {kernel}"} if kernel else {})
        | keys
        for name, (kernel, _, _, keys) in SPECS.items()
        for kind in ("Right", "Wrong")
    ]
    gradients = (each for _, *pair, _ in SPECS.values() for each in pair)
    for record, gradient in zip(records, gradients, strict=True):
        record["gradient"]["x"] = gradient
    path = tmp_path_factory.mktemp("rare") / "rare.yaml"
    path.write_text(json.dumps(records))
    return {case.name: case for case in spec_cases(families_of(path), ow.load(path))}


@pytest.mark.parametrize("name", SPECS)
def test_only_the_wrong_gradient_fails(cases, name):
    assert cases[f"Right{name}: gradient of x"].run() > 0
    with pytest.raises(CaseFailedError, match="from finite differences"):
        cases[f"Wrong{name}: gradient of x"].run()
