"""Boosted stumps: each round against a search of all stumps, and the theory."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.ensemble import AdaBoostClassifier
from sklearn.feature_selection import SelectFromModel

from lt_fast._kernels.features import voting
from lt_fast.features import StumpBoostClassifier
from tests.reference import features as reference


def mixed_columns(rng, n_rows):
    normal = rng.normal(size=(n_rows, 6))
    mostly_zero = normal[:, 3] * (rng.random(n_rows) < 0.2)
    long_run = np.where(normal[:, 4] > 0, 0.3, normal[:, 5])
    rounded = np.round(normal[:, 1] * 2), np.round(-abs(normal[:, 2]) * 9)
    return np.column_stack([normal[:, 0], *rounded, mostly_zero, long_run, 0 * long_run])


@settings(max_examples=25)
@given(
    st.integers(0, 2**32),
    st.sampled_from([9, 60, 400]),
    st.sampled_from([2, 2, 3, 5]),
    st.sampled_from([0.3, 1]),
    st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array]),
)
def test_each_round_takes_the_best_stump(build, seed, n_rows, n_classes, rate, holder):
    rng = np.random.default_rng(seed)
    X, weights = mixed_columns(rng, n_rows), rng.integers(4, size=n_rows) * rng.random(n_rows)
    y = np.argsort(np.argsort(X.sum(axis=1) + rng.normal(size=n_rows))) * n_classes // n_rows
    model = StumpBoostClassifier(12, learning_rate=rate).fit(holder(X), y, weights)
    answers = reference.stump_answers(model, X)
    for said, error, vote in zip(
        answers, model.estimator_errors_, model.estimator_weights_, strict=True
    ):
        assert error == pytest.approx(weights @ (said != y) / weights.sum())
        assert error == pytest.approx(reference.least_stump_error(X, y, weights), abs=1e-10)
        assert not error or vote == pytest.approx(rate * np.log((1 / error - 1) * (n_classes - 1)))
        weights = weights * np.exp(vote * (said != y))
    votes = np.array([model.estimator_weights_ @ (answers == k) for k in range(n_classes)]).T
    votes /= model.estimator_weights_.sum()
    own = votes[np.arange(n_rows), y]
    rival = np.where(np.eye(n_classes)[y], 0, votes).max(axis=1)
    assert_allclose(model.margins(holder(X), y), own - rival, atol=1e-12)


def test_thousands_of_rounds_stay_exact_and_finite():
    X, y = load_breast_cancer(return_X_y=True)
    X, y = X[::4, :6], y[::4]
    model = StumpBoostClassifier(20_000).fit(X, y)
    assert len(model.features_) == 20_000
    logs = model.estimator_weights_[:-1] @ (reference.stump_answers(model, X)[:-1] != y)
    expected = reference.least_stump_error(X, y, np.exp(logs - logs.max()))
    assert model.estimator_errors_[-1] == pytest.approx(expected, abs=1e-8)
    assert model.margins(X, y).min() > 0


@pytest.mark.parametrize("load", [load_breast_cancer, load_iris])
@pytest.mark.parametrize("rate", [0.2, 1, 1.99])
def test_the_bound_on_the_training_error(load, rate):
    X, y = load(return_X_y=True)
    for n_rounds in 1, 5, 200:
        model = StumpBoostClassifier(n_rounds, learning_rate=rate).fit(X, y)
        assert 1 - model.score(X, y) <= model.error_bound_ <= 1
        assert np.isfinite(model.decision_function(X)).all()


def test_the_bound_is_the_exponential_loss_that_each_round_descends():
    X, y = load_breast_cancer(return_X_y=True)
    model = StumpBoostClassifier(30).fit(X, y)
    margins = model.margins(X, y) * model.estimator_weights_.sum() / 2
    assert model.error_bound_ == pytest.approx(np.exp(-margins).mean())


def test_a_perfect_stump_and_a_useless_one_stop_cleanly():
    X, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
    perfect = StumpBoostClassifier().fit(X, X[:, 1])
    assert (perfect.features_.tolist(), perfect.thresholds_.tolist()) == ([1], [0.5])
    assert np.isfinite(perfect.estimator_weights_).all()
    useless = StumpBoostClassifier().fit(X, y)
    assert not len(useless.features_)
    assert_array_equal(useless.predict_proba(X), 0.5)
    assert not useless.feature_importances_.any()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_outputs_mean_what_scikit_learns_do(n_classes):
    """Here the purest stump is also the most accurate."""
    X, y = (
        np.arange(9.0)[:, None],
        np.array([0, 0, 0, 0, 1, 1, 1, 1, n_classes - 1 if n_classes > 2 else 0]),
    )
    ours, theirs = StumpBoostClassifier(1).fit(X, y), AdaBoostClassifier(n_estimators=1).fit(X, y)
    for name in "predict_proba", "decision_function":
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X))
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_)


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
def test_stages_are_shorter_fits(holder):
    X, y = load_iris(return_X_y=True)
    model = StumpBoostClassifier(9).fit(X, y)
    stages = zip(
        model.staged_predict(holder(X)), model.staged_decision_function(holder(X)), strict=True
    )
    for n_rounds, (labels, decisions) in enumerate(stages, 1):
        shorter = StumpBoostClassifier(n_rounds).fit(X, y)
        assert_array_equal(labels, shorter.predict(X))
        assert_allclose(decisions, shorter.decision_function(X), atol=1e-12)
    assert n_rounds == 9


def test_it_selects_features_whatever_their_units():
    X = np.random.default_rng(0).normal(size=(3000, 30))
    y = 2 * X[:, 7] + X[:, 20] > 0
    model = StumpBoostClassifier(20).fit(X * np.geomspace(1e9, 1e-9, 30), y)
    assert model.selected_features_.tolist() == [7, 20]
    assert SelectFromModel(model).fit(X, y).get_support(indices=True).tolist() == [7, 20]
    with pytest.raises(ValueError, match="not in classes_"):
        model.margins(X, y + 1)


def test_votes_on_more_than_2_to_the_31_entries(build, tmp_path):
    rows = np.memmap(tmp_path / "holes", np.float32, "w+", shape=(2**11 + 1, 2**20))
    rows[-1, -1], votes = 1, np.zeros((2, len(rows)))
    voting.add_votes(rows, np.array([[2**20 - 1, 0, 1]]), np.full(1, 0.5), np.ones(1), votes, 1)
    assert np.flatnonzero(votes[1]).tolist() == [2**11]
