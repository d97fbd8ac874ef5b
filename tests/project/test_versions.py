"""The lower bounds in pyproject.toml are the versions that `make test-oldest` installs."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).resolve().parents[2]


def versions(lines, operator):
    requirements = [Requirement(line) for line in lines if line and not line.startswith("#")]
    return {
        each.name.lower(): Version(bound.version)
        for each in requirements
        for bound in each.specifier
        if bound.operator == operator
    }


def test_each_bound_is_a_version_that_is_tested():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for lines in project["optional-dependencies"].values() for line in lines]
    for declared, file in [(project["dependencies"], "oldest"), (extras, "oldest-extras")]:
        pinned = versions((ROOT / f"requirements-{file}.txt").read_text().splitlines(), "==")
        assert versions(declared, ">=") == pinned
        assert len(pinned) == len(declared)
