"""TensorFlow's registry, dumped from the installed package: as bindings, and beside our ops."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow
from tensorflow.core.framework import op_def_pb2, types_pb2
from tensorflow.python.client import pywrap_tf_session
from tensorflow_runs import tensorflow_session

import opwright as ow
from opwright.cli import main
from opwright.ops._pack import PACK
from opwright.runtime.core import RowKernel, definition_of
from opwright.tensorflow import protos, to_graph_def
from opwright.tensorflow.counterparts import COUNTERPARTS
from opwright.tensorflow.op_list import import_op_list
from opwright.tensorflow.recipes import RECIPES

BINARY = pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
REGISTRY = {op.name: op for op in op_def_pb2.OpList.FromString(BINARY).op}
PUBLIC = {name for name in REGISTRY if not name.startswith("_")}
# Ours have the same signature, but their strings are in a format of our own.
NOT_EXPORTED = {"MergeSummary", "ScalarSummary"}

DIFFERING = {
    **dict.fromkeys(("DynamicPartition", "DynamicStitch"), ("Tindices",)),  # it takes only int32
    "ScatterUpdate": ("use_locking",),  # alone among its updates, it locks by default
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    (folder / "ops.pb").write_bytes(BINARY)
    assert main(["import", str(folder / "ops.pb"), "-o", str(folder / "specs")]) == 0
    command = [sys.executable, "-m", "opwright", "generate", "specs", "-o", "tf_bindings"]
    subprocess.run(command, cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def bindings(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        return importlib.import_module("tf_bindings")


def test_every_public_op_is_bound_with_its_own_signature(bindings):
    pack = bindings._pack.PACK
    # TensorFlow registers this one for its own tests; no class can have that name.
    assert PUBLIC - pack.ops.keys() <= {"Namespace>TestStringOutput"}
    assert len(pack.ops) > 1600
    for name in pack.ops:
        ours, theirs = definition_of(name, pack), REGISTRY[name]
        assert {a.spelled or a.name for a in ours.attrs} == {a.name for a in theirs.attr}, name
        for args, their_args in (
            (ours.inputs, theirs.input_arg),
            (ours.outputs, theirs.output_arg),
        ):
            lists = [bool(arg.number_attr or arg.type_list_attr) for arg in their_args]
            assert [bool(arg.length_attr) for arg in args] == lists, name


def test_the_bindings_pass_the_strict_type_checker(folder):
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--follow-imports=silent",
        "--cache-dir",
        os.devnull,
    ]
    root = Path(__file__).parents[2]
    result = subprocess.run(
        [*command, folder / "tf_bindings"], cwd=root, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[:4000]


def test_text_gives_the_same_specs_as_binary(folder):
    sample = op_def_pb2.OpList(op=[REGISTRY[name] for name in sorted(PUBLIC)[::7]])
    (folder / "ops.pbtxt").write_text(str(sample))
    files = import_op_list(folder / "ops.pbtxt").files
    assert len(files) > 200
    assert files == {name: (folder / "specs" / name).read_bytes() for name in files}


def test_dtype_numbers():
    theirs = {number: name for name, number in types_pb2.DataType.items() if 0 < number < 100}
    ours = protos.OpList.DESCRIPTOR.file.enum_types_by_name["DataType"].values[1:]
    assert {value.number: value.name for value in ours} == theirs


def test_a_convolution_from_the_bindings_runs_in_tensorflow(bindings):
    random = np.random.default_rng(0)
    image, weights = random.random((1, 4, 4, 2), "float32"), random.random((2, 2, 2, 3), "float32")
    graph = ow.Graph()
    tf = ow.Ops.create(graph)
    x = tf.placeholder(np.float32, [None, 4, 4, 2])
    y = tf.math.neg(bindings.conv2d(x, tf.variable(weights), [1, 2, 2, 1], "VALID"))
    with tensorflow_session(graph) as session:
        got = session.run(y.as_output().name, {x.as_output().name: image})
    patches = image.reshape(1, 2, 2, 2, 2, 2)
    np.testing.assert_allclose(got, -np.einsum("bhiwjc,ijcf->bhwf", patches, weights), 1e-5)


def test_lists_type_lists_handles_and_foreign_dtypes_run_in_tensorflow(bindings):
    graph = ow.Graph()
    ours, tf = ow.Ops.create(graph), bindings.Ops.create(graph)
    first, second = tf.identity_n([np.float32([3, 4]), ["a"]])
    assert (first.dtype, second.dtype) == (np.float32, object)
    fetches = [
        tf.complex_abs(tf.complex(*tf.split(0, first, 2))),
        tf.resource_gather(ours.variable(np.int64([5, 6])), [1], np.int64),
        tf.ensure_shape(second, [None]),
        tf.const(np.int32([7]), np.int32),
        tf.cast(first, np.int32, truncate=True),
    ]
    with tensorflow_session(graph) as session:
        got = session.run([fetch.as_output().name for fetch in fetches])
    assert [value.tolist() for value in got] == [[5], [6], [b"a"], [7], [3, 4]]


def test_a_function_attribute_names_a_function(bindings):
    graph = ow.Graph()
    tf = bindings.Ops.create(graph)
    twice = tensorflow.function(lambda x: 2 * x).get_concrete_function(np.float32(0))
    (result,) = tf.partitioned_call(
        [np.float32(4)], [np.float32], twice.function_def.signature.name
    )
    graph_def = tensorflow.compat.v1.GraphDef.FromString(to_graph_def(graph))
    graph_def.library.function.append(twice.function_def)
    with tensorflow.Graph().as_default(), tensorflow.compat.v1.Session() as session:
        tensorflow.import_graph_def(graph_def, name="")
        assert session.run(result.name) == 8


def test_every_op_that_tensorflow_has_is_exported():
    others = PACK.ops.keys() & PUBLIC - {*COUNTERPARTS, *RECIPES, *NOT_EXPORTED}
    assert all(isinstance(definition_of(name, PACK).body, RowKernel) for name in others)


@pytest.mark.parametrize("op_type", sorted(PACK.ops.keys() & PUBLIC))
def test_our_signature_is_tensorflows(op_type):
    ours, theirs = definition_of(op_type, PACK), REGISTRY[op_type]
    assert [arg.name for arg in ours.inputs] == [arg.name for arg in theirs.input_arg]
    assert [arg.name for arg in ours.outputs] == [arg.name for arg in theirs.output_arg]
    their_attrs = {attr.name: attr for attr in theirs.attr}
    differing = COUNTERPARTS[op_type].attrs if op_type in COUNTERPARTS else {}
    differing = [*differing, *DIFFERING.get(op_type, ())]
    for attr in (attr for attr in ours.attrs if attr.name not in differing):
        assert attr.kind == their_attrs[attr.name].type
        if attr.role == "option" and attr.kind in ("bool", "int", "float"):
            default = getattr(their_attrs[attr.name].default_value, protos.FIELDS[attr.kind])
            assert attr.default == pytest.approx(default)


@pytest.mark.parametrize("op_type", sorted(PACK.ops.keys() & COUNTERPARTS.keys()))
def test_a_counterpart_takes_what_we_give_it(op_type):
    ours, counterpart = definition_of(op_type, PACK), COUNTERPARTS[op_type]
    theirs = REGISTRY[counterpart.op_type]
    given = {counterpart.attrs.get(attr.name, attr.name) for attr in ours.attrs} - {None}
    needed = {attr.name for attr in theirs.attr if not attr.HasField("default_value")}
    assert needed <= given <= {attr.name for attr in theirs.attr}
    assert len(ours.inputs) == len(theirs.input_arg)
