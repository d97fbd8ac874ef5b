import os
import signal

from isolation import run_isolated


def spin():
    while True:
        pass


def test_each_fault_names_its_trial_and_the_rest_still_run():
    trials = {
        "first": lambda: 1,
        "crashes": lambda: os.kill(os.getpid(), signal.SIGKILL),
        "hangs": spin,
        "raises": lambda: 1 / 0,
        "last": lambda: 2,
    }
    results, faults = run_isolated(trials.items, cpu_seconds=0.2)
    assert results == [1, 2]
    assert [(fault.splitlines()[0], fault.splitlines()[-1]) for fault in faults] == [
        ("crashes", "it crashed with SIGKILL"),
        ("hangs", "it hung"),
        ("raises", "ZeroDivisionError: division by zero"),
    ]
