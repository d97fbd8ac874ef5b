"""What a benchmark is, and how it is timed."""

from __future__ import annotations

import gc
import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

OURS = "opwright"
THREADS = 2
ROUNDS = 21
PAUSE_SECONDS = 0.01  # for the previous side's threads to stop spinning
WARM_UP_SECONDS = 0.005
BATCH_SECONDS = 0.02
CHECKED_CALLS = 2  # the second one meets state that is no longer uniform


@dataclass(frozen=True)
class Side:
    """One way to do a case's work. Of several with the same `name`, the fastest counts."""

    name: str
    call: Callable[..., object]
    # What the calls so far have computed. None is for a yardstick that computes nothing.
    results: Callable[[], Sequence[ArrayLike]] | None
    # Makes the arguments of a call from its number, outside the timed region.
    arguments: Callable[[int], tuple[object, ...]] = lambda _: ()
    form: str = ""
    # For a side that differs from the others by design: what its own results must be.
    expected: Callable[[], Sequence[ArrayLike]] | None = None


@dataclass(frozen=True)
class Case:
    """A piece of work, with the speed-up that opwright must reach over some of its peers."""

    name: str
    sides: Callable[[], AbstractContextManager[Sequence[Side]]]
    targets: Mapping[str, float]
    tolerance: float = 1e-4
    rounds: int = ROUNDS


class Comparison(NamedTuple):
    """The median seconds per call of opwright and of one peer, in its fastest form."""

    case: str
    peer: str
    form: str
    ours: float
    theirs: float
    target: float | None

    @property
    def speed_up(self) -> float:
        return self.theirs / self.ours


def compare(case: Case) -> list[Comparison]:
    """Check that the sides agree, then time them in turn."""
    with case.sides() as sides:
        if absent := {OURS, *case.targets} - {side.name for side in sides}:
            raise ValueError(f"{case.name} has no side named {', '.join(sorted(absent))}.")
        _check_agreement(case, sides)
        medians = _time_in_turn(sides, case.rounds)
    fastest: dict[str, tuple[float, str]] = {}
    for side, median in zip(sides, medians, strict=True):
        timing = (median, side.form)
        fastest[side.name] = min(timing, fastest.get(side.name, timing))
    ours, _ = fastest.pop(OURS)
    return [
        Comparison(case.name, peer, form, ours, theirs, case.targets.get(peer))
        for peer, (theirs, form) in fastest.items()
    ]


def geometric_mean(results: Sequence[Comparison], target: float) -> Comparison:
    """Sum up comparisons with one peer. Its speed-up is the geometric mean of theirs."""
    (peer,) = {result.peer for result in results}
    ours = statistics.geometric_mean(result.ours for result in results)
    theirs = statistics.geometric_mean(result.theirs for result in results)
    return Comparison("Geometric mean", peer, "", ours, theirs, target)


def _check_agreement(case: Case, sides: Sequence[Side]) -> None:
    first = None
    for side in sides:
        if side.results is None:
            continue
        for number in range(CHECKED_CALLS):
            side.call(*side.arguments(number))
        results = [np.asarray(result) for result in side.results()]
        if side.expected is None:
            wanted = first = first or results
        else:
            wanted = [np.asarray(each) for each in side.expected()]
        for result, expected in zip(results, wanted, strict=True):
            close = np.allclose(result, expected, case.tolerance, case.tolerance)
            if result.shape != expected.shape or not close:
                raise ValueError(f"{case.name}: {side.name} {side.form} computes something else.")


def _time_in_turn(sides: Sequence[Side], count: int) -> list[float]:
    samplers = [_samples(side) for side in sides]
    gc.collect()
    gc.disable()
    try:
        rounds = [[next(sampler) for sampler in samplers] for _ in range(count)]
    finally:
        gc.enable()
    return [statistics.median(samples) for samples in zip(*rounds, strict=True)]


def _samples(side: Side) -> Iterator[float]:
    """Seconds per call, over one warmed-up batch of calls at a time."""
    numbers = itertools.count(CHECKED_CALLS)

    def prepare(seconds: float, per_call: float) -> list[tuple[object, ...]]:
        return [side.arguments(next(numbers)) for _ in range(max(1, round(seconds / per_call)))]

    def run(batch: Sequence[tuple[object, ...]]) -> float:
        call = side.call
        start = time.perf_counter()
        for arguments in batch:
            call(*arguments)
        return (time.perf_counter() - start) / len(batch)

    per_call = BATCH_SECONDS
    while True:
        warm_up, timed = prepare(WARM_UP_SECONDS, per_call), prepare(BATCH_SECONDS, per_call)
        time.sleep(PAUSE_SECONDS)
        run(warm_up)
        per_call = run(timed)
        yield per_call
