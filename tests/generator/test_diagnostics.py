"""One case for each message: the spec, the text that the carets mark, and the message."""

import pytest
from spec_helpers import UPDATE, families, mistakes, spec

ROWS = {"inputs": '{x: "T[..., n]"}', "outputs": '{y: "T[...]"}'}
INTS = {"attrs": "{T: [int8]}"}
MANY = ", ".join(f"x{k}: T" for k in range(33))


def kernel(code, **keys):
    return spec(kernel=code, **keys)


def update(**keys):
    return spec(UPDATE, **keys)


def option(text, code="y = x"):
    return kernel(code, options=f"{{a: {text}}}")


# fmt: off
YAML = [
    ("op: Foo\n\tsummary: S.\n", "\t", "does not allow a tab"),
    (spec(inputs="{x: T[n]}"), "[", 'needs quotes, as in "T[n]"'),
    (spec(requires="[max(a, b) > 0]"), "max(a", 'needs quotes, as in "max(a, b)"'),
    (spec(inputs="{x: {type: T, doc: One, two}}"), "two", "'two' has no value; inside {} or []"),
    (kernel("\n  z = x\n  y = z"), "z = x", "needs '|' after its key"),
    (kernel("\n  if x > 0:\n    y = x\n  else:\n    y = 0"), "", "needs '|' after its key"),
    (kernel("y = 1\n  if x > 0:\n    y = x"), "kernel:", "needs '|' after its key"),
    ("op:\xa0Foo\nsummary: S.\n", "\xa0", "U+00A0 is not a space"),
    (spec(summary="Note: this"), ":", "quote text that holds ': '"),
    (spec(summary='"a \\gamma"'), "g", "use single quotes"),
    (spec(summary='"\\beta"'), '"\\beta"', "control character U+0008"),
    (spec(summary="a\x01b"), "\x01", "U+0001 is not allowed"),
    (spec(outputs="{y: T"), "", "invalid YAML: expected ',' or '}'"),
    (spec(summary="*nothing"), "*nothing", "no anchor '&nothing'"),
    (spec(summary="!!python/name:os.system x"), "!!python/name:os.system x", "tags are not used"),
    (spec(summary="{{ 6*7 }}"), "{", "or starts with '{'"),
    (spec(inputs="{[x]: T}"), "[", "a key must be a name"),
    (spec(inputs="{<<: 3}"), "<<", "'<<' merges a mapping"),
    (spec() + "summary: Again.\n", "summary", "repeated key 'summary'"),
    (spec(description="[" * 40 + "]" * 40), "[", "more than 32 levels"),
    ("a0: &a0 [1, 1]\n" + "".join(f"a{k + 1}: &a{k + 1} [*a{k}, *a{k}]\n" for k in range(25)),
     "*a14", "more than 200,000 values"),
]
RECORDS = [
    ("# op: Foo\n", "#", "no op is defined here"),
    (spec(kernel="y = x", attrs="{T: all}"), "x", "only an op without a body or 'requires' can take complex64"),
    (spec(attrs="{T: {type: list(type)}}", outputs=None, inputs="{x: list(T)}"), "list(T)", "stands alone"),
    (option("{type: float, default: 1, minimum: 0}"), "0", "only an int or a list has a 'minimum'"),
    (option("{type: int, default: 1, minimum: 2}"), "1", "below the minimum of 'a', 2"),
    ("- 3\n", "3", "expected a mapping for an op, found '3'"),
    (spec(op=None), "", "a record needs 'op'"),
    (spec(summary=None), "Foo", "Foo needs 'summary'"),
    (spec(sumary="S."), "sumary", "unknown key 'sumary'; did you mean 'summary'?"),
    (spec(op="my_op"), "my_op", "starts with a capital letter: 'MyOp'"),
    (spec(op="../Foo"), "../Foo", "cannot name an op"),
    (spec(group="../../x"), "../../x", "cannot name a group"),
    (spec(op="A" * 101), "A" * 101, "at most 100 characters"),
    (spec(summary="[a]"), "[", "expected text, found a list"),
    (spec(inputs="[x]"), "[", "expected a mapping from input names to types, found a list"),
    (spec(kernel="y = x", python="a:b"), "a:b", "has 'kernel' or 'python', not both"),
    (spec(python="numpy.exp"), "numpy.exp", "expected 'module:function'"),
    (spec(intrinsic="konstant"), "konstant", "did you mean 'constant'?"),
    (spec(intrinsic="constant"), "constant", "has 0 input(s) and 1 output(s)"),
    (spec(intrinsic="constant", inputs=None), "constant", "has the attributes value, dtype"),
    (spec(c="{parallel: x;}"), "{", "'c' needs 'main'"),
    (spec(c="x;", attrs="{T: [string]}", outputs=None), "x", "strings are outside 'c'"),
    (spec(c="x; x_size;", inputs="{x: T, x_size: T}"), "x_size", "two things named 'x_size'"),
    (spec() + "---\n" + spec(op="FOO", group="g"), "FOO", "the op 'FOO' collides with 'Foo'"),
    (spec() + "---\n" + spec(op="Bar", class_="Foo"), "Bar", "class 'Foo' is defined twice"),
    (spec() + "---\n" + spec(), "Foo", "the op 'Foo' is defined twice"),
    (spec(op="Host") + "---\n" + spec(group="host"), "Host", "collides with the group"),
    (spec(group="a1") + "---\n" + spec(op="Bar", group="a_1"), "Bar", "'a_1' collides with 'a1'"),
    (spec() + "---\n" + spec(op="Bar", group="foo"), "Foo", "collides with the group"),
]
SIGNATURES = [
    (spec(attrs="{T: flaot}", inputs=None, outputs=None), "flaot", "did you mean 'float'?"),
    (spec(attrs="{T: float, U: []}"), "[", "needs at least one dtype"),
    (spec(attrs="{T: float, int32: float}"), "int32", "'int32' is a dtype"),
    (spec(attrs=None, outputs=None), "T", "declare it: attrs: {T: float}"),
    (spec(inputs="{x: float}"), "float", "'float' is a set"),
    (spec(inputs="{x: flaot32}"), "flaot32", "did you mean 'float32'?"),
    (spec(inputs="{x: T(n)}"), "T(n)", "expected a type such as"),
    (spec(inputs="{x: {doc: D.}}"), "x", "'x' needs 'type'"),
    (spec(outputs="{y: ref T}"), "ref T", "only an input that is not a list can be 'ref'"),
    (spec(inputs="{x: {type: T, length: k}}"), "k", "only a list has a 'length'"),
    (spec(inputs="{x: {type: list(T), length: T}}"), "T", "the length 'T' must be an int"),
    (spec(inputs='{x: "T[n, ...]"}'), "...", "so it comes first"),
    (spec(inputs='{x: "T[n + 1]"}'), "n + 1", "a dimension is a name, a size or '...'"),
    (spec(inputs='{x: "T[y]"}'), "x", "the dimension 'y' is also a tensor"),
    (spec(inputs='{x: "T[T]"}'), "x", "the dimension 'T' is also a type attribute"),
    (spec(inputs='{x: "T[K]", z: "T[k]"}'), "k", "'k' and 'K' are one name"),
    (spec(inputs="{x: T, X: T}"), "X", "'X' collides with 'x'"),
    (spec(inputs="{aB: T, a_b: T}"), "a_b", "'a_b' collides with 'aB'"),
    (spec(inputs="{x1: T, x_1: T}"), "x_1", "'x_1' collides with 'x1'"),
    (spec(attrs="{T: float, Out: int, OUT: int}"), "OUT", "'OUT' collides with 'Out'"),
    (spec(inputs="{x: {type: list(T), length: x}}"), "x", "the length 'x' is a tensor"),
    (spec(inputs="{x: {type: list(T), length: y}}"), "y", "'y' collides with 'y'"),
    (spec(inputs="{lambda: T, lambda_: T}"), "lambda_", "collides with 'lambda'"),
    (option("3"), "3", "an option is written {type"),
    (option("{type: float}"), "a", "option 'a' needs 'default'"),
    (option("{type: double, default: 1}"), "double", "unknown type 'double'"),
    (option("{type: bool, default: no}"), "no", "expected true or false, found 'no'"),
    (option("{type: int, default: 1.5}"), "1.5", "expected a 64-bit integer"),
    (option("{type: list(int), default: 1}"), "1", "expected a list, found '1'"),
    (option("{type: shape, default: [-2]}"), "[", "expected a list of sizes"),
    (option("{type: float, default: {}}"), "{", "expected a value or a list"),
    (option("{type: string, default: c, choices: [a, b]}"), "c", "not among the choices"),
    (option("{type: bool, default: true, choices: [true]}"), "[", "a bool has no choices"),
    (option("{type: int, default: 1, choices: []}"), "[", "'choices' cannot be empty"),
]
KERNELS = [
    (kernel(["z = x", "y = log1(z)"]), "log1", "unknown function 'log1'; did you mean 'log1p'?"),
    (kernel(["é = x", "y = é + gamma"]), "gamma", "unknown name 'gamma'"),
    (kernel('"y = x + (x *"'), "(", "'(' was never closed"),
    (kernel("y = " + "-" * 200 + "x"), "y = " + "-" * 200 + "x", "more than 100 levels"),
    (kernel("y = x[0]"), "0", "axes go by name; write e[{...: index}]"),
    (kernel("y[0] = x"), "y[0]", "only a name can be assigned"),
    (kernel("y = np.exp(x)"), "np.exp", "call functions by their bare names"),
    (kernel("y = x ^ 2"), "x ^ 2", "write a power as '**'"),
    (kernel("y = 1j"), "1j", "outside the kernel language"),
    (kernel(["for i in x:", "  y = i"]), "x", "a loop runs along an axis"),
    (kernel("x * 2"), "x * 2", "this value is never used"),
    (kernel("return x"), "return x", "assigns its outputs instead"),
    (kernel("import os"), "import os", "a kernel holds assignments, 'if' and 'for'"),
    (kernel("y, z = x"), "x", "expected 2 values"),
    (kernel(["x = 1", "y = x"]), "x", "'x' cannot be assigned"),
    (kernel(["y = x + 1", "Y = 2 * y"], outputs="{Y: T}"), "Y", "'Y' and 'y' are one name"),
    (kernel("z = x"), "y", "the kernel never assigns 'y'"),
    (kernel(["if x > 0:", "  y = x"]), "y", "'y' is not assigned on every path"),
    (kernel("y = 1 if x else 2"), "x", "a condition is true or false"),
    (kernel("y = max(x)"), "max(x)", "takes 2 arguments, not 1; along an axis, use 'amax'"),
    (kernel("y = exp(a=x)"), "exp(a=x)", "takes no keyword arguments"),
    (kernel("y = sum(x)"), "sum(x)", "no declared last axis, so 'sum' must name one"),
    (kernel("y = sum(arange(3))", **ROWS), "3", "write dims: {name: 3}"),
    (kernel("y = x", **ROWS), "y", "'y' lacks the axis 'n', but gets a value that has it"),
    (kernel(["y = 0", "if x > 0:", "  y = 1"], **ROWS), "x > 0", "'y' lacks the axis 'n'"),
    (kernel("y = cast(x, 3)"), "cast(x, 3)", "takes a value and a type"),
    (kernel("y = cast(x, flaot32)"), "cast(x, flaot32)", "did you mean 'float32'?"),
    (kernel("y = x / 2", **INTS), "y", "'y' is int8, but gets a float; use cast"),
    (kernel("y = x * 10**20"), "10**20", "does not fit int64; write it as a float"),
    (kernel("y = x * 9**9**9"), "9**9**9", "does not fit int64; write it as a float"),
    (kernel("y = x * 10**-3"), "10**-3", "cannot have the power -3; write 10.0"),
    (kernel("y = x + 300", **INTS), "x + 300", "300 does not fit int8"),
    (kernel("y = x // 0", **INTS), "x // 0", "integer division by zero"),
    (kernel("y = x + k", inputs="{x: T, k: uint64}", **INTS), "x + k", "no integer type holds"),
    (kernel("y = x + 'a'"), "x + 'a'", "text can only be compared"),
    (option("{type: string, default: sum, choices: [sum]}", "y = x if a == 'sun' else 0"),
     "a == 'sun'", "did you mean 'sum'?"),
    (option("{type: list(int), default: []}", "y = x * a"), "a", "not a value to compute with"),
    (kernel("z = x", outputs=None), "Foo", "needs an output or a 'ref' input"),
    (kernel("y = 1", inputs="{x: list(T)}"), "x", "lists are outside 'kernel'"),
    (kernel("y = x", inputs='{x: "T[n, n]"}'), "x", "each axis of a tensor has its own name"),
    (kernel("y = x", inputs='{x: "T[m]", z: "T[n]"}'), "y", "here none does; declare those of 'y'"),
    (kernel("y = x", outputs='{y: "T[]"}'), "y", "reduce it, as in sum(e, ...)"),
    (kernel("y = x", outputs='{y: "T[..., k]"}'), "y", "no input has the dimension 'k'"),
    (kernel("y = " + MANY.replace(": T,", " +")[:-3], inputs=f"{{{MANY}}}"), "Foo", "32 tensors"),
    (kernel("y = x", attrs="{T: any, U: any, V: any}", inputs="{x: T, u: U, v: V}"),
     "V", "1,331 combinations"),
    (kernel("y = f(x)", functions="{f: x}"), "f", "declared as 'name(a, b): expression'"),
    (kernel("y = x", functions='{"f(a, a)": a}'), '"f(a, a)"', "distinct names"),
    (kernel("y = x", functions="{exp(a): a}"), "a", "'exp' is a built-in function"),
    (kernel("y = f(x)", functions="{f(a): f(a)}"), "f(a)", "'f' calls itself"),
    (kernel("y = f0(x)", functions="".join(f"\n  f{k}(a): f{k + 1}(a)" for k in range(9))),
     "f8(a)", "more than 8 deep"),
    (kernel("y = x", requires="[x > 0]"), "x", "'requires' covers scalars"),
    (kernel("y = x", requires="[1 > 2]"), "1 > 2", "can never hold"),
    (kernel("y = x", requires="[a = 1]"), "a = 1", "expected one expression"),
    (kernel("y = x", inputs="{x: T, k: T}", requires="[x < k]", **INTS), "x < k", "one tensor"),
]
UPDATES = [
    (update(outputs="{y: T}"), "y", "an update declares no outputs"),
    (update(options="{useLocking: {type: int, default: 0}}"), "useLocking", "is a bool option"),
    (update(gradient="{g: none}"), "g", "an update has no gradient"),
    (update(variants="[sprase]"), "sprase", "did you mean 'sparse'?"),
    (kernel("y = x", variants="[sparse]"), "sparse", "needs an input that is 'ref'"),
    (update(kernel=None, variants="[sparse]"), "sparse", "needs an op with a 'kernel'"),
    (update(inputs="{w: ref T, indices: T}", kernel="w = indices", variants="[sparse]"),
     "sparse", "adds 'indices', which the op has"),
    (update(inputs='{w: "ref T[..., indices]"}', kernel="w = 0", variants="[sparse]"),
     "sparse", "adds 'indices', which the op has"),
    (update(inputs="{w: ref T, out: T}", kernel="w += out"), "Foo", "adds 'out', which the op has"),
    (update(inputs='{w: "ref T[]"}', kernel="w = 0", variants="[sparse]"),
     "sparse", "needs 'w' to be T, T[..., n], T[rows, n] or the like"),
    (update(variants="{A: {bind: {w: 0}}}"), "w", "unknown input or option to bind 'w'"),
    (update(kernel=None, variants="{A: {bind: {lr: 0}}}"), "lr", "'bind' needs an op with"),
    (update(inputs='{w: "ref T[k]", k: "int32[]"}', kernel="w = k", variants="{A: {bind: {k: 1}}}"),
     "k", "'k' is a dimension"),
    (update(variants="{A: {rename: {g: lr}}}"), "lr", "already has something named 'lr'"),
    (update(variants="{A: {rename: {gg: h}}}"), "gg", "did you mean 'g'?"),
    (kernel("y = x", variants="{A: {rename: {x: z}}}"), "x", "'rename' needs an update"),
    (update(variants="{A: {order: [w, g]}}"), "[", "lists each input once: w, g, lr"),
    (kernel("y = x", variants="{A: {order: [x]}}"), "[", "'order' needs an update"),
    (update(inputs="{w: ref T, v: ref T}", kernel="w = v", variants="{A: {order: [v, w]}}"),
     "[", "'w' must stay the first 'ref' input"),
]
GRADIENTS_AND_EXAMPLES = [
    (kernel("y = x", gradient="{xx: none}"), "xx", "did you mean 'x'?"),
    (kernel("y = x", gradient="{x: grad_z}"), "grad_z", "did you mean 'grad_y'?"),
    (kernel("y = x", gradient="{x: grad_y}", **INTS), "x", "from float outputs to float inputs"),
    (spec(gradient="{x: Matmul(grad_y)}"), "Matmul(grad_y)", "did you mean 'MatMul'?"),
    (kernel("y = x", inputs="{x: T, grad_y: T}", gradient="{x: 2 * grad_y}"),
     "grad_y", "both declared and an output's gradient"),
    (spec(gradient="{x: {}}"), "{", "a gradient's long form needs 'surrogate'"),
    (spec(gradient="{x: 2}"), "2", "a gradient is a tensor"),
    (spec(gradient='{x: "grad_y[0]"}'), "grad_y[0]", "outside the gradient language"),
    (spec(gradient="{x: exp() * x}"), "exp()", "takes 1 argument, not 0"),
    (spec(gradient="{x: erf(1) * x}"), "erf(1)", "'erf' needs a tensor"),
    (spec(examples="[{outputs: {y: 1}}]"), "{", "gives no value for 'x'"),
    (spec(examples="[{inputs: {x: 1}}]"), "{", "an example needs 'outputs'"),
    (spec(examples="[{inputs: {x: [1, [2]]}}]"), "[", "lists of equal lengths"),
    (spec(inputs="{x: list(T)}", examples="[{inputs: {x: 1}}]"), "1", "is a list of tensors"),
]
# fmt: on
CASES = YAML + RECORDS + SIGNATURES + KERNELS + UPDATES + GRADIENTS_AND_EXAMPLES


