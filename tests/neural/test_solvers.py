"""Each solver minimises, and stops as it says."""

import tracemalloc
from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from sklearn import neural_network
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import BayesianRidge, QuantileRegressor, Ridge

from lt_fast.neural import MLPClassifier, MLPRegressor, RecurrentRegressor, _levenberg
from lt_fast.neural._settings import SOLVERS, STOCHASTIC
from tests.data import blobs
from tests.reference.logistic import penalised

BATCH = [solver for solver in SOLVERS if solver not in ("auto", *STOCHASTIC)]
capped = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def linear_data(n_rows=80, n_columns=6):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns)) * np.linspace(0.5, 2, n_columns)
    return X, X @ rng.normal(size=n_columns) + 3 + rng.normal(size=n_rows)


def options_for(solver):
    fast = {"learning_rate_init": 0.02, "batch_size": 20, "n_iter_no_change": 50}
    return {"solver": solver, "random_state": 0} | (fast if solver in STOCHASTIC else {})


@capped
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("solver", SOLVERS)
def test_fits_a_sine(solver, dtype):
    X = np.linspace(0, 2 * np.pi, 400, dtype=dtype)[:, None]
    y = np.sin(X[:, 0])
    model = MLPRegressor(10, "tanh", **options_for(solver)).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.995
    assert model.solver_ == ("lm" if solver == "auto" else solver)


@capped
@pytest.mark.parametrize("solver", SOLVERS)
def test_separates_digits(solver):
    X, y = load_digits(return_X_y=True)
    model = MLPClassifier(14, "tanh", alpha=0.1, **options_for(solver))
    model.set_params(max_iter=12 if solver == "lm" else 150).fit(X[::2], y[::2])
    assert model.score(X[::2], y[::2]) > 0.99
    assert model.score(X[1::2], y[1::2]) > 0.9


@capped
@pytest.mark.parametrize("solver", SOLVERS)
def test_learns_a_sum_over_time(solver):
    X = np.random.default_rng(0).normal(size=(600, 1))
    y = np.convolve(X[:, 0], [0, 1, -0.5])[:600]
    model = RecurrentRegressor(5, **options_for(solver)).set_params(max_iter=200)
    assert model.fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.95


@capped
@pytest.mark.parametrize("solver", BATCH)
def test_a_linear_net_reaches_ridge_and_logistic_regression(solver):
    options = {"solver": solver, "alpha": 2.0, "scale": False, "tol": 1e-9, "random_state": 0}
    # "gdx" accepts steps that raise the loss, so it circles the minimum.
    tolerance = 1e-3 if solver == "gdx" else 1e-4
    X, y = linear_data()
    weights = np.linspace(0.2, 3, len(y))
    ours = MLPRegressor((), **options).fit(X, y, weights)
    assert_allclose(ours.predict(X), Ridge(2.0).fit(X, y, weights).predict(X), atol=tolerance)
    X, y = blobs(80)
    ours = MLPClassifier((), **options).fit(X, y, weights)
    theirs = penalised(2, tol=1e-10).fit(X, y, weights)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=tolerance)


@pytest.mark.parametrize("solver", ["bfgs", "lbfgs", "cg-fr", "cg-pr", "cg-pb", "scg", "lm"])
def test_second_order_methods_need_few_iterations_on_a_quadratic(solver):
    X, y = linear_data()
    model = MLPRegressor((), solver=solver, scale=False, tol=1e-6, random_state=0).fit(X, y)
    assert model.n_iter_ <= 20


@capped
def test_lbfgs_descends_as_far_as_scipys():
    X, y = linear_data()
    model = MLPRegressor(6, "tanh", solver="lbfgs", scale=False, alpha=0, max_iter=1, tol=0)
    net = deepcopy(model.set_params(warm_start=True, random_state=0).fit(X, y).network_)
    ours = model.set_params(max_iter=100).fit(X, y).loss_

    def objective(vector):
        net.parameters = vector
        return net.loss_and_gradient(X, y)

    assert (
        ours
        < 1.5
        * minimize(
            objective, net.parameters, method="L-BFGS-B", jac=True, options={"maxiter": 100}
        ).fun
    )


