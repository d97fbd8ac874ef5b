"""Draws well-formed specs from the whole kernel language."""

import json
import re
from contextlib import contextmanager
from typing import NamedTuple

LEADING = "..."
_MAX_AXES = 4
_MAX_INPUTS = 7

# `F`, `I` and `B` are a float, an integer and a bool; `f` and `i` may be literals.
_FORMS = {
    "F": (
        *("({F} + {f})", "({f} - {F})", "({F} * {F})", "({F} * {F})", "({F} * {f})") * 2,
        *("({F} / (abs({F}) + 1))", "({F} * {I})", "({F} - {F}) ** 2", "(-{F})", "cast({I}, T)"),
        *("tanh({F})", "sigmoid({F})", "sin({F})", "exp(-abs({F}))", "sqrt(abs({F}) + 0.5)"),
        *("atan({F})", "atan2({F}, 2)", "erfc({F})", "log2(abs({F}) + 1)", "sinh(cos({F}))"),
        *("max({F}, {f})", "min({F}, {F})", "({F} + stop_gradient({F}))"),
        *("({F} if {B} else {f})", "where({B}, {f}, {F})") * 3,
        *("({F} * {B})", "clip({F}, -1, 1)", "{RARE}({F})", "{RARE}({F})"),
    ),
    "I": (
        *("({I} + {i})", "({i} - {I})", "({I} * 2)", "({I} // 2)", "({I} % 3)", "max({I}, {i})"),
        *("({I} & 5)", "({I} ^ {I})", "({I} >> 1)", "({I} if {B} else {i})"),
        *("({I} | 1)", "({I} << 1)", "abs({I})", "(-{I})", "min({I}, {I})", "(1 * {B})"),
        *("cast(tanh({F}) * 3.5, K)", "cast(floor(clip({F}, -2.5, 7.5)), int64)"),
    ),
    "B": (
        *("({F} > {f})", "({F} <= {F})", "({I} < {I})", "({I} >= {i})", "({I} != {i})"),
        *("({I} == {I})", "({B} and {B})", "({B} or {B})", "(not {B})"),
        *("({B} & {B})", "({B} ^ {B})", "(abs({I} - {I}) <= {i})", "isinf(1 / floor({F}))"),
    ),
}
_RARE = (
    *("tan(tanh({}))", "asin(tanh({}) / 2)", "acos(sin({}) / 2)", "cosh(tanh({}))", "erf({})"),
    *("exp2(-abs({}))", "lgamma(abs({}) + 1)", "softplus({})", "log1p(abs({}))", "expm1(tanh({}))"),
    *("rsqrt(abs({}) + 1)", "(abs({}) + 1) ** rate", "log(abs({}) + 0.5)"),
    "stop_gradient(cast(cast(tanh({}), float16), T))",
)
# A value meets a reduction of itself: `{0}` is the value, and `{1}` the axes and the mask.
_NORMALISED = (
    *("exp({0} - logsumexp({0}, {1}))", "exp({0} - amax({0}, {1}))", "({0} - mean({0}, {1}))"),
    *("{0} * rsqrt(sum({0} * {0}, {1}) + 1)", "sigmoid({0}) / sum(sigmoid({0}), {1})"),
)
_LITERALS = {"F": ("0", "2", "0.5", "(-1.5)", "rate"), "I": ("1", "2", "3", "step")}
_REDUCTIONS = {
    "F": (*["sum"] * 6, "mean", "mean", "prod", "amax", "amin", "logsumexp"),
    "I": ("sum", "sum", "prod", "amax", "amin", "argmax", "argmax", "argmin"),
    "B": ("any", "all"),
}
_TYPES = {"F": "T", "I": "K", "B": "bool"}
_DIMS = ("n", "n", "n + 1", "(m + step) // 2", "max(m - 1, 0)", "2", "3", "2 * step + 1")
# Words of C, of its headers and of the generated code.
_AWKWARD = [
    "i",
    "at",
    "start",
    "stop",
    "first",
    "last",
    "tile",
    "stored",
    "frame",
    "status",
    "stage",
    "axes",
    "totals",
    "buffers",
    "terms",
    "product",
    "spill",
    "huge",
    "chunk",
    "chunks",
    "holds",
    "band",
    "rows",
    "double",
    "int",
    "register",
    "signed",
    "j0",
    "gamma",
    "errno",
    "stdout",
    "remove",
    "i_m",
    "i_n",
    "m_begin",
    "n_tile",
    "n_end",
    "leading",
    "of_3",
    "ow_run",
    "ow_gap",
    "check",
    "scan",
    "sum_so_far",
]


