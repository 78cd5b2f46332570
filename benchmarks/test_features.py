"""Feature selection and generation: the regression check's cases, then the peers."""

from functools import cache, partial

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, make_classification
from sklearn.decomposition import MiniBatchDictionaryLearning
from sklearn.ensemble import AdaBoostClassifier
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression, orthogonal_mp
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from benchmarks.baselines import forward_selection
from benchmarks.datasets import all_rows, gaussian_classes
from lt_fast import features
from lt_fast.features import orthogonal_matching_pursuit as pursue

threads = pytest.mark.parametrize("n_threads", [1, 2])


def regression_task(n_rows, n_columns, n_true):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    return X, X[:, :n_true] @ rng.normal(size=n_true) + rng.normal(size=n_rows)


def pursuit_task(name, tiny):
    n_rows, n_columns, n_signals, budget = {
        "signals": (64, 256, 10_000, 10),
        "one target": (5000, 2000, 1, 100),
    }[name]
    if tiny:
        n_rows, n_columns, n_signals, budget = 30, 40, 2, 3
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    Y = X[:, :budget] @ rng.normal(size=(budget, 1)) + rng.normal(size=(n_rows, n_signals))
    return np.asfortranarray(X / np.linalg.norm(X, axis=0)), np.asfortranarray(Y), budget


@pytest.mark.regression
@pytest.mark.parametrize("kind", ["forward", "wide", "sparse", "logistic", "backward"])
def test_select(benchmark, tiny, kind):
    X, y = regression_task(
        *((60, 20) if tiny else (200, 5000) if kind == "wide" else (2000, 100)), 9
    )
    X = sparse.csr_array(X * (X > 2)) if kind == "sparse" else X
    selector = (features.BackwardSelector if kind == "backward" else features.ForwardSelector)(
        3 if tiny else 10
    )
    if kind == "logistic":
        selector, y = selector.set_params(loss="logistic", alpha=1), y > 0
    benchmark(selector.fit, X, y)


@pytest.mark.regression
@pytest.mark.parametrize("task", ["signals", "one target"])
def test_pursue(benchmark, tiny, task):
    X, Y, budget = pursuit_task(task, tiny)
    benchmark(pursue, X, Y, n_nonzero_coefs=budget)


@pytest.mark.regression
@pytest.mark.parametrize(
    "call", ["boost", "vote", "learn atoms", "encode", "clip", "sigmoid", "log"]
)
def test_estimators(benchmark, tiny, call):
    X, y = gaussian_classes(100 if tiny else 5000, 30, 2, 0.2)
    booster, coder = (
        features.StumpBoostClassifier(100),
        features.SparseAutoencoder(40, 3, tol=0.1, random_state=0),
    )
    calls = {
        "boost": partial(booster.fit, y=y),
        "vote": booster.fit(X, y).predict,
        "learn atoms": coder.fit,
        "encode": coder.fit(X).transform,
        "clip": features.ClipTransformer().fit(X).transform,
        "sigmoid": features.SigmoidTransformer().fit(X).transform,
        "log": features.LogTransformer(9).fit(X).transform,
    }
    benchmark(calls[call], X)


def selection_task(name, tiny):
    if tiny:
        return *regression_task(50, 6, 3), 3
    if name == "spambase":
        # Its rows are sorted by class, and R2 needs both in each fold.
        X, y = all_rows(name)
        order = np.random.default_rng(0).permutation(len(y))
        return X[order], y[order] * 1.0, 20
    if name == "isolet":
        X = all_rows(name)[0][:2000] * 1.0
        return X[:, :200], X[:, 200], 20
    return *regression_task(2000, 60 if name == "narrow" else 200, 20), 20


@cache
def our_choice(direction, name, tiny):
    X, y, count = selection_task(name, tiny)
    kind = features.ForwardSelector if direction == "forward" else features.BackwardSelector
    return kind(count).fit(X, y).get_support(indices=True).tolist()


@pytest.mark.parametrize("who", ["lt_fast", "NumPy", "scikit-learn"])
@pytest.mark.parametrize(
    ("direction", "name"),
    [
        ("forward", "normal"),
        ("forward", "isolet"),
        ("backward", "spambase"),
        ("backward", "narrow"),
    ],
)
def test_selection(timed, tiny, direction, name, who):
    """On one thread. Each must choose the same features."""
    if (direction, who) == ("backward", "NumPy"):
        pytest.skip("The NumPy baseline only goes forward.")
    X, y, count = selection_task(name, tiny)
    ours = features.ForwardSelector if direction == "forward" else features.BackwardSelector
    theirs = partial(SequentialFeatureSelector, LinearRegression(), direction=direction)

    def choose():
        if who == "NumPy":
            return sorted(forward_selection(X, y, count))
        selector = (ours if who == "lt_fast" else theirs)(n_features_to_select=count)
        return selector.fit(X, y).get_support(indices=True).tolist()

    with threadpool_limits(1):
        chosen = timed(f"{direction}: {name}", choose, rounds=1 if who == "scikit-learn" else 15)
    assert chosen == our_choice(direction, name, tiny)


