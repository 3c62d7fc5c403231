"""The compiled generator against NumPy's own SFC64."""

import numpy as np

import satcore as sc
from satcore._core.stream import Stream


def test_it_draws_what_numpy_draws():
    seed = np.random.SeedSequence(5)
    stream, numpy = Stream(seed, True), np.random.Generator(np.random.SFC64(seed))
    policy, coin, noise = sc.UCB1(1000), sc.BernoulliBandit([0.5]), sc.GaussianBandit([0])
    policy._replace_stream(stream)
    for _ in range(301):
        assert policy.select() == numpy.integers(1000, dtype=np.uint64)
        assert coin._rewards.pull(0, stream) == (numpy.random() < 0.5)
        assert noise._rewards.pull(0, stream) == numpy.standard_normal()
