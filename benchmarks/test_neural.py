"""Networks: the regression check's cases, then the comparisons with peers."""

import os
from functools import cache, partial

import numpy as np
import pytest
from sklearn import neural_network
from sklearn.datasets import make_friedman1
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from threadpoolctl import threadpool_limits

from benchmarks import baselines, datasets, fann
from lt_fast.neural import MLPClassifier, MLPRegressor, Network, RecurrentRegressor
from lt_fast.neural._settings import SOLVERS

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

PER_SAMPLE = {"solver": "sgd", "batch_size": 1, "momentum": 0, "alpha": 0, "max_iter": 1}
PER_SAMPLE |= {"learning_rate_init": 0.01, "random_state": 0}
NETS = {
    "pixels": (784, 128, 10),
    "dense": (784, 128, 10),
    "64-64-10": (64, 64, 10),
    "16-32-26": (16, 32, 26),
}
N_CALLS = 1000


@cache
def synthetic(n_rows, n_columns, n_classes, density=1.0):
    X, y = datasets.gaussian_classes(n_rows, n_columns, n_classes, spread=0.5)
    kept = np.random.default_rng(1).random(X.shape) < density
    return np.float32(X * kept), y


@cache
def rows_for(name, tiny):
    """Training and test rows in float32. "dense" is MNIST less its mean, so nothing is zero."""
    n_columns, _, n_classes = NETS[name]
    if tiny or n_columns != 784:
        return synthetic(100 if tiny else 60_000, n_columns, n_classes) * 2
    X, y, X_test, y_test = datasets.load("mnist")
    shift = X.mean() * (name == "dense")
    return np.float32((X - shift) / 255), y.astype(int), np.float32((X_test - shift) / 255), y_test


def numba_weights(net):
    (first, second), (hidden, last) = net.weights, net.biases
    return [baselines.aligned(array) for array in (first, hidden, second.T, last)]


def network_for(name):
    return Network(NETS[name], "relu", "softmax", dtype=np.float32, random_state=0)


@pytest.mark.regression
@pytest.mark.parametrize("shape", [(784, 128, 0.2), (784, 128, 1.0), (16, 32, 1.0)], ids=str)
@pytest.mark.parametrize("mode", ["rows", "momentum", "adam", "predict"])
def test_epoch(benchmark, tiny, shape, mode):
    X, y = synthetic(100 if tiny else 5000, shape[0], 10, shape[2])
    options = {
        "rows": {},
        "momentum": {"momentum": 0.9, "alpha": 1e-4, "learning_rate_init": 1e-4},
    }.get(mode, {"solver": "adam", "batch_size": 64})
    model = MLPClassifier(shape[1], **PER_SAMPLE | options).fit(X, y)
    benchmark(partial(model.predict, X) if mode == "predict" else partial(model.fit, X, y))
    assert np.isfinite(model.loss_)


@pytest.mark.regression
@pytest.mark.parametrize("kind", [MLPRegressor, RecurrentRegressor], ids=lambda kind: kind.__name__)
@pytest.mark.parametrize("solver", ["lbfgs", "lm"])
def test_batch_iterations(benchmark, tiny, kind, solver):
    X, y = make_friedman1(100 if tiny else 2000, random_state=0)
    model = kind(12, "tanh", solver=solver, max_iter=10, random_state=0)
    assert benchmark(partial(model.fit, X, y)).n_iter_ == 10


@pytest.mark.regression
@pytest.mark.parametrize("call", ["forward", "step", "predict", "partial_fit"])
def test_single_rows(benchmark, call):
    X, y = synthetic(100, 64, 10)
    net, model = network_for("64-64-10"), MLPClassifier(64, max_iter=1).fit(X, y)
    one = {
        "forward": lambda row: net.forward(X[row]),
        "step": lambda row: net.step(X[row], y[row], 1e-4),
        "predict": lambda row: model.predict(X[row : row + 1]),
        "partial_fit": lambda row: model.partial_fit(X[row : row + 1], y[row : row + 1]),
    }[call]
    assert len(benchmark(lambda: [one(row) for row in range(100)])) == 100


