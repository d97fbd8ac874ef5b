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
from .py_spelling import LINE_LENGTH

TEMPLATES = Path(__file__).absolute().parents[2] / "templates"
_C_UNITS = ("c/unit.c.j2", "c/alone.c.j2")


def render(page: Page, templates: Path | None = None, *, formats: bool = True) -> str:
    """`templates` is a folder of the user's, whose files come before ours."""
    try:
        text = _environment(templates).get_template(page.template).render(view=page.view)
        if page.template in _C_UNITS:
            return wrapped(text) if formats else text
        return _formatted(text) if formats and page.path.endswith(".py") else text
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


def _formatted(code: str) -> str:
    import black  # slow to import, and not needed while only C changes

    mode = black.Mode({black.mode.TargetVersion.PY311}, line_length=LINE_LENGTH)
    return black.format_str(code, mode=mode)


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
