"""LMNN's parameters and attributes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from lt_fast.lmnn import LMNN
from tests.data import blobs
from tests.reference import lmnn as reference

X, y = blobs(150, 6, 4)
OPTIMUM = pytest.approx(LMNN(tol=1e-5).fit(X, y).objective_, rel=1e-3)


def test_attributes_agree_with_each_other():
    model = LMNN().fit(X, y)
    L, Z = model.components_, model.transform(X)
    assert_array_equal(Z, X @ L.T)
    assert_allclose(model.get_mahalanobis_matrix(), L.T @ L)
    assert_allclose(np.cov(Z.T), np.diag(np.sort(Z.var(axis=0, ddof=1))[::-1]), atol=1e-12)
    assert_array_equal(model.target_neighbors_, reference.targets(X, y, 3))
    assert model.alpha_ == 3
    gaps = reference.target_differences(X, model.target_neighbors_) / model.penalty_scale_
    assert (gaps**2).sum(axis=1).mean() == pytest.approx(1)

    history = model.history_
    last = history["n_iter"][-1], history["objective"][-1], history["duality_gap"][-1]
    assert last == (model.n_iter_, model.objective_, model.duality_gap_)
    assert_allclose(history["duality_gap"], 1 - history["lower_bound"] / history["objective"])
    assert (history["duality_gap"][:-1] > model.tol).all()


@pytest.mark.parametrize(
    "init",
    ["identity", "pca", "lda", "random", np.eye(6), 1e30 * np.eye(6), 1e-30 * np.eye(6)],
    ids=lambda init: init if isinstance(init, str) else f"{init[0, 0]:g}",
)
def test_every_start_reaches_the_optimum(init):
    assert LMNN(init=init, tol=1e-4, random_state=0).fit(X, y).objective_ == OPTIMUM


def test_a_start_of_rank_one_escapes_its_saddle():
    assert LMNN(init=np.diag([1.0, 0, 0, 0, 0, 0]), tol=1e-4).fit(X, y).objective_ == OPTIMUM


def test_named_starts_are_what_they_say():
    def start(init):
        with pytest.warns(ConvergenceWarning):
            row = LMNN(n_components=1, init=init, max_iter=0).fit(X, y).components_[0]
        return row / np.linalg.norm(row)

    assert abs(start("identity")[0]) == pytest.approx(1)
    assert abs(start("pca") @ np.linalg.eigh(np.cov(X.T))[1][:, -1]) == pytest.approx(1)
    assert abs(start(np.array([[0, 0, 3, 4, 0, 0]]))) == pytest.approx([0, 0, 0.6, 0.8, 0, 0])


@pytest.mark.parametrize("init", ["auto", "identity", "pca", "lda", "random"])
def test_fewer_components_stop_on_progress(init):
    model = LMNN(n_components=2, init=init, random_state=0).fit(X, y)
    assert model.transform(X).shape == (150, 2)
    assert model.objective_ == pytest.approx(reference.fitted_objective(model, X, y))
    settled = LMNN(init=model.components_, tol=1e-5).fit(X, y)
    assert settled.components_.shape == (2, 6)
    assert settled.objective_ > 0.99 * model.objective_


def test_one_short_round_does_not_pass_for_no_progress():
    X, y = (part[:800] for part in load_digits(return_X_y=True))
    default, tight = (LMNN(n_components=2, tol=tol).fit(X, y).objective_ for tol in (1e-2, 1e-4))
    assert default < 1.01 * tight


def test_components_beyond_the_rank_are_zero():
    wide = blobs(10, 30)
    assert LMNN().fit(*wide).components_.shape == (10, 30)
    model = LMNN(n_components=30).fit(*wide)
    assert model.components_.shape == (30, 30)
    assert not model.components_[9:].any()


def test_dropping_rows_does_not_cost_the_optimum():
    X, y = blobs(400, 60, spread=3)
    model = LMNN(tol=1e-3).fit(X, y)
    assert model.components_.any(axis=1).sum() < 60
    assert model.duality_gap_ <= 1e-3
    assert model.objective_ == pytest.approx(reference.fitted_objective(model, X, y))


def test_a_warm_start_resumes():
    digits = load_digits(return_X_y=True)
    model = LMNN(warm_start=True).fit(*digits)
    steps, objective = model.n_iter_, model.objective_
    assert model.fit(*digits).history_["objective"][0] == pytest.approx(objective)
    assert model.n_iter_ < steps / 2
    with pytest.raises(ValueError, match="64 features"):
        model.fit(X, y)


def test_a_warm_start_can_change_the_number_of_components():
    model = LMNN(n_components=1, warm_start=True, tol=1e-4).fit(X, y)
    assert model.set_params(n_components=None).fit(X, y).objective_ == OPTIMUM
    assert model.set_params(n_components=2).fit(X, y).components_.shape == (2, 6)


def test_the_callback_sees_each_step_and_can_stop():
    seen = []

    def callback(components, n_iter):
        seen.append((n_iter, components))
        return n_iter == 3

    model = LMNN(callback=callback).fit(X, y)
    assert [n_iter for n_iter, _ in seen] == [1, 2, 3] == list(range(1, model.n_iter_ + 1))
    assert_allclose(seen[-1][1], model.components_, atol=1e-9)
    assert model.objective_ == pytest.approx(reference.fitted_objective(model, X, y))


def test_progress_is_shown_only_when_asked(capsys):
    LMNN().fit(X, y)
    assert capsys.readouterr() == ("", "")
    LMNN(verbose=1).fit(X, y)
    assert "gap=" in capsys.readouterr().err


def test_a_tolerance_out_of_reach_ends_with_advice():
    with pytest.warns(ConvergenceWarning, match="Raise"):
        model = LMNN(tol=0).fit(X[:40], y[:40])
    assert model.duality_gap_ < 1e-6


def test_given_targets_are_used_as_they_are():
    targets = reference.targets(X[:, :2], y, 5)
    targets[::3, 1] = -1
    pipeline = make_pipeline(LMNN(), KNeighborsClassifier())
    model = pipeline.fit(X, y, lmnn__target_neighbors=targets.tolist())[0]
    assert_array_equal(model.target_neighbors_, targets)
    assert model.objective_ == pytest.approx(reference.fitted_objective(model, X, y))


@pytest.mark.parametrize("alpha", ["auto", 0])
def test_given_targets_may_be_copies(alpha):
    twice, targets = (np.vstack([X, X]), np.tile(y, 2)), np.roll(np.arange(300), 150)[:, None]
    model = LMNN(alpha=alpha).fit(*twice, targets)
    assert model.objective_ == pytest.approx(reference.fitted_objective(model, *twice), abs=1e-6)


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ([[1], [0], [3]], "has 3 rows"),
        ([[1], [0], [3], [4]], "below 4"),
        ([[1], [0], [3], [-2]], "below 4"),
        ([[1], [1], [3], [2]], r"\[1\] names the row itself"),
        ([[1], [0], [0], [2]], r"\[2\] names a row of another class"),
        ([[1, 1], [0, -1], [3, -1], [2, -1]], "one row twice"),
        ([[1.0], [0], [3], [2]], "integer"),
        ([[-1]] * 4, "no target at all"),
    ],
)
def test_bad_targets_are_named(targets, message):
    with pytest.raises((ValueError, TypeError), match=f"target_neighbors.*{message}"):
        LMNN().fit(X[:4], [0, 0, 1, 1], targets)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 7}, "n_components=7"),
        ({"n_neighbors": 2.5}, "n_neighbors must be an integer"),
        ({"push_weight": 0}, "push_weight must be finite and above 0"),
        ({"init": np.eye(5)}, "init must have the shape"),
        ({"init": np.eye(6), "n_components": 2}, "init must have the shape"),
        ({"init": np.zeros((6, 6))}, "init maps all rows"),
        ({"init": np.full((6, 6), np.nan)}, "init contains NaN"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        LMNN(**options).fit(X, y)
