"""Over 1,000 simulated samples with known truth, each interval fails at most a share delta."""

from math import comb, sqrt

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import rel_entr
from scipy.stats import binom, norm

from lt_fast._core.tails import binomial_interval, kl_interval
from lt_fast.rademacher import (
    Intervals,
    KernelClass,
    LinearClass,
    Stumps,
    bounds,
    class_bound,
    estimate,
    exact,
    expected_complexity,
    select_class,
    uniform_bound,
)
from lt_fast.rademacher._interval import Moments, half_width

TRIALS = 1000
# A large delta makes a flaw visible; the default is run as well.
deltas = pytest.mark.parametrize("delta", [0.05, 0.5])


def failure_rate(fails):
    rng = np.random.default_rng(0)
    return np.mean([fails(rng) for _ in range(TRIALS)])


def misses(interval, truth):
    return bool(np.any((truth < interval.lower) | (truth > interval.upper)))


SETS = {
    "gaussian": np.random.default_rng(0).normal(size=(14, 30)),
    "two points": np.c_[np.zeros(2), np.ones(2)],
    "rarely low": np.eye(8),
    "ball": LinearClass(np.random.default_rng(0).normal(size=(14, 2))),
    "stumps": Stumps(np.arange(14)),
}


@deltas
@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize(
    "options",
    [{"n_draws": 3}, {"n_draws": 64, "absolute": True}, {"n_draws": 2000}, {"precision": 0.01}],
    ids=str,
)
def test_estimate(name, options, delta):
    truth = exact(SETS[name], absolute=options.get("absolute", False))

    def fails(rng):
        result = estimate(SETS[name], delta=delta, random_state=rng, **options)
        reach = max(result.upper - result.value, result.value - result.lower)
        assert reach <= options.get("precision", np.inf)
        return misses(result, truth)

    assert failure_rate(fails) <= delta


@pytest.mark.parametrize("n_draws", [1, 63, 64, 1000, 100_000])
@pytest.mark.parametrize("p", [0.5, 0.1, 1e-2, 1e-3, 1e-5])
def test_the_interval_on_the_most_skewed_draws(n_draws, p):
    # A coin scaled to a spread of exactly 1 (Kearns and Saul). Most runs never see a rare side.
    size = 2 if p == 0.5 else 1 / sqrt((1 - 2 * p) / (2 * np.log(1 / p - 1)))
    counts = np.arange(binom.ppf(1e-9, n_draws, p), binom.isf(1e-9, n_draws, p) + 1)
    shares = counts / n_draws
    for delta in 0.05, 0.9:
        reach = [half_width(n_draws, size**2 * s * (1 - s), delta) for s in shares]
        for side in 1, -1:
            assert (
                binom.pmf(counts, n_draws, p)[side * size * (shares - p) > reach].sum() <= delta / 2
            )


def test_moments_merge():
    values, moments = np.random.default_rng(0).normal(1e6, size=100), Moments()
    for part in np.split(values, [1, 40]):
        moments.add(part)
    assert (moments.mean, moments.variance) == pytest.approx((values.mean(), values.var()))


@deltas
@pytest.mark.parametrize("absolute", [False, True])
def test_expected_complexity(delta, absolute):
    # The functions 0 and x, for a coin x: the complexity depends on the number of ones alone.
    def given_ones(k):
        return sum(comb(k, j) * abs(2 * j - k) for j in range(k + 1)) / 2**k / 6

    truth = binom.pmf(range(7), 6, 0.3) @ [given_ones(k) for k in range(7)] / (2 - absolute)

    def sampler(n_samples, rng):
        return np.c_[np.zeros(n_samples), rng.random(n_samples) < 0.3]

    options = {"value_range": (0, 1), "delta": delta, "absolute": absolute, "n_draws": 1}
    assert delta >= failure_rate(
        lambda rng: misses(
            expected_complexity(sampler, 6, n_repeats=4, random_state=rng, **options), truth
        )
    )
    long = expected_complexity(sampler, 6, n_repeats=3000, random_state=0, **options)
    assert abs(long.value - truth) < 4 * long.standard_error
    assert not misses(long, truth)


STEPS = np.linspace(0, 1, 200)
# Each gives losses and their true risks.
WORLDS = {
    "independent coins": lambda rng: (rng.random((100, 200)) < 0.5, 0.5),
    "one coin": lambda rng: (rng.random(40) < 0.3, 0.3),
    "rare losses": lambda rng: (rng.random((100, 50)) < 0.04, 0.04),
    "thresholds": lambda rng: (rng.random((100, 1)) < STEPS, STEPS),
    "copies": lambda rng: (np.tile(0.999 * (rng.random((400, 1)) < 0.5), 300), 0.4995),
    "nearly binary": lambda rng: (rng.choice([0, 0.5, 1], (30, 2), p=[0.69, 0.02, 0.29]), 0.3),
    "skewed": lambda rng: (rng.random((100, 40)) ** 30, 1 / 31),
}


@deltas
@pytest.mark.parametrize("world", WORLDS)
def test_uniform_bound(world, delta):
    def fails(rng):
        losses, risks = WORLDS[world](rng)
        return misses(uniform_bound(losses, delta, n_draws=64, random_state=rng), risks)

    assert failure_rate(fails) <= delta


