"""Several passes, early stopping, the metric as a function, and the plots."""

import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import NearestNeighbors

from lt_fast.lmnn import (
    LMNN,
    LMNNClassifier,
    MultiMetricLMNNClassifier,
    plot_convergence,
    plot_embedding,
)
from tests.data import blobs
from tests.reference import lmnn as reference

each_shape = pytest.mark.parametrize("diagonal", [False, True])
CLASSIFIERS = [LMNNClassifier(), LMNNClassifier(diagonal=True), MultiMetricLMNNClassifier()]


@each_shape
def test_a_second_pass_takes_its_targets_under_the_first_metric(diagonal):
    X, y = load_wine(return_X_y=True)
    first, second = (LMNN(n_passes=n, diagonal=diagonal).fit(X, y) for n in (1, 2))
    assert_array_equal(second.target_neighbors_, reference.targets(first.transform(X), y, 3))
    assert second.objective_ == pytest.approx(reference.fitted_objective(second, X, y))
    assert second.objective_ < first.objective_
    assert second.duality_gap_ <= second.tol
    assert second.n_iter_ > first.n_iter_


def test_passes_end_when_the_targets_stay_or_the_callback_says():
    X, y = blobs(12, 2)  # Each row's targets are all the rest of its class.
    assert LMNN(n_passes=50).fit(X, y).n_iter_ == LMNN().fit(X, y).n_iter_
    assert LMNN(n_passes=5, callback=lambda *_: True).fit(*blobs()).n_iter_ == 1


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
@pytest.mark.parametrize("seed", range(3))
def test_validation_keeps_the_metric_with_the_least_error(model, seed):
    X, y = blobs(400, 30, spread=0.35, seed=seed)
    names = np.array(list("abc"))[y]
    model = type(model)(**model.get_params()).set_params(alpha=0, tol=1e-6, n_iter_no_change=4)
    errors = model.fit(X[:100], names[:100], X_val=X[100:], y_val=names[100:]).validation_errors_
    assert 1 - model.score(X[100:], names[100:]) == pytest.approx(errors.min())
    assert len(errors) == model.n_iter_ + 1 == errors.argmin() + 5
    if isinstance(model, LMNN):
        assert model.objective_ == pytest.approx(
            reference.fitted_objective(model, X[:100], y[:100])
        )


def test_held_out_rows_shape_no_metric_but_vote():
    X, y = blobs(200)
    model = LMNNClassifier(early_stopping=True, random_state=0).fit(X, y)
    held = (model.target_neighbors_ == -1).all(axis=1)
    assert np.ptp(np.bincount(y[held])) <= 1
    assert held.sum() == 20
    given = LMNN().fit(X[~held], y[~held], X_val=X[held], y_val=y[held])
    assert_array_equal(model.components_, given.components_)
    assert_array_equal(
        model.target_neighbors_[~held], np.flatnonzero(~held)[given.target_neighbors_]
    )
    assert_array_equal(model.kneighbors(X, 1)[1].ravel(), np.arange(200))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X_val": np.ones((2, 5))}, "both X_val and y_val"),
        ({"X_val": np.ones((2, 4)), "y_val": [0, 1]}, "X_val"),
        ({"X_val": np.ones((2, 5)), "y_val": ["a", "b"]}, "y_val holds none"),
        ({"target_neighbors": np.full((120, 1), -1)}, "needs X_val"),
    ],
)
def test_a_bad_validation_set_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        LMNN(early_stopping=True).fit(*blobs(), **options)


def test_a_refit_may_change_between_diagonal_and_full():
    X, y = blobs()
    model = LMNN(warm_start=True).fit(X, y)
    for diagonal in True, False:
        model.set_params(diagonal=diagonal).fit(X, y)
        assert hasattr(model, "feature_weights_") == diagonal
        assert model.objective_ == pytest.approx(reference.fitted_objective(model, X, y))


@each_shape
def test_the_metric_as_a_function(diagonal):
    X, y = blobs()
    X = np.uint8(X * 20 + 128)
    model = LMNN(diagonal=diagonal).fit(X, y)
    expected = np.linalg.norm(model.transform(X[:60]) - model.transform(X[60:]), axis=1)
    assert_allclose(model.pair_distance(np.stack([X[:60], X[60:]], axis=1)), expected)
    metric, embedded = pickle.loads(pickle.dumps(model.get_metric())), model.transform(X)
    model.fit(X[:50], y[:50])
    assert metric(X[0], X[60].tolist(), squared=True) == pytest.approx(expected[0] ** 2)
    found, wanted = NearestNeighbors(metric=metric).fit(X), NearestNeighbors().fit(embedded)
    assert_allclose(found.kneighbors()[0], wanted.kneighbors()[0])
    for call in lambda: model.pair_distance(X), lambda: metric(X[0], [1]):
        with pytest.raises(ValueError, match="must"):
            call()
    with pytest.raises(NotFittedError):
        LMNN().get_metric()


def test_the_plots_show_the_rows_and_the_bound():
    X, y = blobs()
    model = LMNN(n_components=2).fit(X, y)
    before, after = plot_embedding(model, X, y, ax=Figure().subplots(1, 2))
    assert len(before.collections) == 3
    shown, embedded = after.collections[1].get_offsets(), model.transform(X[y == 1])
    assert_allclose(
        *(reference.squared_distances(Z, Z) for Z in (np.array(shown), embedded)), atol=1e-9
    )
    objective, bound = plot_convergence(model, ax=Figure().subplots()).lines
    assert_array_equal(objective.get_ydata(), model.history_["objective"])
    assert_array_equal(bound.get_ydata(), model.history_["lower_bound"])


def test_copies_are_held_out_together():
    X, y = blobs(100)
    once, fourfold = (
        LMNN(early_stopping=True, random_state=0).fit(X.repeat(n, axis=0), y.repeat(n))
        for n in (1, 4)
    )
    held = (once.target_neighbors_ == -1).all(axis=1)
    assert_array_equal((fourfold.target_neighbors_ == -1).all(axis=1), held.repeat(4))
    assert fourfold.validation_errors_.min() > 0


def test_holding_out_leaves_each_class_a_target():
    model = LMNN(early_stopping=True, validation_fraction=0.99, random_state=0).fit(*blobs())
    assert (model.target_neighbors_[:, 0] >= 0).sum() == 6


def test_cutting_a_diagonal_down_keeps_one_of_several_copies():
    X, y = load_wine(return_X_y=True)
    model = LMNN(diagonal=True, n_components=3).fit(np.c_[X, X[:, 6], X[:, 6]], y)
    assert np.count_nonzero(model.feature_weights_[[6, 13, 14]]) == 1
    assert np.count_nonzero(model.feature_weights_) == 3


def test_cutting_a_diagonal_down_obeys_the_callback():
    seen = []
    model = LMNN(diagonal=True, n_components=3, callback=lambda _, n: seen.append(n) or n == 3)
    assert model.fit(*load_wine(return_X_y=True)).n_iter_ == 3
    assert seen == [1, 2, 3]
    assert np.count_nonzero(model.feature_weights_) == 3