@pytest.mark.parametrize(("text", "marked", "message"), CASES, ids=[c[2][:40] for c in CASES])
def test_message_and_place(text, marked, message):
    found = mistakes(text)
    assert message in found[0].message
    span = found[0].span
    assert text[span.start : span.end].partition("\n")[0] == marked
    assert all(other.span.line == span.line for other in found)


def test_layout_is_a_compilers():
    (found,) = mistakes(kernel(["z = 2 * x", "y = (max(z, 0) + log1(exp(-abs(z)))) / 2"]))
    assert str(found) == (
        "ops.yaml:8:20: error: unknown function 'log1'; did you mean 'log1p'?\n"
        "  y = (max(z, 0) + log1(exp(-abs(z)))) / 2\n"
        "                   ^^^^"
    )


def test_repeated_key_shows_both_lines():
    text = str(mistakes(spec() + "summary: Again.\n")[0])
    assert "ops.yaml:6:1: error" in text
    assert "ops.yaml:2:1: note: first given here" in text


def test_one_run_reports_every_mistake_once():
    first = kernel(["a = foo(x) + bar", "b = a * 2", "y = baz(b)"], colour="red")
    second = update(op="Bar", kernel="w -= rate * g", variants="[resource, sparse]")
    found = mistakes(f"{first}---\n{second}")
    assert [each.message.split("'")[1] for each in found] == ["foo", "bar", "baz", "colour", "rate"]


def test_functions_that_multiply_are_refused():
    functions = "".join(f"\n  f{k}(a): " + "+".join([f"f{k + 1}(a)"] * 9) for k in range(7))
    (found,) = mistakes(kernel("y = f0(x)", functions=functions + "\n  f7(a): a"))
    assert "more than 20,000 steps" in found.message


@pytest.mark.parametrize("nothing", ["", "[]", "{}"])
@pytest.mark.parametrize("key", ["variants", "options", "requires", "gradient", "examples"])
def test_an_empty_section_is_no_mistake(key, nothing):
    (family,) = families(kernel("y = x", **{key: nothing}))
    assert [op.name for op in family.ops] == ["Foo"]
