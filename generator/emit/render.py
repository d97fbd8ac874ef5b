"""From a page to its text."""

from __future__ import annotations

import traceback
from functools import cache
from pathlib import Path

import jinja2

from ..errors import OpwrightError
from .c_wrapping import wrapped
from .page import Page
from .py_class import imports

TEMPLATES = Path(__file__).absolute().parents[2] / "templates"
_C_UNITS = ("c/unit.c.j2", "c/alone.c.j2")


def render(page: Page, templates: Path | None = None, *, wraps: bool = True) -> str:
    """`templates` is a folder of the user's, whose files come before ours."""
    try:
        text = _environment(templates).get_template(page.template).render(view=page.view)
        return wrapped(text) if wraps and page.template in _C_UNITS else text
    except Exception as error:
        if templates is None:
            raise
        frames = [
            f for f in traceback.extract_tb(error.__traceback__) if f.filename.endswith(".j2")
        ]
        place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else page.template
        raise OpwrightError(f"{place}: cannot render {page.path}: {error}") from None


def forget_templates() -> None:
    """Jinja would miss an edit that keeps a file's time, and a new file that overrides ours."""
    _environment.cache_clear()


@cache
def _environment(templates: Path | None) -> jinja2.Environment:
    ours = jinja2.FileSystemLoader(TEMPLATES)
    loaders = [ours, jinja2.PrefixLoader({"opwright": ours})]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.FileSystemLoader(templates or []), *loaders]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals["imports"] = imports
    return environment
