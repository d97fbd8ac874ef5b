"""What is built, and from which files."""

from __future__ import annotations

import contextlib
import importlib.util
import io
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..digests import digest
from .cache import Cache
from .compiler import Compiler
from .files import locked, scratch_folder
from .isa import InstructionSet
from .objects import Unit, compile_units, link, refuse_warnings
from .toolchain import BuildError

EXTENSION_MODULES = ("opwright.runtime.native._native", "opwright.runtime.native._dispatch")
_CFFI_MODULE, _DISPATCH_MODULE = EXTENSION_MODULES

# Spelled through opwright/, which is all that an sdist or a wheel has.
_PACKAGE = Path(__file__).parents[2]
_NATIVE = (_PACKAGE / "runtime" / "native").resolve()
_SPECS = (_PACKAGE / "opdefs").resolve()
_KERNELS = (_PACKAGE / "ops" / "kernels").resolve()
_CACHE = _PACKAGE.resolve().parent / "build" / "native"

_PUBLIC_HEADERS = f"-I{_NATIVE / 'include'}"
# Strict C11 hides POSIX and part of libm.
_POSIX = ("-D_GNU_SOURCE", "-D_DARWIN_C_SOURCE")
_WARNINGS = ("-Wall", "-Wextra")


def build_library(output: Path = _NATIVE, cache_folder: Path = _CACHE) -> int:
    """Bring the extension modules in `output` up to date, and count the units that this compiled."""
    compiler = Compiler.find().including(_SPECS)
    with _held(cache_folder) as cache:
        modules = _library_units(cache, compiler.instruction_sets)
        cache.built.clear()
        objects = compile_units(cache, compiler, [u for units in modules.values() for u in units])
        compiled = len(cache.built)
        for module, units in modules.items():
            library = output / f"{module.rpartition('.')[2]}.abi3.so"
            link(cache, compiler, [objects[unit] for unit in units], library, is_extension=True)
    return compiled


def check_warnings(other_sources: Sequence[Path] = ()) -> None:
    """Raise `BuildError` if -Wall -Wextra find anything in the library or in `other_sources`.

    The library is always compiled with those warnings on, so after a build this is nearly free.
    """
    compiler = Compiler.find().including(_SPECS)
    isas = compiler.instruction_sets
    with _held(_CACHE) as cache:
        units = [unit for units in _library_units(cache, isas).values() for unit in units]
        units += _once_per_isa(other_sources, isas, _library_flags(isas))
        refuse_warnings(list(compile_units(cache, compiler, units).values()))


@contextlib.contextmanager
def _held(folder: Path) -> Iterator[Cache]:
    """Another build could replace an object before it is linked."""
    folder.mkdir(parents=True, exist_ok=True)
    (lock := folder / ".lock").touch()  # so that it does not expire
    with locked(lock):
        yield Cache(folder)


def build_pack(package_folder: Path, isas: Sequence[str], compiler: Compiler | None = None) -> Path:
    """Compile a generated package's kernels for the named instruction sets into `_kernels.so`."""
    compiler = compiler or Compiler.find()
    units = [_with_posix(unit, compiler) for unit in _pack_units(package_folder, isas, compiler)]
    library = package_folder / "_kernels.so"
    library.unlink(missing_ok=True)  # or a failed build would leave old kernels under new classes
    with scratch_folder() as folder:
        objects = compile_units(cache := Cache(folder), compiler, units)
        link(cache, compiler, list(objects.values()), library, is_extension=False)
    return library


def pack_inputs(package_folder: Path, isas: Sequence[str], compiler: Compiler) -> list[str]:
    """The headers and libraries that `build_pack` would read, other than ours."""
    with scratch_folder() as folder:
        read = [
            path
            for unit in _pack_units(package_folder, isas, compiler)
            for path in compiler.headers(unit.source, (*unit.flags, *_POSIX), folder / "rule")
        ]
    ours = (f"{package_folder.absolute()}/", f"{_NATIVE}/")
    headers = (path for path in read if not path.startswith(ours))
    return list(dict.fromkeys([*headers, *compiler.libraries()]))


def check_syntax(compiler: Compiler, sources: Sequence[Path]) -> None:
    """Raise `BuildError` with what the compiler says of all the kernel files that have errors."""
    flags = (_PUBLIC_HEADERS, "-DOW_ISA=baseline")
    if others := [source for source in sources if not _is_c11(source, flags, compiler)]:
        compiler.read(others, (*flags, *_POSIX))


