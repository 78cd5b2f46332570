"""The LMNN problem in the coordinates that the solver works in.

Rows are centred, cut down to their span, and whitened by the differences to their targets. None of
that changes the problem, and it makes it well conditioned whatever the units of the columns.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lt_fast._core import tall
from lt_fast._kernels.lmnn.hinges import TARGET_GROUP
from lt_fast.lmnn._hinges import pull_forces
from lt_fast.lmnn._neighbors import NO_TARGET
from lt_fast.lmnn._panels import group_bounds, grow_tree
from lt_fast.lmnn._units import penalty_units, reciprocal

# A direction with less than this share of the largest variance holds only rounding error.
NEGLIGIBLE = 1e-13


@dataclass(frozen=True)
class Problem:
    """Minimise <pull, M> + push_weight * hinges + alpha * |penalty_weights * M|^2 over M = L'L."""

    rows: NDArray  # Padded, and sorted by class.
    labels: NDArray
    targets: NDArray  # int32, padded with NO_TARGET to whole groups.
    n_targets: int
    pull: NDArray  # The sum of the outer products of the differences to targets.
    covariance: NDArray
    push_weight: float
    alpha: float
    penalty_weights: NDArray
    n_free: int  # Trailing columns that cost nothing: no penalty, and no target differs in them.
    to_solver: NDArray  # rows = (X - mean) @ to_solver
    to_input: NDArray  # X - mean = rows @ to_input
    units: NDArray  # The penalty's unit of each input column.

    @property
    def rank(self) -> int:
        return len(self.pull)

    def regular_terms(self, L: NDArray) -> tuple[float, NDArray]:
        """The pull plus the penalty, and the gradient of that."""
        pulled = L @ self.pull
        weighted = L * np.diag(self.penalty_weights)
        gram = weighted @ L.T
        value = np.vdot(pulled, L) + self.alpha * np.vdot(gram, gram)
        return float(value), 2 * pulled + 4 * self.alpha * gram @ weighted

    def mean_target_distance(self, L: NDArray) -> float:
        return float(np.vdot(L @ self.pull, L) / self.n_targets)

    def on_principal_axes(self, L: NDArray) -> NDArray:
        """The same metric, with rows in order of the variance that they give."""
        _, axes = np.linalg.eigh(L @ self.covariance @ L.T)
        return axes.T[::-1] @ L

    def components(self, L: NDArray, n_components: int) -> NDArray:
        """L as users get it: on principal axes, for the input's columns, with fixed signs."""
        rows = self.on_principal_axes(L) @ self.to_solver.T
        leading = rows[np.arange(len(rows)), abs(rows * self.units).argmax(axis=1)]
        return np.pad(rows * np.sign(leading)[:, None], [(0, n_components - len(rows)), (0, 0)])


def normalize(X: NDArray) -> tuple[NDArray, float]:
    """Padded rows (X - origin) * scale of size about 1; and the scale, an exact power of two."""
    X = np.require(X, np.float64, ["C", "A"])
    columns = tall.summarize(X)
    if not (spread := (columns.largest / 2 - columns.least / 2).max()):
        raise ValueError("All rows of X are equal, so there is no metric to learn.")
    scale = 2.0 ** -max(int(np.frexp(spread)[1]), -1000)
    return tall.gather(X, tall.typical_row(X), scale), scale


def _padded(targets: NDArray) -> NDArray:
    targets = targets[:, (targets != NO_TARGET).any(axis=0)]
    width = -(-targets.shape[1] // TARGET_GROUP) * TARGET_GROUP
    padded = np.full((len(targets), width), NO_TARGET, np.intc)
    padded[:, : targets.shape[1]] = targets
    return padded


def _span(
    rows: NDArray, mean: NDArray, forces: NDArray, inverse_units: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """In the penalty's units: an orthonormal basis of the rows' span, the variance along each of
    its vectors, and forces.T @ rows in that basis.
    """
    n_rows, n_columns = len(rows), len(mean)
    if n_columns > n_rows:
        scaled = (rows[:, :n_columns] - mean) * inverse_units
        left, spreads, right = np.linalg.svd(scaled, full_matrices=False)
        variances, basis = spreads**2 / n_rows, right.T
        pull = (forces[:, :n_columns] * inverse_units @ basis).T @ (left * spreads)
    else:
        scaling = np.outer(inverse_units, inverse_units)
        covariance = tall.cross(rows, rows, scaling.shape) / n_rows - np.outer(mean, mean)
        variances, basis = np.linalg.eigh(covariance * scaling)
        pull = basis.T @ (tall.cross(forces, rows, scaling.shape) * scaling) @ basis
    kept = variances > NEGLIGIBLE * variances.max()
    return basis[:, kept], variances[kept], pull[np.ix_(kept, kept)]


def build_problem(
    rows: NDArray,
    scale: float,
    n_columns: int,
    labels: NDArray,
    targets: NDArray,
    push_weight: float,
    alpha: float,
) -> Problem:
    """`rows` and `scale` come from `normalize`; at least one row has a target."""
    n_targets = int(np.count_nonzero(targets != NO_TARGET))
    targets = _padded(targets)
    columns = tall.summarize(rows)
    mean = columns.mean[:n_columns]
    spare = tall.padded_zeros(*rows.shape)
    units = penalty_units(rows, columns, targets, n_targets, spare)[:n_columns]
    forces = pull_forces(rows, targets, spare)
    basis, variances, pull = _span(rows, mean, forces, reciprocal(units))

    costs, axes = np.linalg.eigh(pull / n_targets)
    costs, axes = costs[::-1], axes[:, ::-1]
    covariance = (axes.T * variances) @ axes
    idle = costs <= NEGLIGIBLE * max(costs[0], variances.max() / 100)
    # The penalty adds to the cost of each direction, at a typical M of about the identity.
    costs = np.where(idle, 1e-4 * np.diag(covariance), costs) + 2 * alpha / n_targets
    gains = 1 / np.sqrt(costs)
    basis = basis @ axes
    to_solver = reciprocal(units)[:, None] * basis * gains
    covariance *= np.outer(gains, gains)

    # Rows that are near each other meet in pairs, so they are stored near each other.
    widest = np.linalg.eigh(covariance)[1][:, :-9:-1]
    order = grow_tree(
        tall.multiply(rows, to_solver @ widest),
        np.argsort(labels, kind="stable"),
        group_bounds(np.bincount(labels)),
    ).order
    positions = np.append(np.argsort(order), NO_TARGET).astype(np.intc)
    targets = positions[targets[order]]
    whitened = tall.multiply(tall.gather(rows, mean, order=order, out=spare), to_solver)
    # Measured again, so that the certificate does not rest on the whitening being exact.
    spare = spare.ravel()[: whitened.size].reshape(whitened.shape)
    pull = tall.cross(pull_forces(whitened, targets, spare), whitened, covariance.shape)
    return Problem(
        rows=whitened,
        labels=labels[order],
        targets=targets,
        n_targets=n_targets,
        pull=(pull + pull.T) / 2,
        covariance=covariance,
        push_weight=push_weight,
        alpha=alpha,
        penalty_weights=np.outer(gains, gains),
        n_free=0 if alpha else int(idle.sum()),
        to_solver=to_solver * scale,
        to_input=(basis / gains).T * (units / scale),
        units=units / scale,
    )
