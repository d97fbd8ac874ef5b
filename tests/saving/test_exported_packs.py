"""An exported graph gets the very ops that it was built from, or is refused."""

import json
import math

import numpy as np
import pytest
from saving_helpers import Model, rewrite

import opwright as ow
from opwright.generator.analysis import analyse
from opwright.generator.identity import backward_math_of, math_of
from opwright.generator.spec.files import read_specs
from opwright.runtime.core import definition_of
from opwright.runtime.state.saving import op_records

# It has the name of a built-in op.
SQUARE = """
- op: Square
  summary: Not quite a square.
  attrs: {T: [float32]}
  inputs: {x: T}
  outputs: {y: T}
  kernel: y = 3 * x * x
"""
EVERY_KIND = """
- op: EveryKind
  summary: Bindings only.
  inputs: {x: float32}
  outputs: {y: float32}
  options:
    flag: {type: bool, default: false}
    count: {type: int, default: 0}
    rate: {type: float, default: 0}
    text: {type: string, default: ""}
    kind: {type: type, default: float32}
    size: {type: shape, default: null}
    table: {type: tensor, default: 0}
    rates: {type: list(float), default: []}
    texts: {type: list(string), default: []}
    kinds: {type: list(type), default: []}
    sizes: {type: list(shape), default: []}
    tables: {type: list(tensor), default: []}
"""


def spec(folder, text, name="mine"):
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.yaml").write_text(text)
    return folder / f"{name}.yaml"


@pytest.fixture(scope="module")
def mine(tmp_path_factory):
    return ow.load(spec(tmp_path_factory.mktemp("mine"), SQUARE + EVERY_KIND))


@pytest.fixture
def exported(mine, tmp_path):
    """Files without and with the gradient."""
    model, paths = Model("graph"), (tmp_path / "forward.json", tmp_path / "backward.json")
    x = model.tf.constant(2.0)
    y = model.tf.with_name("y").identity(mine.square(model.tf.math.square(x)))
    ow.export_graph(model.env, paths[0])
    model.tf.with_name("slope").identity(*ow.gradients(y, [x]))
    ow.export_graph(model.env, paths[1])
    return paths


def test_a_users_op_needs_its_pack_and_is_never_the_built_in_one(mine, exported):
    _, path = exported
    assert ow.Session(ow.import_graph(path, packs=[mine])).run(["y", "slope"]) == [48, 96]
    for packs in ([], [ow.ops]):
        with pytest.raises(ow.NotFoundError, match="Square of the pack 'mine'"):
            ow.import_graph(path, packs=packs)
    with pytest.raises(ow.InvalidArgumentError, match="not a pack"):
        ow.import_graph(path, packs=[json])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("3 * x", "4 * x", "math is different"), (": T}", ': "T[n]"}', "its inputs are")],
)
def test_another_op_of_that_name_is_refused(old, new, message, mine, exported, tmp_path):
    other = ow.load(spec(tmp_path, SQUARE.replace(old, new)))
    with pytest.raises(ow.InvalidArgumentError, match=message):
        ow.import_graph(exported[0], packs=[other])
    assert ow.Session(ow.import_graph(exported[0], packs=[other, mine])).run("y") == 48


def test_another_gradient_matters_only_to_a_graph_that_has_it(exported, tmp_path):
    text = SQUARE.replace("3 * x * x", "(3*x) * x  # tidied") + "  gradient: {x: 2 * grad_y}\n"
    other = ow.load(spec(tmp_path, text, "renamed"))
    assert ow.Session(ow.import_graph(exported[0], packs=[other])).run("y") == 48
    with pytest.raises(
        ow.InvalidArgumentError, match=r"gradient of the op Square.*math is different"
    ):
        ow.import_graph(exported[1], packs=[other])


def test_a_gradient_of_a_gradient_comes_back_and_needs_the_same_first_order(mine, tmp_path):
    tf, path = Model("graph").tf, tmp_path / "graph.json"
    x = tf.constant(np.float32([0.25, -0.5]))
    (slope,) = ow.gradients(tf.math.tanh(mine.square(x)), [x])
    bend = tf.with_name("bend").identity(*ow.gradients(slope, [x]))
    ow.export_graph(x.env, path)
    graph = ow.import_graph(path, packs=[mine])
    assert [each.op_def for each in graph.operations] == [each.op_def for each in x.env.operations]
    assert {"TanhGradGrad", "SquareGradGrad"} < {each.type for each in graph.operations}
    assert ow.Session(graph).run("bend").tobytes() == ow.Session(x.env).run(bend).tobytes()

    (digest,) = {
        op_records.describe(n.op_def).math for n in graph.operations if n.type == "SquareGrad"
    }
    assert (
        op_records.describe(mine.Square.DEFINITION.backward.op_def.backward.op_def).math == digest
    )
    rewrite(path, lambda file: file["ops"][-2].update(gradient_of=["Tanh"], order=2**31))
    with pytest.raises(ow.InvalidArgumentError, match="no gradient of order 2147483648"):
        ow.import_graph(path, packs=[mine])