class Value(NamedTuple):
    text: str
    axes: frozenset

    def __str__(self):
        return self.text


def joined(form, *values):
    return Value(form.format(*values), frozenset().union(*(value.axes for value in values)))


def arange(axis):
    return Value(f"arange({axis})", frozenset([axis]))


class _Drawing:
    """Each method gives a value that has no axes but the `room` that it is offered."""

    def __init__(self, random):
        self.random, self.chance = random, lambda odds: random.random() < odds
        self.axes = ["m", "n", *self.some(["d", "d", "g", "g", "w", "r", "3"], 1, 3)]
        self.leading = [LEADING] * self.chance(0.5)
        self.inputs = {}  # name: kind, axes in order
        self.names = []  # kind, value
        self.lines, self.indent, self.loops, self.count = [], 0, frozenset(), 0

    def some(self, pool, least, most):
        pool = sorted(pool)
        chosen = self.random.sample(pool, min(len(pool), self.random.randint(least, most)))
        return list(dict.fromkeys(chosen))

    def pick(self, pool):
        return self.random.choice(sorted(pool))

    def shape(self, axes):
        named = self.some(set(axes) - {LEADING}, len(axes), len(axes))
        return [LEADING] * (LEADING in axes) + named

    def write(self, line):
        self.lines.append("    " * self.indent + line)

    def fresh(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def named(self, value, kind=None):
        """With a `kind`, later lines may use it too."""
        name = Value(self.fresh("v"), value.axes)
        self.write(f"{name} = {value}")
        self.names += [(kind, name)] if kind else []
        return name

    @contextmanager
    def block(self, header):
        self.write(header)
        self.indent += 1
        known = len(self.names)
        yield
        self.indent -= 1
        del self.names[known:]

    def tensor(self, kind, room, needed=frozenset()):
        fitting = [
            name
            for name, (own, axes) in self.inputs.items()
            if own == kind and needed <= set(axes) <= room
        ]
        if not fitting or (len(self.inputs) < _MAX_INPUTS and self.chance(0.5)):
            fitting = [self.fresh({"F": "x", "I": "ids", "B": "flags"}[kind])]
            axes = {
                *needed,
                *self.some(room, kind == "F" and self.chance(0.9), 4 if kind == "F" else 2),
            }
            self.inputs[fitting[0]] = kind, self.shape(axes)
        name = self.pick(fitting)
        return Value(name, frozenset(self.inputs[name][1]))

    def leaf(self, kind, room):
        known = [value for own, value in self.names if own == kind and value.axes <= room]
        if known and self.chance(0.6):
            return self.random.choice(known[-3:])
        if kind == "I" and room - {LEADING} and self.chance(0.6):
            return arange(self.pick(room if self.chance(0.2) else room - {LEADING}))
        if kind == "I" and self.chance(0.1):
            return Value(f"cast({self.pick(self.axes)}, K)", frozenset())
        if kind == "B" and self.chance(0.6):
            return joined("({} > 0.5)", self.tensor("F", room))
        return self.tensor(kind, room)

    def value(self, kind, room, depth, needed=frozenset()):
        if kind.islower() and self.chance(0.4):
            return Value(self.pick(_LITERALS[kind.upper()]), frozenset())
        kind = kind.upper()
        ways = (self.mapped, self.mapped, self.reduced, self.reduced, self.subscripted)
        if kind == "F" and self.chance(0.2):
            ways = (self.normalised, self.contracted, self.contracted, self.looped)
        if depth <= 0 or self.chance(0.1):
            value = self.leaf(kind, room)
        else:
            value = self.random.choice(ways)(kind, room, depth - 1)
            value = self.named(value, kind) if self.chance(0.3) else value
        return self.spread(value, kind, room, frozenset(needed) - value.axes)

    def spread(self, value, kind, room, axes):
        if not axes:
            return value
        form = {"F": self.pick(["({} * {})", "({} + {})"]), "I": "({} + {})", "B": "({} != {})"}
        return joined(form[kind], value, self.tensor(kind, room, axes))

    def mapped(self, kind, room, depth):
        if kind == "F" and room - {LEADING} and self.chance(0.03):
            axis = self.pick(room - {LEADING})
            axes = [*self.some(room - {axis}, 0, 1), axis]
            noise = Value(f"uniform(step, {', '.join(axes)})", frozenset(axes))
            return joined("({} * {})", self.value(kind, room, depth), noise)
        form = self.random.choice(_FORMS[kind]).replace("{RARE}({F})", self.pick(_RARE))
        first, *parts = form.replace("{}", "{F}").split("{")
        values = []
        for part in parts:
            value = self.value(part[0], room, depth - (part[0] != kind))
            # Equal operands would be folded away, and their faults with them.
            values.append(
                joined("({} + 1)", value) if value in values and part[0] != "B" else value
            )
        return joined("{".join([first, *(part[1:] for part in parts)]), *values)

    def widened(self, room, axes):
        """`room` with `axes`, and without others if those would be too many."""
        spare = room - {*axes, *self.loops}
        count = max(0, _MAX_AXES - len({*axes, *self.loops}))
        return frozenset([*axes, *self.loops, *self.some(spare, count, count)])

    def normalised(self, kind, room, depth):
        over = self.some(room - self.loops, 1, 1 + self.chance(0.2))
        if not over:
            return self.reduced(kind, room, depth)
        way = self.contracted if self.chance(0.5) else self.value
        term = way(kind, room, depth)
        term = self.spread(term, kind, room, frozenset(over) - term.axes)
        term, form = self.named(term, kind), self.pick(_NORMALISED)
        if self.chance(0.5):
            return Value(form.format(term, ", ".join(over)), term.axes)
        mask = self.named(self.mask(room, [axis for axis in over if axis != LEADING], depth), "B")
        text = form.format(term, f"{', '.join(over)}, where={mask}")
        return Value(f"where({mask}, {text}, 0)", term.axes | mask.axes)

    def contracted(self, kind, room, depth):
        """Each factor has an axis that the other lacks, if there is room."""
        free = set(self.axes) - self.loops
        over = self.some(free - room or free, 1, 1 + self.chance(0.2))
        inner = frozenset([*room, *over]) if len(room) < 4 else self.widened(room, over)
        own = self.some(inner - {*over, *self.loops}, 2, 2)
        factors = [
            self.value(kind, inner - set(other), depth, {*over, *mine})
            for mine, other in ((own[:1], own[1:]), (own[1:], own[:1]))
        ]
        tests = [self.mask(inner, over, depth)] if self.chance(0.3) else []
        args = [joined("{} * {}", *factors).text, *over, *(f"where={test}" for test in tests)]
        return Value(f"sum({', '.join(args)})", joined("", *factors, *tests).axes - set(over))

    def looped(self, kind, room, depth):
        if len(self.loops) > 1 or len(self.axes) - len(self.loops) < 3:
            return self.mapped(kind, room, depth)
        return self.summed(self.loop(room, min(depth, 1)), room)

    def reduced(self, kind, room, depth):
        name, free = self.pick(_REDUCTIONS[kind]), set(self.axes) - self.loops
        if name.startswith("arg"):
            over = [self.pick(free)]
        else:
            pool = free.union(self.leading)
            over = self.some(pool - room or pool if self.chance(0.7) else pool, 1, 1)
            over = list(dict.fromkeys(over + self.some(pool, 0, self.chance(0.4))))
        into = [] if name.startswith("arg") or self.chance(0.7) else self.some(room & free, 1, 2)
        inner = self.widened(room - set(into), over)
        named = [axis for axis in over if axis != LEADING]
        tests = [self.mask(inner, named, depth)] if self.chance(0.4) else []
        sent = [self.position(axis, inner, depth, tests, frozenset(over[:1])) for axis in into]
        own = "F" if name.startswith("arg") else kind
        own = (
            self.pick([own, "I" if own == "F" else "B"])
            if name in ("argmin", "sum") and kind == "I"
            else own
        )
        if own == "F" and self.chance(0.3):  # a contraction, or a stencil
            read = self.subscripted(own, inner, depth - 1, tests) if self.chance(0.5) else None
            left = read or self.value(own, inner, depth - 1, over)
            term = joined("{} * {}", left, self.tensor(own, inner, frozenset(over)))
        else:
            term = self.value(own, inner, depth, over)
        if name == "prod":
            term = joined("1 + tanh({}) / 4" if kind == "F" else "{} % 2 * 2 - 1", term)
        args = [term.text, *over]
        args += ["where=" + " and ".join(map(str, tests))] if tests else []
        args += [f"into={_entries(into, sent)}"] if into else []
        axes = joined("", term, *tests, *sent).axes.difference(over).union(into)
        text = f"{name}({', '.join(args)})"
        # With no terms these are infinite, and would leave nothing to compare.
        is_tamed = name in ("amax", "amin", "logsumexp") and (tests or into)
        text = f"tanh({text})" if is_tamed and kind == "F" else text
        text = f"clip({text}, -4, 9)" if name in ("amax", "amin") and kind == "I" else text
        return Value(f"where(isnan({text}), 0, {text})" if name == "mean" and into else text, axes)

    def mask(self, room, over, depth):
        if not over or self.chance(0.3):
            return self.value("B", room, depth)
        axis = self.pick(over)
        low, high = (self.value("I", room - {axis}, self.chance(0.3)) for _ in "ab")
        form = ("{1} <= {0} < {2}", "{1} <= {0} < {1} + 3", "{0} <= {1}", "{0} > {1}", "{0} == {1}")
        form += ("2 * {0} + 1 >= {1}", "{1} - {0} > 0", "abs({0} - {1}) <= step")
        form = self.pick([*form, "{0} < {1} and {0} <= {2}", "0 <= {0} + {1} < {2}"])
        return Value(
            form.format(arange(axis), low, high),
            joined("", arange(axis), low, *[high] * ("{2}" in form)).axes,
        )

    def position(self, axis, room, depth, tests, wanted=frozenset()):
        """One that may be out of range mostly adds a condition to `tests`."""
        named, way = room - {LEADING}, self.random.random()
        if way < 0.4 and named:
            a, b = (arange(self.pick(named)) for _ in "ab")
            forms = ("{0} - 1", "{0} + 1", "{0} + {1} - 1", "{0} * step + {1}", "{0} - {1}", "{0}")
            form = self.pick([*forms, "2 * {0}", f"{axis} - 1 - {{0}}", "{0} // 2"])
            at = joined(form, a, *[b] * ("{1}" in form))
        elif way < 0.65:
            at = self.tensor("I", room, wanted)
        elif way < 0.8:
            form = self.pick([f"{{}} % max({axis}, 1)", f"clip({{}}, 0, {axis} - 1)"])
            return joined(form, self.value("I", room, depth))
        elif way < 0.9 and axis not in self.loops:
            keys = self.value("F", self.widened(room, [axis]), depth - 1, [axis])
            if axis in room and self.chance(0.5):
                return Value(f"argsort({keys}, {axis})", keys.axes)
            if named and self.chance(0.6):
                rank = self.pick(named)
                tests.append(joined(f"{{}} < {axis}", arange(rank)))
                top = f"argsort({keys}, {axis})[{_entries([axis], [arange(rank)])}]"
                return Value(top, keys.axes - {axis} | {rank})
            return Value(f"argmax({keys}, {axis})", keys.axes - {axis})
        else:
            return Value(self.pick(["0", f"{axis} - 1", f"{axis} // 2"]), frozenset())
        if self.chance(0.5 if 0.4 <= way < 0.65 else 0.97):
            tests.append(joined(f"0 <= {{}} < {axis}", at))
        return at

    def subscripted(self, kind, room, depth, tests=None):
        """It guards itself, unless the caller takes its conditions as `tests`."""
        axes, own = self.some(self.axes, 1, 1 + self.chance(0.3)), []
        inner = self.widened(room, axes)
        if self.loops.intersection(axes) or self.chance(0.4):
            source = self.tensor(kind, inner, frozenset(axes))
        else:
            source = self.value(kind, inner, depth, axes)
        positions = [self.position(axis, room, depth, own) for axis in axes]
        text = f"{source if source.text.isidentifier() else f'({source})'}[{_entries(axes, positions)}]"
        read = Value(text, source.axes.difference(axes) | joined("", *positions).axes)
        read = self.named(read) if self.chance(0.3) else read
        if tests is not None or not own:
            (own if tests is None else tests).extend(own[:])
            return read
        test = joined(" and ".join(["{}"] * len(own)), *own)
        forms = (
            ("({1} and {0})", "(not ({1}) or {0})")
            if kind == "B"
            else ("({0} if {1} else 0)", "where({1}, {0}, 1)")
        )
        return joined(self.pick(forms), read, test)

    def assign(self, name, kind, room, depth, needed=frozenset()):
        if self.chance(0.8):
            self.write(f"{name} = {self.value(kind, room, depth, needed)}")
            return
        tests = [self.value("B", room, 1) for _ in range(1 + self.chance(0.3))]
        for header in (f"if {tests[0]}:", *(f"elif {test}:" for test in tests[1:]), "else:"):
            with self.block(header):
                self.write(f"{name} = {self.value(kind, room, depth - 1, needed)}")

    def loop(self, room, depth, onto=None):
        """Leaves its states and a sequence as names. That may have one axis beyond `room`.

        With `onto`, each step adds to its own position of that ref or sequence instead.
        """
        free = set(self.axes) - self.loops
        axis = self.pick(free & room or free if self.chance(0.7) else free)
        axis = onto[1] if onto else axis
        outer = self.widened(room, [axis]) - {axis}
        states, gained = [], {}
        for kind in ("F", *self.some("FFIB", 0, 1)):
            axes = frozenset(self.some(outer, 0, 3)) | self.loops
            if kind == "F" and len(axes) < 3 and self.chance(0.3):
                axes |= {self.pick(free)} - {axis}
            start = Value({"F": "0", "I": "0", "B": "False"}[kind], frozenset())
            start = self.value(kind, axes, depth - 1) if self.chance(0.5) else start
            states.append((kind, Value(self.named(start).text, axes)))
            gained[states[-1][1]] = axes - start.axes - self.loops
        steps = f"reversed(arange({axis}))" if self.chance(0.3) else f"arange({axis})"
        counter, shown = self.fresh("i"), Value(self.fresh("s"), outer | {axis})
        self.loops |= {axis}
        with self.block(f"for {counter} in {steps}:"):
            self.names.append(("I", Value(counter, frozenset([axis]))))
            self.names += [(kind, Value(held.text, held.axes | {axis})) for kind, held in states]
            if len(self.loops) < 2 and len(free) > 2 and self.chance(0.2):
                self.loop(states[0][1].axes | {axis}, depth - 1)
            swapped = []
            for kind, held in states:
                new = self.value(kind, held.axes | {axis}, depth)
                new = self.spread(new, kind, held.axes | {axis}, gained[held])
                forms = {
                    "F": ("{0} * 0.5 + {1}", "tanh({0} + {1})", "{0} * sigmoid({1}) + 1", "sin({1}) - {0} / 4", "max({0}, {1})", "{0} + {1}"),
                    "I": ("({0} + {1}) % 5", "max({0}, {1}) % 7"),
                    "B": ("{0} != {1}", "{0} or {1}"),
                }[kind]  # fmt: skip
                step = self.pick(forms).format(held, new)
                line = f"{held} += {new}" if step == f"{held} + {new}" else f"{held} = {step}"
                if len(states) > 1 and (swapped or self.chance(0.2)):
                    swapped.append((held.text, step))
                elif self.chance(0.2):
                    with self.block(f"if {self.value('B', held.axes | {axis}, 1)}:"):
                        self.write(line)
                else:
                    self.write(line)
            if swapped:
                self.write(" = ".join(map(", ".join, zip(*swapped, strict=True))))
            each = self.summed(Value(states[0][1].text, states[0][1].axes | {axis}), shown.axes)
            if self.chance(0.7):
                each = joined("{} * {}", each, self.value("F", shown.axes, depth - 1))
            self.write(f"{onto[0]} += {self.summed(each, room)}" if onto else f"{shown} = {each}")
        self.loops -= {axis}
        self.names += states
        if onto:
            return onto[0]
        shown = Value(shown.text, each.axes)
        if self.chance(0.15):
            self.loop(shown.axes, depth - 1, (shown, axis))
        self.names.append(("F", shown))
        return shown if self.chance(0.7) else states[0][1]

    def summed(self, value, room):
        over = sorted(value.axes - room)
        return Value(f"sum({value}, {', '.join(over)})", value.axes & room) if over else value


def _entries(axes, positions):
    return "{" + ", ".join(f"{a}: {at}" for a, at in zip(axes, positions, strict=True)) + "}"


def random_nest(name, random, floats=("float64",), integer="int64"):
    drawing = _Drawing(random)
    is_update, written = drawing.chance(0.15), {}
    for kind in ("F", *drawing.some("FFFIB", 0, 2 * drawing.chance(0.4))):
        room = frozenset(drawing.some(drawing.axes, drawing.chance(0.9), 3))
        room = room.union(drawing.leading) if is_update or drawing.chance(0.8) else room
        target = drawing.fresh("y")
        written[target] = kind, drawing.shape(room)
        drawing.inputs |= {target: written[target]} if is_update else {}
        depth = random.choice([1, 2, 2, 3])
        if kind == "F" and is_update and room - {LEADING} and drawing.chance(0.15):
            drawing.loop(room, 1, (Value(target, room), drawing.pick(room - {LEADING})))
        elif kind == "F" and drawing.chance(0.25):
            result = drawing.summed(drawing.loop(room, min(depth, 2)), room)
            rest = f" + {drawing.value('f', room, depth - 1)}" if drawing.chance(0.5) else ""
            drawing.write(f"{target} = {result}{rest}")
        else:
            drawing.assign(target, kind, room, depth)

    def declared(kind, axes):
        return f"{_TYPES[kind]}[{', '.join(axes)}]"

    inputs = {k: "ref " * (k in written) + declared(*v) for k, v in drawing.inputs.items()}
    optional = [k for k, (kind, _) in drawing.inputs.items() if kind != "B" and k not in written]
    optional = drawing.some(optional[1:], 0, 2 * drawing.chance(0.4))
    for k in optional:
        default = random.choice([0, 1.5 if drawing.inputs[k][0] == "F" else 1])
        inputs[k] = {"type": inputs[k], "default": default}
    required = [v for k, v in drawing.inputs.items() if k not in optional]
    unsized = {*drawing.axes, *drawing.leading} - {"g", "w", "r"}
    unsized -= {axis for _, axes in required for axis in axes}
    if unsized or not any(kind == "F" for kind, _ in required):
        inputs["sized"] = declared("F", drawing.shape(unsized))
    if "r" in drawing.axes or not any(kind == "I" for kind, _ in required):
        inputs["r"] = "K[]"
    spec = {
        "op": name,
        "summary": "Drawn at random.",
        "attrs": {"T": list(floats), "K": [integer]} | ({"w": {"type": "int"}} if "w" in drawing.axes else {}),
        "inputs": inputs,
        "options": {"rate": {"type": "float", "default": 0.25}, "step": {"type": "int", "default": 2, "minimum": 1}},
        "kernel": "\n".join(drawing.lines) + "\n",
    }  # fmt: skip
    spec |= {"dims": {"g": random.choice(_DIMS)}} if "g" in drawing.axes else {}
    return spec if is_update else spec | {"outputs": {k: declared(*v) for k, v in written.items()}}


def with_awkward_names(spec, random):
    """For its tensors and values."""
    text = json.dumps(spec | {"kernel": spec["kernel"].split("\n")})
    own = re.compile(r"\b(?:x|y|v|s|ids|flags)\d+\b")
    names = dict(
        zip(sorted(set(own.findall(text))), random.sample(_AWKWARD, len(_AWKWARD)), strict=False)
    )
    spec = json.loads(own.sub(lambda found: names.get(found[0], found[0]), text))
    return spec | {"kernel": "\n".join(spec["kernel"])}
