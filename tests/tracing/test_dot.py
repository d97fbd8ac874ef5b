"""Graphs as Graphviz DOT."""

import json
import shutil
import subprocess

import pytest

import opwright as ow

AWKWARD = 'a "b" \\N &lt; }'


@pytest.fixture
def dot():
    graph = ow.Graph()
    tf = ow.Ops.create(graph)
    x = tf.with_name("x").placeholder("float32", [None, 2])
    inner = tf.with_sub_scope("outer").with_sub_scope("in.ner")
    update = inner.assign(tf.variable(0.0, name="v"), 1.0)
    tf.with_control_dependencies([update]).math.neg(x)
    tf.with_name("node").constant(AWKWARD)
    return graph.to_dot()


def test_edges_say_what_they_carry(dot):
    assert '"x" -> "Neg" [label=" float32[?, 2]"]' in dot
    assert '"outer/in.ner/Assign" -> "Neg" [style=dashed]' in dot
    assert '"v" -> "outer/in.ner/Assign" [label=" float32[]" style=bold]' in dot


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_finds_the_clusters_and_draws_text_as_given(dot):
    drawn = subprocess.run(["dot", "-Tjson"], input=dot, capture_output=True, text=True, check=True)
    assert not drawn.stderr
    objects = json.loads(drawn.stdout)["objects"]
    named = {each["name"]: each for each in objects}
    outer, inner = named["cluster outer"], named["cluster outer/in.ner"]
    assert outer["subgraphs"] == [inner["_gvid"]]
    members = {objects[index]["name"] for index in inner["nodes"]}
    assert members == {"outer/in.ner/Assign", "outer/in.ner/Assign/value"}
    assert [each["text"] for each in named["node"]["_ldraw_"] if "text" in each][1] == AWKWARD
