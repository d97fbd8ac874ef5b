"""`ow.load`: from spec files to an imported package."""

from __future__ import annotations

import importlib.util
import os
import sys
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import ModuleType

from ..generator.digests import digest, generator_digest
from ..generator.spec.files import Specs, read_specs
from ..generator.toolchain import compiler_identity
from ..runtime.core import Pack, calls
from ..runtime.core.locks import new_lock
from ..runtime.core.registry import HOST_PACKAGE
from . import cache as pack_cache
from .builtin import builtin_ops, keep_specs

_importing = new_lock()


def load(path: str | os.PathLike[str]) -> ModuleType:
    """Generate, compile, cache and import the ops of a spec file, or of a folder of them.

    The result is shaped like `opwright.ops`. Loading an edited spec gives a new package, and the
    old one keeps working. A spec's `c` and `python` bodies are code, and run with your rights.
    """
    path = Path(path)
    folder = (path if path.is_dir() else path.parent).resolve()
    return _load(read_specs(path), folder, path.resolve().stem)


def _load(specs: Specs, folder: Path, label: str) -> ModuleType:
    isa = calls.get_isa()
    tools = (_generator(), compiler_identity(), isa, sys.implementation.cache_tag)
    key = digest(tools, specs.fingerprint)[:32]

    hosts = [(file.name, file.read_bytes()) for file in _host_files(folder, specs)]
    name = f"opwright_pack_{digest(key, str(folder), hosts)[:16]}"
    if name not in sys.modules:
        entry = pack_cache.entry(key, lambda target: _build(specs, target, isa))
    with _importing:
        if name not in sys.modules:
            pack = _import(name, entry, folder)
            pack.name, pack.loader = label, partial(_load_copy, specs, hosts, label)
        return sys.modules[name]


def _load_copy(specs: Specs, hosts: list[tuple[str, bytes]], label: str) -> ModuleType:
    """Load a pack in a process that may be on another machine, with another instruction set."""

    def write_hosts(folder: Path) -> None:
        for name, text in hosts:
            (folder / name).write_bytes(text)

    return _load(specs, pack_cache.entry(digest("hosts", hosts)[:32], write_hosts), label)


def _host_files(folder: Path, specs: Specs) -> list[Path]:
    """The Python modules beside the specs that these may name."""
    return [
        file
        for file in sorted(folder.glob("*.py"))
        if any(f"{file.stem}:" in source.text for source in specs.sources)
    ]


_generator = cache(generator_digest)


def _build(specs: Specs, target: Path, isa: str) -> None:
    import compileall
    import py_compile

    from ..generator.build import build_pack
    from ..generator.c_errors import blaming
    from ..generator.pipeline import Settings, generate

    generate(specs, target, Settings(builtin_ops=builtin_ops))
    keep_specs(specs, target)
    with blaming(specs.sources):
        build_pack(target, [isa])
    # Bytecode that Python wrote later would escape the entry's checksums.
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    compileall.compile_dir(target, quiet=2, invalidation_mode=unchecked)


def _import(name: str, entry: Path, host_folder: Path) -> Pack:
    """Loads everything now, so that the package outlives its cache entry."""
    spec = importlib.util.spec_from_file_location(name, entry / "__init__.py")
    assert spec and spec.loader
    host = ModuleType(f"{name}.{HOST_PACKAGE}")
    host.__path__ = [str(host_folder)]
    sys.modules[host.__name__] = host
    package = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(package)
        pack: Pack = import_module(f"{name}._pack").PACK
        import_module(f"{name}._ops")
        for op_type in pack.ops:
            pack.op_class(op_type)
        calls.open_library(pack)
    except BaseException:
        for module in [each for each in sys.modules if each.partition(".")[0] == name]:
            del sys.modules[module]
        raise
    return pack
