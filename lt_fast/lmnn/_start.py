"""The metric that the solver starts from."""

import numpy as np
from numpy.typing import NDArray

from lt_fast._core import linalg
from lt_fast.lmnn._probe import Probe
from lt_fast.lmnn._problem import Problem

NAMED_STARTS = ("auto", "identity", "pca", "lda", "random")
# Mean squared distances to a target, in margins, that a start may be scaled to.
SCALES = 2.0 ** np.arange(4, -40, -1)


def choose_start(
    problem: Problem, init: str | NDArray, n_rows: int, rng: np.random.Generator
) -> NDArray:
    """A matrix [n_rows, rank] in the solver's coordinates. An array `init` acts on the input's."""
    diagonal = problem.pull.ndim == 1
    if not isinstance(init, str):
        with np.errstate(over="ignore", invalid="ignore"):
            given = problem.from_input(init)
        if not np.isfinite(given).all():
            raise ValueError("init, or components_ in a warm start, is too large or not finite.")
        if not diagonal:
            given = with_rows(given if n_rows == problem.rank else given[:n_rows], n_rows)
        shapes = [given]
    elif diagonal:
        shapes = [_named_diagonal(problem, init, rng)]
    else:
        shapes = [L[:n_rows] for L in _named_shapes(problem, init, n_rows, rng)]
    if not shapes[0].any():
        raise ValueError("init maps all rows of X to one point, from which nothing can be learned.")

    start, objective = best_scaled(problem, shapes)
    # The estimates are rough, so a given matrix keeps its scale unless that is clearly worse.
    if not isinstance(init, str) and _keeps_scale(problem, given, 2 * objective):
        return given
    return start


def best_scaled(problem: Problem, shapes: list[NDArray]) -> tuple[NDArray, float]:
    """The best multiple of any of them, and its estimated objective."""
    probes = [Probe(problem, _unit_scale(problem, L)) for L in shapes]
    estimates = [probe.best_multiple(SCALES) for probe in probes]
    best = estimates.index(min(estimates))
    return probes[best].L * estimates[best].multiple ** 0.5, estimates[best].objective


def _keeps_scale(problem: Problem, L: NDArray, bar: float) -> bool:
    computable = 1e-12 < float(abs(L).max()) < 1e12
    return computable and Probe(problem, L).objective(1.0, enough=bar) < bar


def _named_diagonal(problem: Problem, name: str, rng: np.random.Generator) -> NDArray:
    if name == "random":
        return rng.uniform(0.1, 1, problem.rank)
    euclidean = _unit_scale(problem, 1 / problem.to_solver)
    if name == "identity":
        return euclidean
    return np.hypot(euclidean, _unit_scale(problem, np.ones(problem.rank)))


def _named_shapes(
    problem: Problem, name: str, n_rows: int, rng: np.random.Generator
) -> list[NDArray]:
    """Candidates of any scale, with their most useful rows first."""
    if name == "random":
        return [rng.standard_normal((n_rows, problem.rank))]
    if name == "lda":
        sizes = np.bincount(problem.labels)
        sums = np.add.reduceat(problem.rows[:, : problem.rank], np.cumsum(sizes) - sizes)
        return [linalg.eigh((sums.T / sizes) @ sums)[1].T[::-1]]
    columns = problem.to_input.T[problem.units > 0] / abs(problem.to_input).max()
    euclidean = _unit_scale(problem, with_rows(columns, problem.rank))
    if name == "identity":
        return [euclidean if n_rows == problem.rank else columns]
    if name == "pca":
        return [problem.on_principal_axes(euclidean)]

    variances, axes = linalg.eigh(problem.covariance)
    whitened = _unit_scale(problem, axes.T[::-1])
    if n_rows < problem.rank:
        return [whitened]
    # Targets are nearest in the Euclidean metric. The whitened one lets every column count,
    # whatever its unit. Stretching the widest directions suits classes that lie far apart.
    stretched = _unit_scale(problem, (axes * np.sqrt(abs(variances))).T)
    blends = [np.vstack([1.2 * euclidean, whitened]), np.vstack([euclidean, 1.5 * stretched])]
    return [with_rows(L, n_rows) for L in blends]


def with_rows(L: NDArray, n_rows: int) -> NDArray:
    """The same metric in `n_rows` rows, which is at least its number of rows or of columns."""
    L = linalg.qr(L).R if len(L) > n_rows else L
    return np.pad(L, [(0, n_rows - len(L)), (0, 0)])


def _unit_scale(problem: Problem, L: NDArray) -> NDArray:
    """L, scaled so that the mean squared distance to a target is the margin."""
    L = L / abs(L).max()
    floor = 1e-9 * np.vdot(
        problem.times(L, problem.covariance), L
    )  # Targets may all lie at distance zero.
    return L / np.sqrt(max(problem.mean_target_distance(L), floor))
