"""A few lines of spec beside the C that they must give."""

import ast
import re

import pytest
from spec_helpers import ROOT, UPDATE, families, rendered, spec

from opwright.generator import abi, names
from opwright.generator.emit.prose import formula
from opwright.runtime import core

F32 = "{T: [float32]}"


def function(text, name):
    c = rendered(text, "kernels/foo.c")
    return " ".join(re.search(rf"{name}\(.*?\n}}\n", c, re.S)[0].split())


def test_scalar_work_leaves_the_loop():
    text = spec(UPDATE, attrs=F32, kernel=["rate = sqrt(lr) / 2", "w -= rate * g"])
    assert "const float rate = ow_sqrt_f32(lr) / 2.0f;" in function(text, "foo_f32_prologue")
    assert "/* w -= rate * g */ const float w_0 = w_i - p.rate * g_i; w[i] = w_0; }" in function(
        text, "foo_f32_loop_row"
    )


def test_a_branch_on_scalars_picks_a_loop():
    text = spec(UPDATE, attrs=F32, kernel="w = sqrt(g) if lr == 0.5 else pow(g, lr)")
    calls = re.findall(r"foo_f32_loop_row\(p, (\w+),", function(text, "void foo_f32_loop"))
    assert calls == ["true", "false"]


def test_the_order_of_operations_is_kept():
    text = spec(attrs=F32, kernel="y = x - (x - 1) / (x * 3) + -(x + 0.1)")
    assert "x_i - (x_i - 1.0f) / (x_i * 3.0f) + -(x_i + 0.1f);" in function(
        text, "foo_f32_loop_row"
    )


def test_a_costly_value_is_computed_in_one_pass_only():
    rows = {"inputs": '{x: "T[..., n]"}', "outputs": '{y: "T[..., n]"}'}
    text = spec(attrs=F32, kernel=["e = exp(x - amax(x))", "y = e / sum(e)"], **rows)
    assert function(text, "foo_f32_loop_row").count("ow_exp_f32") == 1


@pytest.mark.parametrize(
    ("written", "bound"),
    [
        ("w -= g + 2 * lr * w", "w -= g"),
        ("w = lr * w - g", "w = -g"),
        ("w += -lr / g", "pass"),
        ("w = 0 * g + exp(lr)", "w = 0 * g + exp(0)"),
    ],
)
def test_a_bound_zero_drops_its_terms(written, bound):
    (family,) = families(spec(UPDATE, kernel=written, variants="{Foo: {bind: {lr: 0}}}"))
    assert formula(family.ops[0]) == bound
    assert [arg.name for arg in family.ops[0].signature.inputs] == ["w", "g"]


def test_limits_are_those_of_the_abi():
    header = (ROOT / "runtime/native/include/ow_abi.h").read_text()
    assert f"OW_MAX_OPERANDS {abi.BACKWARD_ROOM * abi.MAX_OPERANDS} " in header
    assert f"OW_MAX_SCALARS {abi.BACKWARD_ROOM * abi.MAX_SCALARS} " in header
    assert f"OW_PARAMS_BYTES {abi.MAX_PARAMS * 8} " in header
    assert f"OW_ABI_VERSION {abi.VERSION}\n" in header
    assert core.registry.ABI_VERSION == abi.VERSION


@pytest.mark.parametrize(
    ("bases", "reserved"),
    [
        ((core.RawOp, core.Operand), names.OP_MEMBERS),
        ((core.OpOptions,), names.OPTIONS_MEMBERS),
        ((core.RawOpInputs,), names.INPUTS_MEMBERS),
        ((core.OpsBase, core.OpGroup), names.ACCESSOR_MEMBERS),
    ],
)
def test_inherited_members_are_reserved(bases, reserved):
    assert {name for base in bases for name in dir(base) if name[0] != "_"} <= reserved


def test_names_do_not_hide_the_python_that_a_class_uses():
    text = spec(
        op="Iter",
        outputs="{y: {type: list(T), length: lambda}}",
        options="{super: {type: int, default: 0}}",
    )
    tree = ast.parse(rendered(text, "_ungrouped/_iter.py"))
    bound = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    bound |= {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    assert {"iter_", "super_", "lambda_"} <= bound
    assert 'core.Field("lambda_")' in ast.unparse(tree).replace("'", '"')


def test_a_module_starts_with_its_class_and_names_its_dtypes():
    text = spec(attrs="{T: number, U: [float, bool]}", inputs="{x: T, u: U}", kernel="y = x * x")
    source = rendered(text, "_ungrouped/_foo.py")
    first = next(
        n for n in ast.parse(source).body if not isinstance(n, ast.Import | ast.ImportFrom)
    )
    assert first.name == "Foo"
    assert "choices=NUMBER_TYPES" in source
    assert 'choices=(*FLOAT_TYPES, "bool")' in source
    assert "float32" not in source