@pytest.mark.parametrize("who", ["lt_fast", "lt_fast, one thread", "numba", "fann", "scikit-learn"])
@pytest.mark.parametrize("name", NETS)
def test_per_sample(timed, note, tiny, name, who):
    """FANN and scikit-learn get 2,000 of the 60,000 rows: multiply their times by 30."""
    X, y, X_test, y_test = rows_for(name, tiny)
    if who in ("fann", "scikit-learn") and not tiny:
        X, y = X[:2000], y[:2000]
    if who == "numba":
        net = network_for(name)
        baselines.online_epoch(X[:1], y[:1], np.float32(0.01), *numba_weights(net))

        def run():
            baselines.online_epoch(X, y, np.float32(0.01), *(arrays := numba_weights(net)))
            return arrays

    elif who == "fann":
        run = fann.epoch(X, y, NETS[name][1]) if fann.LIBRARY else pytest.skip("needs FANN")
    else:
        make = (
            partial(MLPClassifier, scale=False)
            if "lt_fast" in who
            else neural_network.MLPClassifier
        )
        run = partial(make(NETS[name][1], **PER_SAMPLE).fit, X, y)
    with threadpool_limits(None if who == "lt_fast" else 1):
        result = timed(f"per-sample epoch, {name}", run, 15 if len(X) > 2000 else 3)
    if who == "numba":
        net.weights, net.biases = [result[0], result[2].T], result[1::2]
        note(accuracy=np.mean(net.forward(X_test).argmax(1) == y_test))
    elif who == "lt_fast":
        note(accuracy=result.score(X_test, y_test))


def torch_epoch(X, y, batch_size):
    torch = pytest.importorskip("torch")
    X, y, nn = torch.from_numpy(X), torch.from_numpy(y), torch.nn
    torch.manual_seed(0)

    def run():
        net = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
        optimiser = torch.optim.Adam(net.parameters(), fused=True)
        for rows in torch.randperm(len(X)).split(batch_size):
            optimiser.zero_grad()
            nn.functional.cross_entropy(net(X[rows]), y[rows]).backward()
            optimiser.step()
        return lambda X: net(torch.from_numpy(X)).argmax(1).numpy()

    return run


@pytest.mark.parametrize("who", ["lt_fast", "lt_fast, unscaled", "scikit-learn", "torch"])
@pytest.mark.parametrize("batch_size", [32, 200])
def test_adam(timed, note, tiny, batch_size, who):
    X, y, X_test, y_test = rows_for("pixels", tiny)
    options = {"solver": "adam", "batch_size": min(batch_size, len(X)), "max_iter": 1}
    make = neural_network.MLPClassifier
    if "lt_fast" in who:
        make = partial(MLPClassifier, scale=who == "lt_fast")
    model = make((128,), random_state=0, **options)
    run = torch_epoch(X, y, batch_size) if who == "torch" else lambda: model.fit(X, y).predict
    note(accuracy=np.mean(timed(f"Adam epoch, {batch_size} rows", run, 7)(X_test) == y_test))


def test_mnist_accuracy(timed, note, tiny):
    X, y, X_test, y_test = rows_for("pixels", tiny)
    model = MLPClassifier(256, max_iter=20, learning_rate_init=0.002, dropout=0.2, random_state=0)
    note(accuracy=timed("MNIST", partial(model.fit, X, y), 1).score(X_test, y_test))


@pytest.mark.parametrize("who", ["lt_fast", "lt_fast, one thread", "numpy"])
def test_levenberg_marquardt(timed, note, tiny, who):
    """Each round has its own seed, so the median is over five."""
    X, y = map(scale, make_friedman1(300 if tiny else 5000, random_state=0))
    seeds, goal, errors = iter(range(5)), 1e-2 if tiny else 1e-5, []

    def run():
        rng = np.random.default_rng(next(seeds))
        if who == "numpy":
            return errors.append(baselines.levenberg_marquardt(X, y, 30, goal, rng))
        model = MLPRegressor(30, "tanh", solver="lm", alpha=0, loss_goal=goal / 2, random_state=rng)
        return errors.append(np.mean(np.square(model.fit(X, y).predict(X) - y)))

    with threadpool_limits(None if who == "lt_fast" else 1):
        timed("Levenberg-Marquardt to 1e-5", run, 5)
    note(worst_error=max(errors))


