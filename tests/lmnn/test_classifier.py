"""Neighbours and votes under the learned metric."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import NearestNeighbors

from lt_fast.lmnn import LMNN, LMNNClassifier
from tests.data import blobs
from tests.reference import lmnn as reference

ROWS, LABELS = blobs(900, 20, 6, spread=0.4)
X, y, QUERIES = ROWS[:600], LABELS[:600], ROWS[600:]


def test_it_learns_the_transformers_metric():
    assert_array_equal(LMNNClassifier().fit(X, y).components_, LMNN().fit(X, y).components_)


@pytest.mark.parametrize("queries", [QUERIES, QUERIES[:1], None], ids=["many", "one", "own"])
@pytest.mark.parametrize("k", [None, 599])
def test_kneighbors_matches_scikit_learn(build, queries, k):
    model = LMNNClassifier().fit(X, y)
    peer = NearestNeighbors(n_neighbors=3, algorithm="kd_tree").fit(model.transform(X))
    expected = peer.kneighbors(None if queries is None else model.transform(queries), k)
    distances, indices = model.kneighbors(queries, k)
    assert_allclose(distances, expected[0], rtol=1e-9)
    assert_array_equal(indices, expected[1])
    assert_array_equal(model.kneighbors(queries, k, return_distance=False), indices)


@pytest.mark.parametrize("k", [1, 2, 3, 6])
def test_a_tied_vote_goes_to_the_nearer_neighbour(k):
    model = LMNNClassifier(k).fit(X, y)
    votes = y[reference.nearest(model.transform(X), model.transform(QUERIES), k)[1]]
    expected = [reference.vote(list(row)) for row in votes]
    shares = (votes[:, :, None] == model.classes_).mean(axis=1)
    assert k == 1 or (shares.argmax(axis=1) != expected).any()
    assert_array_equal(model.predict(QUERIES), expected)
    assert_allclose(model.predict_proba(QUERIES), shares, atol=1e-15)
    assert_array_equal(model.predict_proba(QUERIES).argmax(axis=1), expected)


def test_copies_are_listed_in_order_and_never_as_their_own_neighbour():
    model = LMNNClassifier().fit(np.tile(X[:50], (6, 1)), np.tile(y[:50], 6))
    distances, indices = model.kneighbors()
    assert not distances.any()
    assert_array_equal(indices[[0, 50, 250]], [[50, 100, 150], [0, 100, 150], [0, 50, 100]])


def test_fewer_rows_than_neighbours_all_vote():
    model = LMNNClassifier(9).fit([[0], [1], [2], [8]], ["a", "a", "a", "b"])
    assert_allclose(model.predict_proba([[8]]), [[0.75, 0.25]])
    with pytest.raises(ValueError, match="n_neighbors=9 is more than the 4 rows"):
        model.kneighbors([[8]])


def test_distant_queries_are_answered_or_refused_by_name():
    model = LMNNClassifier().fit(X, y)
    expected = reference.nearest(model.transform(X), model.transform(QUERIES * 1e5), 3)[1]
    assert_array_equal(model.kneighbors(QUERIES * 1e5)[1], expected)
    with pytest.raises(ValueError, match="X has a row more than"):
        model.predict(QUERIES * 1e300)


def test_later_changes_to_the_training_array_do_not_reach_the_model():
    rows, labels = X.copy(), y.copy()
    model = LMNNClassifier().fit(rows, labels)
    expected = model.predict(QUERIES)
    rows[:], labels[:] = 0, 0
    assert_array_equal(model.predict(QUERIES), expected)