def test_every_kind_of_attribute_comes_back(mine, tmp_path):
    model = Model("graph")
    plain = mine.every_kind(model.tf.constant(1.0))
    full = mine.every_kind(
        plain,
        flag=True,
        count=-(2**63),
        rate=-math.inf,
        text="nan",
        kind="bfloat16",
        size=[None, 0],
        table=np.int8([[1, 2]]),
        rates=[math.inf, -math.nan, -0.0, 0.1],
        texts=["é", ""],
        kinds=["uint8", "bool"],
        sizes=[[], [2, None]],
        tables=[np.array(["a"]), np.float64("nan")],
    )
    ow.export_graph(model.env, tmp_path / "graph.json")
    graph = ow.import_graph(tmp_path / "graph.json", packs=[mine])
    for node in (plain.op, full.op):
        assert repr(graph.operation(node.name).attrs) == repr(node.attrs)
    assert math.copysign(1, graph.operation(full.op.name).attrs["rates"][1]) == -1


def test_the_digests_of_specs_never_change(tmp_path):
    """Exported graphs hold them: a new value here would lock users out of their files."""
    text = """
- op: Step
  summary: Every piece of syntax.
  attrs: {T: [float32]}
  inputs: {var: ref T, grad: T, lr: "T[]", decay: "T[]"}
  functions: {"soft(x)": "max(abs(x) - 1e-3, 0)"}
  variants:
    Step: {form: plain}
    SparseStep: {form: sparse, bind: {decay: 0}, rename: {lr: rate}}
  kernel: |
    a, b = -grad, 2 ** lr
    if lr > 0 and not 0 < decay <= 1:
        var += soft(a) if b != 1 else a
    else:
        var = var * decay
- op: Copy
  summary: A body in C.
  inputs: {x: "float32[]"}
  outputs: {y: "float32[]"}
  c: y[0] = x[0]; /* that is all */
- {op: Host, summary: A host function., inputs: {x: "bool[]"}, outputs: {y: "bool[]"}, python: "a:b"}
"""
    families = analyse(read_specs(spec(tmp_path, text + SQUARE)))
    digests = {op.name: math_of(op) for family in families for op in family.ops}
    (square,) = (family.rule for family in families if family.rule.name == "Square")
    assert {**digests, "SquareGradX": backward_math_of(square, "x")} == {
        "Copy": "a9384ff7cd433f3c",
        "Host": "8b2d4e5b29e87179",
        "SparseStep": "e0deccab1819cfe3",
        "Square": "eac00c8027726b34",
        "SquareGradX": "e3cf980d9049322e",
        "Step": "457f4d98542b5b9e",
    }


def test_every_built_in_op_and_backward_kernel_is_found_again():
    pack, backward = ow.op_class("Const").DEFINITION.pack, 0
    for op_type in pack.ops:
        forward = definition_of(op_type, pack)
        for op_def in filter(None, [forward, forward.backward and forward.backward.op_def]):
            record = op_records.describe(op_def)
            assert op_records.find(record, []) is op_def
            backward += bool(record.gradient_of)
    assert backward > 30


@pytest.mark.filterwarnings("error")
def test_a_cast_that_has_come_to_round_is_warned_of_where_it_does(tmp_path):
    """What 0.1 exported for `cast(x, T)` is what `cast(x, T_compute)` exports."""
    text = SQUARE.replace("[float32]", "[float16, float32]").replace(
        "3 * x * x", "cast(x + 1, T) - x"
    )
    rounds = ow.load(spec(tmp_path / "rounds", text))
    exact = ow.load(spec(tmp_path / "exact", text.replace("1, T)", "1, T_compute)")))

    def result(exporter, importer, dtype):
        tf = ow.Ops.create(graph := ow.Graph())
        tf.with_name("y").identity(exporter.square(tf.constant(np.array(2048, dtype))))
        ow.export_graph(graph, tmp_path / "graph.json")
        return ow.Session(ow.import_graph(tmp_path / "graph.json", packs=[importer])).run("y")

    assert result(exact, rounds, "float32") == result(exact, exact, "float16") == 1
    assert result(rounds, rounds, "float16") == 0
    with pytest.warns(UserWarning, match="Square was exported when .* did not round") as caught:
        assert result(exact, rounds, "float16") == 0
    assert caught[0].filename == __file__
