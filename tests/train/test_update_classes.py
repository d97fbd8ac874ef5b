"""Every generated class has every member of its TensorFlow Java counterpart."""

import inspect

import numpy as np
import pytest
from train import cases
from train.cases import assert_same_bits, for_each
from train.catalog import ALL, DENSE, SPARSE

import opwright as ow
from opwright import FailedPreconditionError, InvalidArgumentError, Operation, Output, RawOp
from opwright.ops import train


@pytest.fixture
def tf():
    return ow.Ops.create(ow.Graph())


def class_of(op):
    return getattr(train, op.class_name)


def another(op):
    return ALL[ALL.index(op) - 1]


def build(tf, op, *options, **keywords):
    return cases.build(tf, op, cases.make_inputs(op), *options, **keywords)[0]


def options_of(op, wrapper):
    return {name: wrapper.op.attrs[name] for name in op.options}


def test_the_table_is_complete():
    assert (len(DENSE), len(SPARSE), len({op.class_name for op in ALL})) == (34, 23, 57)


@for_each(ALL)
def test_names(op, tf):
    cls = class_of(op)
    assert (cls.__name__, cls.OP_NAME) == (op.class_name, op.type)
    assert ow.op_class(op.type) is cls
    assert issubclass(cls, RawOp) and cls.__final__
    assert {op.class_name, op.function_name} <= set(dir(train))
    step = build(tf.with_sub_scope("train"), op)
    assert type(step) is cls
    assert (step.op.type, step.op.name) == (op.type, f"train/{op.class_name}")
    assert repr(step) == f"<{op.type} 'train/{op.class_name}'>"


@for_each(ALL)
def test_signatures_and_docs(op, tf):
    cls = class_of(op)
    parameters = [*op.inputs, "options", *sorted(op.options)]
    for function, leading in [
        (cls.create, ["scope"]),
        (getattr(train, op.function_name), []),
        (getattr(tf.train, op.function_name), []),
    ]:
        names = list(inspect.signature(function).parameters)
        keywords = len(op.options)
        assert names[:-keywords] + sorted(names[-keywords:]) == leading + parameters
        assert function.__doc__
    assert any(f"var {sign} " in cls.__doc__ for sign in ("=", "-=", "+="))
    for name in (*op.inputs, *op.options):
        assert f"{name}: " in cls.create.__doc__


@for_each(ALL)
def test_create_the_accessor_and_the_function_agree(op):
    tf = ow.Ops.create()
    assert tf.train.ops is tf
    inputs = cases.make_inputs(op)
    expected = cases.run_on_arrays(op, inputs)
    assert_same_bits(op, cases.run_eagerly(op, inputs), expected)
    class_of(op).create(tf.scope, **inputs)
    assert_same_bits(op, inputs, expected)


@for_each(ALL)
def test_the_constructor_wraps_an_operation_of_its_own_type(op, tf):
    step, other = build(tf, op), build(tf, another(op))
    assert isinstance(step.op, Operation) and step.op is step.operation
    assert step.env is tf.scope.env
    count = len(step.env.operations)
    again = class_of(op)(step.op)
    assert len(step.env.operations) == count
    assert again == step and hash(again) == hash(step)
    assert step != build(tf, op) and step != step.op
    with pytest.raises(InvalidArgumentError, match=op.type):
        class_of(op)(other.op)


@for_each([op for op in ALL if not op.is_resource])
def test_ref_forms_are_operands(op, tf):
    step = build(tf, op)
    assert isinstance(step, ow.Operand) and isinstance(step.out, Output)
    assert step.as_output() == step.out == step.op.output(0)
    assert (step.dtype, step.shape, step.rank, step.size) == (np.float32, (7, 5), 2, 35)
    with pytest.raises(FailedPreconditionError):
        step.as_tensor()
    expected = cases.run_on_arrays(op, cases.make_inputs(op))["var"]
    with ow.Session(step.env) as session:
        np.testing.assert_array_equal(session.run(step), expected)
    np.testing.assert_array_equal(build(ow.Ops.create(), op).as_tensor(), expected)


@for_each([op for op in ALL if op.is_resource])
def test_resource_forms_have_no_output(op, tf):
    step = build(tf, op)
    assert step.op.num_outputs == 0
    assert not isinstance(step, ow.Operand)
    assert not hasattr(step, "out") and not hasattr(step, "as_output")


@for_each(ALL)
def test_static_setters_start_options_and_chained_setters_extend_them(op):
    cls = class_of(op)
    chained = cls.Options()
    assert chained.to_dict() == {}
    for name in op.options:
        fresh = getattr(cls, name)(True)
        assert type(fresh) is cls.Options and fresh is not getattr(cls, name)(True)
        assert fresh.to_dict() == cls.Options(**{name: True}).to_dict() == {name: True}
        assert getattr(chained, name)(False) is chained
    assert chained.to_dict() == dict.fromkeys(op.options, False)


@for_each(ALL)
def test_options_merge_left_to_right_then_keywords(op, tf):
    cls = class_of(op)
    assert options_of(op, build(tf, op)) == op.options
    for name in op.options:
        on, off = getattr(cls, name)(True), getattr(cls, name)(False)
        for options, keyword, expected in [
            ((on, cls.Options()), None, True),
            ((on, off), None, False),
            ((off, on), None, True),
            ((on,), False, False),
        ]:
            step = build(tf, op, *options, **{name: keyword})
            assert options_of(op, step) == op.options | {name: expected}
    with pytest.raises(TypeError):
        build(tf, op, class_of(another(op)).use_locking(True))
    with pytest.raises(TypeError):
        build(tf, op, use_lock=True)


@for_each(ALL)
def test_options_objects_reach_the_kernel(op):
    flipped = {name: not default for name, default in op.options.items()}
    inputs = cases.make_inputs(op)
    expected = cases.run_oracle(op, inputs, **flipped)
    class_of(op).create(ow.Ops.create().scope, *inputs.values(), class_of(op).Options(**flipped))
    cases.assert_close(op, inputs, expected)


@for_each(ALL)
def test_inputs_view(op, tf):
    cls = class_of(op)
    step = cases.build(tf, op, cases.make_inputs(op, index_dtype="int32"), use_locking=True)[0]
    view = cls.Inputs(step.op)
    assert [getattr(view, name) for name in op.inputs] == list(step.op.inputs)
    attrs = op.options | {"use_locking": True, "T": np.float32}
    attrs |= {"Tindices": np.int32} if op.is_sparse else {}
    assert set(view.attribute_names) == set(attrs)
    assert dict(view.attribute_values) == attrs
    for name, value in attrs.items():
        assert getattr(view, name) == view.attribute_value(name) == value
    assert view.outputs == step and type(view.outputs) is cls
    assert view == cls.Inputs(step.op) and hash(view) == hash(cls.Inputs(step.op))
    assert repr(view) == f"Inputs of {step!r}"
    with pytest.raises(AttributeError):
        view.var = None
    with pytest.raises(InvalidArgumentError, match=op.type):
        cls.Inputs(build(tf, another(op)).op)