@pytest.mark.parametrize("who", ["lt_fast", "numba"])
@pytest.mark.parametrize("name", NETS)
def test_forward(timed, tiny, name, who):
    rows, net = list(rows_for(name, tiny)[0][:N_CALLS]), network_for(name)
    first, hidden, second, last = numba_weights(net)
    expected = baselines.forward_row(rows[0], first, hidden, second, last)
    np.testing.assert_allclose(net.forward(rows[0]), expected, atol=1e-5)
    ours, theirs = net.forward, baselines.forward_row
    runs = {
        "lt_fast": lambda: [ours(row) for row in rows],
        "numba": lambda: [theirs(row, first, hidden, second, last) for row in rows],
    }
    timed(f"{N_CALLS} forward passes, {name}", runs[who], 30)


@pytest.mark.parametrize("who", ["lt_fast", "scikit-learn"])
@pytest.mark.parametrize("call", ["predict", "partial_fit"])
@pytest.mark.parametrize("name", ["pixels", "16-32-26"])
def test_one_row(timed, tiny, name, call, who):
    X, y, *_ = rows_for(name, tiny)
    make = MLPClassifier if who == "lt_fast" else neural_network.MLPClassifier
    model = make(NETS[name][1], solver="adam", max_iter=1, random_state=0).fit(X[:2000], y[:2000])
    rows = [slice(row, row + 1) for row in range(min(N_CALLS, len(X)))]
    runs = {
        "predict": lambda: [model.predict(X[row]) for row in rows],
        "partial_fit": lambda: [model.partial_fit(X[row], y[row]) for row in rows],
    }
    timed(f"{N_CALLS} calls of {call}, {name}", runs[call], 3)


def splits(name, tiny):
    """Five random splits of the raw rows, with a quarter held out."""
    X, y = synthetic(100, 8, 2) if tiny else datasets.all_rows(name)
    return (train_test_split(X, y, test_size=0.25, random_state=seed) for seed in range(5))


def score_over_splits(timed, group, model, name, tiny):
    """Times one fit for each split, and returns the mean held-out score."""
    parts, scores = splits(name, tiny), []

    def run():
        X, X_test, y, y_test = next(parts)
        scores.append(model.fit(X, y).score(X_test, y_test))

    timed(group, run, 5)
    return np.mean(scores)


@pytest.mark.parametrize("who", ["lt_fast", "scikit-learn"])
@pytest.mark.parametrize("name", ["concrete", "spambase", "letter"])
def test_defaults(timed, note, tiny, name, who):
    kind = MLPRegressor if name == "concrete" else MLPClassifier
    model = kind(random_state=0)
    if who == "scikit-learn":
        model = make_pipeline(
            StandardScaler(), getattr(neural_network, kind.__name__)(random_state=0)
        )
    note(score=score_over_splits(timed, f"defaults, {name}", model, name, tiny))


@pytest.mark.parametrize("solver", [*SOLVERS[1:], "bayesian"])
@pytest.mark.parametrize("name", ["concrete", "spambase"])
def test_solvers(timed, note, tiny, name, solver):
    """Twelve tanh units and 100 iterations, with alpha=1 for each pass over the rows."""
    kind = MLPRegressor if name == "concrete" else MLPClassifier
    options = {"solver": "lm", "alpha": solver} if solver == "bayesian" else {"solver": solver}
    if solver in ("sgd", "adam"):
        n_rows = 772 if name == "concrete" else 3450
        options |= {"batch_size": 32, "alpha": 32 / n_rows, "learning_rate_init": 0.01}
    model = kind(12, "tanh", max_iter=3 if tiny else 100, random_state=0, **{"alpha": 1} | options)
    note(score=score_over_splits(timed, f"solvers, {name}", model, name, tiny), loss=model.loss_)


@pytest.mark.skipif("LT_FAST_DATA" not in os.environ, reason="needs LT_FAST_DATA")
def test_sunspots(timed, note):
    series, seeds, ratios = datasets.series("sunspots_monthly"), iter(range(5)), []
    cut = len(series) * 4 // 5

    def run():
        model = RecurrentRegressor(horizon=12, random_state=next(seeds)).fit(series[:cut])
        errors = model.predict(series)[cut - 12 : -12, -1] - series[cut:]
        ratios.append(
            np.linalg.norm(errors) / np.linalg.norm(series[cut - 12 : -12] - series[cut:])
        )

    timed("sunspots", run, 5)
    note(median_share_of_persistence=np.median(ratios), worst=max(ratios))
