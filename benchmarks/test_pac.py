"""PAC learning: the regression check's cases, then the peers."""

from functools import cache, partial

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from benchmarks import numpy_pac
from benchmarks.datasets import all_rows, gaussian_classes
from lt_fast import pac

LEARNERS = {
    "conjunction": pac.ConjunctionClassifier,
    "decision list": pac.DecisionListClassifier,
    "attribute noise": pac.AttributeNoiseClassifier,
    "least disagreement": pac.LeastDisagreementClassifier,
    "parity": pac.ParityClassifier,
}


def five_literals(X):
    return X[:, 1] & ~X[:, 4] & X[:, 5] & X[:, 8] & ~X[:, 9]


def eight_rules(X):
    return np.select(list(X.T[:8]), [True, False] * 4, True)


def random_parity(X):
    return np.bitwise_xor.reduce(X[:, np.random.default_rng(0).random(X.shape[1]) < 0.5], axis=1)


@cache
def examples(learner, n_rows, n_columns):
    target = {"decision list": eight_rules, "parity": random_parity}
    clean = pac.Oracle(pac.ProductDistribution(n_columns), target.get(learner, five_literals), 0)
    noise = pac.AttributeNoise if learner == "attribute noise" else pac.ClassificationNoise
    return noise(clean, 0 if learner == "parity" else 0.2).draw(n_rows)


@pytest.mark.regression
@pytest.mark.parametrize("n_rows", [1000, 200_000])
@pytest.mark.parametrize("learner", LEARNERS)
def test_fit(benchmark, tiny, learner, n_rows):
    benchmark(LEARNERS[learner]().fit, *examples(learner, 1000 if tiny else n_rows, 100))


@pytest.mark.regression
@pytest.mark.parametrize("call", ["real columns", "2-CNF", "predict", "correct", "interval"])
def test_real_data(benchmark, tiny, call):
    X, y = gaussian_classes(300 if tiny else 10_000, 20, 2, 0.5)
    calls = {
        "real columns": partial(pac.DecisionListClassifier().fit, X, y),
        "2-CNF": partial(pac.ConjunctionClassifier(max_literals=2, max_thresholds=4).fit, X, y),
        "predict": partial(pac.DecisionListClassifier().fit(X, y).predict, X),
        "correct": partial(pac.NoiseTolerantClassifier(LogisticRegression(), 0.1).fit, X, y),
        "interval": partial(pac.clean_error, y, y[::-1], [0.1, 0.2]),
    }
    benchmark(calls[call])


@pytest.mark.regression
@pytest.mark.parametrize("call", ["draw", "trials", "reduction", "size"])
def test_experiments(benchmark, call):
    clean = pac.Oracle(pac.ProductDistribution(10), five_literals, 0)
    noisy, learner = pac.ClassificationNoise(clean, 0.2), pac.ConjunctionClassifier()
    calls = {
        "draw": partial(pac.MaliciousNoise(pac.AttributeNoise(noisy, 0.1), 0.1).draw, 100_000),
        "trials": partial(pac.run_trials, learner, noisy, 1000, 0.1, n_trials=10),
        "reduction": partial(pac.learn_by_queries, pac.conjunction_by_queries, noisy, 0.01, 0.3),
        "size": partial(pac.guaranteed_error, "noise-free", 999, learner=learner, n_features=9),
    }
    benchmark(calls[call])


@pytest.mark.parametrize("who", ["lt_fast", "NumPy, float32", "NumPy, packed"])
@pytest.mark.parametrize("learner", LEARNERS)
def test_fit_against_numpy(timed, tiny, monkeypatch, learner, who):
    X, y = examples(learner, *((2000, 16) if tiny else (1_000_000, 256)))
    expected = LEARNERS[learner]().fit(X, y).predict(X)
    if who != "lt_fast":
        numpy_pac.install(monkeypatch, numpy_pac.Floats if "float" in who else numpy_pac.Packed)
    model = timed(f"fit: {learner}", partial(LEARNERS[learner]().fit, X, y), rounds=5)
    monkeypatch.undo()
    assert np.array_equal(model.predict(X), expected)


