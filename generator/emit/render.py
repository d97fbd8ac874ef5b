"""From a page to its text."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import jinja2

from .page import Page
from .py_class import imports
from .py_spelling import LINE_LENGTH

TEMPLATES = Path(__file__).absolute().parents[2] / "templates"


def render(page: Page) -> str:
    text = _environment().get_template(page.template).render(view=page.view)
    if page.path.endswith(".py"):
        import black  # slow to import, and not needed while only C changes

        mode = black.Mode({black.mode.TargetVersion.PY311}, line_length=LINE_LENGTH)
        return black.format_str(text, mode=mode)
    return text


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals["imports"] = imports
    return environment
