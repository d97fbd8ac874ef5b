"""A traced function follows the Python values that it reads, wherever they lie."""

import argparse
import configparser
import contextvars
import copy
import functools
import gc
import os
import pickle
import runpy
import sys
import types
import weakref
from collections import UserDict, UserList, defaultdict
from dataclasses import asdict, dataclass

import numpy as np
import pytest

import opwright as ow

RATE = 2.0
ONE = np.float32(1)


@pytest.fixture(autouse=True)
def tf():
    with ow.Ops.create(ow.EagerSession()) as ops:
        yield ops


def by_the_global_rate(x):
    return x * RATE


class Layer:
    def __init__(self):
        self.rate = 2.0

    def __call__(self, x):
        return x * self.rate

    def apply(self, x):
        return x * self.rate

    @property
    def same_rate(self):
        return self.rate

    @ow.function
    def traced(self, x):
        return x * self.rate


class Derived(Layer):
    def apply(self, x):
        return super().apply(x)


class Slotted:
    __slots__ = ("rate",)


class AttributeDict(dict):
    __getattr__ = dict.__getitem__


@dataclass
class Config:
    rate: float = 2.0


def passed_on(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)

    return wrapper


def forwarding(holder, name="rate"):
    """What sets the rate that `holder` has."""
    setattr(holder, name, 2.0)
    return functools.partial(setattr, holder, name)


def ways_to_read(monkeypatch):
    """By name, a function that multiplies by a rate of 2, and what sets that rate."""
    rate, layer, derived, config = 2.0, Layer(), Derived(), Config()
    table, listed, array = {"rate": 2.0}, [None, {"rate": 2.0}], np.float32([2])
    nested, slotted = argparse.Namespace(inner=types.SimpleNamespace()), Slotted()
    module, by_attribute = types.ModuleType("settings"), AttributeDict(rate=2.0)
    kind, layers, name = type("Kind", (), {}), [lambda x: x, layer], "rate"
    instance, cyclic = kind(), [table]
    cyclic.append(cyclic)

    def set_rate(value):
        nonlocal rate
        rate = value

    def in_turn(x):
        for each in layers:
            x = each(x)
        return x

    def imported(x):
        from changing_settings import rate

        return x * rate

    def parse(value):
        parser["step"] = {"rate": value}

    parser, variable, options = (
        configparser.ConfigParser(),
        contextvars.ContextVar("rate"),
        ow.ops.nn.LeakyRelu.Options(),
    )
    bare, subclassed, sequence = Slotted(), type("Table", (UserDict,), {})(table), UserList([2.0])
    reference, values, cached = weakref.ref(layer), table.values(), functools.cache(lambda: Layer())
    layer._rate = 2.0
    monkeypatch.setitem(sys.modules, "changing_settings", module)
    set_global = functools.partial(monkeypatch.setattr, sys.modules[__name__], "RATE")
    set_layer, set_item = forwarding(layer), functools.partial(table.__setitem__, "rate")
    return {
        "closure": (lambda x: x * rate, set_rate),
        "comprehension": (lambda x: sum([each * rate for each in [x]]), set_rate),
        "global": (lambda x: x * RATE, set_global),
        "helper's global": (lambda x: by_the_global_rate(x), set_global),
        "decorated helper": (passed_on(by_the_global_rate), set_global),
        "traced helper": (passed_on(ow.function(by_the_global_rate)), set_global),
        "self": (layer.apply, set_layer),
        "callable": (layer, set_layer),
        "traced method": (lambda x: layer.traced(x), set_layer),
        "property": (lambda x: x * layer.same_rate, set_layer),
        "super": (derived.apply, forwarding(derived)),
        "list of layers": (in_turn, set_layer),
        "either object": (lambda x: x * (layer if name else config).rate, set_layer),
        "getattr": (lambda x: x * getattr(layer, name), set_layer),
        "partial": (functools.partial(Layer.apply, layer), set_layer),
        "default": (lambda x, held=layer: x * held.rate, set_layer),
        "asdict": (lambda x: x * asdict(config)["rate"], forwarding(config)),
        "nested": (lambda x: x * nested.inner.rate, forwarding(nested.inner)),
        "slots": (lambda x: x * slotted.rate, forwarding(slotted)),
        "module": (lambda x: x * module.rate, forwarding(module)),
        "class": (lambda x: x * instance.rate, forwarding(kind)),
        "item": (lambda x: x * table["rate"], set_item),
        "item by name": (lambda x: x * table[name], set_item),
        "get": (lambda x: x * table.get("rate"), set_item),
        "cycle": (lambda x: x * next(iter(cyclic))[name], set_item),
        "deep item": (lambda x: x * listed[-1][name], lambda new: listed[1].update(rate=new)),
        "__getattr__": (lambda x: x * by_attribute.rate, lambda new: by_attribute.update(rate=new)),
        "private": (lambda x: x * getattr(layer, "_" + name), forwarding(layer, "_rate")),
        "getattr's default": (lambda x: x * getattr(bare, "rate", 2.0), forwarding(bare)),
        "import": (imported, forwarding(module)),
        "globals()": (lambda x: x * globals()["RATE"], set_global),
        "parser": (lambda x: x * parser.getfloat("step", "rate"), parse),
        "context": (lambda x: x * variable.get(), variable.set),
        "options": (lambda x: -ow.ops.nn.leaky_relu(-x, options), options.alpha),
        "UserDict": (lambda x: x * subclassed[name], lambda new: subclassed.update(rate=new)),
        "UserList": (lambda x: x * sum(sequence), functools.partial(sequence.__setitem__, 0)),
        "view": (lambda x: x * sum(values), set_item),
        "weak": (lambda x: x * reference().rate, set_layer),
        "cached": (lambda x: x * cached().rate, forwarding(cached())),
        "array": (lambda x: x * array, array.fill),
        "array's mean": (lambda x: x * array.mean(), array.fill),
    }