@pytest.mark.parametrize("who", ["lt_fast", "product", "product, already float32"])
def test_least_disagreement_against_a_product(timed, tiny, who):
    X, y = examples("least disagreement", *((2000, 16) if tiny else (1_000_000, 256)))
    rows = X.astype(np.float32) if "already" in who else X

    def best():
        if who == "lt_fast":
            return pac.LeastDisagreementClassifier().fit(X, y).best_index_
        return np.argmin((1 - 2 * y.astype(np.float32)) @ rows.astype(np.float32, copy=False))

    assert timed("least disagreement", best, rounds=7) == (y[:, None] != X).sum(axis=0).argmin()


def test_five_literals_among_a_thousand(timed, tiny):
    clean = pac.Oracle(pac.ProductDistribution(10 if tiny else 1000), five_literals, 0)
    X, y = pac.ClassificationNoise(clean, 0.4).draw(1_000_000)
    model = timed("five literals", partial(pac.ConjunctionClassifier().fit, X, y), rounds=3)
    assert model.describe().startswith("if x1 and not x4 and x5 and x8 and not x9: True")


def noisy_splits(name, rates, tiny):
    if tiny or name == "breast cancer":
        X, y = load_breast_cancer(return_X_y=True)
    else:
        X, y = all_rows(name)
        y = (y < 5 if name == "letter" else y).astype(int)
    for seed in range(1 if tiny else 10):
        X_fit, X_test, y_fit, y_test = train_test_split(
            X, y, test_size=0.3, stratify=y, random_state=seed
        )
        flips = np.random.default_rng(seed).random(len(y_fit)) < np.take(rates, y_fit)
        yield X_fit, y_fit, y_fit ^ flips, X_test, y_test


@pytest.mark.parametrize("who", ["rates given", "rates estimated", "cleanlab"])
@pytest.mark.parametrize(
    ("name", "rates"),
    [
        *((name, r) for name in ("spambase", "breast cancer") for r in ((0.1, 0.4), (0.4, 0.1))),
        *((name, (0, 0)) for name in ("spambase", "breast cancer", "letter")),
    ],
    ids=str,
)
def test_correction(timed, note, tiny, name, rates, who):
    """Mean accuracy on clean test rows. The time is that of ten fits."""
    plain, splits = partial(LogisticRegression, max_iter=1000), []
    for X, y, noisy, X_test, y_test in noisy_splits(name, rates, tiny):
        scale = StandardScaler().fit(X).transform
        splits.append((scale(X), y, noisy, scale(X_test), y_test))

    def corrected():
        if who == "cleanlab":
            cleaner = pytest.importorskip("cleanlab.classification").CleanLearning
            return cleaner(plain(), seed=0, find_label_issues_kwargs={"n_jobs": 1})
        given = rates if who == "rates given" else None
        return pac.NoiseTolerantClassifier(plain(), given, random_state=0)

    def accuracy(make, column):
        return np.mean([make().fit(split[0], split[column]).score(*split[3:]) for split in splits])

    corrected()
    best, worst = accuracy(plain, 1), accuracy(plain, 2)
    reached = timed(f"correction: {name} {rates}", partial(accuracy, corrected, 2), rounds=1)
    note(clean=best, uncorrected=worst, corrected=reached)
    if any(rates):
        note(won_back=(reached - worst) / (best - worst))


@pytest.mark.parametrize("coding", ["codes", "one-hot"])
def test_mushroom(timed, note, tiny, coding):
    def encode(X, seen):
        if coding == "codes":
            return X
        return np.hstack([X[:, [j]] == np.unique(seen[:, j])[:30] for j in range(X.shape[1])])

    splits = [
        (encode(X, X), noisy, encode(X_test, X), y_test)
        for X, _, noisy, X_test, y_test in noisy_splits("mushroom", (0.2, 0.2), tiny)
    ]

    def accuracy():
        return np.mean([pac.DecisionListClassifier().fit(*s[:2]).score(*s[2:]) for s in splits])

    note(accuracy=timed("mushroom, ten fits", accuracy, rounds=1))
