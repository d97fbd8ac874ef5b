"""The compiled code: loading it, its settings, and finding a pack's entries in it."""

from __future__ import annotations

import os
from functools import cache, lru_cache
from importlib import import_module
from itertools import count, takewhile
from numbers import Integral
from typing import Any

from ..errors import FailedPreconditionError, InvalidArgumentError
from ..registry import Constants, Pack
from .cpus import hold_blas_to_quota, set_blas_threads, usable_cpus


class Library:
    """The two extension modules, set up from the environment."""

    def __init__(self) -> None:
        try:
            from ...native import _dispatch, _native
        except ImportError as error:
            raise FailedPreconditionError(
                f"opwright's kernels are not compiled ({error}); run `make generate`"
            ) from error
        self.dispatch = _dispatch
        self.ffi, self.lib = _native.ffi, _native.lib
        names = takewhile(bool, map(self.lib.ow_isa_name, count()))
        self.isas: tuple[str, ...] = tuple(self.ffi.string(name).decode() for name in names)
        self.isa = self.isa_number(os.environ.get("OPWRIGHT_ISA") or self.isas[-1], "OPWRIGHT_ISA")
        threads = os.environ.get("OPWRIGHT_NUM_THREADS", "").strip()
        if threads:
            self.set_threads(
                int(threads) if threads.isdecimal() else threads, "OPWRIGHT_NUM_THREADS"
            )
        else:
            self.lib.ow_set_thread_count(min(usable_cpus(), self.lib.OW_MAX_THREADS))
            hold_blas_to_quota(self.lib.ow_thread_count())
        _dispatch.bind(self.address(self.lib.ow_get_exports()))

    def address(self, pointer: Any) -> int:
        return int(self.ffi.cast("uintptr_t", pointer))

    def isa_number(self, name: str, label: str) -> int:
        if name not in self.isas:
            raise InvalidArgumentError(
                f"{label} is {name!r}, but must be one that runs here: {', '.join(self.isas)}"
            )
        return self.isas.index(name)

    def set_threads(self, threads: object, label: str) -> None:
        most = self.lib.OW_MAX_THREADS
        is_integer = isinstance(threads, Integral) and not isinstance(threads, bool)
        if not is_integer or threads not in range(1, most + 1):
            raise InvalidArgumentError(
                f"{label} is {threads!r}, but must be an integer from 1 to {most}"
            )
        self.lib.ow_set_thread_count(threads)
        set_blas_threads(self.lib.ow_thread_count())


@cache
def library() -> Library:
    """The compiled code, loaded on first use."""
    return Library()


def set_num_threads(threads: int) -> None:
    """Set how many threads one op may use, the caller's included. It sets BLAS's count too."""
    library().set_threads(threads, "the number of threads")


def get_num_threads() -> int:
    """How many threads one op may use. The default is the number of usable processors."""
    return int(library().lib.ow_thread_count())


def available_isas() -> tuple[str, ...]:
    """The instruction sets that are built and that this processor runs, slowest first."""
    return library().isas


def get_isa() -> str:
    """The instruction set in use."""
    return library().isas[library().isa]


def set_isa(name: str) -> None:
    """Use one of `available_isas()` from now on. A pack built for just one keeps to it."""
    native = library()
    native.isa = native.isa_number(name, "the instruction set")
    native.dispatch.calls.clear()


def open_library(pack: Pack) -> None:
    """Load a pack's compiled code now, and not at its first call."""
    _table(pack, library().isa)


@cache
def _table(pack: Pack, isa: int) -> Any:
    if pack.is_builtin:
        return _checked(pack, library().lib.ow_builtin_table(isa))
    return _open_table(pack, isa, import_module(pack.package).__path__[0])


@cache
def _deferred_table(pack: Pack, isa: int, name: str, constants: Constants) -> Any:
    with pack.deferred[name](library().isas[isa], constants) as folder:
        return _open_table(pack, isa, str(folder))


def _checked(pack: Pack, table: Any) -> Any:
    lib = library().lib
    version, ours = lib.ow_table_version(table), lib.ow_abi_version()
    if version != ours:
        raise FailedPreconditionError(
            f"the kernels of {pack.name} were built for ABI version {version}, but this opwright "
            f"has version {ours}; {_remedy(pack)}"
        )
    return table


@lru_cache(maxsize=4096)
def find_entry(pack: Pack, isa: int, name: str, constants: Constants = ()) -> Any:
    """The `ow_entry` called `name`."""
    is_deferred = name in pack.deferred
    table = _deferred_table(pack, isa, name, constants) if is_deferred else _table(pack, isa)
    entry = library().lib.ow_find_entry(table, name.encode())
    if not entry:
        raise FailedPreconditionError(
            f"the compiled kernels of {pack.name} lack {name}; {_remedy(pack)}"
        )
    return entry


def _open_table(pack: Pack, isa: int, folder: str) -> Any:
    native = library()
    ffi, lib = native.ffi, native.lib
    path = os.path.join(folder, "_kernels.so")
    # Never closed: prepared calls point into it.
    handle = lib.dlopen(os.fsencode(path), ffi.RTLD_NOW | ffi.RTLD_LOCAL)
    if not handle:
        reason = os.fsdecode(ffi.string(lib.dlerror()))
        advice = (
            "each library that they call must be named in LDFLAGS when they are built, and be on "
            "their rpath or LD_LIBRARY_PATH, and their file system must let code run"
            if os.path.exists(path)
            else _remedy(pack)
        )
        raise FailedPreconditionError(
            f"the kernels of {pack.name} cannot be opened ({reason}); {advice}"
        )
    for name in (native.isas[isa], *reversed(native.isas)):
        if table := lib.dlsym(handle, f"ow_table_{name}".encode()):
            return _checked(pack, table)
    raise FailedPreconditionError(
        f"{path} has no kernels for this processor ({', '.join(native.isas)}); {_remedy(pack)}"
    )


def _remedy(pack: Pack) -> str:
    if pack.is_builtin:
        return "run `make generate`"
    return "build the pack's wheel again, or compile its specs with `ow.load`"
