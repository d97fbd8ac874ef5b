import importlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from opwright.generator.build.targets import build_pack
from opwright.runtime import core
from opwright.runtime.core import calls


@pytest.fixture(scope="session")
def pack(tmp_path_factory):
    """The ops of driver_ops.yaml, generated and compiled as a user's pack is."""
    folder = tmp_path_factory.mktemp("packs") / "driver_ops"
    spec = Path(__file__).with_name("driver_ops.yaml")
    subprocess.run([sys.executable, "-m", "opwright", "generate", spec, "-o", folder], check=True)
    build_pack(folder, calls.available_isas())
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder.parent)
        return importlib.import_module(folder.name)


@pytest.fixture(scope="session")
def by_hand(tmp_path_factory):
    """The pack of piece_kernels.c."""
    folder = tmp_path_factory.mktemp("packs") / "piece_kernels"
    (folder / "kernels").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("piece_kernels.c"), folder / "kernels")
    build_pack(folder, ["baseline"])
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder.parent)
        importlib.import_module(folder.name)
    return core.Pack(folder.name, {})
