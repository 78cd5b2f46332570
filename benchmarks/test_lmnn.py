"""LMNN: the regression check's cases, then the comparisons with peers."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from threadpoolctl import threadpool_limits

from benchmarks.datasets import Split, gaussian_classes, load
from lt_fast.lmnn import LMNN, LMNNClassifier

REAL = {
    "wine": {"name": "wine"},
    "digits": {"name": "digits"},
    "letter": {"name": "letter"},
    "isolet": {"name": "isolet", "n_components": 172},
    "olivetti": {"name": "olivetti", "n_components": 200},
    "mnist-10k": {"name": "mnist", "n_components": 50, "n_rows": 10_000},
    "mnist": {"name": "mnist", "n_components": 164},
}
# As large as MNIST. With equal variance in every column, the sieve can drop no pair early.
SYNTHETIC = {
    "overlapping": lambda: gaussian_classes(60_000, 164, 10, spread=0.3),
    "far-apart": lambda: gaussian_classes(60_000, 164, 10, spread=5),
    "two-classes": lambda: gaussian_classes(60_000, 164, 2, spread=0.3),
    "100-classes": lambda: gaussian_classes(60_000, 164, 100, spread=0.6),
    "decaying": lambda: gaussian_classes(60_000, 164, 10, spread=0.5, decay=0.5),
    "noisy-labels": lambda: make_classification(
        60_000, 164, n_informative=40, n_classes=10, random_state=0
    ),
}


@pytest.fixture
def data(tiny):
    def get(name, seed=0):
        if tiny:
            return load("wine", seed=seed)
        if name in SYNTHETIC:
            return Split(*SYNTHETIC[name](), None, None)
        return load(**REAL[name], seed=seed)

    return get


@pytest.fixture
def sample(tiny):
    return lambda n_rows, *shape: gaussian_classes(200 if tiny else n_rows, *shape)


@pytest.mark.regression
@pytest.mark.parametrize(
    "shape",
    [(150, 13, 3, 1), (16_000, 16, 26, 1), (10_000, 100, 10, 0.5, 0.5), (300, 1000, 30, 0.3)],
    ids=["small", "narrow", "medium", "wide"],
)
def test_fit(benchmark, sample, shape):
    assert benchmark(LMNN().fit, *sample(*shape)).duality_gap_ <= 0.01


@pytest.mark.regression
@pytest.mark.parametrize("decay", [0, 0.5])
def test_impostor_scan(benchmark, sample, decay):
    from lt_fast.lmnn._impostors import Scanner

    X, y = sample(20_000, 96, 10, 0.3, decay)
    X, y = X[np.argsort(y)], np.sort(y)
    radii = np.full(len(X), np.quantile(cdist(X[:100], X[-100:], "sqeuclidean"), 0.001))
    scanner = Scanner(y, X.shape[1])
    assert benchmark(lambda: sum(map(len, scanner.pairs(X, radii))))


@pytest.mark.regression
@pytest.mark.parametrize("n_queries", [1, 5000])
@pytest.mark.parametrize("method", ["predict", "predict_proba", "kneighbors", "transform"])
def test_query(benchmark, sample, method, n_queries):
    X, y = sample(15_000, 50, 10, 0.5, 0.5)
    model = LMNNClassifier().fit(X[len(X) // 3 :], y[len(X) // 3 :])
    assert len(benchmark(getattr(model, method), X[:n_queries]))


@pytest.mark.parametrize("who", ["lt_fast", "one brute-force search"])
@pytest.mark.parametrize("name", ["mnist", *SYNTHETIC])
def test_whole_fit(timed, note, data, name, who):
    X, y, _, _ = data(name)
    if who == "lt_fast":
        model = timed(f"whole fit: {name}", lambda: LMNN().fit(X, y), rounds=3)
        note(gap=model.duality_gap_, steps=model.n_iter_, scans=len(model.history_["n_iter"]))
    else:
        search = NearestNeighbors(algorithm="brute")
        timed(f"whole fit: {name}", lambda: search.fit(X).kneighbors(), rounds=3)


@pytest.mark.parametrize("n_threads", [1, 2])
def test_threads(timed, data, n_threads):
    X, y, _, _ = data("mnist")
    with threadpool_limits(n_threads):
        timed("threads: mnist", lambda: LMNN().fit(X, y), rounds=5)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", ["mnist", "overlapping", "far-apart"])
def test_peak_memory(note, data, name, tmp_path):
    np.savez(tmp_path / "data.npz", *data(name)[:2])
    code = (
        "import numpy, lt_fast; lt_fast.lmnn.LMNN().fit(*numpy.load('data.npz').values());"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    kibibytes = int(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path))
    note(whole_process_GB=kibibytes * 1024 / 1e9)


def bare_objective(X, y, targets, L):
    """The unpenalised objective, by code that shares nothing with either solver."""
    Z, total = X @ L.T, 0.0
    for start in range(0, len(Z), 500):
        rows = slice(start, start + 500)
        distances = cdist(Z[rows], Z, "sqeuclidean")
        near = np.take_along_axis(distances, targets[rows], axis=1)
        distances[y[rows, None] == y] = np.inf
        total += near.sum() + sum(np.maximum(1 + d[:, None] - distances, 0).sum() for d in near.T)
    return total


def error_percent(split, L):
    """3-NN test error under L. When all three labels differ, the nearest wins."""
    search = NearestNeighbors(n_neighbors=3).fit(split.X @ L.T)
    first, second, third = split.y[search.kneighbors(split.X_test @ L.T)[1]].T
    return 100 * np.mean(np.where(second == third, second, first) != split.y_test)


@pytest.mark.parametrize("who", ["lt_fast", "pylmnn"])
@pytest.mark.parametrize("name", ["wine", "digits", "letter", "mnist-10k"])
def test_against_pylmnn(timed, note, data, name, who, tmp_path):
    X, y, _, _ = split = data(name)
    group = f"against pylmnn: {name}"
    if who == "lt_fast":
        model = timed(group, lambda: LMNN().fit(X, y), rounds=9)
        note(error_percent=error_percent(split, model.components_))
        return
    if not (python := os.environ.get("LT_FAST_PYLMNN")):
        pytest.skip("set LT_FAST_PYLMNN to a Python with requirements-pylmnn.txt installed")
    np.savez(tmp_path / "data.npz", X, y)
    command = [python, Path(__file__).with_name("pylmnn_worker.py"), tmp_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as worker:

        def fit():
            print(file=worker.stdin, flush=True)
            assert worker.stdout.readline() == "done\n"

        assert worker.stdout.readline() == "ready\n"
        timed(group, fit, rounds=3)
    L, targets = np.load(tmp_path / "result.npz").values()
    note(
        error_percent=error_percent(split, L),
        objective=bare_objective(X, y, targets, L),
        ours_on_its_targets=bare_objective(X, y, targets, LMNN().fit(X, y, targets).components_),
    )


@pytest.mark.parametrize("who", ["lt_fast", "brute", "kd_tree", "ball_tree"])
@pytest.mark.parametrize("n_queries", [1, 10_000])
@pytest.mark.parametrize("name", ["letter", "mnist"])
def test_predict(timed, data, name, n_queries, who):
    split = data(name)
    model = LMNNClassifier().fit(split.X, split.y)
    # Letter has only 4,000 test rows, so they are repeated.
    queries = np.resize(split.X_test, (n_queries, split.X.shape[1]))
    if who != "lt_fast":
        queries, rows = model.transform(queries), model.transform(split.X)
        model = KNeighborsClassifier(3, algorithm=who, n_jobs=-1 if n_queries > 1 else None)
        model.fit(rows, split.y)
    rounds = 200 if n_queries == 1 else 1 if name == "mnist" and who.endswith("tree") else 5
    timed(f"predict {n_queries}: {name}", lambda: model.predict(queries), rounds)


@pytest.mark.parametrize(
    ("name", "n_splits"),
    [("letter", 1), ("isolet", 1), ("mnist", 1), ("olivetti", 5), ("wine", 5), ("digits", 5)],
)
def test_error(note, data, name, n_splits):
    errors = []
    for split in (data(name, seed) for seed in range(n_splits)):
        model = LMNNClassifier().fit(split.X, split.y)
        before = error_percent(split, np.eye(split.X.shape[1]))
        errors.append([before, 100 * (1 - model.score(split.X_test, split.y_test))])
    before, after = np.transpose(errors)
    note(euclidean_percent=before.mean(), lmnn_percent=after.mean(), worst_split=after.max())
