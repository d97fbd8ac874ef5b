"""When opwright was imported. `load` takes a file that changed later for one edited meanwhile."""

from time import time_ns

START_NS = time_ns()
