"""The thread setting reaches NumPy's BLAS."""

import pytest
from native_helpers import run_script
from threadpoolctl import threadpool_info, threadpool_limits

from opwright.runtime.core.calls import cpus


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


pytestmark = pytest.mark.skipif(not blas_threads(), reason="this BLAS has no thread setting")


def test_our_settings_outrank_the_environment():
    script = """
        from threadpoolctl import threadpool_info

        ops.assign(np.zeros(1), np.ones(1))
        print(threadpool_info()[0]["num_threads"], end=" ")
        ow.set_num_threads(2)
        print(threadpool_info()[0]["num_threads"])
    """
    two = min(2, cpus._allowed_cpus())
    assert run_script(script, OMP_NUM_THREADS="2", OPWRIGHT_NUM_THREADS="1") == f"1 {two}"
    assert run_script(script, OMP_NUM_THREADS="1") == f"1 {two}"


@pytest.mark.parametrize(("own", "setting", "expected"), [(4, "", 2), (1, "", 1), (4, "4", 4)])
def test_a_quota_lowers_only_a_count_that_nobody_chose(monkeypatch, own, setting, expected):
    monkeypatch.setattr(cpus, "_allowed_cpus", lambda: 4)
    for name in cpus._BLAS_SETTINGS:
        monkeypatch.setenv(name, setting)
    with threadpool_limits(own, "blas"):
        cpus.hold_blas_to_quota(2)
        assert blas_threads() == {expected}