@capped
@pytest.mark.parametrize("solver", ["lm", "bfgs"])
def test_the_absolute_loss_reaches_the_median_line(solver):
    X, y = linear_data()
    y[:5] += 100
    model = MLPRegressor((), solver=solver, loss="absolute_error", alpha=0, tol=0, random_state=0)
    best = np.abs(QuantileRegressor(alpha=0).fit(X, y).predict(X) - y).mean()
    assert np.abs(model.fit(X, y).predict(X) - y).mean() < 1.005 * best


def test_the_bayesian_penalty_of_a_linear_net_is_bayesian_ridges():
    X, y = linear_data(200, 30)
    ours = MLPRegressor((), alpha="bayesian", scale=False, tol=1e-9, random_state=0).fit(X, y)
    theirs = BayesianRidge(tol=1e-12).fit(X, y)
    assert ours.solver_ == "lm"
    assert ours.alpha_ == pytest.approx(theirs.lambda_ / theirs.alpha_, rel=0.02)
    assert 29 < ours.effective_parameters_ < 31


@capped
def test_the_bayesian_penalty_curbs_overfitting():
    rng = np.random.default_rng(0)
    X, grid = rng.uniform(-3, 3, (60, 1)), np.linspace(-2.8, 2.8, 200)[:, None]
    y = np.sin(X[:, 0]) + 0.3 * rng.normal(size=60)
    plain, bayesian = (
        MLPRegressor(20, "tanh", solver="lm", alpha=alpha, random_state=0).fit(X, y)
        for alpha in (0, "bayesian")
    )
    assert bayesian.score(grid, np.sin(grid)) > 0.95 > plain.score(grid, np.sin(grid))
    assert bayesian.effective_parameters_ < 12


def test_levenberg_marquardt_passes_float32s_precision():
    X = np.linspace(-1, 1, 100)[:, None]
    y = 2 * np.tanh(3 * X[:, 0] - 1) - np.tanh(X[:, 0] + 0.5)
    model = MLPRegressor(2, "tanh", solver="lm", alpha=0, tol=0, random_state=1).fit(X, y)
    assert np.abs(model.predict(X) - y).max() < 1e-12


@capped
def test_a_singular_system_is_a_rejected_step(monkeypatch):
    outcomes, real = [], _levenberg._cholesky
    monkeypatch.setattr(_levenberg, "FIRST_DAMPING", 1e-20)
    monkeypatch.setattr(
        _levenberg, "_cholesky", lambda *a: outcomes.append(real(*a)) or outcomes[-1]
    )
    X, y = linear_data(10, 1)
    model = MLPRegressor(30, "identity", solver="lm", alpha=0, random_state=0).fit(np.c_[X, X], y)
    assert outcomes[0] is None
    assert_allclose(model.predict(np.c_[X, X]), Ridge(0).fit(X, y).predict(X), atol=1e-5)


@capped
def test_levenberg_marquardts_memory_does_not_grow_with_the_jacobian():
    X, y = linear_data(100_000, 8)
    tracemalloc.start()
    model = MLPRegressor(30, solver="lm", max_iter=1).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(X) * model.network_.n_parameters / 3


@pytest.mark.parametrize("solver", ["lm", "bfgs"])
def test_a_huge_square_matrix_is_refused(solver):
    with pytest.raises(ValueError, match=r"16,001 parameters.*lbfgs"):
        MLPRegressor(2000, solver=solver).fit(*linear_data())


@capped
@pytest.mark.parametrize("solver", STOCHASTIC)
@pytest.mark.parametrize("schedule", ["constant", "invscaling"])
def test_mini_batches_take_scikit_learns_steps(solver, schedule):
    X, y = blobs(90)
    options = {"solver": solver, "batch_size": 20, "shuffle": False, "alpha": 0.1}
    options |= {
        "hidden_layer_sizes": (7, 4),
        "learning_rate": schedule if solver == "sgd" else "constant",
    }
    theirs = neural_network.MLPClassifier(max_iter=1, warm_start=True, **options).fit(X, y)
    ours = MLPClassifier(scale=False, max_iter=1, warm_start=True, **options).fit(X, y)
    ours.coefs_, ours.intercepts_ = theirs.coefs_, theirs.intercepts_
    ours._model.n_rows = theirs.t_ = 0
    theirs.set_params(max_iter=5).fit(X, y)
    ours.set_params(max_iter=5).fit(X, y)
    for actual, expected in zip(ours.coefs_, theirs.coefs_, strict=True):
        assert_allclose(actual, expected, atol=1e-12)


