"""The errors that the generator raises too, kept here because it imports no runtime."""


class OpwrightError(Exception):
    """Base class of every error that opwright raises on purpose."""


class FailedPreconditionError(OpwrightError, RuntimeError):
    """The object is in no state for the call: closed, frozen or uninitialised, for example."""


class NotFoundError(OpwrightError, LookupError):
    """Nothing has the name that was asked for."""
