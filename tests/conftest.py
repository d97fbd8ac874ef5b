"""Fixtures that vary how kernels run, and put the setting back afterwards."""

import pytest

THREAD_COUNTS = (1, 2, 8)


def _calls():
    # Imported late, so that the generator's tests run with nothing compiled.
    from opwright.runtime.core import calls

    return calls


def pytest_generate_tests(metafunc):
    if "isa" in metafunc.fixturenames:
        metafunc.parametrize("isa", _calls().available_isas(), indirect=True)


@pytest.fixture
def set_isa():
    """`set_isa`, for a test that compares instruction sets."""
    before = _calls().get_isa()
    yield _calls().set_isa
    _calls().set_isa(before)


@pytest.fixture
def set_num_threads():
    """`set_num_threads`, for a test that compares thread counts."""
    before = _calls().get_num_threads()
    yield _calls().set_num_threads
    _calls().set_num_threads(before)


@pytest.fixture
def isa(request, set_isa):
    """Run the test once on each instruction set that this machine has."""
    set_isa(request.param)
    return request.param


@pytest.fixture(params=THREAD_COUNTS, ids=lambda count: f"{count}threads")
def threads(request, set_num_threads):
    """Run the test with 1, 2 and 8 threads."""
    set_num_threads(request.param)
    return request.param


@pytest.fixture(scope="session", autouse=True)
def _private_pack_cache(tmp_path_factory):
    """Tests neither read nor fill the cache of whoever runs them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPWRIGHT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
