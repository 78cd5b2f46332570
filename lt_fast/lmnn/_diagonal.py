"""The problem with one weight for each column. Its L, M and other matrices are their diagonals."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from lt_fast._core import tall
from lt_fast.lmnn._hinges import pull_forces
from lt_fast.lmnn._lbfgs import DAMPING
from lt_fast.lmnn._objective import Evaluation, Objective
from lt_fast.lmnn._problem import Problem, merge_copies, survey
from lt_fast.lmnn._rank import ADDED, Refit
from lt_fast.lmnn._span import NEGLIGIBLE, Normalized
from lt_fast.lmnn._units import reciprocal


class DiagonalProblem(Problem):
    """`to_input` lists the columns of X that vary, and `to_solver` has their factors."""

    @property
    def variances(self) -> NDArray:
        return self.covariance

    def embed(self, rows: NDArray, L: NDArray, out: NDArray | None = None) -> NDArray:
        factors = np.pad(L.astype(rows.dtype), (0, rows.shape[1] - len(L)))
        return np.multiply(rows, factors, out=out)

    def embedding_for_scans(self, L: NDArray) -> Callable[..., NDArray]:
        order = np.r_[np.argsort(-(L**2) * self.covariance), len(L) : self.rows.shape[1]]

        def embed(rows: NDArray, out: NDArray | None = None) -> NDArray:
            out = rows.take(order, axis=1, out=out, mode="clip")
            return self.embed(out, L[order[: len(L)]], out)

        return embed

    def cross(self, forces: NDArray, rows: NDArray, shape: tuple) -> NDArray:
        return np.einsum("ij,ij->j", forces, rows)[: shape[0]].astype(float)

    def times(self, L: NDArray, matrix: NDArray) -> NDArray:
        return L * matrix

    def blocks(self, matrix: NDArray) -> NDArray:
        return matrix[:, None, None]

    def regular_terms(self, L: NDArray) -> tuple[float, NDArray]:
        weighted = self.penalty_weights * L**2
        value = self.pull @ L**2 + self.alpha * weighted @ weighted
        return float(value), 2 * L * (self.pull + 2 * self.alpha * self.penalty_weights * weighted)

    def components(self, L: NDArray, n_components: int) -> NDArray:
        factors = np.zeros(len(self.units))
        factors[self.to_input] = abs(L) * self.to_solver
        return factors

    def from_input(self, components: NDArray) -> NDArray:
        lengths = abs(components) if components.ndim == 1 else np.hypot.reduce(components, axis=0)
        return abs(lengths[self.to_input]) / self.to_solver


class DiagonalObjective(Objective):
    pinned = False  # Whether the weights that are zero must stay so.

    def keep_widest(self, L: NDArray, count: int) -> NDArray:
        """L with all but `count` columns pinned at zero.

        Each in turn explains the most of the weighted columns' variance that is left. The weights
        alone would not do, since the penalty shares a column's weight among its copies.
        """
        self.pinned = True
        widest = np.argsort(-(L**2) * self.problem.covariance, kind="stable")[: 2 * count + 256]
        rows = self.problem.rows[:: 1 + len(self.problem.rows) // 4096, widest] * L[widest]
        gram, kept = np.atleast_2d(np.cov(rows, rowvar=False)), np.zeros(len(L), bool)
        floor = NEGLIGIBLE * gram.max() + 1e-300
        for _ in range(count):
            shares = np.einsum("ij,ij->j", gram, gram) / (abs(gram.diagonal()) + floor)
            best = np.where(kept[widest], -1, shares).argmax()
            kept[widest[best]] = True
            gram -= np.outer(gram[best], gram[best] / (abs(gram[best, best]) + floor))
        return L * kept

    def is_convex(self, L: NDArray) -> bool:
        return not self.pinned

    def preconditioner(self, L: NDArray) -> Callable[[NDArray], NDArray]:
        return (1 / (L**2 + DAMPING * np.mean(L**2))).__mul__

    def refit(self, L: NDArray, state: Evaluation, gap: float, max_rows: int) -> Refit | None:
        """A weight near zero has next to no gradient, so one that is wanted is lifted."""
        problem = self.problem
        slopes = problem.pull - state.push + 2 * problem.alpha * (problem.penalty_weights * L) ** 2
        allowance = ADDED * gap * problem.mean_target_distance(L)
        wanted = (slopes < -gap * problem.pull) & (L**2 * problem.covariance < allowance / len(L))
        if self.pinned or not wanted.any():
            return None
        lift = np.sqrt(allowance / wanted.sum() / problem.covariance)
        return Refit(None, wanted * np.copysign(lift, L))


def build_diagonal_problem(
    data: Normalized,
    labels: NDArray,
    first: NDArray,
    targets: NDArray,
    push_weight: float,
    alpha: float,
) -> DiagonalProblem:
    """As `build_problem`, with each column scaled in place of the whitening."""
    rows, (targets, n_targets, columns, units, spare) = data.rows, survey(data, targets)
    n_columns = len(units)
    inverse_squares = reciprocal(units) ** 2
    costs = np.einsum("ij,ij->j", pull_forces(rows, targets, spare), rows)[:n_columns] / n_targets
    costs *= inverse_squares
    variances = (columns.mean_square - columns.mean**2)[:n_columns] * inverse_squares
    idle = costs <= NEGLIGIBLE * variances
    kept = np.flatnonzero(variances > 0)
    kept = kept[np.lexsort((-variances[kept], idle[kept]))]
    gains = 1 / np.sqrt(np.where(idle, 1e-4 * variances, costs)[kept] + 2 * alpha / n_targets)

    scaled = tall.gather(rows[:, kept], columns.mean[kept])
    scaled[:, : len(kept)] *= gains / units[kept]
    order, targets, copies = merge_copies(scaled, labels, first, targets)
    scaled = tall.gather(scaled, np.zeros(len(kept)), order=order)
    forces = pull_forces(scaled, targets, np.empty_like(scaled), copies)
    return DiagonalProblem(
        rows=scaled,
        origins=order,
        copies=copies,
        labels=labels[order],
        targets=targets,
        n_targets=n_targets,
        pull=np.einsum("ij,ij->j", forces, scaled)[: len(kept)],
        covariance=variances[kept] * gains**2,
        push_weight=push_weight,
        alpha=alpha,
        penalty_weights=gains**2,
        n_free=0 if alpha else int(idle[kept].sum()),
        to_solver=gains / units[kept] * data.scale,
        to_input=kept,
        units=units / data.scale,
    )
