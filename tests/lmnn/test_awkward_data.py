"""Data on which other LMNN solvers go wrong."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits, load_wine
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score

from lt_fast.lmnn import LMNN, LMNNClassifier, _thinning
from tests.data import blobs
from tests.reference import lmnn as reference

SPLITS = StratifiedShuffleSplit(5, test_size=0.3, random_state=0)


def exact_fit(X, y, **options):
    model = LMNNClassifier(**options).fit(X, y)
    assert model.duality_gap_ <= model.tol
    assert model.objective_ == pytest.approx(reference.fitted_objective(model, X, y), rel=1e-8)
    return model


def one_useful_column(n_rows, seed=0):
    """Euclidean neighbours are little better than chance."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) % 2
    return np.column_stack([y + rng.normal(0, 0.1, n_rows), rng.normal(0, 5, (n_rows, 4))]), y


def test_small_classes_get_the_targets_that_exist():
    X, y = blobs(46, 3)[0], np.repeat([0, 1, 2, 3], [40, 3, 2, 1])
    X[-1] = X[0] + 0.01
    model = exact_fit(X, y)
    assert_array_equal((model.target_neighbors_ >= 0).sum(axis=1), np.array([3, 2, 1, 0])[y])
    without_singleton = LMNN().fit(X[:-1], y[:-1])
    assert model.history_["lower_bound"][-1] > without_singleton.objective_


def test_copies_do_not_use_up_targets():
    X, y = one_useful_column(60)
    model = exact_fit(np.tile(X, (4, 1)), np.tile(y, 4))
    assert_array_equal(model.target_neighbors_, np.tile(reference.targets(X, y, 3), (4, 1)))
    assert model.score(*one_useful_column(200, seed=1)) > 0.98


@pytest.mark.parametrize("alpha", ["auto", 0])
def test_equal_rows_with_different_labels(alpha):
    X, y = one_useful_column(200)
    model = exact_fit(np.vstack([X, X[:3]]), np.append(y, 1 - y[:3]), alpha=alpha)
    assert model.score(*one_useful_column(200, seed=1)) > 0.9


@pytest.mark.parametrize("alpha", ["auto", 0])
@pytest.mark.parametrize("spread", [20, 1e3, 1e5])
def test_without_impostors_the_margin_is_kept(alpha, spread):
    X, y = blobs(spread=spread)
    model = exact_fit(X, y, alpha=alpha)
    Z = model.transform(X)
    assert reference.squared_distances(Z, Z)[y[:, None] != y].min() > 0.9
    assert model.score(X, y) == 1


@pytest.mark.parametrize("max_stored_pairs", [0, 500])
def test_pairs_too_many_to_store_are_still_all_counted(max_stored_pairs):
    X, y = blobs(300, 4, spread=0)
    streamed = exact_fit(X, y, tol=1e-4, max_stored_pairs=max_stored_pairs)
    assert streamed.history_["n_pairs"].min() > max_stored_pairs
    assert streamed.objective_ == pytest.approx(LMNN(tol=1e-4).fit(X, y).objective_, rel=2e-4)


@pytest.mark.parametrize("options", [{}, {"alpha": 0}, {"diagonal": True}, {"n_components": 4}])
def test_descent_on_a_sample_of_the_pairs_reaches_the_same_optimum(monkeypatch, options):
    X, y = blobs(500, 4, spread=0.2)
    monkeypatch.setattr(_thinning, "LEAST_PAIRS", 0)
    monkeypatch.setattr(_thinning, "PAIRS_PER_WEIGHT", 0)
    monkeypatch.setattr(_thinning, "PAIRS_PER_ROW", 1)
    monkeypatch.setattr(_thinning, "MAX_ERROR", np.inf)
    steps, smoothed = [], _thinning.Sample.smoothed
    monkeypatch.setattr(
        _thinning.Sample, "smoothed", lambda *given: steps.append(1) or smoothed(*given)
    )
    thinned = exact_fit(X, y, tol=1e-5, **options)
    assert steps
    monkeypatch.setattr(_thinning, "LEAST_STEP", np.inf)
    whole = exact_fit(X, y, tol=1e-5, **options)
    assert thinned.objective_ == pytest.approx(whole.objective_, rel=1e-5)


def test_a_sample_of_heavy_tails_is_not_trusted():
    rng = np.random.default_rng(0)
    y, X = rng.integers(20, size=2000), np.exp(2 * rng.normal(size=(2000, 4)))
    assert LMNN().fit(X, y).n_iter_ < 15


