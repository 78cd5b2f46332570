"""The four hot loops, each beside the least time that the cores' arithmetic allows it.

A large float32 matrix product gives the cycles that all the cores have in a second, taking each to
do two multiply-adds on whole vectors. Each test counts its loop's busiest kind of instruction.
"""

from time import perf_counter, sleep

import numpy as np
import pytest

from lt_fast._core.tall import gather
from lt_fast._core.threads import available_threads
from lt_fast._kernels import BUILD
from lt_fast.experts import WeightedMajority
from lt_fast.lmnn._impostors import Scanner
from lt_fast.neural import MLPClassifier
from lt_fast.rademacher import exact

LANES = {"baseline": 4, "avx2": 8, "avx512": 16}[BUILD]


@pytest.fixture
def against_limit(timed, note, tiny, benchmark):
    def run(call, n_instructions, per_cycle=2):
        square, seconds = np.ones((99 if tiny else 4000,) * 2, np.float32), np.inf
        for _ in range(5):
            start = perf_counter()
            square @ square
            seconds = min(seconds, perf_counter() - start)
        sleep(0.3)  # BLAS's threads spin for a while.
        limit = n_instructions / per_cycle * seconds * (2 * LANES) / len(square) ** 3
        timed("hot loops", call, 7)
        if benchmark.stats:
            median = benchmark.stats["median"]
            note(limit_ms=1e3 * limit, ms=1e3 * median, share=limit / median)

    return run


def test_impostor_search(against_limit, tiny):
    """The last columns hold all the distance, so that no pair is dropped early."""
    n_rows, rng = 300 if tiny else 60_000, np.random.default_rng(0)
    X = gather(rng.normal(size=(n_rows, 164)) * np.repeat([1e-3, 1], [128, 36]), np.zeros(164))
    scanner, radii = Scanner(np.arange(n_rows) * 10 // n_rows, 164), np.full(n_rows, 20.0)
    against_limit(lambda: list(scanner.pairs(X, radii)), 0.45 * n_rows**2 * 164 / LANES)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_per_sample_updates(against_limit, tiny):
    n_rows, rng = 300 if tiny else 60_000, np.random.default_rng(0)
    X, y = rng.random((n_rows, 784), np.float32), rng.integers(10, size=n_rows)
    options = {"batch_size": 1, "max_iter": 1, "scale": False, "momentum": 0, "alpha": 0}
    model = MLPClassifier(128, solver="sgd", random_state=0, **options)
    against_limit(lambda: model.fit(X, y), n_rows * 128 * (2 * 784 + 3 * 10) / LANES)


def test_sign_enumeration(against_limit, tiny):
    """A sum of doubles serves two opposite sign vectors, and enters a maximum and a minimum."""
    values = np.random.default_rng(0).normal(size=(9 if tiny else 24, 256))
    against_limit(lambda: exact(values), 2 ** len(values) * 256 / (LANES // 2))


def test_weighted_majority_rounds(against_limit, tiny):
    """One core votes. A mistake loads four masks for each vector, at one a cycle."""
    n_rounds, rng = 99 if tiny else 200_000, np.random.default_rng(0)
    advice, outcomes = np.hsplit(rng.integers(2, size=(n_rounds, 1025), dtype=np.uint8), [1024])
    advice, n_loads = advice.copy(), n_rounds / 2 * 4 * 1024 / LANES
    against_limit(
        lambda: WeightedMajority().run(advice, outcomes), n_loads * available_threads(), 1
    )
