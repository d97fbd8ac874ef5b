"""Building a pack into a wheel, with setuptools."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

from setuptools import Extension
from setuptools.command.build_ext import build_ext

from ..generator.build.compiler import Compiler
from ..generator.build.targets import build_pack
from ..generator.c_errors import blaming
from ..generator.digests import generator_digest
from ..generator.errors import OpwrightError
from ..generator.output import MANIFEST, OutputFolder
from ..generator.pipeline import Settings, generate
from ..generator.spec.files import SUFFIXES, read_specs
from ..runtime.core.registry import BUILT_BY, HOST_PACKAGE, SPECS_IN_PACK
from .builtin import builtin_ops, pack_folder


def pack_options(package: str, specs: str) -> dict[str, Any]:
    """The arguments of `setup` that make `package` from the folder `specs`."""

    class BuildPack(build_ext):
        def run(self) -> None:
            root = Path() if self.inplace or self.editable_mode else Path(self.build_lib)
            try:
                if root != Path():
                    _remove_packs(root)
                _build(Path(specs), root.joinpath(*package.split(".")))
            except OpwrightError as error:
                raise SystemExit(str(error)) from None

    return {
        "packages": [],
        # It is no extension module, but this is what makes the wheel specific to its platform.
        "ext_modules": [Extension(f"{package}._kernels", [], py_limited_api=True)],
        "cmdclass": {"build_ext": BuildPack},
        "options": {"bdist_wheel": {"py_limited_api": "cp311"}},
    }


def _remove_packs(build: Path) -> None:
    """What an earlier build left would go into the wheel too, even under a former name."""
    for package in [record.parent for record in build.rglob("_pack.py")]:
        if (package / MANIFEST).exists():
            _remove_copies(package)
            OutputFolder(package).update({})
            for name in (MANIFEST, "py.typed", "_kernels.so"):
                (package / name).unlink(missing_ok=True)


def _remove_copies(package: Path) -> None:
    for copied in (HOST_PACKAGE, SPECS_IN_PACK):
        shutil.rmtree(package / copied, ignore_errors=True)


def _build(folder: Path, package: Path) -> None:
    specs = read_specs(folder)
    generate(specs, package, Settings(builtin_ops=builtin_ops))
    (package / "py.typed").touch()
    compiler = Compiler.find().including(pack_folder(folder))
    with blaming(specs.sources):
        build_pack(package, [isa.name for isa in compiler.instruction_sets], compiler)
    _remove_copies(package)
    for source in specs.sources:  # where an `OpDef` finds its math
        name = source.name.lstrip(".") + ".yaml" * (not source.name.endswith(SUFFIXES))
        copy = package / SPECS_IN_PACK / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(source.text, encoding="utf-8")
    (package / SPECS_IN_PACK / BUILT_BY).write_text(generator_digest())
    for module in folder.rglob("*.py"):
        copy = package / HOST_PACKAGE / module.relative_to(folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(module, copy)
