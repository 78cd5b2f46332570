"""What the public calls promise, beyond their values."""

import tracemalloc
from itertools import combinations, combinations_with_replacement
from math import log, sqrt

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LinearRegression

from lt_fast._core.tails import binomial_interval
from lt_fast.rademacher import (
    EstimatorClass,
    Intervals,
    LinearClass,
    Stumps,
    _exact,
    _worst_case,
    bounds,
    class_bound,
    estimate,
    exact,
    expected_complexity,
    plot_complexity,
    representativeness,
    select_class,
    uniform_bound,
    worst_case,
)
from tests.rademacher.test_classes import Columns
from tests.reference import rademacher as reference

VALUES = np.random.default_rng(0).normal(size=(16, 40))


@pytest.mark.parametrize("members", [VALUES, VALUES > 0, Columns(VALUES)], ids=type)
def test_shards_and_progress_change_nothing(monkeypatch, capsys, members):
    monkeypatch.setattr(_exact, "WORK_PER_CALL", 1)
    alone = exact(members)
    assert capsys.readouterr() == ("", "")
    assert alone == exact(members, n_jobs=2) == exact(members, verbose=True)
    assert "100%" in capsys.readouterr().err
    assert alone == pytest.approx(reference.complexity(getattr(members, "values", members)))


@pytest.mark.parametrize("members", [VALUES, EstimatorClass(LinearRegression(), VALUES[:, :2])])
def test_estimate_shows_progress_only_when_asked(capsys, members):
    silent = estimate(members, 20, random_state=0)
    assert capsys.readouterr() == ("", "")
    assert estimate(members, 20, random_state=0, verbose=True).value == pytest.approx(silent.value)
    assert "20/20" in capsys.readouterr().err


@pytest.mark.parametrize("n_samples", [58, 63, 5000])
@pytest.mark.parametrize("make", [np.asarray, np.signbit, Stumps, LinearClass, Columns])
def test_hopeless_sizes_are_refused(make, n_samples):
    members = make(np.random.default_rng(0).normal(size=(n_samples, 30)))
    with pytest.raises(ValueError, match=rf"{n_samples} samples.*estimate\(\)"):
        exact(members)


def test_a_refusal_comes_before_the_functions_are_listed():
    members = Intervals(np.random.default_rng(0).normal(size=(60, 1000)))
    tracemalloc.start()
    with pytest.raises(ValueError, match="estimate"):
        exact(members)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000


def test_a_hopeless_precision_is_refused():
    for precision in 1e-9, 1e-300:
        with pytest.raises(ValueError, match=r"precision.*core-hours"):
            estimate(VALUES, precision=precision)


def test_memory_does_not_grow_with_the_draws():
    peaks = []
    for n_draws in 20_000, 2_000_000:
        tracemalloc.start()
        estimate(VALUES, n_draws)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


def test_a_frame_keeps_its_names():
    mistakes = np.random.default_rng(0).random((500, 3)) < [0.4, 0.1, 0.3]
    frame = pd.DataFrame(mistakes, columns=["svm", "forest", "boost"])
    bound = uniform_bound(frame)
    assert (bound.names, bound.best) == (("svm", "forest", "boost"), "forest")
    assert bound["boost"] == (bound.lower[2], bound.upper[2]) == uniform_bound(mistakes)[2]
    assert "'forest'" in repr(bound)
    assert select_class([frame[["svm"]], frame]).candidate == "forest"
    with pytest.raises(KeyError, match="absent"):
        bound["absent"]
    risks = pd.Series({"boost": 0.3, "svm": 0.4, "forest": 0.1})
    assert representativeness(frame, risks) == representativeness(mistakes, [0.4, 0.1, 0.3])
    assert representativeness(frame, dict.fromkeys(frame, 0.5)) == 0.5 - bound.risk.min()
    with pytest.raises(ValueError, match="names"):
        representativeness(frame, risks.rename({"svm": "other"}))


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(("low", "high"), [(-1, 1), (0, 1e-20), (1e8, 1e8 + 4), (0.1, 0.7)])
def test_a_certificate_follows_the_range(low, high, binary):
    losses = np.random.default_rng(0).random((300, 20))
    losses = losses.round() if binary else losses
    expected = uniform_bound(losses, random_state=0)
    moved = np.where(losses == 1, high, low + (high - low) * losses)
    found = uniform_bound(moved, loss_range=(low, high), random_state=0)
    assert found.method == expected.method == ("binomial" if binary else "kl")
    assert_allclose((found.upper - low) / (high - low), expected.upper, atol=1e-7)
    assert_allclose(
        np.divide([*found.widths.values()], high - low), [*expected.widths.values()], atol=1e-7
    )


def test_float32_losses_may_round_past_the_range():
    losses = np.random.default_rng(0).choice([0.1, 0.3], (50, 2)).astype(np.float32)
    assert uniform_bound(losses, loss_range=(0.1, 0.3)).upper.max() <= 0.3


def test_two_values_inside_the_range_are_not_binary():
    assert uniform_bound(np.tile([0, 0.5], 50)).method == "kl"


@pytest.mark.parametrize(
    ("rate", "size", "method"), [(0.5, 1, "mcrapper"), (0.02, 0.99, "bavarian")]
)
def test_rademacher_bounds_win_on_many_similar_candidates(rate, size, method):
    rng = np.random.default_rng(0)
    column = (rng.random((20_000, 1)) < rate) * np.float32(size)
    assert uniform_bound(np.broadcast_to(column, (20_000, 3000)), random_state=0).method == method


