"""Buckets are rows of saved tables: a change that breaks these tests breaks checkpoints."""

import numpy as np
import pytest

import opwright as ow

MOST, MASK = 2**63 - 1, 2**64 - 1

sparse = ow.Ops.create().sparse


def mix(z):
    z = (z + 0x9E3779B97F4A7C15) & MASK
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & MASK
    z = (z ^ z >> 27) * 0x94D049BB133111EB & MASK
    return z ^ z >> 31


def test_buckets_never_change(isa):
    ids = sparse.hash_bucket(np.int64([0, -1, 2**40]), MOST, salt=-7)
    assert ids.numpy().tolist() == [766986453117570576, 1132099555819907658, 2182629225371356223]
    assert int(sparse.cross_hash_bucket([1, 2, 3], MOST, salt=5)) == 7521980968646130333
    texts = sparse.string_hash_bucket(["", "a", "é"], MOST, salt=-7)
    assert texts.numpy().tolist() == [8534270453266163850, 1513843413948700673, 2535599249806006686]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_the_descriptions_state_the_function(dtype, threads):
    assert mix(0) == 0xE220A8397B1DCDAF  # SplitMix64's first output
    first, second = np.random.default_rng(0).integers(-(2**31), 2**31, (2, 90, 100), dtype)
    hashes = [mix(mix(3) ^ each & MASK) for each in first.ravel().tolist()]
    crossed = [
        mix(h ^ each & MASK) for h, each in zip(hashes, second.ravel().tolist(), strict=True)
    ]
    for found, expected in [
        (sparse.hash_bucket(first, 1000, salt=3), hashes),
        (sparse.cross_hash_bucket([first, second], 1000, salt=3), crossed),
    ]:
        assert found.shape == (90, 100)
        assert found.numpy().ravel().tolist() == [h * 1000 >> 64 for h in expected]


def test_regular_inputs_spread_evenly():
    ids = np.arange(25_600)
    for buckets in [
        sparse.hash_bucket(ids, 256),
        sparse.hash_bucket(ids << 40, 256),
        sparse.cross_hash_bucket([ids // 160, ids % 160], 256),
        sparse.cross_hash_bucket([ids, ids], 256),
        sparse.string_hash_bucket(ids.astype(str), 256),
    ]:
        counts = np.bincount(buckets.numpy(), minlength=256)
        assert ((counts - 100) ** 2 / 100).sum() < 256 + 5 * 512**0.5


def test_strings_keep_their_shape():
    found = sparse.string_hash_bucket([["a"], ["b"], ["a"]], MOST).numpy()
    assert found.shape == (3, 1)
    assert found[0] == found[2] != found[1]


def test_mistakes():
    with pytest.raises(ow.OpwrightError, match="num_buckets is 0"):
        sparse.hash_bucket([1], 0)
    with pytest.raises(ow.OpwrightError, match="num_buckets is -1"):
        sparse.string_hash_bucket(["a"], -1)
    with pytest.raises(ow.OpwrightError, match="salt must be a 64-bit integer"):
        sparse.string_hash_bucket(["a"], 1, salt=2**63)
    with pytest.raises(ow.OpwrightError, match=r"features\[1\] has shape \(1,\)"):
        sparse.cross_hash_bucket([[1, 2], [1]], 9)
