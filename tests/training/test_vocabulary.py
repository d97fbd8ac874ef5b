"""Vocabulary files, and the tables that they fill."""

import copy
import pickle

import numpy as np
import pytest

import opwright as ow
from opwright.runtime.train.training import Scaffold, VocabularyTable


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "colours.txt"
    path.write_text("red\ngreen\nblue\n")
    return path


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("ending", [0, 1, 3])
def test_line_endings_and_byte_order_marks(path, newline, encoding, ending):
    keys = ["red", " ", "grün ", "a\u2028b\x0c", "nul\0", "nul"]
    path.write_bytes((newline.join(keys) + newline * ending).encode(encoding))
    with pytest.warns(UserWarning, match="4 of its keys"):
        table = VocabularyTable(path)
    assert table.size == 6
    found = table.lookup(np.array([*keys, "", "grün", "Red"], object))
    assert found.numpy().tolist() == [0, 1, 2, 3, 4, 5, -1, -1, -1]


def test_it_agrees_with_a_dict(path):
    ids = {str(key): line for line, key in enumerate(np.random.default_rng(0).permutation(5000))}
    path.write_text("\n".join(ids))
    keys = [str(key) for key in range(-1000, 6000)]
    found = VocabularyTable(path, default_value=-7).lookup(np.reshape(keys, (70, 100))).numpy()
    assert found.shape == (70, 100)
    assert found.ravel().tolist() == [ids.get(key, -7) for key in keys]


def test_unknown_keys_go_to_buckets(path):
    table, unknown = VocabularyTable(path, num_oov_buckets=4), [f"x{i}" for i in range(50)]
    expected = 3 + ow.ops.sparse.string_hash_bucket(unknown, 4).numpy()
    assert table.lookup(["blue", *unknown]).numpy().tolist() == [2, *expected]
    assert table.size == 7 and int(table.lookup("green")) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a\nb\na\n", "'a' is on lines 1 and 3"),
        (b"a\r\n\r\nb", "line 2 is empty"),
        (b"\n", "has no keys"),
        ("a\nb".encode("utf-16"), "must be saved as UTF-8"),
    ],
)
def test_a_bad_file_is_refused_and_adds_nothing(path, content, message):
    path.write_bytes(content)
    graph = ow.Graph()
    with ow.Ops.create(graph), pytest.raises(ow.InvalidArgumentError, match=message):
        VocabularyTable(path)
    assert graph.operations == ()


def test_bad_arguments(path):
    with pytest.raises(ow.NotFoundError, match="does not exist"):
        VocabularyTable(path.with_name("absent"))
    with pytest.raises(ow.InvalidArgumentError, match="default_value or a positive"):
        VocabularyTable(path, default_value=0, num_oov_buckets=1)


def graph_of(path):
    graph = ow.Graph()
    with ow.Ops.create(graph) as tf:
        table = VocabularyTable(path)
        tf.with_name("ids").identity(table.lookup(["red", "blue", "pink"]))
    return graph, table


def test_each_session_has_a_table_of_its_own(path):
    graph, table = graph_of(path)
    first, second = ow.Session(graph), ow.Session(graph, auto_init=False)
    assert first.run("ids").tolist() == [0, 2, -1]
    with pytest.raises(ow.FailedPreconditionError, match="Vocabulary/table"):
        second.run("ids")
    path.write_text("red\r\ngreen\r\nblue")
    second.run(table.initializer)
    assert second.run("ids").tolist() == [0, 2, -1]
    path.write_text("blue\nred\ngreen")
    with pytest.raises(ow.InvalidArgumentError, match=r"colours\.txt' has changed"):
        second.run(table.initializer)
    assert first.run("ids").tolist() == [0, 2, -1]
    path.write_text("red")
    with pytest.raises(ow.InvalidArgumentError, match="has 1 keys, but its table was built for 3"):
        ow.Session(graph).run("ids")


def test_a_table_survives_export_and_its_file_can_move(path, tmp_path):
    ow.export_graph(graph_of(path)[0], tmp_path / "graph.json")
    graph = ow.import_graph(tmp_path / "graph.json")
    (asset,) = graph.get_collection(ow.Keys.ASSET_FILEPATHS)
    (resource,) = graph.get_collection(ow.Keys.LOCAL_RESOURCES)
    assert graph.get_collection(ow.Keys.TABLE_INITIALIZERS) == [resource.initialize_op]
    scaffold = Scaffold(graph)
    assert scaffold.saver.variables == ()
    assert ow.Session(graph).run([asset, "ids"])[0] == str(path)
    moved = path.rename(tmp_path / "moved.txt")
    assert scaffold.create_session(feeds={asset: str(moved)}).run("ids").tolist() == [0, 2, -1]


@pytest.mark.parametrize(
    "key",
    [
        *("red ", " red", "red\t", "  ", "a  b", "\ufeffred", "New\xa0York", "re\u200bd", "red\0"),
        *("a\u2028b", "\x85", "a\x0cb", "cafe\u0301", "re\xadd", "red\u200d", "\u3164", "a\ufe0f"),
    ],
    ids=ascii,
)
def test_a_key_that_is_not_what_it_looks_like_is_named_and_kept(path, key, recwarn):
    path.write_bytes(f"first\n{key}\nlast\n".encode())
    with pytest.warns(UserWarning, match=r"colours\.txt.* on line 2"):
        table = VocabularyTable(path)
    for each in (table, VocabularyTable(path, verbatim=True)):
        assert each.lookup(np.array([key, "last"], object)).numpy().tolist() == [1, 2]
    assert not recwarn


def test_ordinary_words_of_any_script_give_no_warning(path, recwarn):
    keys = ["New York", "caf\xe9", "\u6771\u4eac", "\u0645\u06cc\u200c\u0631", "\u2764\ufe0f"]
    path.write_bytes("\n".join(keys).encode())
    assert VocabularyTable(path).size == 5 and not recwarn


def test_a_carriage_return_in_a_line_is_refused_or_verbatim(path):
    path.write_bytes(b"a\n;\r}\n;\r\n;\nb\n")
    with pytest.raises(ow.InvalidArgumentError, match="line 2 has a carriage return"):
        VocabularyTable(path)
    table = VocabularyTable(path, verbatim=True)
    assert table.lookup([";\r}", ";\r", ";", "b"]).numpy().tolist() == [1, 2, 3, 4]


def test_what_cannot_be_read_is_named(path):
    for bad, message in ((path.parent, "Is a directory"), (path / "x", "Not a"), (3, "a path")):
        with pytest.raises(ow.InvalidArgumentError, match=message):
            VocabularyTable(bad)


def model_on(kind, *paths):
    """Its saver and session, and its `Ops`."""
    with ow.Ops.create(kind()) as tf:
        for each in paths:
            VocabularyTable(each)
        ow.get_variable("w", shape=[3])
        return ow.Saver(), ow.Session(tf.scope.env) if kind is ow.Graph else None, tf


@pytest.mark.parametrize("kind", [ow.EagerSession, ow.Graph])
def test_a_checkpoint_knows_its_vocabularies(kind, path, tmp_path):
    sizes, moved = tmp_path / "sizes.txt", tmp_path / "moved.txt"
    sizes.write_text("S\nL\n")
    moved.write_text("red\r\ngreen\r\nblue")

    def restore(prefix, *paths):
        saver, session, tf = model_on(kind, *paths)
        saver.restore(session, prefix)
        return saver, session, tf

    saver, session, _ = model_on(kind, path, sizes)
    prefix = saver.save(session, tmp_path / "m")
    restore(prefix, sizes, moved)
    saver, session, tf = restore(prefix)
    prefix = saver.save(session, tmp_path / "without")
    for changed in (path, moved):
        changed.write_text("blue\nred\ngreen\n")
        with pytest.raises(ow.FailedPreconditionError, match=f"{changed.name}' differs"):
            restore(prefix, changed, sizes)
    with tf, pytest.raises(ow.FailedPreconditionError, match=r"colours\.txt' differs"):
        VocabularyTable(path)


def test_an_exported_graph_refuses_a_changed_file(path, tmp_path):
    ow.export_graph(graph_of(path)[0], tmp_path / "graph.json")
    path.write_text("blue\nred\ngreen\n")
    with pytest.raises(ow.InvalidArgumentError, match=r"colours\.txt' has changed"):
        ow.Session(ow.import_graph(tmp_path / "graph.json")).run("ids")


def test_a_table_is_copied_and_pickled(path):
    with ow.Ops.create(ow.EagerSession()):
        table = VocabularyTable(path, default_value=7)
        data = pickle.dumps(table)
        for twin in (copy.deepcopy(table), pickle.loads(data)):
            assert twin.lookup(["blue", "pink"]).numpy().tolist() == [2, 7]
        path.write_text("blue\nred\ngreen\n")
        with pytest.raises(ow.InvalidArgumentError, match="changed since it was pickled"):
            pickle.loads(data)