with pytest.MonkeyPatch.context() as patch:
    WAYS = list(ways_to_read(patch))


@pytest.mark.parametrize("way", WAYS)
def test_a_changed_number_is_seen_and_each_value_is_traced_once(way, monkeypatch):
    python, set_rate = ways_to_read(monkeypatch)[way]
    traced = ow.function(python)
    for rate in (2.0, 2.0, 5.0, 5.0, 2.0):
        set_rate(float(str(rate)))  # an equal number, and never the same object
        assert traced(ONE).numpy() == rate
    assert traced.trace_count == 2


def test_the_two_zeros_are_told_apart():
    layer = Layer()
    traced = ow.function(layer)
    for layer.rate in (0.0, -0.0, float("nan"), float("nan")):
        assert traced(ONE).numpy().tobytes() == np.float32(layer.rate).tobytes()
    assert traced.trace_count == 3


def test_strings_flags_variables_and_arguments_are_followed(tf):
    model = Layer()
    model.mode, model.training, model.w = "add", True, tf.variable(3.0)

    @ow.function
    def apply(given, x):
        y = x + given.w if given.mode == "add" else x * given.w
        return -y if given.training else y

    results = [float(apply(model, ONE))]
    for name, value in (("mode", "mul"), ("training", False), ("w", tf.variable(7.0))):
        setattr(model, name, value)
        results.append(float(apply(model, ONE)))
    assert results == [-4, -3, 3, 7]


def test_an_optimizers_settings_are_followed(tf):
    w, optimizer = tf.variable(0.0), ow.optimizers.GradientDescent(1.0)
    step = ow.function(lambda: optimizer.apply_gradients([(ONE, w)]))
    step(), step()
    optimizer.hyperparameters["learning_rate"] = 10.0
    step(), step()
    assert (float(w), step.trace_count) == (-22, 2)


def test_what_is_only_written_or_not_read_at_all_causes_no_trace(tf):
    model, state, log, counts, calls = Layer(), {"rate": 2.0}, [], defaultdict(int), 0
    model.calls, data = 0, np.zeros(3)

    @ow.function
    def step(x):
        nonlocal calls
        calls += 1
        model.calls += 1
        counts["step"] += 1
        log.append("traced")
        return tf.math.mean(model.apply(x) * state["rate"] * data.shape[0], [])

    for number in range(4):
        model.mean = model.epoch = state["step"] = data[0] = number
        log.append(number)
        assert float(step(ONE)) == 12
    assert (step.trace_count, calls, model.calls, counts["step"]) == (1, 1, 1, 1)


def test_an_attribute_that_appears_is_seen():
    layer, name = Layer(), "bias"
    named = ow.function(lambda x: x + getattr(layer, "bias", 0))
    computed = ow.function(lambda x: x + hasattr(layer, name) * 3)
    assert (float(named(ONE)), float(computed(ONE))) == (1, 1)
    layer.bias = 3
    assert (float(named(ONE)), float(computed(ONE))) == (4, 4)
    layer.rate = 7.0
    assert (float(named(ONE)), named.trace_count) == (4, 2)


def test_only_the_length_and_the_ends_of_paths_are_watched():
    model, data = Layer(), [0]
    traced = ow.function(lambda x: x * model.config.rate * len(data))
    for data[0] in range(3):
        model.config = Config()
        assert float(traced(ONE)) == 2
    data.append(0)
    assert (float(traced(ONE)), traced.trace_count) == (4, 2)


def test_a_function_may_keep_its_operands_on_an_object():
    model = Layer()

    @ow.function
    def apply(x):
        model.hidden = [x * 2]
        return model.hidden[0] + 1

    assert [float(apply(np.float32(x))) for x in range(4)] == [1, 3, 5, 7]
    assert apply.trace_count == 2


