"""Keeps a forked child from waiting for ever on a module that another thread was importing."""

import os
import sys
import threading
import time
from importlib import _bootstrap

_LOCKS = _bootstrap._module_locks  # type: ignore[attr-defined]


def _imports_of_others() -> list[str]:
    idle = (None, threading.get_ident())
    return [
        name for name, lock in _LOCKS.copy().items() if getattr(lock(), "owner", None) not in idle
    ]


def _await_our_imports() -> None:
    """Ours refer to each other, so one that is half run cannot simply run again."""
    deadline = time.monotonic() + 10  # in case that thread is waiting for this one
    while time.monotonic() < deadline and any(
        name.startswith("opwright") for name in _imports_of_others()
    ):
        time.sleep(0.001)


def _forget_unfinished_imports() -> None:
    """A first call imports other modules too. The child starts such an import anew."""
    for name in _imports_of_others():
        del _LOCKS[name]
        if getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False):
            del sys.modules[name]


os.register_at_fork(before=_await_our_imports, after_in_child=_forget_unfinished_imports)
