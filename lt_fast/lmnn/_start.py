"""The metric that the solver starts from."""

import numpy as np
from numpy.typing import NDArray

from lt_fast.lmnn._problem import Problem

NAMED_STARTS = ("auto", "identity", "pca", "lda", "random")
MIX = 0.5


def starting_metric(
    problem: Problem, init: str | NDArray, n_components: int, rng: np.random.Generator
) -> NDArray:
    """A matrix [n_components, rank] in the solver's coordinates. `init` acts on the input's."""
    if not isinstance(init, str):
        return _with_rows(init @ problem.to_input.T, n_components)
    if init == "auto":
        # Targets are nearest in the Euclidean metric, which keeps the first scan small. The
        # whitened one lets every column count, whatever its unit.
        euclidean = _scaled(problem, _euclidean(problem))
        whitened = _scaled(problem, np.eye(problem.rank))
        L = _with_rows(np.vstack([MIX**0.5 * euclidean, (1 - MIX) ** 0.5 * whitened]), problem.rank)
        L = problem.on_principal_axes(L if n_components == problem.rank else whitened)
    elif init == "identity":
        L = problem.to_input.T[:n_components] if n_components < problem.rank else _euclidean(problem)
        L = L / (abs(L).max() or 1)
    elif init == "pca":
        L = problem.on_principal_axes(_euclidean(problem))
    elif init == "lda":
        L = _discriminants(problem)
    else:
        L = rng.standard_normal((n_components, problem.rank))
    return _scaled(problem, L[:n_components])


def _with_rows(L: NDArray, n_rows: int) -> NDArray:
    """The same metric in `n_rows` rows, which is at least its number of rows or of columns."""
    L = np.linalg.qr(L, mode="r") if len(L) > n_rows else L
    return np.pad(L, [(0, n_rows - len(L)), (0, 0)])


def _euclidean(problem: Problem) -> NDArray:
    return _with_rows(problem.to_input.T / abs(problem.to_input).max(), problem.rank)


def _scaled(problem: Problem, L: NDArray) -> NDArray:
    """L, scaled so that the mean distance to a target is at most the margin."""
    floor = 1e-9 * np.vdot(L @ problem.covariance, L)  # For targets that all lie at distance zero.
    return L / (np.sqrt(max(problem.mean_target_distance(L), floor)) or 1)


def _discriminants(problem: Problem) -> NDArray:
    """Directions in order of the variance between classes, over that between targets."""
    sizes = np.bincount(problem.labels)
    sums = np.add.reduceat(problem.rows[:, : problem.rank], np.cumsum(sizes) - sizes)
    return np.linalg.eigh((sums.T / sizes) @ sums)[1].T[::-1]
