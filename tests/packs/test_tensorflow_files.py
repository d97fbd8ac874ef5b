"""Importing an OpList and exporting a GraphDef, as far as that goes without TensorFlow."""

import numpy as np
import pytest

import opwright as ow
from opwright.cli import main
from opwright.generator.ir.dtypes import DTYPES
from opwright.runtime.core.dtypes import FOREIGN
from opwright.tensorflow import protos, to_graph_def

OP_LIST = """
op {
  name: "Blur3D"
  input_arg { name: "parts" type_attr: "T" number_attr: "N" }
  input_arg { name: "extras" type_list_attr: "Textras" }
  output_arg { name: "parts" type_list_attr: "Textras" }
  output_arg { name: "handle" type: DT_RESOURCE }
  attr { name: "T" type: "type" allowed_values { list { type: [DT_HALF, DT_COMPLEX64] } } }
  attr { name: "N" type: "int" has_minimum: true minimum: 1 }
  attr { name: "Textras" type: "list(type)" }
  attr { name: "Rate" type: "float" default_value { f: 1e-3 } }
  attr { name: "label" type: "string" default_value { s: "1e3" } }
  attr { name: "body" type: "func" }
  is_stateful: true
}
op { name: "_Internal" }
op { name: "Shop>Twice" output_arg { name: "y" type: DT_FLOAT } }
op { name: "lower" }
op { name: "Odd" attr { name: "a" type: "quaternion" } }
"""


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bindings")
    (folder / "ops.pbtxt").write_text(OP_LIST)
    assert main(["import", str(folder / "ops.pbtxt"), "-o", str(folder / "specs")]) == 0
    return ow.load(folder / "specs")


def test_what_is_left_out_is_listed_with_its_reason(tmp_path, capsys):
    (tmp_path / "ops.pbtxt").write_text(OP_LIST)
    main(["import", str(tmp_path / "ops.pbtxt"), "-o", str(tmp_path / "specs")])
    out, err = capsys.readouterr()
    assert "imported 2 ops, left out 2" in out
    assert "left out lower: the name of an op starts with a capital letter" in err
    assert "left out Odd: the attribute 'a' has the unknown type 'quaternion'" in err


@pytest.mark.parametrize("data", [b"", b"op { name: ", b"\xff\xfe\x00", b"node { name: 'x' }"])
def test_a_file_that_is_no_op_list(tmp_path, capsys, data):
    (tmp_path / "ops").write_bytes(data)
    assert main(["import", str(tmp_path / "ops"), "-o", str(tmp_path / "specs")]) == 1
    assert "an OpList, as text or as binary" in capsys.readouterr().err
    assert not (tmp_path / "specs").exists()


def test_a_package_prefix_is_kept_in_the_op_type(pack):
    graph = ow.Graph()
    pack.Ops.create(graph).shop_twice()
    node = protos.GraphDef.FromString(to_graph_def(graph)).node[0]
    assert (node.op, node.name) == ("Shop>Twice", "ShopTwice")


def test_a_binding_is_checked_built_and_exported_under_tensorflows_names(pack):
    graph = ow.Graph()
    tf = pack.Ops.create(graph)
    op = tf.blur3d([np.float16([1])], [1, "a"], "f")
    assert [output.dtype for output in op.parts_output] == [np.int32, object]
    assert (op.op.attrs["rate"], op.op.attrs["label"]) == (0.001, "1e3")
    with pytest.raises(ow.InvalidDataTypeError, match="float32, but must be one of float16"):
        tf.blur3d([np.float32([1])], [], "f")
    with pytest.raises(ow.InvalidDataTypeError, match="resource"):
        tf.blur3d([op.handle], [], "f")
    node = protos.GraphDef.FromString(to_graph_def(graph)).node[-2]
    assert (node.op, len(node.input)) == ("Blur3D", 3)
    assert [entry.key for entry in node.attr] == ["N", "Rate", "T", "Textras", "body", "label"]


def test_running_a_binding_says_how_to_give_it_a_kernel(pack):
    with pytest.raises(ow.FailedPreconditionError, match=r"Blur3D has no kernel.*add a `kernel`"):
        pack.blur3d([np.float16([1])], [], "f")


def test_ops_that_tensorflow_lacks_are_all_named():
    graph = ow.Graph()
    tf = ow.Ops.create(graph)
    ids = tf.sparse.hash_bucket([1, 2], 2)
    tf.nn.embedding_bag(np.ones((2, 1)), ids, [0])
    with pytest.raises(ow.NotFoundError, match=r"HashBucket \(at 'HashBucket'\), EmbeddingBag"):
        to_graph_def(graph)


def test_the_generator_the_runtime_and_the_wire_format_know_the_same_dtypes():
    assert {name for name, dtype in DTYPES.items() if dtype.kind == "foreign"} == FOREIGN
    assert set(protos.DTYPES) == DTYPES.keys()
