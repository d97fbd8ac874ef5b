"""Turns what a run asks for into steps that C executes. docs/plans.md gives the overview."""

from .plan import Plan
from .report import Profile
from .run import State
from .session import Session

__all__ = ["Plan", "Profile", "Session", "State"]