def _with_posix(unit: Unit, compiler: Compiler) -> Unit:
    """Only where a `c` body needs it, since POSIX takes such names as `gamma`, `y0` and `index`."""
    if not unit.source.with_suffix(".inc").exists() or _is_c11(unit.source, unit.flags, compiler):
        return unit
    return unit._replace(flags=(*unit.flags, *_POSIX))


def _is_c11(source: Path, flags: Sequence[str], compiler: Compiler) -> bool:
    try:
        compiler.read([source], flags)
    except BuildError:
        return False
    return True


def _pack_units(package_folder: Path, isas: Sequence[str], compiler: Compiler) -> list[Unit]:
    known = {isa.name: isa for isa in compiler.instruction_sets}
    if not isas or not set(isas) <= known.keys():
        raise BuildError(
            f"isas must name one or more of {list(known)} on {compiler.target}, got {isas!r}."
        )
    chosen = [isa for name, isa in known.items() if name in isas]
    sources = _kernel_sources(package_folder / "kernels")
    return _once_per_isa(sources, chosen, (_PUBLIC_HEADERS, *_announce(chosen)))


def _library_units(cache: Cache, isas: Sequence[InstructionSet]) -> dict[str, list[Unit]]:
    """The units of each extension module."""
    sources = set(_NATIVE.glob("*.c"))
    if not sources:
        raise BuildError(f"{_NATIVE} has no C files: the library is built from a source checkout.")
    dispatch = set(_NATIVE.glob("dispatch*.c"))
    per_isa = set(_NATIVE.glob("*_isa.c"))
    flags = _library_flags(isas)
    python_flags = (*flags, f"-I{_python_headers()}")
    # The binding asks for the limited API itself, at a level that suits its version of cffi.
    dispatch_flags = (*python_flags, "-DPy_LIMITED_API=0x030B0000", f"-I{_numpy_headers()}")
    # By its place, or a copy of a built checkout would go on checking the original's cdef.h.
    binding = cache.entry(f"binding-{digest(str(_NATIVE))[:16]}", _write_binding) / "binding.c"
    return {
        _CFFI_MODULE: [
            Unit("binding", binding, python_flags),
            *_once([*sources - dispatch - per_isa, *_SPECS.rglob("*.c")], flags),
            *_once_per_isa([*per_isa, *_kernel_sources(_KERNELS)], isas, flags),
        ],
        _DISPATCH_MODULE: _once(dispatch, dispatch_flags),
    }


def _library_flags(isas: Sequence[InstructionSet]) -> tuple[str, ...]:
    return (*_WARNINGS, _PUBLIC_HEADERS, f"-I{_NATIVE}", *_announce(isas))


def _announce(isas: Sequence[InstructionSet]) -> list[str]:
    return [f"-DOW_HAVE_{isa.name.upper()}" for isa in isas]


def _once(sources: Iterable[Path], flags: tuple[str, ...], suffix: str = "") -> list[Unit]:
    return [
        Unit(f"{source.parent.name}.{source.stem}{suffix}", source.absolute(), flags)
        for source in sorted(sources)
    ]


def _once_per_isa(
    sources: Sequence[Path], isas: Sequence[InstructionSet], flags: tuple[str, ...]
) -> list[Unit]:
    return [
        unit
        for isa in isas
        for unit in _once(sources, (*flags, f"-DOW_ISA={isa.name}", *isa.flags), f".{isa.name}")
    ]


def _kernel_sources(folder: Path) -> list[Path]:
    if sources := list(folder.glob("*.c")):
        return sources
    raise BuildError(f"{folder} has no C files: generate them from the specs first.")


def _write_binding(folder: Path) -> list[Path]:
    import cffi  # slow to import, and most builds do not need it

    ffi = cffi.FFI()
    ffi.cdef((_NATIVE / "cdef.h").read_text(encoding="utf-8"))
    ffi.set_source(_CFFI_MODULE, '#include "native.h"')
    with contextlib.redirect_stdout(io.StringIO()):
        ffi.emit_c_code(str(folder / "binding.c"))
    return [_NATIVE / "cdef.h", Path(cffi.__file__)]  # which holds its version


def _python_headers() -> Path:
    folder = Path(sysconfig.get_path("include"))
    if not (folder / "Python.h").exists():
        raise BuildError(
            f"Python.h is not in {folder}: install Python's headers "
            "(`apt install python3-dev` on Debian and Ubuntu)."
        )
    return folder


def _numpy_headers() -> Path:
    """numpy.get_include(), but importing NumPy would double the time of an idle build."""
    spec = importlib.util.find_spec("numpy")
    if spec is None or spec.origin is None:
        raise BuildError("Building the library needs numpy: run `pip install numpy`.")
    return Path(spec.origin).parent / "_core/include"
