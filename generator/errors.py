"""The root of opwright's errors, kept here because the generator imports no runtime."""


class OpwrightError(Exception):
    """Base class of every error that opwright raises on purpose."""
