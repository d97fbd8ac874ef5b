"""`opwright new`."""

from __future__ import annotations

import importlib.util
import keyword
import re
from importlib import metadata
from pathlib import Path

from ..generator.emit.page import Page
from ..generator.emit.render import render
from ..generator.errors import OpwrightError
from ..generator.spec.schema import schema_text

# By template. A dot-file would be left out of our own wheel.
_FILES = {
    "pyproject.toml": "pyproject.toml",
    "setup.py": "setup.py",
    "MANIFEST.in": "MANIFEST.in",
    "README.md": "README.md",
    "gitignore": ".gitignore",
    "ops.yaml": "specs/ops.yaml",
    "test_ops.py": "tests/test_ops.py",
}
_TAKEN = ("specs", "tests", "build", "dist", "setup")


def new(folder: Path) -> bool:
    project = folder.resolve().name
    package = project.replace("-", "_").lower()
    if not re.fullmatch(r"[a-z]([a-z0-9_]*[a-z0-9])?", package) or keyword.iskeyword(package):
        raise OpwrightError(f"{project!r} cannot name a package: use letters, digits, '-' and '_'")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise OpwrightError(f"{folder} exists, and is not an empty folder")
    found = importlib.util.find_spec(package)
    if package in _TAKEN or (found and found.origin):
        raise OpwrightError(
            f"the name {package!r} is taken, by a module or by a project's own files"
        )
    view = {"project": project, "package": package, "version": metadata.version("opwright")}
    files = {path: render(Page(path, f"project/{name}.j2", view)) for name, path in _FILES.items()}
    files["spec.schema.json"] = schema_text()
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8")
    print(f"Created {folder}. Next:\n  cd {folder}\n  opwright test specs")
    return True
