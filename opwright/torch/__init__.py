"""opwright's ops as PyTorch custom ops, and its update rules as PyTorch optimizers."""

from importlib.util import find_spec as _find_spec

if _find_spec("torch") is None:
    raise ImportError("opwright.torch needs PyTorch: run `pip install 'opwright[torch]'`.")

from . import optim
from .function import TorchFunction, op

__all__ = ["TorchFunction", "op", "optim"]
