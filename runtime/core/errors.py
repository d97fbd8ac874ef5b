"""The runtime's errors. Each is an `OpwrightError` and the builtin that a caller would expect."""

from ...generator.errors import FailedPreconditionError, NotFoundError, OpwrightError

__all__ = [
    "FailedPreconditionError",
    "InvalidArgumentError",
    "InvalidDataTypeError",
    "NotFoundError",
    "OpwrightError",
    "ShapeMismatchError",
]


class InvalidArgumentError(OpwrightError, ValueError):
    """An argument has a value that the call cannot accept."""


class ShapeMismatchError(OpwrightError, ValueError):
    """A shape disagrees with the op's spec or with another shape."""


class InvalidDataTypeError(OpwrightError, TypeError):
    """A dtype or type disagrees with the op's spec or with another dtype."""
