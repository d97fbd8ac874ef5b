"""Puts off Ctrl-C until the loop can stop cleanly."""

from __future__ import annotations

import signal
import threading
from typing import Self


class DeferredInterrupt:
    """Within the block the first Ctrl-C only sets `is_pending`, and a second acts as usual.

    It does nothing outside the main thread, or if the program handles or ignores SIGINT itself.
    """

    def __init__(self) -> None:
        self.is_pending = False
        self._is_installed = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )

    def __enter__(self) -> Self:
        if self._is_installed:
            signal.signal(signal.SIGINT, self._defer)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._is_installed:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _defer(self, *signal_and_frame: object) -> None:
        self.is_pending = True
        signal.signal(signal.SIGINT, signal.default_int_handler)
