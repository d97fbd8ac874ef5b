import importlib
import subprocess
import sys
from pathlib import Path

import pytest

from opwright.generator.build import build_pack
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
