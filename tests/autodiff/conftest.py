import importlib
from pathlib import Path

import pytest
from autodiff_helpers import EagerMode, GraphMode

from opwright.generator.build.targets import build_pack
from opwright.generator.pipeline import Settings, generate
from opwright.generator.spec.files import read_specs
from opwright.packs.loading import builtin_ops
from opwright.runtime.core import calls


@pytest.fixture(scope="session")
def gradient_ops(tmp_path_factory):
    """The ops of gradient_ops.yaml, generated and compiled as a user's pack is."""
    folder = tmp_path_factory.mktemp("packs") / "gradient_ops"
    spec = Path(__file__).with_name("gradient_ops.yaml")
    generate(read_specs(spec), folder, Settings(builtin_ops=builtin_ops))
    build_pack(folder, [calls.get_isa()])
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder.parent)
        return importlib.import_module(folder.name)


@pytest.fixture(params=["eager", "graph", "unknown_sizes", "unknown_ranks"])
def mode(request, gradient_ops):
    """Runs a test eagerly, and in graphs that know more or less about their inputs."""
    if request.param == "eager":
        eager = EagerMode(gradient_ops)
        with eager.env.record():
            yield eager
    else:
        yield GraphMode(gradient_ops, request.param)


@pytest.fixture
def eager(gradient_ops):
    """An eager environment that is not recording yet."""
    return EagerMode(gradient_ops)


@pytest.fixture
def graph(gradient_ops):
    return GraphMode(gradient_ops, "graph")
