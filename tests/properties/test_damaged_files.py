"""Mutated specs, checkpoints and graphs: a clean error or a sound result, and nothing else."""

import json
import shutil
from collections import Counter
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
import pytest
import yaml
from file_mutations import mutated_bytes, mutated_document, mutated_text
from isolation import results_of
from saving.saving_helpers import Model, sign

import opwright as ow
from opwright.generator.analysis import analyse
from opwright.generator.emit.pages import pack_pages
from opwright.generator.emit.render import render
from opwright.generator.spec.files import read_specs
from opwright.packs.builtin import SPECS, builtin_ops

SAMPLE = Path(__file__).parents[1] / "saving" / "format_1"
SAVED = {"w": np.float32([0.5, 1]), "table": np.int32([[0, 1], [2, 3], [4, 5]])}


def assert_both_outcomes(trials):
    outcomes = Counter(results_of(trials))
    assert outcomes["accepted"] and outcomes["refused"]


def library_specs():
    """Each op by itself, without the prose that would absorb most mutations."""
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    for source in read_specs(SPECS).sources:
        for document in yaml.load_all(source.text, loader):
            for spec in document if isinstance(document, list) else [document]:
                yield {key: value for key, value in spec.items() if key != "description"}


def test_a_mutated_spec_gives_a_diagnostic_or_valid_python(tmp_path, seed, examples):
    path, specs = tmp_path / "ops.yaml", list(library_specs())

    def check(data):
        path.write_bytes(data)
        try:
            pages = pack_pages(analyse(read_specs(path), builtin_ops))
        except ow.SpecError as error:
            assert "ops.yaml" in str(error)
            return "refused"
        for page in pages:
            text = render(page).encode()
            if page.path.endswith(".py"):
                compile(text, page.path, "exec")
        return "accepted"

    def trials():
        random = Random(seed)
        for _ in range(examples):
            spec, way = random.choice(specs), random.random()
            name, change = spec["op"], "as text"
            if way < 0.4:
                spec, change = mutated_document(spec, random)
            elif way < 0.8:
                key = random.choice(
                    [k for k in ("kernel", "requires", "inputs") if k in spec] or ["op"]
                )
                part, change = mutated_document({key: spec[key]}, random)
                spec = spec | part
            text = yaml.safe_dump(spec, sort_keys=False)
            data = (mutated_text(text, random) if 0.8 <= way < 0.9 else text).encode()
            data = mutated_bytes(data, random) if way >= 0.9 else data
            yield f"{name}, {change}, left in {path}: {data!r:.200}", partial(check, data)

    assert_both_outcomes(trials)


def damages(folder, pattern, seed, count, check):
    """Trials that each damage one file. Most keep its checksum right, to reach later checks."""
    random, paths = Random(seed), sorted(folder.glob(pattern))

    def trial(path, write):
        original = path.read_bytes()
        try:
            write()
            return check()
        finally:
            path.write_bytes(original)

    for _ in range(count):
        (path,) = random.choices(paths, [5 if path.suffix == ".index" else 1 for path in paths])
        data = (SAMPLE / path.name).read_bytes()
        if path.suffix == ".safetensors" or random.random() < 0.1:
            data = mutated_bytes(data, random)
            change, write = f"{data!r:.300}", partial(path.write_bytes, data)
        else:
            document, change = mutated_document(json.loads(data), random)
            write = partial(sign, path, document)
        yield f"{path.name}: {change}", partial(trial, path, write)


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(SAMPLE, tmp_path / "copy"))


def test_a_damaged_checkpoint_restores_whole_or_not_at_all(folder, seed, examples):
    def check():
        model = Model()
        w = model.variable(np.zeros_like(SAVED["w"]))
        table = model.variable(np.zeros_like(SAVED["table"]), "table", parts=2, axis=1)
        try:
            ow.Saver([w, table]).restore(None, ow.latest_checkpoint(folder) or folder / "model-1")
        except ow.OpwrightError:
            assert not model.value(w).any() and not model.value(table).any()
            return "refused"
        assert model.value(w).tolist() == SAVED["w"].tolist()
        assert model.value(table).tolist() == SAVED["table"].tolist()
        return "accepted"

    assert_both_outcomes(partial(damages, folder, "[cm]*", seed, 3 * examples, check))


def test_a_damaged_graph_imports_whole_or_not_at_all_and_runs_cleanly(folder, seed, examples):
    (path,) = folder.glob("*.graph.json")

    def check():
        graph = ow.Graph()
        try:
            ow.import_graph(path, graph)
        except ow.OpwrightError:
            assert not graph.operations
            return "refused"
        try:
            with ow.Session(graph) as session:
                session.run([], {"x": [1, 3]}, [op for op in graph.operations if op.name != "x"])
        except (ow.OpwrightError, MemoryError):
            return "failed to run"
        return "accepted"

    assert_both_outcomes(partial(damages, folder, path.name, seed, 3 * examples, check))
