"""The optimum, and the proof of it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits, load_wine

from lt_fast.lmnn import LMNN
from tests.data import blobs
from tests.reference import lmnn as reference


def with_label_column(X, y):
    """A column in which no target differs, and which separates only some of the classes."""
    return np.column_stack([X, y == 0]), y


def with_conflicts(X, y):
    return np.vstack([X, X[:6]]), np.append(y, (y[:6] + 1) % 3)


SMALL = {
    "mixed": blobs(30, 4, spread=0.5),
    "separable": blobs(30, 3, spread=6),
    "one column": blobs(24, 1),
    "nearly square": blobs(14, 10, 2, spread=0.3),
    "free column": with_label_column(*blobs(30, 3)),
    "equal rows, other labels": with_conflicts(*blobs(24, 3)),
    "small classes": blobs(17, 3, 9),
}


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize(("alpha", "push_weight"), [(0, 1), (0, 0.2), ("auto", 1), (1e-3, 5)])
def test_the_optimum_agrees_with_a_general_sdp_solver(name, alpha, push_weight):
    X, y = SMALL[name]
    model = LMNN(alpha=alpha, push_weight=push_weight, tol=1e-5).fit(X, y)
    weights = push_weight, model.alpha_, model.penalty_scale_
    optimum = reference.optimum(X, y, model.target_neighbors_, *weights)
    assert model.objective_ == pytest.approx(optimum, rel=2e-5, abs=2e-5 * push_weight)
    assert model.history_["lower_bound"].max() <= optimum * (1 + 1e-7) + 1e-7

    # Far from the optimum, and below full rank, the gap must hold as well.
    for options in {"tol": 0.5}, {"n_components": 1}, {"callback": lambda L, n_iter: True}:
        rough = LMNN(alpha=alpha, push_weight=push_weight, **options).fit(X, y)
        scale = max(rough.objective_, push_weight)
        assert -1e-7 <= (rough.objective_ - optimum) / scale <= rough.duality_gap_ + 1e-7


@pytest.mark.parametrize("seed", range(12))
def test_descent_gets_past_very_sharp_corners(build, seed):
    # A nearly free column makes the margins along it millions of times stiffer than the rest.
    model = LMNN(alpha=1e-3, push_weight=5, tol=1e-5)
    assert model.fit(*with_label_column(*blobs(30, 3, seed=seed))).duality_gap_ <= 1e-5


@pytest.mark.parametrize(("load", "best_known"), [(load_wine, 227.78), (load_digits, 3012.4)])
def test_the_best_known_objectives_are_reached(build, load, best_known):
    X, y = load(return_X_y=True)
    train = np.random.default_rng(0).permutation(len(X))[: int(0.7 * len(X))]
    X, y = X[train], y[train]
    model = LMNN(alpha=0, tol=1e-4).fit(X, y)
    assert model.duality_gap_ <= 1e-4
    assert model.objective_ <= best_known * (1 + 1e-4)
    assert model.objective_ == pytest.approx(reference.fitted_objective(model, X, y), rel=1e-9)


@given(
    shape=st.tuples(st.sampled_from([8, 40, 150]), st.sampled_from([1, 3, 20, 60])),
    n_classes=st.integers(2, 6),
    spread=st.sampled_from([0, 1, 30]),
    k=st.sampled_from([1, 3, 5]),
    alpha=st.sampled_from(["auto", 0, 1e-6, 1e6]),
    push_weight=st.sampled_from([0.05, 1, 20]),
    seed=st.integers(0, 99),
)
def test_fits_close_the_gap_on_the_true_objective(
    build, shape, n_classes, spread, k, alpha, push_weight, seed
):
    X, y = blobs(*shape, n_classes, spread, seed)
    X *= 10 ** np.random.default_rng(seed).uniform(-2, 2, shape[1])
    model = LMNN(k, alpha=alpha, push_weight=push_weight).fit(X, y)
    assert model.duality_gap_ <= model.tol
    true = reference.fitted_objective(model, X, y)
    assert model.objective_ == pytest.approx(true, rel=1e-7, abs=1e-7)
    assert model.history_["lower_bound"].max() <= true * (1 + 1e-9)


@pytest.mark.parametrize("n_columns", [30, 31, 200])
@pytest.mark.parametrize("outlier", [1, 1e4])
def test_with_as_many_columns_as_rows_the_bare_optimum_is_zero(n_columns, outlier):
    X, y = blobs(30, n_columns, spread=0.2)
    X[0] *= outlier
    model = LMNN(alpha=0, tol=1e-6).fit(X, y)
    assert reference.fitted_objective(model, X, y) <= 1e-6
    assert model.duality_gap_ == pytest.approx(model.objective_)
