"""A few lines of spec beside the C that they must give."""

import ast
import re

import pytest
from spec_helpers import ROOT, UPDATE, families, rendered, spec

from opwright.generator import abi, names
from opwright.generator.emit.c_wrapping import wrapped
from opwright.generator.emit.prose import formula
from opwright.generator.ir import affine
from opwright.runtime import core

F32 = "{T: [float32]}"
FOO = "kernels/foo.c"


def function(text, name):
    c = rendered(text, FOO)
    return " ".join(re.search(rf"{name}\(.*?\n}}\n", c, re.S)[0].split())


def test_scalar_work_leaves_the_loop():
    text = spec(UPDATE, attrs=F32, kernel=["rate = sqrt(lr) / 2", "w -= rate * g"])
    assert "p->rate = ow_sqrt_f32(lr) / 2.0f;" in function(text, "foo_f32_prologue")
    assert "/* w -= rate * g */ w[i] = w[i] - p.rate * g[i]; }" in function(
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


def declared(c):
    return set(re.findall(r"\b(?:float|double|bool|u?int\d+_t) (\w+)(?: =|;)", c))


def test_values_are_called_after_the_specs_names():
    rows = {"inputs": '{x: "T[..., n]"}', "outputs": '{y: "T[..., n]"}'}
    lines = ["centred = x - mean(x)", "y = centred * rsqrt(mean(centred * centred) + epsilon)"]
    text = spec(attrs=F32, options="{epsilon: {type: float, default: 1}}", kernel=lines, **rows)
    forward = function(text, "foo_f32_loop_row")
    assert "const float mean_x = sum_x / p.n;" in forward
    assert "ow_rsqrt_f32(sum_centred_squared / p.n + p.epsilon)" in forward
    assert "terms[i - start] = centred * centred;" in forward
    assert {"centred", "mean_x", "grad_centred"} <= declared(function(text, "grad_f32_loop_row"))


def test_a_nest_names_its_counters_and_offsets():
    tensors = {"inputs": '{x: "T[m, n]", v: "T[m]"}', "outputs": '{y: "T[m, n]"}'}
    c = rendered(spec(attrs=F32, kernel=["y = x * v[{m: m - 1 - arange(m)}]"], **tensors), FOO)
    assert {"m_index", "n_index", "m_minus_1", "v_i"} <= declared(c)


def test_a_load_is_neither_conditional_nor_after_a_store():
    choice = function(spec(UPDATE, attrs=F32, kernel="w = g if w > 0 else 1"), "f32_loop_row")
    assert "const float g_i = g[i];" in choice
    swap = spec(UPDATE, attrs=F32, inputs="{w: ref T, g: ref T}", kernel="w, g = g, w")
    assert "w[i] = g_i; g[i] = w_i;" in function(swap, "foo_f32_loop_row")


def test_the_library_has_no_nameless_value_and_no_long_line():
    for path in (ROOT / "generated/kernels").glob("*.c"):
        c = path.read_text()
        assert not [name for name in declared(c) if re.fullmatch(r"(t|value)_\d+", name)], path
        assert max(map(len, c.splitlines())) <= 120, path


def test_wrapping_leaves_strings_and_comments_whole():
    text = '"' + 'a, b + c \\" ? d; ' * 9 + '"'
    line = f"  f({'x + y, ' * 20}{text}, {'z, ' * 30}0); /* {'p, q ' * 9}*/"
    assert wrapped(line).split() == line.split()
    assert text in wrapped(line)
    assert wrapped(line).count("\n") >= 3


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
    nests = (ROOT / "runtime/native/include/ow_nest.h").read_text()
    assert f"OW_SMALL_STEP {affine.SMALL_STEP}\n" in nests
    assert core.registry.ABI_VERSION == abi.VERSION


@pytest.mark.parametrize(
    ("bases", "reserved"),
    [
        ((core.OneOutput,), names.OP_MEMBERS),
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
