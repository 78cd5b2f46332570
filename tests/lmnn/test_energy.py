"""The energy rule against its definition."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from lt_fast.lmnn import LMNNClassifier, _energy
from tests.data import blobs
from tests.reference import lmnn as reference


def expected_energies(model, X, y, queries):
    embedded = model.transform(X), y, model.target_neighbors_, model.transform(queries)
    return reference.energies(*embedded, model.n_neighbors, model.push_weight)


@given(
    n_rows=st.sampled_from([12, 70, 300]),
    n_classes=st.sampled_from([2, 5, 9]),
    spread=st.sampled_from([0.0, 1.0, 5.0]),
    k=st.sampled_from([1, 3, 6]),
    push_weight=st.sampled_from([0.01, 1.0, 20.0]),
    diagonal=st.booleans(),
)
def test_energies_and_winners(build, n_rows, n_classes, spread, k, push_weight, diagonal):
    X, y = blobs(n_rows, 4, n_classes, spread)
    queries = np.r_[X[:5], blobs(40, 4, seed=1)[0] * np.geomspace(0.1, 100, 40)[:, None]]
    model = LMNNClassifier(k, push_weight=push_weight, tol=0.3, diagonal=diagonal, rule="energy")
    expected = expected_energies(model.fit(X, y), X, y, queries)
    assert_allclose(model.energy(queries), expected, rtol=1e-9, atol=1e-9)
    assert_allclose(
        expected[np.arange(45), model.predict(queries)], expected.min(axis=1), atol=1e-9
    )


def test_queries_with_too_many_pairs_are_split(monkeypatch):
    X, y = blobs(300)
    model = LMNNClassifier(rule="energy").fit(X, y)
    expected = expected_energies(model, X, y, X + 0.1)
    monkeypatch.setattr(_energy, "MOST_PAIRS", 200)
    assert_allclose(model.energy(X + 0.1), expected)
    assert_array_equal(model.predict(X + 0.1), expected.argmin(axis=1))


def test_a_class_of_one_row_is_not_favoured():
    X, y = blobs(200, n_classes=2, spread=2)
    y[0] = 2
    assert (LMNNClassifier(rule="energy").fit(X, y).predict(X[1:] + 0.3) == 2).mean() < 0.03


def test_the_rule_can_change_after_a_fit_and_a_pickle():
    X, y = blobs()
    model = LMNNClassifier().fit(X, y)
    model = pickle.loads(pickle.dumps(model.set_params(rule="energy")))
    assert_array_equal(model.predict(X), expected_energies(model, X, y, X).argmin(axis=1))
    assert not hasattr(model, "predict_proba")
    with pytest.raises(ValueError, match="rule"):
        model.set_params(rule="other").predict(X)
