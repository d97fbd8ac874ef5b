"""Variables in either mode, and edits of documents that keep their checksums right."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

import opwright as ow

HERE = Path(__file__).parent


class Model:
    """A fresh environment, and the session that its savers take."""

    def __init__(self, mode="eager", **session_options):
        self.env = ow.Graph() if mode == "graph" else ow.EagerSession()
        self.tf = ow.Ops.create(self.env)
        self.session = ow.Session(self.env, **session_options) if mode == "graph" else None

    def variable(self, value, name="w", parts=None, axis=0):
        if parts is None:
            return self.tf.variable(value, name=name)
        with self.tf:
            return ow.get_partitioned_variable(
                name,
                shape=value.shape,
                dtype=value.dtype,
                initializer=ow.initializers.Constant(value),
                partitioner=ow.partitioners.fixed_size_partitioner(parts, axis=axis),
            )

    def value(self, variable):
        if isinstance(variable, ow.PartitionedVariable):
            whole = np.empty(variable.shape, variable.dtype)
            for part in variable:
                whole[part.partition_info.slices] = self.value(part)
            return whole
        return self.session.run(variable) if self.session else variable.numpy()


def saved(path, step=None, **values):
    model = Model()
    variables = [model.variable(value, name) for name, value in values.items()]
    return ow.Saver(variables).save(None, path, step)


def restored(prefix, **likes):
    model = Model()
    variables = {name: model.variable(np.zeros_like(like), name) for name, like in likes.items()}
    ow.Saver(variables).restore(None, prefix)
    return {name: variable.numpy().tolist() for name, variable in variables.items()}


def sign(path, document):
    rest = json.dumps({k: v for k, v in document.items() if k != "sha256"})[1:]
    Path(path).write_text(f'{{"sha256": "{hashlib.sha256(rest.encode()).hexdigest()}",{rest}')


def rewrite(path, change):
    document = json.loads(Path(path).read_text())
    change(document)
    sign(path, document)


def mutants(document, replacements):
    """Changes `document` in place, one member at a time: each is replaced, and then removed."""
    for key in list(document) if isinstance(document, dict) else range(len(document)):
        original = document[key]
        for document[key] in replacements:
            yield
        del document[key]
        yield
        if isinstance(document, list):
            document.insert(key, original)
        document[key] = original
        if isinstance(original, dict | list):
            yield from mutants(original, replacements)


def run_python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    result = subprocess.run(command, cwd=HERE, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout
