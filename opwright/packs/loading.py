"""`ow.load`: from spec files to an imported package."""

from __future__ import annotations

import importlib.util
import os
import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType

from .._start import START_NS
from ..generator.build import cache as build_cache
from ..generator.build.deferred import Tools, library
from ..generator.digests import digest
from ..runtime.core import Pack, calls
from ..runtime.core.hosts import Hosts
from ..runtime.core.locks import new_lock
from ..runtime.core.registry import HOST_PACKAGE
from .builtin import builtin_ops
from .pickling import make_picklable
from .recipe import Recipe

_importing = new_lock()
_packs: dict[str, Pack] = {}  # by package, once it is wholly imported


def load(path: str | os.PathLike[str]) -> ModuleType:
    """Generate, compile, cache and import the ops of a spec file, or of a folder of them.

    The result is shaped like `opwright.ops`. Loading after an edit of a spec, or of a module, a
    header or a library that it uses, gives a new package, and the old one keeps its code. A spec's
    `c` and `python` bodies are code, and run with your rights.
    """
    return _load(Recipe.read(Path(path), calls.get_isa()))


def _load(recipe: Recipe) -> ModuleType:
    isa = calls.get_isa()
    key = recipe.key(isa)
    name = f"opwright_pack_{digest(key, recipe.digest, str(recipe.folder))[:16]}"
    while name in _packs and _packs[name].hosts.is_outdated():
        name += "_"
    if name not in _packs:
        entry = build_cache.entry(key, partial(_build, recipe, isa))
        with _importing:
            if name not in _packs:
                _packs[name] = _import(name, entry, recipe, isa)
    return sys.modules[name]


def _load_again(name: str, recipe: Recipe) -> ModuleType:
    """In a process that may be on another machine, with another instruction set."""
    return sys.modules[name] if name in _packs else _load(recipe)


def _build(recipe: Recipe, isa: str, target: Path) -> None:
    import compileall
    import py_compile

    from ..generator.pipeline import Settings, generate

    generate(
        recipe.specs, target, Settings(builtin_ops=builtin_ops, formats=False, defers_nests=True)
    )
    recipe.compile(target, isa)
    # Bytecode that Python wrote later would escape the entry's checksums.
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    compileall.compile_dir(target, quiet=2, invalidation_mode=unchecked)


def _import(name: str, entry: Path, recipe: Recipe, isa: str) -> Pack:
    """Loads everything now, so that the package outlives its cache entry."""
    recipe.claim_shared_libraries()
    # An import that failed, or that a fork cut short, has left these.
    for module in [each for each in list(sys.modules) if each.partition(".")[0] == name]:
        del sys.modules[module]
    spec = importlib.util.spec_from_file_location(name, entry / "__init__.py")
    assert spec and spec.loader
    package = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    pack: Pack = import_module(f"{name}._pack").PACK
    pack.name, pack.digest = recipe.label, recipe.digest
    pack.loader = partial(_load_again, name, recipe)
    pack.hosts = Hosts(f"{name}.{HOST_PACKAGE}", recipe.folder, recipe.modules, START_NS)
    pack.specs = recipe.specs
    tools = Tools.find(recipe.variables, recipe.inputs)
    for file in entry.glob("deferred/*.c"):
        what = f"A kernel of {recipe.label}"
        pack.deferred[file.stem.replace(".", "/")] = partial(
            library, what, file.read_bytes(), tools
        )
    import_module(f"{name}._ops")
    for op_type in pack.ops:
        pack.load(op_type)
    calls.open_library(pack)
    make_picklable(pack)
    return pack
