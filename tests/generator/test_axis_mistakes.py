"""Mistakes about axes, loops, `dims` and defaults: the text that is marked, and the message."""

import numpy as np
import pytest
from spec_helpers import UPDATE, families, mistakes, spec

from opwright.generator.lower.evaluate import evaluate

INPUTS = '{x: "T[t, d]", ids: "int64[t]", w: "T[k]"}'
LOOP = "h = 0\nfor i in arange(t):\n  "
SPARSE = {"variants": "[sparse]"}


def named_rows(code, g="T[r, c]"):
    return spec(UPDATE, inputs=f'{{w: "ref T[r, c]", g: "{g}"}}', kernel=code, **SPARSE)


def kernel(code, output="T[t, d]", **keys):
    return spec(
        **{"kernel": code.split("\n"), "inputs": INPUTS, "outputs": f'{{y: "{output}"}}', **keys}
    )


def optional(declaration, **keys):
    return spec(**{"kernel": "y = x", "inputs": f"{{x: T, b: {declaration}}}", **keys})


def nested(count):
    loops = "".join(f"{'  ' * k}for _ in arange(a{k}):\n" for k in range(count))
    return kernel(f"y = x\n{loops}{'  ' * count}pass", dims=dims(count))


def dims(count):
    return f"{{{', '.join(f'a{k}: 2' for k in range(count))}}}"