def test_the_adaptive_schedule_goes_on_at_lower_rates():
    options = {"solver": "sgd", "batch_size": 1, "learning_rate_init": 0.01, "random_state": 0}
    constant, adaptive = (
        MLPRegressor((), learning_rate=name, **options).fit(*linear_data())
        for name in ("constant", "adaptive")
    )
    assert adaptive.loss_curve_[: constant.n_iter_] == constant.loss_curve_
    assert adaptive.n_iter_ > constant.n_iter_ + 50
    assert adaptive.loss_ < 0.9 * constant.loss_


@pytest.mark.parametrize("solver", SOLVERS)
def test_validation_stops_every_solver_and_keeps_the_best_weights(solver):
    X, y = blobs(160, 12, spread=0.4)
    model = MLPClassifier(20, **options_for(solver)).set_params(n_iter_no_change="auto")
    model.fit(X[:80], y[:80], X_val=X[80:], y_val=y[80:])
    curve = model.validation_loss_curve_
    assert model.n_iter_ == len(curve) == len(model.loss_curve_)
    assert len(curve) - 1 - np.argmin(curve) == 6 if solver in BATCH else curve[-1] > min(curve)
    assert model.network_.loss(X[80:], y[80:]) == pytest.approx(min(curve))
    assert model.score(X[80:], y[80:]) == model.best_validation_score_
    assert model.loss_ == model.loss_curve_[np.argmin(curve)]


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_cap_warns_and_a_callback_or_goal_stops_without(solver):
    X, y = linear_data()
    model, seen = MLPRegressor(10, **options_for(solver)).set_params(max_iter=3), []
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        curve = model.fit(X, y).loss_curve_
    assert model.set_params(loss_goal=curve[1]).fit(X, y).n_iter_ <= 2

    def callback(estimator, n_iter):
        seen.append(estimator.predict(X))
        return n_iter == 2

    assert model.set_params(loss_goal=0, callback=callback).fit(X, y).loss_curve_ == curve[:2]
    assert_array_equal(seen[-1], model.predict(X))
    assert not np.array_equal(*seen)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("scale", [False, True])
def test_nothing_to_learn_ends_cleanly(solver, scale):
    model = MLPRegressor(3, scale=scale, **options_for(solver)).fit(
        np.zeros((30, 2)), np.full(30, 5)
    )
    assert model.predict([[0, 0]]) == pytest.approx(5, abs=0.05)
    assert model.n_iter_ >= 1


@pytest.mark.parametrize("batch_size", [1, 10])
@pytest.mark.parametrize("kind", [MLPRegressor, RecurrentRegressor])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_divergence_is_named_at_once(build, kind, batch_size, dtype):
    X, y = linear_data(2000)
    epochs = []
    model = kind(activation="relu", solver="sgd", batch_size=batch_size, learning_rate_init=1e3)
    with pytest.raises(ValueError, match=r"diverged.*learning_rate_init"):
        model.set_params(callback=lambda _, n: epochs.append(n)).fit(X.astype(dtype), y)
    assert not epochs
    assert not hasattr(model, "coefs_")


@pytest.mark.parametrize("kind", [MLPRegressor, MLPClassifier])
def test_the_evidence_ignores_the_unit_of_the_weights(kind):
    X, y = blobs()
    plain, small = (
        kind(3, "tanh", alpha="bayesian", random_state=0).fit(X, y, np.full(120, weight))
        for weight in (1, 2.0**-7)
    )
    assert small.alpha_ * 2**7 == pytest.approx(plain.alpha_, rel=1e-2)
