"""Rademacher complexity: the regression check's cases, then the comparisons with baselines."""

from math import log, sqrt

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks import baselines
from benchmarks.datasets import load
from lt_fast import rademacher
from lt_fast._core.tails import binomial_interval
from lt_fast.rademacher import bounds, estimate, exact, uniform_bound

KINDS = {
    "float64": lambda values: values,
    "float32": lambda values: values.astype(np.float32),
    "integers": lambda values: (10 * values).round(),
    "bool": lambda values: values > 0,
    "bool-by-column": lambda values: np.asfortranarray(values > 0),
}
CLASSES = {
    "l2": rademacher.LinearClass,
    "kernel": rademacher.KernelClass,
    "stumps": rademacher.Stumps,
    "intervals": rademacher.Intervals,
}
contenders = pytest.mark.parametrize("who", ["lt_fast", "baseline"])


@pytest.fixture
def table(tiny):
    def make(n_samples, n_functions, kind="float64"):
        shape = (min(n_samples, 12), min(n_functions, 40)) if tiny else (n_samples, n_functions)
        return KINDS[kind](np.random.default_rng(0).normal(size=shape))

    return make


@pytest.mark.regression
@pytest.mark.parametrize(
    "case", [(10, 20), (22, 256), (24, 256, "integers"), (26, 10_000, "bool")], ids=str
)
def test_exact(benchmark, table, case):
    assert benchmark(exact, table(*case)) > 0


@pytest.mark.regression
@pytest.mark.parametrize("kind", KINDS)
def test_estimate(benchmark, table, kind):
    assert benchmark(estimate, table(4000, 500, kind)).lower > 0


@pytest.mark.regression
@pytest.mark.parametrize("name", CLASSES)
def test_estimate_class(benchmark, table, name):
    X = table(2000, 50)
    given = rbf_kernel(X) if name == "kernel" else X
    assert benchmark(lambda: estimate(CLASSES[name](given))).lower > 0


@pytest.mark.regression
def test_uniform_bound(benchmark, table):
    assert benchmark(uniform_bound, table(5000, 2000, "bool")).method == "binomial"


@contenders
@pytest.mark.parametrize(
    "case",
    [(24, 4), (24, 32), (24, 256), (24, 10_000), (24, 256, "integers"), (18, 100_000, "bool")],
    ids=str,
)
def test_exact_against_gray_code(timed, note, table, case, who):
    values = table(*case)
    if who == "lt_fast":
        timed(f"exact {case}", lambda: exact(values), 5)
        return
    floats = values.astype(float)
    baselines.rademacher_gray_code(floats[:2])
    rounds = 1 if values.shape[1] > 1000 else 5
    found = timed(f"exact {case}", lambda: baselines.rademacher_gray_code(floats), rounds)
    note(difference=abs(found - exact(values)))
    assert found == pytest.approx(exact(values), rel=1e-10, abs=1e-10)


@pytest.mark.parametrize("case", [(32, 256), (28, 100_000, "bool"), (36, 100_000, "bool")], ids=str)
def test_exact_beyond_the_baseline(timed, table, case):
    """The baseline's time doubles with each sample, so it is extrapolated from the cases above."""
    values = table(*case)
    assert 0 < timed("exact, large", lambda: exact(values), 3) < bounds.massart(values)


@contenders
@pytest.mark.parametrize("kind", ["float64", "float32", "bool", "bool-by-column"])
def test_estimate_against_a_matrix_product(timed, table, kind, who):
    values, rng = table(10_000, 1000, kind), np.random.default_rng(0)
    floats = values.astype(np.float32) if values.dtype == bool else values
    run = {
        "lt_fast": lambda: estimate(values, 1000).value,
        "baseline": lambda: baselines.rademacher_monte_carlo(floats, 1000, rng),
    }[who]
    assert timed(f"estimate {kind}", run, 30) == pytest.approx(estimate(values).value, rel=0.1)


@pytest.mark.parametrize(
    "shape", [(10_000, 10), (10_000, 100), (100_000, 10), (100_000, 100)], ids=str
)
def test_stumps_scale_with_the_table(timed, table, shape):
    stumps = rademacher.Stumps(table(*shape))
    assert timed("stumps", lambda: estimate(stumps, 1000), 7).lower > 0


@pytest.mark.parametrize("name", ["digits", "spambase", "letter"])
def test_certificate_on_real_classifiers(timed, note, tiny, name):
    data = load("wine" if tiny else name)
    forest = ExtraTreesClassifier(20 if tiny else 2000, max_depth=10, random_state=0)
    trees = forest.fit(data.X[:3000], data.y[:3000])
    mistakes = np.array([forest.classes_[t.predict(data.X_test).astype(int)] for t in trees]).T
    mistakes = mistakes != data.y_test[:, None]
    (m, n), value = mistakes.shape, estimate(mistakes, random_state=0).value
    bound = timed("uniform_bound", lambda: uniform_bound(mistakes, random_state=0), 5)
    lower, upper = binomial_interval(mistakes.sum(axis=0), m, 0.05 / (2 * n))
    note(
        rows=m,
        ours=(bound.upper - bound.lower).mean() / 2,
        binomial=(upper - lower).mean() / 2,
        hoeffding=sqrt(log(2 * n / 0.05) / (2 * m)),
        mcrapper=bounds.mcrapper(value, m, 1000),
        bavarian=bounds.bavarian(value, m, 1000, bound.risk.max()),
        book=bounds.generalization_gap(value, m),
    )
    assert tiny or (bound.upper - bound.lower < 1.1 * (upper - lower)).all()
