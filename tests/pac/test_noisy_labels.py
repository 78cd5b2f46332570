"""Correcting a classifier for flipped labels, and its clean error."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize
from sklearn.datasets import load_breast_cancer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from lt_fast.pac import DecisionListClassifier, NoiseTolerantClassifier, clean_error
from lt_fast.pac._rates import estimate_rates
from tests.reference.logistic import penalised
from tests.reference.pac import forward_loss

RATES = (0.1, 0.4)


def flipped(y, rates=RATES, seed=1):
    return y ^ (np.random.default_rng(seed).random(len(y)) < np.take(rates, y))


def halves(n_rows=4000):
    X = np.random.default_rng(0).normal(size=(n_rows, 3))
    return X, (X[:, 0] + X[:, 1] > 0) * 1


class Unknown(LogisticRegression):
    """Gets no head start."""


@pytest.mark.parametrize(
    ("model", "C"),
    [
        (penalised(1 / 0.3), 0.3),
        (penalised(1 / 0.3, Unknown), 0.3),
        pytest.param(
            LogisticRegression(C=0.3), 0.3, marks=pytest.mark.filterwarnings("ignore:'C'")
        ),
        (LogisticRegression(fit_intercept=False), 1),
    ],
)
@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
def test_the_forward_loss_is_minimised(model, C, holder):
    X, y = halves(500)
    X, noisy, model = X + 0.5, flipped(y), model.set_params(tol=1e-9)
    fitted = NoiseTolerantClassifier(model, RATES, method="forward", tol=1e-6).fit(holder(X), noisy)
    best = minimize(
        lambda w: forward_loss(w[:3], w[3] * model.fit_intercept, X, noisy, RATES, C), [0] * 4
    )
    assert_allclose(
        np.append(fitted.estimator_.coef_, fitted.estimator_.intercept_), best.x, 2e-3, 1e-4
    )


@pytest.mark.parametrize("rates", [RATES, RATES[::-1]])
@pytest.mark.parametrize("is_given", [True, False])
def test_most_of_the_lost_accuracy_is_won_back(rates, is_given):
    plain, scores = make_pipeline(StandardScaler(), LogisticRegression()), np.zeros(3)
    corrected = NoiseTolerantClassifier(plain, rates if is_given else None, random_state=0)
    for seed in range(10):
        data = load_breast_cancer(return_X_y=True)
        X, X_test, y, y_test = train_test_split(*data, test_size=0.3, random_state=seed)
        fits = (plain, y), (plain, flipped(y, rates, seed)), (corrected, flipped(y, rates, seed))
        scores += [model.fit(X, labels).score(X_test, y_test) for model, labels in fits]
    assert scores[2] - scores[1] >= 0.8 * (scores[0] - scores[1])


@pytest.mark.parametrize("scale", [1, 1e-9])
def test_a_weak_models_errors_are_not_taken_for_noise(scale):
    X, _ = halves()
    y, X = (X[:, 0] > 0.5) & (np.abs(X[:, 1]) > 0.7), X * scale
    plain = make_pipeline(StandardScaler(), LogisticRegression())
    held_out = cross_val_predict(plain, X, y, method="predict_proba")[:, 1]
    assert estimate_rates([held_out], y)[1] > 0.4
    assert NoiseTolerantClassifier(plain, random_state=0).fit(X, y).noise_rates_.max() < 0.08
    assert NoiseTolerantClassifier(GaussianNB(), random_state=0).fit(X, y).noise_rates_.max() < 0.08


def test_the_threshold_serves_flexible_models_and_sorted_labels():
    X, y = halves(20_000)
    order = np.argsort(noisy := flipped(y))
    tree = DecisionTreeClassifier(min_samples_leaf=300)
    folds = KFold(3, shuffle=True, random_state=0)
    model = NoiseTolerantClassifier(tree, cv=folds, random_state=0).fit(X[order], noisy[order])
    assert model.method_ == "threshold"
    assert_allclose(model.noise_rates_, RATES, atol=0.02)
    cut = (1 + model.noise_rates_[0] - model.noise_rates_[1]) / 2
    assert_array_equal(model.predict(X), model.estimator_.predict_proba(X)[:, 1] > cut)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_text_through_a_pipeline():
    y = np.arange(1000) % 2
    texts = [f"{'good' if label else 'bad'} word{i % 7}" for i, label in enumerate(y)]
    pipeline = make_pipeline(CountVectorizer(), make_pipeline(LogisticRegression()))
    model = NoiseTolerantClassifier(pipeline, random_state=0).fit(texts, flipped(y))
    assert (model.method_, model.score(texts, y)) == ("forward", 1)
    assert_allclose(model.noise_rates_, RATES, atol=0.05)
    assert not hasattr(pipeline[0], "vocabulary_")


def test_warnings_and_refusals():
    X, y = halves(300)
    with pytest.warns(UserWarning, match="too little"):
        model = NoiseTolerantClassifier(GaussianNB(), random_state=0).fit(X[:, 2:], y)
    assert not model.noise_rates_.any()
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        NoiseTolerantClassifier(GaussianNB(), RATES, method="forward", max_iter=1).fit(X, y)
    with pytest.raises(ValueError, match="needs sample_weight"):
        NoiseTolerantClassifier(KNeighborsClassifier(), method="forward").fit(X, y)
    with pytest.raises(ValueError, match="sum below 1"):
        NoiseTolerantClassifier(GaussianNB(), [0.6, 0.4]).fit(X, y)


@pytest.mark.skipif("LT_FAST_DATA" not in os.environ, reason="needs mushroom.npz and letter.npz")
def test_real_data():
    with np.load(f"{os.environ['LT_FAST_DATA']}/mushroom.npz") as file:
        X, y = file["X"], file["y"]
    splits = [train_test_split(X, y, test_size=0.3, random_state=seed) for seed in range(10)]
    scores = [
        DecisionListClassifier().fit(X, flipped(y, (0.2, 0.2))).score(X_test, y_test)
        for X, X_test, y, y_test in splits
    ]
    assert np.mean(scores) >= 0.995
    with np.load(f"{os.environ['LT_FAST_DATA']}/letter.npz") as file:
        fit, test = ((file[f"X_{part}"], file[f"y_{part}"] < 5) for part in ("train", "test"))
    plain = make_pipeline(StandardScaler(), LogisticRegression())
    corrected = NoiseTolerantClassifier(plain, random_state=0)
    assert corrected.fit(*fit).score(*test) > plain.fit(*fit).score(*test) - 0.01


@pytest.mark.parametrize(
    ("rates", "given", "margin"),
    [((0.3, 0.3), 0.3, 0), (RATES, RATES, 0), ((0, 0.7), (0, 0.7), 0), (RATES, (0.15, 0.35), 0.05)],
)
def test_the_interval_covers_the_clean_error(rates, given, margin):
    rng, results = np.random.default_rng(0), []
    for seed in range(300):
        y = (rng.random(2000) < 0.3) * 1
        said = y ^ (rng.random(2000) < np.where(y, 0.3, 0.1))
        found = clean_error(flipped(y, rates, seed + 1), said, given, 0.2, rate_margin=margin)
        results.append((found.lower, found.value, found.upper))
    lower, value, upper = np.transpose(results)
    assert max(np.mean(lower > 0.16), np.mean(upper < 0.16)) <= 0.13
    assert np.mean(upper - lower) < 0.09 / (1 - sum(rates)) + 3 * margin
    assert margin or value.mean() == pytest.approx(0.16, abs=0.005)


def test_the_interval_takes_any_labels_and_names_bad_ones():
    y, said = flipped(np.arange(99) % 2), np.arange(99) % 2
    names = np.array(["no", "yes"])
    assert clean_error(names[y].astype(object), list(names[said]), RATES) == clean_error(
        y, said, RATES
    )
    faults = {
        "equal lengths": (y, said[1:]),
        "both hold text": (names[y], said),
        "Only binary": (y, said + 1),
        "ambiguous": (y * 0, said * 0),
        "NaN": (y * np.nan, said),
    }
    for message, labels in faults.items():
        with pytest.raises((ValueError, TypeError), match=message):
            clean_error(*labels, RATES)
    with pytest.warns(UserWarning, match="too high"):
        assert clean_error([0] * 850 + [1] * 150, [0] * 1000, 0.2).upper == 1


def test_neither_copies_nor_a_supervised_step_hide_the_noise():
    X, y = halves(2000)
    model = NoiseTolerantClassifier(LogisticRegression(), random_state=0)
    once = model.fit(X, flipped(y)).noise_rates_
    assert_array_equal(model.fit(X.repeat(4, axis=0), flipped(y).repeat(4)).noise_rates_, once)
    wide = np.column_stack([X + 2 * y[:, None], np.random.default_rng(2).normal(size=(2000, 300))])
    model.set_params(estimator=make_pipeline(LinearDiscriminantAnalysis(), LogisticRegression()))
    assert_allclose(model.fit(wide, flipped(y)).noise_rates_, RATES, atol=0.05)


@pytest.mark.parametrize(("slope", "shift"), [(1.5, 3), (1, 1.5)])
def test_clean_classes_that_overlap_smoothly_are_left_alone(slope, shift):
    X, _ = halves(20_000)
    y = np.random.default_rng(1).logistic(size=len(X)) < slope * X[:, 0] - shift
    model = NoiseTolerantClassifier(LogisticRegression(), random_state=0).fit(X, y)
    assert model.score(X, y) > LogisticRegression().fit(X, y).score(X, y) - 0.01


def test_class_weights_do_not_derail_the_refits():
    X, _ = halves()
    y, balanced = (X[:, 0] > 1.3) * 1, LogisticRegression(class_weight="balanced")
    corrected = NoiseTolerantClassifier(balanced, RATES).fit(X, flipped(y))
    assert corrected.score(X, y) > balanced.fit(X, flipped(y)).score(X, y) + 0.2
