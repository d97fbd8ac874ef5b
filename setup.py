"""Has opwright's own compiler driver build the extension modules. The rest is in pyproject.toml."""

import os
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# A build backend does not put the project on the path.
sys.path.insert(0, str(Path(__file__).resolve().parent))

from opwright.generator.build.targets import EXTENSION_MODULES, build_library
from opwright.generator.errors import OpwrightError


class BuildLibrary(build_ext):
    """Compiles the committed generated/, so that installing needs no part of the generator."""

    def run(self) -> None:
        try:
            if not (self.inplace or self.editable_mode):
                output = Path(self.get_ext_fullpath(EXTENSION_MODULES[0])).parent
                build_library(output, Path(self.build_temp))
            # The Makefile installs first and compiles later, when generated/ is sure to be there.
            elif not os.environ.get("OPWRIGHT_SKIP_BUILD"):
                build_library()
        except OpwrightError as error:
            sys.exit(f"error: {error}")


setup(
    ext_modules=[Extension(name, sources=[], py_limited_api=True) for name in EXTENSION_MODULES],
    cmdclass={"build_ext": BuildLibrary},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