def test_an_installed_package_is_followed_only_through_its_objects(tmp_path):
    (source := tmp_path / "site-packages" / "other.py").parent.mkdir()
    source.write_text(
        "seen = []\n"
        "class Schedule:\n"
        "    def rate(self):\n"
        "        seen.append(len(seen))\n"
        "        return self._rate\n"
    )
    schedule = runpy.run_path(str(source))["Schedule"]()
    traced = ow.function(lambda x: x * schedule.rate())
    for schedule._rate in (2.0, 2.0, 3.0, 3.0):
        assert float(traced(ONE)) == schedule._rate
    assert traced.trace_count == 2


def test_python_state_that_a_call_advances_gives_the_eager_results():
    def results(wrap):
        count, generator, rates = 0, np.random.default_rng(0), iter([1, 2, 3])

        def counted(x):
            nonlocal count
            count += 1
            return x * count

        functions = map(
            wrap, [counted, lambda x: x * generator.random(), lambda x: x * next(rates)]
        )
        return [float(function(ONE)) for function in functions for _ in range(3)]

    assert results(ow.function) == results(lambda python: python)


def test_each_variable_scope_has_its_own_variables():
    @ow.function
    def count():
        return ow.get_variable("count", shape=[], dtype="int32").assign_add(1) * 1

    counts = []
    for name in "aabab":
        with ow.variable_scope(name, reuse=ow.Reuse.REUSE_OR_CREATE_NEW):
            counts.append(int(count()))
    assert (counts, count.trace_count) == ([1, 2, 1, 3, 2], 2)


def test_each_current_session_has_its_own_trace():
    make = ow.function(lambda: ow.ops.math.neg(1.0))
    for env in (ow.EagerSession(), ow.EagerSession()):
        with ow.Ops.create(env):
            assert make().env is env


def test_a_collection_that_has_grown_is_read_again():
    total = ow.function(lambda x: ow.total_loss(x))
    assert float(total(ONE)) == 1
    ones, penalty = ow.initializers.Ones(), ow.regularizers.L1(2.0)
    ow.get_variable("w", shape=[], initializer=ones, regularizer=penalty)
    assert (float(total(ONE)), float(total(ONE)), total.trace_count) == (3, 3, 2)


@pytest.mark.parametrize("view", [np.asarray, np.from_dlpack, lambda w: w.handle])
def test_a_live_view_of_what_a_function_updates_is_refused(tf, view):
    w, other = tf.variable([3.0]), tf.variable([5.0])
    add = ow.function(lambda x: w.assign_add(x))
    add(view(other))
    with pytest.raises(ow.InvalidArgumentError, match=r"'Variable'.*live view"):
        add(view(w))
    held = np.asarray(w)
    with pytest.raises(ow.InvalidArgumentError, match="live view"):
        ow.function(lambda: w.assign_add(held))()
    assert float(w) == 8


def test_watching_a_large_array_is_worth_a_warning():
    large = np.zeros(1 << 19, "float32")
    with pytest.warns(UserWarning, match="2,097,152 bytes"):
        ow.function(lambda x: x + large)(ONE)


def test_watching_an_object_does_not_keep_it():
    class Parent:
        def __init__(self):
            self.children = [types.MethodType(lambda self, x: x * self.rate, self)]
            self.scale, self.rate = lambda x: x * self.rate, 2.0

        @ow.function
        def apply(self, x):
            return self.scale(self.children[0](x))

    parent = Parent()
    assert float(parent.apply(ONE)) == 4
    reference = weakref.ref(parent)
    del parent
    gc.collect()
    assert reference() is None


def test_an_environment_variable_is_followed(monkeypatch):
    traced = ow.function(lambda x: x * float(os.getenv("TEST_RATE")))
    for rate in (2, 2, 3):
        monkeypatch.setenv("TEST_RATE", str(rate))
        assert float(traced(ONE)) == rate
    assert traced.trace_count == 2


@pytest.mark.parametrize(
    "twin_of", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]
)
def test_a_copy_of_a_traced_function_reads_the_copy_of_its_object(twin_of):
    layer = Layer()
    layer.wrapped, layer.bound = ow.function(layer.apply), layer.traced
    assert float(layer.wrapped(ONE)) == float(layer.bound(ONE)) == 2
    twin = twin_of(layer)
    twin.rate = 5.0
    assert [float(each(ONE)) for each in (twin.wrapped, twin.bound, layer.wrapped)] == [5, 5, 2]
    assert twin_of(Layer.traced) is Layer.traced


def test_a_callable_whose_type_names_no_module_may_be_read():
    class Compiled:
        __module__ = property(lambda self: "elsewhere")  # as the type of Cython's functions has

        def __call__(self):
            return 2.0

    factor = Compiled()
    assert float(ow.function(lambda x: x * factor())(np.float32(3))) == 6