# fmt: off
CASES = [
    (spec(kernel="y = x[{...: 0}]"), ":", "code with ': ' needs quotes, or '|' after its key"),
    (spec(gradient="\n  x: sum(grad_y, into={n: 0})"), ":", "code with ': ' needs quotes"),
    (kernel(LOOP + "y = x[i]"), "i", "no subscript for the present one"),
    (kernel(LOOP + "y[i] = h"), "y[i]", "'y = e' gives y one position for each step"),
    (kernel("y = x[{'t': 0}]"), "'t'", "without quotes"),
    (kernel("y = arcsin(x)"), "arcsin", "write asin"),
    (kernel("y = x * n", attrs="{T: float, n: int}"), "n", "write n: {type: int}"),
    (kernel("y = x * w"), "y", "'y' lacks the axis 'k', but gets a value that has it; reduce it"),
    (kernel("y = sum(x)"), "sum(x)", "'sum' must name one"),
    (kernel("y = sum(x)", inputs='{x: "T[d, t]"}'), "sum(x)", "no declared last axis"),
    (spec(kernel="y = x - mean(x)"), "mean(x)", "for rows, declare T[..., n]"),
    (spec(kernel="y = sum(x, ...)", outputs='{y: "T[4]"}'), "...", "so write T[...]"),
    (kernel("y = dot(x, x)"), "dot", "write sum(a * b, k)"),
    (kernel("y = sum(x, k)"), "sum(x, k)", "reduces 'k', which this value lacks: it has [d, t]"),
    (kernel("y = sum(x, k, where=ids > 0)"), "sum(x, k, where=ids > 0)", "multiply by 'k'"),
    (kernel("y = amax(argsort(x, k), k)"), "argsort(x, k)", "sorts 'k', which this value lacks"),
    (kernel("y = x[{k: 0}]"), "x[{k: 0}]", "Leave 'k' out of the subscript"),
    (kernel("y = sum(x, dd)"), "dd", "unknown axis 'dd'; did you mean 'd'?"),
    (kernel("y = sum(x, -1)"), "-1", "axes go by name, and this op has [d, k, t]"),
    (kernel("y = sum(x, ids)"), "ids", "'ids' is not an axis"),
    (kernel("y = sum(x, ...)"), "...", "no tensor of this op has the leading axes"),
    (kernel("y = x * arange(t + 1)"), "t + 1", "write dims: {name: t + 1}"),
    (kernel("y = ..."), "...", "is an axis, and not a value"),
    (kernel("y = sum(x, d, d)"), "d", "named twice"),
    (kernel("y = sum(x, (t, d))"), "(t, d)", "list axes one by one"),
    (kernel("y = sum(x, axis=d)"), "axis=d", "only the keywords 'where' and 'into'"),
    (kernel("y = sum(x, d, where=x > 0, where=x < 1)"), "where=x < 1", "given twice"),
    (kernel("y = sum()"), "sum()", "takes a value and its axes"),
    (kernel("y = argmax(x, t, d)"), "argmax(x, t, d)", "takes one axis"),
    (kernel("y = sum(x, d, where=ids)"), "ids", "a condition is true or false"),
    (kernel("y = where(x, 1, 0)"), "x", "a condition is true or false"),
    (kernel("y = sum(x, t, into=ids)"), "ids", "write into={axis: index}"),
    (kernel("y = sum(x, t, into={d: ids})"), "sum(x, t, into={d: ids})", "'d', which the term keeps"),
    (kernel("y = x[ids]"), "ids", "write e[{t: index}]"),
    (kernel("y = x[{t: t / 2}]"), "t / 2", "a position is an integer, but this is a float"),
    (kernel("y = x[{t: ids > 0}]"), "ids > 0", "but this is a bool"),
    (kernel("y[{t: 0}] += x"), "y[{t: 0}]", "to scatter, write sum("),
    (kernel("y = uniform(0.5, t)"), "0.5", "a seed is an integer"),
    (kernel("y = x @ x"), "x @ x", "sum(a * b, k)"),
    (kernel("y = x & 1"), "x & 1", "the bits of a float"),
    (kernel(LOOP + "y = sum(x, t)"), "sum(x, t)", "a loop along 't' cannot use 'sum' over 't'"),
    (kernel("y = argsort(x, t, stable=True)"), "argsort(x, t, stable=True)", "only the keyword"),
    (kernel("y = argsort(x, t, descending=ids > 0)"), "descending=ids > 0", "cannot change along"),
    (kernel(LOOP + "y = argsort(x, t)"), "argsort(x, t)", "cannot use 'argsort' over 't'"),
    (kernel(LOOP + "y = sum(w, k, into={t: 0})"), "sum(w, k, into={t: 0})", "send terms into 't'"),
    (kernel(LOOP + "h += x\n  y = h[{t: 0}]"), "h[{t: 0}]", "only its present position is known"),
    (kernel(LOOP + "h += ids\n  y = sum(h, d)"), "sum(h, d)", "which this value lacks"),
    (kernel(LOOP + "y = x[{d: h}]\n  h = ids > 0"), "h", "but this is a bool"),
    (kernel(LOOP + "y = x if h else 0\n  h += 1"), "h", "a condition is true or false"),
    (kernel(LOOP + "y = y + x"), "y", "read before the loop's body assigns it"),
    (kernel(LOOP + "y = x", "T[d]"), "arange(t)", "to keep the last step's, assign 'y' before"),
    (kernel(LOOP + "if x > 0:\n    y = x"), "y", "'y' is not assigned on every path"),
    (kernel(LOOP + "h += x\ny = i"), "i", "has no value after its loop"),
    (kernel(LOOP + "i = y = 0"), "i", "is the loop's position"),
    (kernel(LOOP + "for j in arange(t):\n    y = x"), "arange(t)", "inside a loop along 't'"),
    (kernel(LOOP + "y = x\n  break"), "break", "there is no 'break'"),
    (kernel(LOOP + "y = x\nelse:\n  pass"), "for i in arange(t):", "no 'else'"),
    (kernel("while t > 0:\n  y = x"), "while t > 0:", "there is no 'while'"),
    (kernel("for i in range(t):\n  y = x"), "range", "write arange(n)"),
    (kernel("for t in arange(t):\n  y = x"), "t", "'t' cannot be assigned"),
    (kernel("y = x\nfor i in arange(t):\n  z = y + 1\n  y = z"), "y", "starts with the axis 't'"),
    (kernel("y = x\nfor i in arange(t):\n  y = 1"), "y", "starts with the axis 't'"),
    (kernel("y = x", gradient='{x: "grad_y[{k: 0}]"}'), "grad_y[{k: 0}]", "which this value lacks"),
    (spec(gradient="{x: tan(x) * grad_y}"), "tan(x)", "none stands for 'tan'"),
    (kernel("y = x", inputs='{x: T, z: "T[k]", a: "T[t, d]"}'), "x", "here none does"),
    (kernel("y = x", dims="{e: t / 2}"), "t / 2", "divide with //"),
    (kernel("y = x", dims="{e: 1 - 2}"), "1 - 2", "cannot be negative"),
    (kernel("y = x", dims="{e: 1 // 0}"), "1 // 0", "has no value"),
    (kernel("y = x", dims="{e: ids}"), "ids", "unknown size or integer attribute 'ids'"),
    (kernel("y = x", dims="{e: e + 1}"), "e", "depends on itself"),
    (kernel("y = x", dims="{w: 3}"), "w", "declared already"),
    (kernel("y = x", dims="[e]"), "[", "a mapping from axes to sizes"),
    (kernel("y = x * sum(arange(n), n)", options="{n: {type: int, default: 2}}",
            variants="{A: {bind: {n: 3}}}"), "A", "'n' is an axis, and cannot be bound"),
    (kernel("y = x", requires='["sum(ids, t) > 0"]'), "sum(ids, t)", "belongs in a 'kernel'"),
    (optional("{type: T, default: a}"), "a", "expected a number"),
    (optional("{type: int8, default: 300}"), "300", "does not fit int8"),
    (optional("{type: ref T, default: 0}"), "0", "cannot have a default"),
    (optional("{type: T, default: null}"), "null", "the number that stands for a missing input"),
    (spec(kernel="y = x", inputs='{x: "T[...]", b: {type: "T[n]", default: 0}}'), "b", "nothing gives the size of 'n'"),
    (spec(kernel="y = x", inputs='{x: "T[n, *]", b: {type: "T[n]", default: 0}}'), "*", "a dimension is a name"),
    (kernel("y = 1", "T[t // 2]"), "t // 2", "as in dims: {k: t // 2}"),
    (optional("{type: U, default: 0}", attrs="{T: float, U: float}"), "b", "nothing gives the type"),
    (optional("{type: T, default: 0}", kernel=None, python="a:b"), "b", "only an input of a 'kernel'"),
    (spec(UPDATE, kernel="w -= lr * sum(g, ...)", **SPARSE), "sparse", "axis 0 has no sparse form"),
    (spec(UPDATE, kernel='"w += w[{...: 0}]"', **SPARSE), "sparse", "axis 0 has no sparse form"),
    (named_rows("w -= sum(g, r)"), "sparse", "axis 0 has no sparse form"),
    (named_rows("w -= g / r"), "sparse", "this one uses the size 'r'"),
    (named_rows("w -= g", g="T[c, r]"), "sparse", "needs 'g' to have 'r' as its axis 0"),
    (named_rows("w -= g", g="ref T[c]"), "sparse", "the same axis 0 as the others"),
    (nested(5), "for _ in arange(a4):", "loops nest at most 4 deep"),
    (kernel(f"y = sum(x * uniform(1, {', '.join(f'a{k}' for k in range(14))}) * 0, "
            f"{', '.join(f'a{k}' for k in range(14))})", dims=dims(14)), "Foo", "17 axes; the limit is 16"),
    (kernel("y = x\n" + "y = y + sum(y, t)\n" * 513), "Foo", "the limit is 512"),
    (kernel("".join(f"h{k} = 0\n" for k in range(65)) + "for i in arange(t):\n"
            + "".join(f"  h{k} += x\n" for k in range(65)) + "y = h0"), "Foo", "65 states in one loop"),
    (kernel("if x < 0:\n  y = 0\n" + "elif x < 1:\n  y = 1\n" * 200), "|", "more than 100 levels"),
]
# fmt: on


