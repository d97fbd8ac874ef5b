"""TensorFlow, imported quietly and given as many threads as opwright."""

import functools
import importlib
import os
from typing import Any

from .harness import THREADS


@functools.cache
def tensorflow() -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    tf = importlib.import_module("tensorflow")
    tf.config.threading.set_intra_op_parallelism_threads(THREADS)
    return tf
