"""One abi3 build serves every Python from 3.11, whichever headers it was compiled with."""

import re
from pathlib import Path

from opwright.runtime import native


def test_no_source_returns_a_singleton_by_macro():
    """From 3.12 these macros take no reference, and on 3.11 the singleton would be freed."""
    sources = list(Path(native.__file__).parent.glob("*.[ch]"))
    assert len(sources) > 10
    assert [path.name for path in sources if re.search(r"Py_RETURN_\w+", path.read_text())] == []