@pytest.mark.parametrize(("text", "marked", "message"), CASES, ids=[c[2][:40] for c in CASES])
def test_message_and_place(text, marked, message):
    (found,) = mistakes(text)
    assert message in found.message
    assert text[found.span.start : found.span.end].partition("\n")[0] == marked


def test_functions_that_nest_deeply_together_are_refused():
    functions = "".join(f"\n  f{k}(a): {'-(1+' * 44}f{k + 1}(a){')' * 44}" for k in range(7))
    found = mistakes(spec(kernel="y = f0(x)", functions=functions + "\n  f7(a): a"))
    assert "nests too deeply" in found[0].message


@pytest.mark.parametrize(
    "step", ["sum(g, n, where=g > 0)", "g[{n: n - 1 - arange(n)}]", "prod(w, n)"]
)
def test_a_rule_that_stays_within_its_rows_has_a_sparse_form(step):
    inputs = '{w: "ref T[..., n]", g: "T[..., n]"}'
    (family,) = families(spec(UPDATE, inputs=inputs, kernel=[f"w -= {step}"], **SPARSE))
    assert family.program.is_nest and family.ops[1].form.is_sparse


def test_a_bare_input_gives_the_size_that_an_optional_one_would():
    (family,) = families(optional('{type: "T[n]", default: 2}', kernel="y = x + sum(b, n)"))
    got = evaluate(family, family.ops[0], {"x": np.zeros((2, 3))})["y"]
    assert got.tolist() == [[6, 6, 6]] * 2


@pytest.mark.parametrize(
    ("code", "dtype", "due"),
    [
        ("h = 0\nfor i in arange(t):\n  h = h or x > 1\n  y = h", "bool[t]", [False, True, True]),
        ("h = 1\nfor i in arange(t):\n  y = x if h else 9\n  h = x < 2", "int64[t]", [1, 2, 9]),
        ("y = 0\nfor i in arange(t):\n  y = y or x == 2", "bool[]", True),
        ("h = 0\nfor i in arange(t):\n  h += x > 0\n  y = h", "int64[t]", [1, 2, 2]),
        (
            "at = done = 0\nfor i in arange(t):\n  at = at if done else x[{t: at}]\n"
            "  done = done or at == 2\n  y = at",
            "int64[t]",
            [1, 2, 2],
        ),
    ],
)
def test_a_start_of_0_or_1_takes_the_dtype_of_the_steps(code, dtype, due):
    (family,) = families(kernel(code, dtype, inputs='{x: "int64[t]"}', attrs=None))
    assert evaluate(family, family.ops[0], {"x": np.array([1, 2, 0])})["y"].tolist() == due
