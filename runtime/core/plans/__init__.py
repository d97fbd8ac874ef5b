"""Turns what a run asks for into steps that C executes. docs/plans.md gives the overview."""

from .plan import Plan
from .report import Profile, describe
from .run import State

__all__ = ["Plan", "Profile", "State", "describe"]