@deltas
@pytest.mark.parametrize("world", ["independent coins", "rare losses", "thresholds"])
def test_the_rademacher_formulas(world, delta):
    def fails(rng):
        losses, risks = WORLDS[world](rng)
        value, means = estimate(losses, 4, random_state=rng).value, losses.mean(axis=0)
        least = min(
            bounds.mcrapper(value, 100, 4, delta=delta),
            bounds.bavarian(value, 100, 4, means.max(), delta=delta),
            bounds.generalization_gap(value, 100, delta=delta),
        )
        regret = np.broadcast_to(risks, means.shape)[means.argmin()] - np.min(risks)
        return np.abs(means - risks).max() > least or regret > bounds.excess_risk(value, 100)

    assert failure_rate(fails) <= delta


@deltas
@pytest.mark.parametrize("kind", [Stumps, Intervals])
def test_class_bound_for_the_best_fit_to_noise(kind, delta):
    def fails(rng):
        X, y = rng.random((300, 3)), rng.choice([-1, 1], 300)
        members = kind(X)
        n_mistakes = (300 - members.supremum(y)[0]) / 2
        bound = class_bound(
            members, np.arange(300) < n_mistakes, delta, n_draws=64, random_state=rng
        )
        assert bound.upper < 1
        return misses(bound, 0.5)

    assert failure_rate(fails) <= delta


@deltas
@pytest.mark.parametrize("kernel", [False, True])
def test_class_bound_for_a_ball_that_fits_noise(kernel, delta):
    def fails(rng):
        X, y = np.eye(60)[rng.integers(60, size=150)], rng.choice([-1, 1], 150)
        w = np.sign(y @ X)  # With loss (1 - y <w, x>) / 2 clipped, its true risk is 1/2.
        members = KernelClass(X @ X.T, sqrt(60)) if kernel else LinearClass(X, 1, np.inf)
        options = {"lipschitz": 0.5, "n_draws": 64, "random_state": rng}
        return misses(class_bound(members, (1 - y * (X @ w)) / 2, delta, **options), 0.5)

    assert failure_rate(fails) <= delta


@deltas
def test_select_class(delta):
    def fails(rng):
        losses = rng.random((60, 64)) < 0.5
        chosen = select_class([losses[:, :n] for n in (1, 8, 64)], delta=delta, random_state=rng)
        return any(misses(bound, 0.5) for bound in chosen.bounds)

    assert failure_rate(fails) <= delta


@pytest.mark.parametrize("n_samples", [1, 7, 1000, 10**9])
@pytest.mark.parametrize("delta", [0.2, 1e-6, 1e-40])
def test_single_intervals_solve_their_equations(n_samples, delta):
    counts = np.unique([0, 1, n_samples // 3, n_samples - 1, n_samples])
    lower, upper = binomial_interval(counts, n_samples, delta)
    inner = (upper < 1 - 1e-9) & (counts < n_samples)
    assert binom.cdf(counts, n_samples, upper)[inner] == pytest.approx(delta, rel=1e-4)
    assert binom.sf(counts - 1, n_samples, lower)[1:] == pytest.approx(delta, rel=1e-4)
    wide_lower, wide_upper = kl_interval(counts / n_samples, n_samples, delta)
    assert (wide_lower <= lower + 1e-12).all()
    assert (wide_upper >= upper - 1e-12).all()
    for p, q in zip(counts / n_samples, wide_upper, strict=True):

        def excess(q, p=p):
            return n_samples * (rel_entr(p, q) + rel_entr(1 - p, 1 - q)) + np.log(delta)

        expected = (
            brentq(excess, p, 1 - 1e-15, xtol=1e-15) if p < 1 and excess(1 - 1e-15) > 0 else 1
        )
        assert q == pytest.approx(expected, abs=1e-10)


def test_intervals_adapt_to_the_variance():
    result = estimate(np.random.default_rng(0).normal(size=(200, 500)), 100_000, random_state=0)
    assert result.upper - result.value < 2.5 * norm.isf(0.025) * result.standard_error


@deltas
@pytest.mark.parametrize("n_points", [20, 400, 4000])
def test_the_linear_and_svm_bounds(n_points, delta):
    # Points are basis vectors, all labelled +1. The hard SVM gives each seen point weight 1 and
    # errs on the others. The loss <w, x> has the gap that the dual norm of the drift gives.
    sizes = {"n_samples": 2000, "data_norm": 1, "delta": delta}
    ball = {"radius": 1, "lipschitz": 1, "loss_bound": 1, "n_features": n_points, **sizes}

    def fails(rng):
        counts = np.bincount(rng.integers(n_points, size=2000), minlength=n_points)
        seen, drift = np.count_nonzero(counts), counts / 2000 - 1 / n_points
        error = 1 - seen / n_points
        return (
            np.linalg.norm(drift) > bounds.linear_gap(norm=2, **ball)
            or np.abs(drift).max() > bounds.linear_gap(norm=1, **ball)
            or error > bounds.hard_svm(weight_norm=sqrt(n_points), **sizes)
            or error > bounds.hard_svm_a_posteriori(weight_norm=sqrt(seen), **sizes)
        )

    assert failure_rate(fails) <= delta
