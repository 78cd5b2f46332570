"""The selectors, against refitting."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection as splitters
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_wine
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

from lt_fast.features import BackwardSelector, ForwardSelector, _forward, plot_selection
from tests.reference import features as reference

both = pytest.mark.parametrize("kind", [ForwardSelector, BackwardSelector])
MSE = "neg_mean_squared_error"


def task(n_rows=80, n_columns=8, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 1))
    return X, X[:, 1:4] @ [3, -2, 1] + rng.normal(size=n_rows)


def assert_matches_refitting(kind, X, y, count, cv, holder=np.asarray, tolerance=1e-9, **options):
    splits = [(slice(None),) * 2] if cv == "train" else list(splitters.check_cv(cv).split(X, y))
    model = kind(count, cv=cv, **options).fit(holder(X), y)
    is_backward = kind is BackwardSelector
    n_steps = X.shape[1] - count if is_backward else count
    order, scores = reference.select(X, y, n_steps, splits, backward=is_backward, **options)
    assert_array_equal(model.order_, order)
    assert_allclose(model.scores_, scores, tolerance, tolerance)
    kept = X[:, model.support_]
    coefficients, intercept = reference.ridge(kept, y, options.get("alpha", 0))
    assert_allclose(
        X @ model.coef_.T + model.intercept_, kept @ coefficients + intercept, 0, 1e3 * tolerance
    )


def resampled(n_rows):
    rng = np.random.default_rng(0)
    return [(rng.integers(n_rows, size=n_rows), rng.integers(n_rows, size=9)) for _ in range(2)]


SPLITTERS = [
    3,
    "train",
    splitters.ShuffleSplit(2, test_size=0.3, random_state=0),
    splitters.TimeSeriesSplit(2),
    resampled(40),
]


@both
@settings(max_examples=12)
@given(
    st.integers(0, 2**32),
    st.sampled_from([40, 200]),
    st.sampled_from(SPLITTERS),
    st.sampled_from([0, 5.0]),
    st.sampled_from(["r2", MSE]),
    st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array]),
    st.booleans(),
)
def test_any_splitter(build, kind, seed, n_rows, cv, alpha, scoring, holder, has_two_targets):
    X, y = task(n_rows, 5, seed)
    y = np.column_stack([y, 9 * np.sin(X[:, 0])]) if has_two_targets else y
    assert_matches_refitting(kind, X, y, 2, cv, holder, alpha=alpha, scoring=scoring)


@both
def test_leave_one_out(kind):
    assert_matches_refitting(kind, *task(15, 5), 3, splitters.LeaveOneOut(), scoring=MSE)
    with pytest.raises(ValueError, match="R2 is undefined"):
        kind(2, cv=splitters.LeaveOneOut()).fit(*task(15, 5))


@both
@pytest.mark.parametrize("n_rows", [30, 400])
@pytest.mark.parametrize("gap", [1e-3, 1e-6, 1e-8])
def test_nearly_collinear_columns(kind, n_rows, gap):
    """The target needs the small difference of two columns."""
    X, y = task(n_rows, 7)
    X[:, 5], y = X[:, 1] + gap * X[:, 6], y + 4 * X[:, 6]
    assert_matches_refitting(kind, X[:, :6], y, 4, 3, tolerance=1e-9 + 1e-13 / gap)


@pytest.mark.parametrize("cv", [4, "train", splitters.TimeSeriesSplit(3)], ids=str)
@pytest.mark.parametrize("alpha", [0, 30])
@pytest.mark.parametrize("gap", [1, 2e-3])
def test_gram_matrices_alone_suffice_until_they_are_nearly_singular(monkeypatch, cv, alpha, gap):
    X, y = task(400)
    X[:, 2] = X[:, 1] + gap * X[:, 2]
    monkeypatch.setattr(_forward, "Forward", None)
    Y = np.column_stack([y, X[:, 5] ** 2])
    assert_matches_refitting(ForwardSelector, X, Y, 8, cv, tolerance=1e-8, alpha=alpha)


@both
@pytest.mark.parametrize("seed", [20, 61])
def test_a_chain_of_nearly_dependent_columns(kind, seed):
    rng = np.random.default_rng(seed)
    X = (parts := rng.normal(size=(400, 6))).copy()
    X[:, 1:3] = parts[:, :2] + 5e-4 * parts[:, 1:3]
    y = parts @ [3, 3, 1, 1, 0.5, 0.5] + 0.01 * rng.normal(size=400)
    assert_matches_refitting(kind, X, y, 6 if kind is ForwardSelector else 2, 5, tolerance=1e-7)


@both
def test_powers_of_one_variable(kind):
    x = np.random.default_rng(0).random(300)
    X, y = x[:, None] ** np.arange(1, 11), np.sin(20 * x)
    assert_matches_refitting(kind, X, y, 7, 3, tolerance=1e-6)


@both
def test_a_column_that_is_constant_in_one_training_set(kind):
    X, y = task(90, 6)
    X[:, 0], y[:3] = np.arange(90) < 3, y[:3] + 9
    X[:, 5] = np.isin(np.arange(90), [40, 41, 70])
    assert_matches_refitting(kind, X, y, 5 if kind is ForwardSelector else 2, 3, tolerance=1e-6)


def test_wide_data(build):
    X, y = task(12, 40)
    assert_matches_refitting(ForwardSelector, X, y, 4, 2)
    assert_matches_refitting(BackwardSelector, X[:, :24], y, 2, 2, alpha=2.0)
    with pytest.warns(UserWarning, match="starts from 60"):
        assert BackwardSelector(5).fit(*task(150, 400)).support_[1:4].all()


def test_long_backward_paths_are_rebuilt_without_a_change():
    X, y = task(50, 90)
    model, splits = BackwardSelector(1, alpha=1e-3).fit(X, y), list(splitters.KFold().split(X))
    for n_dropped in 30, 50, 52, 70, 89:
        kept = np.setdiff1d(np.arange(90), model.order_[:n_dropped])
        expected = reference.score(X, y, kept, splits, 1e-3, "r2")
        assert model.scores_[n_dropped] == pytest.approx(expected, abs=1e-8)


def test_a_huge_sparse_table_is_never_dense():
    rng = np.random.default_rng(0)
    places = rng.integers([[3000], [500_000]], size=(2, 50_000))
    X = sparse.hstack(
        [sparse.coo_array((rng.random(50_000), places), (3000, 500_000)), task(3000)[0]]
    )
    for options, y in ({}, task(3000)[1]), ({"loss": "logistic"}, task(3000)[1] > 0):
        assert set(ForwardSelector(3, cv=2, **options).fit(X, y).order_) == {
            500_001,
            500_002,
            500_003,
        }


@both
@pytest.mark.parametrize("alpha", [0, 0.1])
def test_scikit_learn_chooses_the_same(kind, alpha):
    X, y = load_diabetes(return_X_y=True)
    direction = "forward" if kind is ForwardSelector else "backward"
    model = Ridge(alpha) if alpha else LinearRegression()
    theirs = SequentialFeatureSelector(model, direction=direction, cv=3).fit(X, y)
    assert_array_equal(kind(cv=3, alpha=alpha).fit(X, y).support_, theirs.support_)


@both
def test_choosing_the_number(kind):
    X, y = task(300, 60)
    tol = 0.002 if kind is ForwardSelector else -0.002
    for model in (
        kind("bic"),
        kind("bic", cv="train", scoring=MSE),
        kind(tol=tol),
        kind(tol=tol, cv="train"),
        kind(0.05),
    ):
        assert model.fit(X, y).get_support(indices=True).tolist() == [1, 2, 3]
    best = kind("best").fit(X, y)
    assert best.n_features_to_select_ == best.sizes_[best.scores_.argmax()] == best.support_.sum()
    assert np.count_nonzero(best.coef_) == best.n_features_to_select_


def test_a_path_longer_than_expected_grows_its_arrays():
    X, _ = task(400, 70)
    y = X @ np.linspace(1, 2, 70) + np.random.default_rng(1).normal(size=400)
    grown, planned = (
        ForwardSelector("best", alpha=1).fit(X, y),
        ForwardSelector(70, alpha=1).fit(X, y),
    )
    assert_allclose(grown.scores_, planned.scores_)


def test_every_feature_needed_stays():
    X, _ = task()
    assert BackwardSelector(tol=0).fit(X, X.sum(axis=1) + np.sin(np.arange(80)) / 9).support_.all()


SELECTORS = [ForwardSelector(3), BackwardSelector(3), ForwardSelector(3, loss="logistic")]


@pytest.mark.parametrize("model", SELECTORS, ids=repr)
def test_one_columns_units_change_nothing(model):
    X, y = task()
    order = model.fit(X, y > 0).order_
    assert_array_equal(model.fit(X * [1, 1, 1e-80, 1, 1, 100, 1, 1e200], y > 0).order_, order)


@pytest.mark.parametrize("model", SELECTORS, ids=repr)
def test_a_budget_above_the_rank_stops_early(model):
    X, y = task()
    X = np.column_stack([np.full(80, 0.1), X[:, 1:3], 3 * X[:, 1], X[:, 1] - X[:, 2] + 7])
    with pytest.warns(UserWarning, match=r"Stopped at 2 features.*short of 3"):
        assert not model.fit(X, y > 0).support_[0]


@both
@pytest.mark.parametrize("size", [3, "best"])
def test_a_constant_target_stops_at_once(kind, size):
    with pytest.warns(UserWarning, match=r"Stopped at 0"):
        model = kind(size).fit(task()[0], np.full(80, 0.1))
    assert model.intercept_ == pytest.approx(0.1)
    assert not model.coef_.any()


def test_an_exact_fit_ends_the_path():
    X, _ = task()
    with pytest.warns(UserWarning, match=r"Stopped at 2 features.*short of 4"):
        assert_allclose(ForwardSelector().fit(X, 2 * X[:, 0] + X[:, 5]).coef_[[0, 5]], [2, 1])


def test_backward_search_keeps_the_dummy_that_matters():
    codes = np.arange(200) % 5
    y = (codes == 4) + np.random.default_rng(0).normal(0, 0.1, 200)
    assert BackwardSelector(1).fit(np.eye(5)[codes], y).support_[4]


@both
def test_groups_and_one_shot_iterators(kind):
    (X, y), groups = task(), np.arange(80) % 7
    expected = kind(3, cv=splitters.GroupKFold(3)).fit(X, y, groups).scores_
    model = kind(3, cv=splitters.GroupKFold(3).split(X, y, groups))
    assert_array_equal(model.fit(X, y).scores_, expected)
    with pytest.raises(ValueError, match="used it up"):
        model.fit(X, y)


@both
def test_too_much_memory_is_refused(kind):
    X = sparse.eye_array(40_000, format="csr")
    with pytest.raises(ValueError, match="GiB"):
        kind(alpha=1).fit(X, np.arange(40_000.0))


@pytest.mark.parametrize("rule", ["newton", "gradient", "coordinate"])
@pytest.mark.parametrize("alpha", [0, 3.0])
@pytest.mark.parametrize("holder", [np.asarray, sparse.csc_array])
def test_the_logistic_rules(rule, alpha, holder):
    X, y = load_breast_cancer(return_X_y=True)
    options = {"loss": "logistic", "rule": rule, "alpha": alpha, "scoring": "neg_log_loss"}
    model = ForwardSelector(5, **options).fit(holder(X), y)
    order, fitted = reference.select_logistic(X, y, 5, alpha, rule)
    assert_array_equal(model.order_, order)
    assert_allclose(
        X @ model.coef_ + model.intercept_, fitted.decision_function(X[:, order]), 0, 1e-5
    )
    expected = splitters.cross_val_score(fitted, X[:, order], y, scoring="neg_log_loss")
    assert_allclose(model.fold_scores_[-1], expected, 1e-5)


def test_classes_by_name_and_classes_that_separate():
    X, y = load_wine(return_X_y=True)
    names = np.array(["a", "b", "c"])[y]
    for model in ForwardSelector(4), ForwardSelector("bic", loss="logistic", alpha=0.1):
        assert model.fit(X, names).coef_.shape == (3, 13)
        kept = model.transform(X) / model.transform(X).std(axis=0)
        assert LogisticRegression(max_iter=999).fit(kept, y).score(kept, y) > 0.94
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = ForwardSelector(12, loss="logistic").fit(X, y == 0)
    assert ["Stopped" in str(warning.message) for warning in caught] == [True]
    assert_array_equal(X @ model.coef_ + model.intercept_ > 0, y == 0)


@both
def test_the_plot_and_the_progress_bar(kind, capsys):
    X, y = task()
    model = kind(3, verbose=True).fit(pd.DataFrame(X, columns=list("abcdefgh")), y)
    assert "features" in capsys.readouterr().err
    ax = plot_selection(model, ax=Figure().subplots())
    assert_array_equal(ax.lines[0].get_data(), [model.sizes_, model.scores_])
    assert [text.get_text()[-1] for text in ax.texts] == ["abcdefgh"[j] for j in model.order_]


def test_classes_that_nearly_separate_keep_the_path_sound():
    X, y = load_digits(return_X_y=True)
    model = ForwardSelector(20, loss="logistic", cv="train", scoring="neg_log_loss").fit(X, y)
    assert model.scores_[-1] > -0.2
    assert np.abs(model.coef_).max() < 1e4


@pytest.mark.parametrize("model", SELECTORS, ids=repr)
def test_float32_rounding_is_not_independence(model):
    X, y = task()
    X = np.column_stack([X[:, 1:3], 2.54 * X[:, 1], X[:, 1] + X[:, 2]]).astype(np.float32)
    with pytest.warns(UserWarning, match="Stopped at 2"):
        assert np.abs(model.fit(X, y > 0).coef_).max() < 100


@pytest.mark.parametrize("model", SELECTORS, ids=repr)
def test_sparse_columns_far_from_zero(model):
    X, y = task()
    order = model.fit(X, y > 0).order_
    assert_array_equal(model.fit(sparse.csr_array(X + 1e8), y > 0).order_, order)


def test_a_constant_second_target_scores_as_in_scikit_learn():
    X, y = task()
    assert_matches_refitting(ForwardSelector, X, np.column_stack([y, np.ones(80)]), 3, 3)


def test_ambiguous_targets_and_folds_are_named():
    X, y = task()
    with pytest.raises(ValueError, match="numbers as text"):
        ForwardSelector().fit(X, y.round().astype(str))
    for cv in (np.arange(40), np.arange(40, 80)), np.arange(80) % 5, [([99], [0])], splitters.KFold:
        with pytest.raises((ValueError, TypeError), match="cv must"):
            ForwardSelector(cv=cv).fit(X, y)
