"""Draws well-typed kernel specs: maps, rows and updates, over floats, integers and bools."""

_FLOAT_FORMS = (
    *(f"({{F}} {operator} {{f}})" for operator in ("+", "-", "*", "*", "/", "//", "%")),
    *(f"({{f}} {operator} {{F}})" for operator in ("+", "-", "/", "%")),
    *(f"{name}({{F}})" for name in ("-", "abs", "sign", "floor", "ceil", "round", "sin", "cos")),
    *(f"{name}({{F}})" for name in ("exp", "expm1", "tanh", "sigmoid", "softplus", "erf")),
    *(f"{name}(abs({{F}}) + 0.5)" for name in ("sqrt", "rsqrt", "log", "log1p")),
    *("min({F}, {f})", "max({f}, {F})", "clip({F}, {f}, {f})", "pow(abs({F}) + 0.5, {f})"),
    *("({F}) ** 2", "({F}) ** 3", "({F} * {I})", "({F} + ({B}))", "cast({I}, T)"),
    *["({F} if {B} else {f})"] * 4,
)
_INTEGER_FORMS = (
    *(f"({{I}} {operator} {{i}})" for operator in ("+", "-", "*", "//", "%")),
    *("-({I})", "abs({I})", "sign({I})", "min({I}, {i})", "max({i}, {I})", "({I}) ** 2"),
    *("cast({F}, K)", "({I} + ({B}))", "({I} if {B} else {i})", "cast(cast({I}, int16), K)"),
)
_BOOL_FORMS = (
    *(f"{{F}} {operator} {{f}}" for operator in ("<", "<=", ">", ">=", "==", "!=")),
    *(f"{{I}} {operator} {{i}}" for operator in ("<", "<=", ">", ">=", "==", "!=")),
    *("({B} and {B})", "({B} or {B})", "(not {B})", "{f} < {F} <= {f}", "isnan({F})"),
)
_REDUCTIONS = ("sum", "mean", "amax", "amin")
_LITERALS = {"F": ("0", "1", "2", "0.5", "(-1.5)", "pi", "rate"), "I": ("0", "1", "3", "127")}
_FLOATS = ("float64", "float32", "float16", "bfloat16")
_INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")


class _Kernel:
    """In a form, `F`, `I` and `B` are a float, an integer and a bool; `f` and `i` may be literals."""

    def __init__(self, random, floats, has_rows):
        self.random, self.has_rows = random, has_rows
        self.names = {"F": list(floats), "I": ["k"], "B": ["mask", "flag", "(s > 0)"]}
        self.depth = 3

    def __getitem__(self, kind):
        random = self.random
        if kind.islower() and random.random() < 0.4:
            return random.choice(_LITERALS[kind.upper()])
        kind = kind.upper()
        if not self.depth or random.random() < 0.15:
            return random.choice(self.names[kind])
        form = random.choice({"F": _FLOAT_FORMS, "I": _INTEGER_FORMS, "B": _BOOL_FORMS}[kind])
        if self.has_rows and kind == "F" and random.random() < 0.2:
            form = random.choice([f"{name}(x + {{F}})" for name in _REDUCTIONS] + ["(x * n)"])
        self.depth -= 1
        text = form.format_map(self)
        self.depth += 1
        return text

    def statements(self, *endings):
        """Two names, perhaps changed in a branch, and then `endings`, which may use them."""
        lines = ["a = {F}".format_map(self), "b = {I}".format_map(self)]
        self.names["F"] += ["a", "a"]
        self.names["I"] += ["b"]
        self.depth = 2
        branch = self.random.choice(
            [
                "",
                "if {B}:\n  a = {F}\nelif {B}:\n  b = {I}\n",
                "if {B}:\n  a *= {f}\nelse:\n  a = {F}\n",
            ]
        )
        return "\n".join(lines) + "\n" + (branch + "\n".join(endings)).format_map(self)


def random_spec(name, random):
    kind = random.choice(["map", "rows", "update", "update by rows"])
    has_rows = "rows" in kind
    axes = "[..., n]" if has_rows else ""
    inputs = {"x": f"T{axes}", "z": f"T{axes}", "s": "T[]", "k": f"K{axes}", "mask": f"bool{axes}"}
    floats = sorted({"float64" if random.random() < 0.7 else "float32", random.choice(_FLOATS)})
    spec = {
        "op": name,
        "summary": "Drawn at random.",
        "attrs": {"T": floats, "K": [random.choice(_INTEGERS)]},
        "options": {
            "rate": {"type": "float", "default": 0.25},
            "flag": {"type": "bool", "default": False},
        },
    }
    kernel = _Kernel(random, ["x", "x", "z", "s"], has_rows)
    by_row = f"{random.choice(_REDUCTIONS)}(x * {{F}})"
    if "update" in kind:
        state = {"x": f"ref T{axes}", "k": f"ref K{axes}"} | (
            {"r": "ref T[...]"} if has_rows else {}
        )
        endings = ["x -= a * {F}", "k = b + {I}", *[f"r += {by_row}"] * has_rows]
        endings = random.sample(endings, random.randint(1, len(endings)))
        spec |= {"inputs": inputs | state, "variants": ["sparse"]}
    else:
        outputs = {"y": f"T{axes}", "j": f"K{axes}"} | ({"r": "T[...]"} if has_rows else {})
        endings = ["y = x * a + {F}", "j = k + b", *[f"r = {by_row}"] * has_rows]
        spec |= {"inputs": inputs, "outputs": outputs}
    return spec | {"kernel": kernel.statements(*endings)}
