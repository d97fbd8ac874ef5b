"""Keeps a fork from copying one of our modules while another thread is importing it.

The child would wait for that thread for ever.
"""

import os
import threading
import time
from importlib import _bootstrap


def _await_imports() -> None:
    idle = (None, threading.get_ident())
    deadline = time.monotonic() + 10  # in case that thread is waiting for this one
    while time.monotonic() < deadline and any(
        name.startswith("opwright") and getattr(lock(), "owner", None) not in idle
        for name, lock in _bootstrap._module_locks.copy().items()  # type: ignore[attr-defined]
    ):
        time.sleep(0.001)


os.register_at_fork(before=_await_imports)
