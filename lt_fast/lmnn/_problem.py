"""The LMNN problem in the coordinates that the solver works in.

Copies of a row are merged. Rows are centred, cut down to their span, and whitened by the
differences to their targets. That changes the problem's conditioning, and nothing else about it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from lt_fast._core import linalg, tall
from lt_fast._kernels.lmnn.hinges import TARGET_GROUP
from lt_fast.lmnn._hinges import pull_forces
from lt_fast.lmnn._neighbors import NO_TARGET
from lt_fast.lmnn._panels import by_class, grow_tree
from lt_fast.lmnn._span import NEGLIGIBLE, Normalized, find_span
from lt_fast.lmnn._units import penalty_units, reciprocal


@dataclass(frozen=True)
class Problem:
    """Minimise <pull, M> + push_weight * hinges + alpha * |penalty_weights * M|^2 over M = L'L."""

    rows: NDArray  # Padded, and sorted by class.
    origins: NDArray  # Their positions in X.
    copies: NDArray  # How many rows of X each stands for.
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

    @property
    def variances(self) -> NDArray:
        return np.diag(self.covariance)

    def embed(self, rows: NDArray, L: NDArray, out: NDArray | None = None) -> NDArray:
        return tall.multiply(rows, L.T, out)

    def embedding_for_scans(self, L: NDArray) -> Callable[..., NDArray]:
        """As `embed`, up to a rotation that puts the widest directions first."""
        return partial(self.embed, L=self.on_principal_axes(L))

    def cross(self, forces: NDArray, rows: NDArray, shape: tuple) -> NDArray:
        return tall.cross(forces, rows, shape)

    def times(self, L: NDArray, matrix: NDArray) -> NDArray:
        return L @ matrix

    def blocks(self, matrix: NDArray) -> NDArray:
        """The blocks on the diagonal of a matrix of M's kind, as a stack."""
        return matrix[None]

    def regular_terms(self, L: NDArray) -> tuple[float, NDArray]:
        """The pull plus the penalty, and the gradient of that."""
        pulled = L @ self.pull
        weighted = L * np.diag(self.penalty_weights)
        gram = weighted @ L.T
        value = np.vdot(pulled, L) + self.alpha * np.vdot(gram, gram)
        return float(value), 2 * pulled + 4 * self.alpha * gram @ weighted

    def mean_target_distance(self, L: NDArray) -> float:
        return float(np.vdot(self.times(L, self.pull), L) / self.n_targets)

    def on_principal_axes(self, L: NDArray) -> NDArray:
        """The same metric, with rows in order of the variance that they give."""
        _, axes = linalg.eigh(L @ self.covariance @ L.T)
        return axes.T[::-1] @ L

    def components(self, L: NDArray, n_components: int) -> NDArray:
        """L as users get it: on principal axes, for the input's columns, with fixed signs."""
        rows = self.on_principal_axes(L) @ self.to_solver.T
        leading = rows[np.arange(len(rows)), abs(rows * self.units).argmax(axis=1)]
        return np.pad(rows * np.sign(leading)[:, None], [(0, n_components - len(rows)), (0, 0)])

    def from_input(self, components: NDArray) -> NDArray:
        """The inverse of `components`, which also takes a diagonal."""
        if components.ndim == 1:
            return components[:, None] * self.to_input.T
        return components @ self.to_input.T


def _padded(targets: NDArray) -> NDArray:
    targets = targets[:, (targets != NO_TARGET).any(axis=0)]
    width = -(-targets.shape[1] // TARGET_GROUP) * TARGET_GROUP
    padded = np.full((len(targets), width), NO_TARGET, np.intc)
    padded[:, : targets.shape[1]] = targets
    return padded


def survey(
    data: Normalized, targets: NDArray
) -> tuple[NDArray, int, tall.Columns, NDArray, NDArray]:
    """The padded targets and their number, the columns' figures and units, and scratch rows."""
    n_targets, targets = int(np.count_nonzero(targets != NO_TARGET)), _padded(targets)
    columns, spare = tall.summarize(data.rows), tall.padded_zeros(*data.rows.shape)
    units = penalty_units(data.rows, columns, targets, n_targets, spare)[: len(data.rounding)]
    return targets, n_targets, columns, units, spare


def merge_copies(
    leading: NDArray, labels: NDArray, first: NDArray, targets: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """The rows to keep, in order; their targets among those; and how many each stands for."""
    # A first copy stands for the later ones, unless the user gave them other targets.
    first = np.where((targets == targets[first]).all(axis=1), first, np.arange(len(first)))
    # Rows that are near each other meet in pairs, so they are stored near each other.
    order = grow_tree(leading, *by_class(first, labels)).order
    positions = np.empty(len(first), np.intc)
    positions[order] = np.arange(len(order))
    targets = np.append(positions[first], np.intc(NO_TARGET))[targets[order]]
    return order, targets, np.bincount(first)[order].astype(np.float64)


def build_problem(
    data: Normalized,
    labels: NDArray,
    first: NDArray,
    targets: NDArray,
    push_weight: float,
    alpha: float,
) -> Problem:
    """`first` is each row's first copy in its class. At least one row must have a target."""
    rows, (targets, n_targets, columns, units, spare) = data.rows, survey(data, targets)
    mean = columns.mean[: len(units)]
    span = find_span(data, mean, targets, reciprocal(units), alpha > 0, spare)

    costs, axes = linalg.eigh(span.pull / n_targets)
    costs, axes = costs[::-1], axes[:, ::-1]
    covariance = (axes.T * span.variances) @ axes
    idle = costs <= NEGLIGIBLE * max(costs[0], span.variances.max() / 100)
    # The penalty adds to the cost of each direction, at a typical M of about the identity.
    costs = np.where(idle, 1e-4 * np.diag(covariance), costs) + 2 * alpha / n_targets
    gains = 1 / np.sqrt(costs)
    to_solver = reciprocal(units)[:, None] * (span.basis @ axes) * gains
    covariance *= np.outer(gains, gains)

    widest = linalg.eigh(covariance)[1][:, :-9:-1]
    order, targets, copies = merge_copies(
        tall.multiply(rows, to_solver @ widest), labels, first, targets
    )
    centred = tall.gather(rows, mean, order=order, out=spare[: len(order)])
    whitened = tall.multiply(centred, to_solver)

    # Measured again, so that the certificate does not rest on the whitening being exact.
    spare = spare.ravel()[: whitened.size].reshape(whitened.shape)
    pull = tall.cross(pull_forces(whitened, targets, spare, copies), whitened, covariance.shape)
    return Problem(
        rows=whitened,
        origins=order,
        copies=copies,
        labels=labels[order],
        targets=targets,
        n_targets=n_targets,
        pull=(pull + pull.T) / 2,
        covariance=covariance,
        push_weight=push_weight,
        alpha=alpha,
        penalty_weights=np.outer(gains, gains),
        n_free=0 if alpha else int(idle.sum()),
        to_solver=to_solver * data.scale,
        to_input=(axes / gains).T @ span.inverse * (units / data.scale),
        units=units / data.scale,
    )
