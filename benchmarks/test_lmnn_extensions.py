"""LMNN's extensions: the regression check's cases, then their errors and times."""

from functools import partial
from time import perf_counter

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.datasets import Split, all_rows, gaussian_classes, load, nudged
from lt_fast.lmnn import (
    LMNN,
    LMNNClassifier,
    MultiMetricLMNNClassifier,
    Trajectories,
    fit_trajectories,
)

# The components kept, and how many of the last training rows validate.
DATA = {"letter": (None, 3200), "isolet": (172, 1560), "deskewed mnist": (164, 10_000)}
VARIANTS = {
    "diagonal": partial(LMNNClassifier, diagonal=True),
    "plain": LMNNClassifier,
    "energy": partial(LMNNClassifier, rule="energy"),
    "4 passes": partial(LMNNClassifier, n_passes=4),
    "4 passes, energy": partial(LMNNClassifier, n_passes=4, rule="energy"),
    "multi-metric": MultiMetricLMNNClassifier,
    "multi-metric, 3 passes": partial(MultiMetricLMNNClassifier, n_passes=3, coupling=1),
    "multi-metric, 5 neighbours": partial(MultiMetricLMNNClassifier, 5, n_passes=3, coupling=1),
}
# Half a pixel each way, and five degrees.
NUDGES = [(-0.5, 0.5), (-0.5, 0.5), (-5, 5)]


def split_of(name, tiny):
    if tiny:
        return Split(*gaussian_classes(100, 5, 3, 1), *gaussian_classes(20, 5, 3, 1))
    return load(name, DATA[name][0])


def error_percent(model, X, y):
    return 100 * (1 - model.score(X, y))


@pytest.mark.regression
@pytest.mark.parametrize("kind", ["diagonal", "multi-metric", "invariant"])
def test_fit(benchmark, tiny, kind):
    shape = {"diagonal": (400, 2000), "multi-metric": (4000, 30), "invariant": (600, 30)}[kind]
    X, y = gaussian_classes(60 if tiny else shape[0], shape[1], 6, 0.7, 0.5)
    if kind == "invariant":
        moves = Trajectories(0.1 * np.stack([X, X[:, ::-1]], axis=1), [[1], [2]], [(-1, 1)])
        fit = partial(LMNN().fit, trajectories=moves)
    else:
        fit = VARIANTS[kind]().fit
    assert benchmark(fit, X, y).duality_gap_ <= 0.01


@pytest.mark.regression
@pytest.mark.parametrize("n_queries", [1, 2000])
@pytest.mark.parametrize("kind", ["energy", "multi-metric"])
def test_query(benchmark, tiny, kind, n_queries):
    X, y = gaussian_classes(100 if tiny else 8000, 30, 10, 0.7, 0.5)
    model = VARIANTS[kind]().fit(X[len(X) // 4 :], y[len(X) // 4 :])
    assert len(benchmark(model.predict, X[:n_queries]))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", DATA)
def test_variant(timed, note, tiny, name, variant):
    """The validation error chooses among the variants. The time is that of the whole fit."""
    X, y, X_test, y_test = split_of(name, tiny)
    cut = -(20 if tiny else DATA[name][1])
    validation = error_percent(VARIANTS[variant]().fit(X[:cut], y[:cut]), X[cut:], y[cut:])
    model = timed(f"variants: {name}", partial(VARIANTS[variant]().fit, X, y), rounds=1)
    start = perf_counter()
    test = error_percent(model, X_test, y_test)
    note(validation=validation, test=test, seconds_to_predict=perf_counter() - start)


@pytest.mark.parametrize("who", ["energy rule", "scikit-learn's vote"])
def test_energy_prediction(timed, tiny, who):
    X, y, X_test, _ = split_of("deskewed mnist", tiny)
    model = LMNNClassifier(rule="energy") if who == "energy rule" else KNeighborsClassifier(3)
    timed("10,000 predictions on MNIST", partial(model.fit(X, y).predict, X_test), rounds=3)


@pytest.mark.parametrize("invariant", [False, True])
def test_invariance(timed, note, tiny, invariant):
    """The first 1,000 training images, at 164 components of their own."""
    images, y = (part[:90] for part in all_rows("digits")) if tiny else all_rows("mnist")
    n_rows, tested = (40, slice(40, None)) if tiny else (1000, slice(60_000, None))
    pca = PCA(10 if tiny else 164, svd_solver="full").fit(images[:n_rows])
    moves = None
    if invariant:
        moves = fit_trajectories(lambda X, t: pca.transform(nudged(X, t)), images[:n_rows], NUDGES)
    fit = partial(
        LMNNClassifier().fit, pca.transform(images[:n_rows]), y[:n_rows], trajectories=moves
    )
    model = timed("1,000 MNIST rows", fit, rounds=1)
    note(
        test=error_percent(model, pca.transform(images[tested]), y[tested]), gap=model.duality_gap_
    )
