"""A checkpoint that is saved while another thread trains holds one step."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from saving_helpers import Model, restored

import opwright as ow

ONES = np.ones((2048, 32), "float32")  # large enough to release the GIL


@pytest.mark.parametrize("mode", ["eager", "function", "graph"])
def test_the_weights_the_slots_and_the_name_are_of_one_step(mode, tmp_path):
    model, optimizer = Model("graph" if mode == "graph" else "eager"), ow.optimizers.AdaGrad(0.1, 1)
    with model.tf:
        w, counter = model.variable(ONES), ow.training.global_step()
        plain, saver = model.variable(0 * ONES, "plain"), ow.Saver()

    def step():
        return optimizer.apply_gradients([(ONES, w), (ONES, plain)], iteration=counter)

    if model.session:
        step = model.session.make_callable((), (), step())
    elif mode == "function":
        step = ow.function(step)
    step()
    is_over = threading.Event()

    def train():
        while not is_over.is_set():
            step()

    with ThreadPoolExecutor() as pool:
        training = pool.submit(train)
        try:
            prefixes = [saver.save(model.session, tmp_path / "m", counter) for _ in range(5)]
        finally:
            is_over.set()
        training.result()
    names = [f"{name}/AdaGrad/accumulator" for name in ("w", "plain")]
    for prefix in prefixes:
        found = restored(prefix, global_step=np.int64(0), **dict.fromkeys(names, ONES))
        assert prefix.endswith(f"-{found['global_step']}")
        assert np.unique([found[name] for name in names]).tolist() == [1 + found["global_step"]]