@threads
@pytest.mark.parametrize("who", ["lt_fast", "SPAMS", "lt_fast, correlation", "scikit-learn"])
@pytest.mark.parametrize("task", ["signals", "one target"])
def test_pursuit(timed, tiny, task, who, n_threads):
    X, Y, budget = pursuit_task(task, tiny)
    rule = "projection" if who in ("lt_fast", "SPAMS") else "correlation"
    ours = call = partial(pursue, X, Y, n_nonzero_coefs=budget, rule=rule)
    if who == "SPAMS":
        call = partial(pytest.importorskip("spams").omp, Y, X, L=budget, numThreads=n_threads)
    elif who == "scikit-learn":
        call = partial(orthogonal_mp, X, Y, n_nonzero_coefs=budget, precompute="auto")
    with threadpool_limits(n_threads):
        found = timed(f"pursuit: {task}, {n_threads} threads", call, rounds=5)
    found = found.toarray() if who == "SPAMS" else found.reshape(X.shape[1], -1)
    assert np.array_equal(found != 0, ours() != 0)
    np.testing.assert_allclose(found, ours(), atol=1e-8)


def boosters(who):
    return (features.StumpBoostClassifier if who == "lt_fast" else AdaBoostClassifier)(
        n_estimators=200
    )


@pytest.mark.parametrize(
    ("who", "n_threads"), [("lt_fast", 1), ("lt_fast", 2), ("scikit-learn", 1)]
)
def test_boosting(timed, tiny, who, n_threads):
    X, y = make_classification(100 if tiny else 20_000, 50, n_informative=20, random_state=0)
    with threadpool_limits(n_threads):
        timed("boosting", partial(boosters(who).fit, X, y), rounds=9 if who == "lt_fast" else 1)


@pytest.mark.parametrize("who", ["lt_fast", "scikit-learn"])
@pytest.mark.parametrize("name", ["spambase", "digits"])
def test_boosting_accuracy(timed, note, tiny, name, who):
    X, y = gaussian_classes(50, 3, 2, 1) if tiny else all_rows(name)
    seeds = range(1 if tiny else 10)
    splits = [train_test_split(X, y, test_size=0.3, stratify=y, random_state=s) for s in seeds]

    def accuracy():
        return np.mean([boosters(who).fit(*s[::2]).score(*s[1::2]) for s in splits])

    note(accuracy=timed(f"ten boosted fits: {name}", accuracy, rounds=1))


@cache
def patches(tiny):
    """Centred 8 x 8 patches with some ink: 50,000 from training images, 10,000 from test ones."""
    if tiny:
        return np.split(load_digits().data[:300] / 16, [200])
    rng, images, parts = np.random.default_rng(0), all_rows("mnist")[0].reshape(-1, 28, 28), []
    for source, count in (images[:60_000], 50_000), (images[60_000:], 10_000):
        windows = np.lib.stride_tricks.sliding_window_view(source, (8, 8), (1, 2))
        places = rng.integers(windows.shape[:3], size=(2 * count, 3))
        rows = windows[tuple(places.T)].reshape(-1, 64) / 255
        rows = rows[rows.std(axis=1) > 0.05][:count]
        parts.append(rows - rows.mean(axis=1, keepdims=True))
    return parts


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:SparseAutoencoder reached")
@pytest.mark.parametrize(
    "who",
    [
        "lt_fast",
        "lt_fast, 4 batches",
        "lt_fast, 12 batches",
        "scikit-learn",
        "scikit-learn, alpha=0.3",
    ],
)
def test_dictionary(timed, note, tiny, who):
    """Both are scored on new patches, coded in five atoms by the same pursuit."""
    (X, X_test), n_atoms = patches(tiny), 8 if tiny else 256
    if who.startswith("lt_fast"):
        max_iter = int(who.split()[1]) if "batches" in who else 300
        model = features.SparseAutoencoder(n_atoms, 5, max_iter=max_iter, random_state=0)
    else:
        alpha, max_iter = 0.3 if "alpha" in who else 1, 1 if tiny else 1000
        model = MiniBatchDictionaryLearning(n_atoms, alpha=alpha, max_iter=max_iter, random_state=0)
    atoms = timed("dictionary", partial(model.fit, X), rounds=1).components_.T
    residuals = X_test.T - atoms @ pursue(atoms, X_test.T, n_nonzero_coefs=5)
    note(error=np.square(residuals).sum() / np.square(X_test).sum())
