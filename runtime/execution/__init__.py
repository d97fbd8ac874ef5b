"""Turns what a run asks for into steps that C executes. docs/plans.md gives the overview."""

from .plan import Plan
from .report import Profile
from .session import Session
from .state import State

__all__ = ["Plan", "Profile", "Session", "State"]
