"""Tests derived from specs, with no code for any one op. They need no test framework."""

from .calls import CaseFailedError
from .cases import Case, NothingComparedError, spec_cases

__all__ = ["Case", "CaseFailedError", "NothingComparedError", "spec_cases"]