def test_a_few_small_losses_get_the_variance_aware_bound():
    errors = np.random.default_rng(0).uniform(-0.3, 0.3, (20_000, 2))
    assert uniform_bound(errors**2, random_state=0).method == "bavarian"


def test_the_certificate_is_tight_on_real_classifiers():
    X, y = load_digits(return_X_y=True)
    forest = ExtraTreesClassifier(2000, max_depth=8, random_state=0).fit(X[:300], y[:300])
    mistakes = np.array([tree.predict(X[300:]) != y[300:] for tree in forest]).T
    n_samples, bound = len(mistakes), uniform_bound(mistakes, random_state=0)
    lower, upper = binomial_interval(mistakes.sum(axis=0), n_samples, 0.05 / 4000)
    widths = bound.upper - bound.lower
    assert (widths < 1.1 * (upper - lower)).all()
    assert (widths < 2 * sqrt(log(4000 / 0.05) / (2 * n_samples))).all()
    book = bounds.generalization_gap(estimate(mistakes, random_state=0).value, n_samples)
    assert (4 * (bound.upper - bound.risk) < book).all()


def test_class_bound_by_hand():
    X = np.random.default_rng(0).normal(size=(4000, 3))
    losses, complexity = np.full(4000, 1.0), estimate(Stumps(X), 20_000, random_state=0).value
    for slope, options in (0.5, {}), (0.25, {"lipschitz": 0.5}), (0.5, {"lipschitz": 9}):
        bound = class_bound(Stumps(X), losses, loss_range=(0, 2), n_draws=20_000, **options)
        expected = 2 * bounds.mcrapper(slope * complexity, 4000, np.inf)
        assert expected < bound.upper[0] - 1 < 1.02 * expected


def test_selection_stops_where_more_columns_only_fit_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 200))
    y = np.where((X[:, 2] > 0) ^ (rng.random(3000) < 0.1), 1, -1)
    classes = [Stumps(X[:, :n]) for n in (1, 4, 200)]
    losses = [np.arange(3000) < (3000 - members.supremum(y)[0]) / 2 for members in classes]
    chosen = select_class(losses, classes, random_state=0)
    assert chosen.index == 1
    assert (np.diff(chosen.penalty) > 0).all()
    assert [bound.delta for bound in chosen.bounds] == [0.05 / 3] * 3
    assert_allclose(chosen.risk + chosen.penalty, chosen.upper)


def test_expected_complexity_is_the_same_on_any_workers():
    def sampler(n_samples, rng):
        return LinearClass(rng.uniform(-1, 1, (n_samples, 4)))

    options = {"value_range": (-2, 2), "n_repeats": 20, "random_state": 0}
    assert expected_complexity(sampler, 30, **options) == expected_complexity(
        sampler, 30, n_jobs=2, **options
    )
    with pytest.raises(ValueError, match="outside value_range"):
        expected_complexity(sampler, 30, value_range=(-1, 1))
    with pytest.raises(ValueError, match="returned 16 samples"):
        expected_complexity(lambda n, rng: VALUES, 30, value_range=(-9, 9))


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("make", [None, Intervals])
def test_the_exhaustive_worst_case(build, make, replace, absolute):
    pool = VALUES[:6, :3] * [[9], [1], [1], [1], [1], [1]]
    values = reference.interval_values if make else np.asarray
    samples = (combinations_with_replacement if replace else combinations)(range(6), 4)
    expected = max(reference.complexity(values(pool[list(rows)]), absolute) for rows in samples)
    found = worst_case(pool, 4, make, replace=replace, absolute=absolute)
    assert (found.value, found.is_lower_bound) == (pytest.approx(expected), False)
    assert reference.complexity(values(pool[found.rows]), absolute) == pytest.approx(expected)


@pytest.mark.parametrize("replace", [False, True])
def test_the_search_comes_near_the_worst_case_from_below(monkeypatch, replace):
    true = worst_case(VALUES, 5, replace=replace)
    monkeypatch.setattr(_worst_case, "MAX_WORK", 0)
    found = worst_case(VALUES, 5, replace=replace, n_steps=300, random_state=0)
    assert (true.is_lower_bound, found.is_lower_bound) == (False, True)
    assert 0.97 * true.value < found.value <= true.value + 1e-12
    assert replace or len(set(found.rows)) == 5


def test_a_large_worst_case_is_a_certified_lower_bound():
    # Orthogonal points are the worst for a ball, and the pool is mostly copies of one.
    pool = pd.DataFrame(np.eye(40)[np.r_[np.arange(40), np.zeros(200, int)]])
    found = worst_case(pool, 30, LinearClass, random_state=0)
    assert found.is_lower_bound
    assert 0.9 / sqrt(30) < found.value <= 1 / sqrt(30)


def test_the_plot():
    X, ax = np.random.default_rng(0).normal(size=(2000, 2)), Figure().subplots()
    assert plot_complexity(X, Stumps, label="stumps", random_state=0, ax=ax) is ax
    plot_complexity(VALUES, sizes=[16, 4], ax=ax)
    plot_complexity(X, lambda x: EstimatorClass(LinearRegression(), x), sizes=[9], n_draws=3, ax=ax)
    sizes, values = ax.lines[0].get_data()
    assert (sizes[-1], values[-1]) == (2000, pytest.approx(estimate(Stumps(X)).value, rel=0.05))
    assert (np.diff(values) < 0).all()
    assert ax.lines[1].get_ydata()[-1] == pytest.approx(exact(VALUES))
    assert "lower estimate" in ax.get_legend().get_texts()[1].get_text()
