"""The diagonal, invariant and multi-metric problems, against brute force and a general solver."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from lt_fast.lmnn import (
    LMNN,
    LMNNClassifier,
    MultiMetricLMNNClassifier,
    Trajectories,
    _base,
    _multi,
    fit_trajectories,
)
from lt_fast.lmnn._hinges import Smoothing
from lt_fast.lmnn._impostors import ClassIndex, RangeIndex
from tests.data import blobs
from tests.reference import lmnn as reference
from tests.reference.tall import padded

BOX = [(-1, 0.5), (0, 2)]
POWERS = {
    "linear": [[1, 0], [0, 1]],
    "cubic": [[1, 0], [2, 0], [3, 0], [0, 1], [0, 2]],
    "mixed": [[1, 0], [0, 1], [1, 1]],
}


def small(seed=0, n_rows=24, n_columns=3):
    """With odd units, a repeated row, and a class of one."""
    X, y = blobs(n_rows, n_columns, seed=seed)
    X[1], y[1], y[2] = X[0], y[0], 3
    return X * np.geomspace(1, 5, n_columns), y


def paths(X, kind, size=0.15):
    shape = len(X), len(POWERS[kind]), X.shape[1]
    return Trajectories(size * np.random.default_rng(1).normal(size=shape), POWERS[kind], BOX)


def weights_of(model):
    return model.push_weight, model.alpha_, model.penalty_scale_


def assert_certified(model, optimum):
    assert model.history_["lower_bound"].max() <= optimum * (1 + 1e-6)
    assert optimum * (1 - 1e-6) <= model.objective_ <= optimum / (1 - model.tol) * (1 + 1e-6)
    assert model.duality_gap_ <= model.tol


@given(st.integers(1, 300), st.integers(1, 150), st.sampled_from([1, 5, 40]), st.booleans())
def test_a_range_search_equals_brute_force(build, n_rows, n_queries, width, has_radii):
    rng = np.random.default_rng(n_rows)
    rows, queries = rng.normal(size=(n_rows, width)), rng.normal(size=(n_queries, width))
    radii = width * rng.uniform(0, 2, n_rows) * has_radii
    reaches = rng.choice([0, width / 2, 1.5 * width, np.inf], n_queries)
    pairs = np.concatenate(
        list(RangeIndex(padded(rows), width, radii).pairs(padded(queries), reaches))
    )
    expected = reference.squared_distances(queries, rows) < np.maximum.outer(reaches, radii)
    assert sorted(pairs.tolist()) == np.argwhere(expected).tolist()


@given(st.integers(1, 300), st.integers(1, 400), st.sampled_from([1, 2, 9, 200]))
def test_a_search_of_the_other_classes_equals_brute_force(build, n_rows, n_queries, n_classes):
    rng = np.random.default_rng(n_rows)
    rows, queries = rng.normal(size=(n_rows, 5)), rng.normal(size=(n_queries, 5))
    stored, asking = (
        np.sort(rng.integers(n_classes + more, size=n))
        for more, n in enumerate([n_rows, n_queries])
    )
    radii = rng.choice([0, 3, 8, np.inf], n_queries)
    found = ClassIndex(padded(rows), 5, stored).impostors(padded(queries), radii, asking)
    is_near = reference.squared_distances(queries, rows) < radii[:, None]
    expected = np.argwhere(is_near & (asking[:, None] != stored))
    assert sorted(np.concatenate(list(found)).tolist()) == expected.tolist()


@pytest.mark.parametrize("alpha", [0, "auto"])
@pytest.mark.parametrize("seed", range(4))
def test_the_diagonal_fit_reaches_the_optimum(build, alpha, seed):
    X, y = small(seed, n_columns=6)
    model = LMNN(diagonal=True, alpha=alpha, push_weight=0.7, tol=1e-3).fit(X, y)
    assert model.objective_ == pytest.approx(reference.fitted_objective(model, X, y))
    targets = model.target_neighbors_
    assert_certified(model, reference.optimum(X, y, targets, *weights_of(model), diagonal=True))
    assert_allclose(model.get_mahalanobis_matrix(), np.diag(model.feature_weights_))
    assert_allclose(model.transform(X), X @ model.components_.T)


def test_a_diagonal_bound_survives_columns_that_cost_nothing():
    X, y = small()
    X = np.c_[X, y == 1, np.ones(len(X))]
    model = LMNN(diagonal=True, alpha=0, tol=1e-3).fit(X, y)
    assert_certified(model, reference.optimum(X, y, model.target_neighbors_, diagonal=True))


def test_a_diagonal_finds_a_few_columns_among_thousands():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 5000)), np.arange(400) % 2
    X[:, :3] += 6 * y[:, None]
    model = LMNNClassifier(
        diagonal=True,
    ).fit(X[:300], y[:300])
    assert set(np.argsort(-model.feature_weights_)[:3]) == {0, 1, 2}
    assert model.score(X[300:], y[300:]) == 1
    model.set_params(n_components=3).fit(X[:300], y[:300])
    assert_allclose(model.transform(X), X[:, :3] * np.sqrt(model.feature_weights_[:3]))
    assert model.objective_ == pytest.approx(reference.fitted_objective(model, X[:300], y[:300]))


def test_a_diagonal_has_no_limit_on_its_columns():
    X, y = blobs(4100, 4100, n_classes=2, spread=3)
    assert LMNN(diagonal=True, callback=lambda *_: True).fit(X, y).feature_weights_.shape == (4100,)


def test_a_diagonal_weight_grows_back_from_zero():
    X, y = blobs(spread=2)
    best = LMNN(diagonal=True, tol=1e-3).fit(X, y)
    start = np.diag(best.components_) * (best.feature_weights_ < best.feature_weights_.max())
    again = LMNN(diagonal=True, tol=1e-3, init=start).fit(X, y)
    assert again.objective_ == pytest.approx(best.objective_, rel=2e-3)


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("alpha", [0, "auto"])
@pytest.mark.parametrize("seed", range(2))
def test_the_invariant_fit_reaches_the_optimum(build, diagonal, alpha, seed):
    X, y = small(seed)
    moving = paths(X, "linear")
    model = LMNN(diagonal=diagonal, alpha=alpha, push_weight=2, tol=1e-3).fit(
        X, y, trajectories=moving
    )
    # Along straight lines the worst point is a corner of the box.
    corners, targets = reference.grid_moves(moving, 2), model.target_neighbors_
    true = reference.invariant_objective(
        X, y, targets, model.components_, corners, *weights_of(model)
    )
    assert model.objective_ == pytest.approx(true)
    assert_certified(
        model,
        reference.optimum(X, y, targets, *weights_of(model), diagonal=diagonal, moves=corners),
    )


@pytest.mark.parametrize("size", [0.05, 1])
def test_curved_trajectories_are_maximised_exactly(build, size):
    X, y = small()
    moving = paths(X, "cubic", size)
    model = LMNN().fit(X, y, trajectories=moving)
    grid, targets = reference.grid_moves(moving, 41), model.target_neighbors_
    nearly = reference.invariant_objective(
        X, y, targets, model.components_, grid, *weights_of(model)
    )
    assert nearly * (1 - 1e-9) <= model.objective_ <= nearly * (1 + 1e-4)
    assert model.duality_gap_ <= model.tol


def test_without_a_proof_the_gap_is_nan():
    X, y = small()
    moving = paths(X, "mixed")
    model = LMNN().fit(X, y, trajectories=moving)
    assert np.isnan([model.duality_gap_, *model.history_["lower_bound"]]).all()
    corners, targets = reference.grid_moves(moving, 2), model.target_neighbors_
    true = reference.invariant_objective(
        X, y, targets, model.components_, corners, *weights_of(model)
    )
    assert 0.99 * true < model.objective_ <= true * (1 + 1e-9)
    flat = np.c_[X, X[:, 0]]  # The moves leave the rows' span.
    assert np.isnan(LMNN().fit(flat, y, trajectories=paths(flat, "linear")).duality_gap_)


def test_trajectories_that_stay_put_change_nothing():
    X, y = blobs()
    plain, still = (LMNN(tol=1e-4).fit(X, y, trajectories=t) for t in (None, paths(X, "cubic", 0)))
    assert still.objective_ == pytest.approx(plain.objective_, rel=2e-4)


def test_invariance_shuns_a_direction_that_only_the_training_rows_favour():
    X, y = blobs(200, 2, n_classes=2, spread=0)
    X += y[:, None] * [4, 12]
    drift = Trajectories(np.tile([0, 1], (200, 1, 1)), [[1]], [(-12, 12)])
    moved = X + np.random.default_rng(0).uniform(-12, 12, (200, 1)) * [0, 1]
    model = LMNNClassifier()
    assert (
        model.fit(X, y).score(moved, y)
        < 0.8
        < 0.95
        < model.fit(X, y, trajectories=drift).score(moved, y)
    )
    assert (
        cross_val_score(model, X, y, params={"trajectories": drift}, error_score="raise").min()
        > 0.9
    )


@pytest.mark.parametrize(
    ("degree", "interactions"), [(1, False), (2, False), (3, False), (3, True)]
)
@pytest.mark.parametrize("bounds", [BOX, [(-1e-4, 1e-4), (-300, 300)]])
def test_the_helper_recovers_a_polynomial(degree, interactions, bounds):
    X, scales = blobs(5, 2)[0], np.abs(bounds).max(axis=1)

    def function(X, theta):
        a, b = theta / scales
        return 2 * X + X * a + (X**2 + 1) * b**degree + interactions * a * a * b

    fitted = fit_trajectories(function, X, bounds, degree, interactions=interactions)
    theta = scales * [-0.3, 0.8]
    assert_allclose(fitted.displacements(theta), function(X, theta) - 2 * X, atol=1e-10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: Trajectories(X[:, None], [[1]], [(1, 2)]), "must hold 0"),
        (lambda X, y: Trajectories(X[:, None], [[4]], [(0, 1)]), "powers"),
        (lambda X, y: Trajectories(X[:, None], [[1, 0]], [(0, 1)]), "powers"),
        (lambda X, y: Trajectories(X, [[1]], [(0, 1)]), "coefficients"),
        (lambda X, y: Trajectories(X[:, None] * np.nan, [[1]], [(0, 1)]), "coefficients"),
        (lambda X, y: fit_trajectories(lambda X, t: X[:, 0], X, BOX), "function"),
        (lambda X, y: fit_trajectories(lambda X, t: X.__iadd__(t[0]), X, BOX), "not change X"),
        (lambda X, y: fit_trajectories(lambda X, t: X, X, BOX, 4), "degree"),
        (lambda X, y: LMNN().fit(X, y, trajectories=paths(X[1:], "linear")), "trajectories"),
        (lambda X, y: LMNN().fit(X, y, trajectories=X), "trajectories"),
        (lambda X, y: LMNN(diagonal=True, init="pca").fit(X, y), "init"),
        (lambda X, y: MultiMetricLMNNClassifier().fit(X, y, y[1:]), "clusters"),
        (lambda X, y: MultiMetricLMNNClassifier().fit(X, y, y * np.nan), "clusters"),
        (lambda X, y: MultiMetricLMNNClassifier().fit(np.tile(X, (1, 10**5)), y), "the limit"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(*small())


CLUSTERINGS = {
    "classes": lambda X, y: y,
    "mixed": lambda X, y: np.arange(len(y)) % 3,
    "one": lambda X, y: 0 * y,
}


@pytest.mark.parametrize("clustering", CLUSTERINGS)
@pytest.mark.parametrize(("alpha", "coupling"), [("auto", 3), (0, 0.05)])
@pytest.mark.parametrize("seed", range(2))
def test_the_joint_fit_reaches_the_optimum(build, clustering, alpha, coupling, seed):
    X, y = small(seed)
    clusters = CLUSTERINGS[clustering](X, y)
    model = MultiMetricLMNNClassifier(alpha=alpha, coupling=coupling, push_weight=0.7, tol=1e-3)
    G, targets = model.fit(X, y, clusters).global_components_, model.target_neighbors_
    weights = 0.7, coupling, model.penalty_scale_
    true = reference.joint_objective(X, y, targets, clusters, model.components_, G, *weights)
    assert model.objective_ == pytest.approx(true)
    assert_certified(
        model, reference.optimum(X, y, targets, *weights, clusters=clusters, common=G.T @ G)
    )


@pytest.mark.parametrize("clustering", CLUSTERINGS)
@pytest.mark.parametrize("n_components", [None, 2])
def test_several_metrics_vote_as_brute_force_does(build, clustering, n_components):
    X, y = blobs(400, 6)
    clusters = CLUSTERINGS[clustering](X, y)[:300]
    model = MultiMetricLMNNClassifier(5, n_components).fit(
        X[:300], y[:300], np.array(list("abc"))[clusters]
    )
    distances = reference.cluster_distances(X, X[:300], clusters, model.components_)
    nearest = np.argsort(distances, axis=1, kind="stable")
    assert_array_equal(
        model.predict(X), [reference.vote(y[row].tolist()) for row in nearest[:, :5]]
    )
    assert_allclose(model.kneighbors(X[300:])[0] ** 2, np.sort(distances[300:])[:, :5])
    assert_array_equal(model.kneighbors(return_distance=False), nearest[:300, 1:6])


def test_a_strong_coupling_leaves_the_one_metric():
    X, y = blobs()
    model = MultiMetricLMNNClassifier(coupling=1e7, tol=1e-3).fit(X, y)
    M = LMNN(tol=1e-3).fit(X, y).get_mahalanobis_matrix()
    for L in model.components_:
        assert_allclose(L.T @ L, M, atol=0.01 * M.max())


@pytest.mark.parametrize("kind", ["diagonal", "linear", "cubic", "diagonal cubic", "joint"])
def test_gradients_match_finite_differences(build, kind, monkeypatch):
    X, y = small(n_rows=40)
    seen, real = [], _base.minimise
    for module in _base, _multi:
        monkeypatch.setattr(module, "minimise", lambda *a: seen.append(a[1:3]) or real(*a))
    if kind == "joint":
        MultiMetricLMNNClassifier().fit(X, y, np.arange(40) % 3)
    else:
        moving = None if kind == "diagonal" else paths(X, kind.split()[-1])
        LMNN(diagonal="diagonal" in kind).fit(X, y, trajectories=moving)
    (objective, start), rng, smoothing = seen[-1], np.random.default_rng(0), Smoothing(0.3, 0.4)
    L, direction = start + 0.1 * rng.normal(size=start.shape), rng.normal(size=start.shape)
    pairs = list(objective.impostors(L, smoothing.margin, 0.1))
    value, gradient = objective.smoothed(L, smoothing, pairs, np.float64)
    above, below = (
        objective.smoothed(L + step * direction, smoothing, pairs, np.float64)[0]
        for step in (1e-6, -1e-6)
    )
    assert np.vdot(gradient, direction) == pytest.approx((above - below) / 2e-6, rel=1e-6)
    exact = objective.exact(L, smoothing, pairs)
    assert exact.smoothed == pytest.approx(value)
    assert_allclose(exact.gradient, gradient, atol=1e-9 * abs(gradient).max())
    assert_allclose(
        objective.smoothed(L, smoothing, pairs, np.float32)[1],
        gradient,
        atol=1e-4 * abs(gradient).max(),
    )


@pytest.mark.parametrize("kind", ["diagonal", "invariant", "joint"])
def test_too_many_pairs_to_store_give_the_same_optimum(kind):
    X, y = blobs(200)
    model = MultiMetricLMNNClassifier() if kind == "joint" else LMNN(diagonal=kind == "diagonal")
    options = {"trajectories": paths(X, "linear")} if kind == "invariant" else {}
    stored = clone(model).set_params(tol=1e-3).fit(X, y, **options)
    model.set_params(tol=1e-3, max_stored_pairs=10).fit(X, y, **options)
    assert model.objective_ == pytest.approx(stored.objective_, rel=5e-3)


@pytest.mark.parametrize(("scale", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e8)])
@pytest.mark.parametrize("holder", [np.ndarray.tolist, np.asfortranarray])
def test_trajectories_in_any_units_and_container_give_the_same_neighbours(scale, shift, holder):
    X, y = blobs()
    moving = paths(X, "cubic")
    given = holder(moving.coefficients * scale)
    kept = np.array(given)
    expected = LMNNClassifier().fit(X, y, trajectories=moving).kneighbors()[1]
    model = LMNNClassifier().fit(
        X * scale + shift, y, trajectories=Trajectories(given, POWERS["cubic"], BOX)
    )
    assert_array_equal(model.kneighbors()[1], expected)
    assert_array_equal(given, kept)