def test_memory_is_bounded_when_most_pairs_are_impostors():
    # With random labels and random targets the optimum is M = 0, where every hinge is 1.
    X, y = blobs(8000, 2, 10, spread=0)[0], np.arange(8000) % 10
    targets = np.roll(np.arange(8000), 10)[:, None]
    tracemalloc.start()
    model = LMNN(max_stored_pairs=10**6, tol=0.05).fit(X, y, targets)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.objective_ == pytest.approx(8000 * 7200, rel=0.05)
    assert model.history_["n_pairs"][-1] > 28e6
    assert peak < 100e6  # Under half of what the pairs alone would take.


def test_the_radius_follows_whichever_target_is_farthest():
    X, y = load_wine(return_X_y=True)
    model = exact_fit(X, y, alpha=0)
    limits = reference.thresholds(model.transform(X), model.target_neighbors_, 1)
    assert (limits.argmax(axis=1) != 2).mean() > 0.5


def test_unscaled_wine():
    assert cross_val_score(LMNNClassifier(), *load_wine(return_X_y=True), cv=SPLITS).mean() >= 0.95


def test_given_its_targets_the_fit_ignores_each_columns_unit():
    X, y = load_wine(return_X_y=True)
    model = LMNN(tol=1e-5).fit(X, y)
    units = np.logspace(-8, 8, X.shape[1])
    rescaled = LMNN(tol=1e-5).fit(X * units, y, model.target_neighbors_)
    assert rescaled.objective_ == pytest.approx(model.objective_, rel=2e-5)
    assert rescaled.penalty_scale_ == pytest.approx(model.penalty_scale_ * units)


def test_the_penalty_helps_on_wide_data():
    X, y = load_digits(return_X_y=True)
    default, bare = (
        LMNNClassifier(alpha=alpha).fit(X[:80], y[:80]).score(X[80:], y[80:])
        for alpha in ("auto", 0)
    )
    assert default > bare + 0.1


@pytest.mark.parametrize("factor", [1e2, 1e4])
def test_one_row_in_the_wrong_unit_does_not_spoil_the_metric(factor):
    X, y = load_digits(return_X_y=True)
    X[0] *= factor
    assert exact_fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.97


def test_an_outlier_beyond_float64_is_named():
    X, y = blobs()
    X[17, 2] = 1e12
    with pytest.raises(ValueError, match=r"X\[17, 2\] lies"):
        LMNN().fit(X, y)


def test_data_with_nothing_to_learn_is_refused():
    with pytest.raises(ValueError, match="All rows of X are equal"):
        LMNN().fit(np.ones((4, 2)), [0, 0, 1, 1])
    with pytest.raises(ValueError, match="no row has a target"):
        LMNN().fit([[0], [0], [1], [1]], [0, 0, 1, 1])


def test_hopeless_sizes_are_refused_before_allocating():
    X, y = np.broadcast_to(0.0, (5000, 5000)), np.arange(5000) % 2
    tracemalloc.start()
    with pytest.raises(ValueError, match=r"5000 x 5000.*PCA"):
        LMNN().fit(X, y)
    with pytest.raises(ValueError, match="fewer neighbours"):
        LMNN(n_neighbors=10**6).fit(X[:, :2], y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_column_that_is_constant_up_to_rounding_is_ignored(dtype):
    X, y = load_wine(return_X_y=True)
    X = X.astype(dtype)
    totals = (X / X.sum(axis=1, keepdims=True)).sum(axis=1)
    assert np.ptp(totals) > 0
    model = LMNN().fit(np.column_stack([X, totals]), y)
    assert not model.components_[:, -1].any()
    assert model.objective_ == pytest.approx(LMNN().fit(X, y).objective_, rel=1e-3)


@pytest.mark.parametrize("extent", [1e4, 1e8, 1e11])
def test_the_bare_problem_sees_a_tiny_difference_between_columns(extent):
    rng = np.random.default_rng(0)
    y, start = rng.integers(2, size=200), rng.uniform(0, extent, 200)
    X = np.column_stack([start, start + 10 * y + rng.normal(size=200), 2 * start])
    model = LMNN(alpha=0).fit(X, y)
    rival = reference.objective(X, y, model.target_neighbors_, np.array([[-0.15, 0.15, 0]]))
    assert model.objective_ <= rival
    assert model.objective_ == pytest.approx(reference.fitted_objective(model, X, y), rel=1e-3)


def test_copies_are_counted_without_being_paired_one_by_one():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(600, 4))
    model = exact_fit(X, X[:, 0] ^ (rng.random(600) < 0.1))
    assert model.history_["n_pairs"].max() <= 16 * 16


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("value", [np.nan, 1e308])
def test_a_warm_start_from_wild_values_is_refused(diagonal, value):
    X, y = blobs()
    model = LMNN(warm_start=True, diagonal=diagonal).fit(100 * X, y)
    model.components_ = np.full_like(model.components_, value)
    with pytest.raises(ValueError, match="too large or not finite"):
        model.fit(100 * X, y)
