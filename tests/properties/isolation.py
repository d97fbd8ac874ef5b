"""Runs trials in a child process, so that a crash or a hang names the trial that caused it."""

import faulthandler
import json
import os
import resource
import signal
import tempfile
import traceback
from itertools import islice
from pathlib import Path

CPU_SECONDS = 10  # for one trial, which needs well under one
_WAITING_SECONDS = 300  # a deadlock uses no CPU
_MEMORY = 2**30  # more than the process has already; beyond it, an allocation fails
_MAX_CRASHES = 20
_HANGS = (signal.SIGPROF, signal.SIGALRM)


def run_isolated(trials, cpu_seconds=CPU_SECONDS):
    """Calls each of the `(name, function)` pairs that `trials()` yields, the same every time.

    Returns what the functions returned, and the faults: one text for each that did not return.
    """
    results, faults, done = [], [], 0
    for _ in range(_MAX_CRASHES):
        with tempfile.TemporaryFile("w+", buffering=1) as journal:
            if (child := os.fork()) == 0:
                _work(trials, done, journal, cpu_seconds)
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            journal.seek(0)
            name = "drawing the trials"
            for kind, value in map(json.loads, journal):
                if kind == "started":
                    name, done = value, done + 1
                elif kind == "returned":
                    results.append(value)
                    name = "drawing the trials"
                else:
                    faults.append(f"{name}\n{value}")
        if code == 0:
            break
        ending = signal.Signals(-code).name if code < 0 else f"exit status {code}"
        faults.append(f"{name}\n{'it hung' if -code in _HANGS else f'it crashed with {ending}'}")
    return results, faults


def results_of(trials):
    results, faults = run_isolated(trials)
    assert not faults, f"{len(faults)} faults:\n\n" + "\n\n".join(faults)
    return results


def _work(trials, done, journal, cpu_seconds):
    def note(kind, value):
        journal.write(json.dumps([kind, value]) + "\n")

    try:
        faulthandler.disable()
        _limit_memory()
        for number in _HANGS:
            signal.signal(number, signal.SIG_DFL)
        for name, function in islice(trials(), done, None):
            note("started", name)
            signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
            signal.alarm(_WAITING_SECONDS)
            try:
                note("returned", function())
            except Exception:
                note("raised", traceback.format_exc(limit=-3))
    except BaseException:
        note("raised", traceback.format_exc())
    finally:
        os._exit(0)


def _limit_memory():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if (statm := Path("/proc/self/statm")).exists():
        limit = int(statm.read_text().split()[0]) * resource.getpagesize() + _MEMORY
        resource.setrlimit(resource.RLIMIT_AS, (limit, resource.getrlimit(resource.RLIMIT_AS)[1]))
