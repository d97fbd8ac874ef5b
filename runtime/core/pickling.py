"""Pickles an eager session as a reference to it, so that operands and scopes can name theirs."""

from __future__ import annotations

import copyreg
import os
from typing import Any
from weakref import WeakValueDictionary

from .eager import EagerSession

_pickled: WeakValueDictionary[bytes, EagerSession] = WeakValueDictionary()


def _new_token() -> bytes:
    return os.urandom(16)


def _reduce_session(session: EagerSession) -> tuple[Any, ...]:
    token = session._attachment(_new_token)
    _pickled[token] = session
    return _find_session, (token,)


def _find_session(token: bytes) -> EagerSession:
    """The session that was pickled, if it is open in this process, and else the default one."""
    session = _pickled.get(token)
    return EagerSession.default() if session is None or session._is_closed else session


copyreg.pickle(EagerSession, _reduce_session)
