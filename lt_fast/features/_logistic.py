"""Forward selection for the logistic loss: choose by a cheap rule, then refit all that is chosen.

With more than two classes the loss is the sum of each class's against the rest.
"""

import warnings

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from lt_fast._core.tall import row_batches
from lt_fast.features._columns import dense, first_best, square_sums
from lt_fast.features._folds import Task, Units, scoring_weights

RULES = ("newton", "gradient", "coordinate")
MAX_NEWTON_STEPS = 200
# A penalty on standardised coefficients, which keeps them finite where classes separate.
LEAST_RIDGE = 1e-9


def losses(scores: NDArray, signs: NDArray) -> NDArray:
    margins = scores * signs
    return np.log1p(np.exp(-np.abs(margins))) - np.minimum(margins, 0)


def refit(
    rows: NDArray, signs: NDArray, counts: NDArray, ridge: NDArray, start: NDArray
) -> NDArray:
    """Newton's method. `rows` holds a column of the design in each row."""

    def objective(weights: NDArray) -> tuple[float, NDArray]:
        scores = weights @ rows
        return counts @ losses(scores, signs) + ridge @ weights**2 / 2, scores

    weights, (value, scores) = start, objective(start)
    for _ in range(MAX_NEWTON_STEPS):
        misses = expit(-scores * signs)
        gradient = ridge * weights - rows @ (counts * signs * misses)
        roots = rows * np.sqrt(counts * misses * (1 - misses))
        hessian = roots @ roots.T + np.diag(ridge)
        step = np.linalg.solve(hessian + np.diag(1e-13 * hessian.diagonal() + 1e-250), gradient)
        reach = np.abs(step @ rows).max()
        if gradient @ step <= 1e-9 * (1 + value):
            return weights - step if reach < 1 else weights
        # Where the rows are saturated, the quadratic model reaches much too far.
        step *= min(1, (8 + np.abs(scores).max()) / reach)
        while (trial := objective(weights - step))[0] > value:
            step /= 2
        if trial[0] == value:
            return weights
        weights, (value, scores) = weights - step, trial
    warnings.warn("A logistic refit did not converge. Raise alpha.", ConvergenceWarning, 2)
    return weights


def coordinate_gains(columns: NDArray, scores: NDArray, signs: NDArray, ridge: NDArray) -> NDArray:
    """For each row of `columns`, the most that its coefficient alone can lower the loss."""
    first = losses(scores, signs).sum()
    steps, values, active = (
        np.zeros(len(columns)),
        np.full(len(columns), first),
        np.arange(len(columns)),
    )
    damping = np.ones(len(columns))
    for _ in range(MAX_NEWTON_STEPS):
        rows, at, penalty = columns[active], steps[active], ridge[active]
        misses = expit(-(scores + at[:, None] * rows) * signs)
        slope = penalty * at - (rows * misses) @ signs
        move = slope / (
            np.einsum("ij,ij->i", rows * rows, misses * (1 - misses)) + penalty + 1e-300
        )
        at = at - damping[active] * move
        trial = losses(scores + at[:, None] * rows, signs).sum(axis=1) + penalty * at**2 / 2
        is_better = trial <= values[active]
        steps[active[is_better]], values[active[is_better]] = at[is_better], trial[is_better]
        damping[active] = np.where(is_better, 1, damping[active] / 4)
        if not len(active := active[slope * move > 1e-7 * first / len(signs)]):
            break
    return first - values


class Logistic:
    def __init__(self, task: Task, alpha: float, scoring: str, rule: str) -> None:
        X, Y, train, test, _, precision = task
        self.units, self.rule, self.scoring = Units.of(X, "X", precision), rule, scoring
        self.X, self.Y, self.signs = self.units.apply(X), Y.T.copy(), 2 * Y.T - 1
        self.ridge = self.units.penalties(alpha)
        # The first fit is on all the rows, and chooses. Those on the folds only score.
        self.test, self.counts = test * 1.0, np.ones((1, len(Y)))
        if not (train == 1).all():
            self.counts = np.vstack([self.counts, train])
        self.weights, self.rows = (
            np.zeros((len(self.counts), len(self.Y), 0)),
            np.empty((0, len(Y))),
        )
        self.basis, self.penalties, self.chosen = self.rows, np.empty(0), list[int]()
        self.means, squares = np.ones(len(Y)) @ self.X / len(Y), square_sums(self.X)
        self.spreads = squares - len(Y) * self.means**2
        self.floors = self.units.floors(squares, len(Y))
        self.is_open = self.spreads > self.floors + 1e-14 * squares
        self.score_weights = scoring_weights(self.Y, np.ones(len(self.Y)), test, scoring)
        self._add(np.ones(len(Y)), 0, 0)

    @property
    def fold_scores(self) -> NDArray:
        chances = expit(self.weights[-len(self.test) :] @ self.rows)
        if len(self.Y) > 1:
            chances /= chances.sum(axis=1, keepdims=True)
        if self.scoring == "neg_log_loss":
            own = (
                (chances * self.Y).sum(axis=1)
                if len(self.Y) > 1
                else 1 - abs(chances - self.Y)[:, 0]
            )
            return (np.log(own.clip(2**-52)) * self.test).sum(axis=1) / self.test.sum(axis=1)
        errors = (np.square(chances - self.Y) * self.test[:, None]).sum(axis=2)
        return self.score_weights[1] - (self.score_weights[0] * errors).sum(axis=1)

    def step(self) -> int | None:
        scores = self.weights[0] @ self.rows
        if not self.ridge.any() and (scores * self.signs > 0).all():
            return None  # The classes are separated.
        gains = self._gains(scores)
        while self.is_open.any():
            gains[~self.is_open] = -np.inf
            column = first_best(gains, 1000 * abs(gains.max()))
            self.is_open[column] = False
            values = dense(self.X[:, column : column + 1]).ravel()
            if self._add(values, self.ridge[column], self.floors[column]):
                self.chosen.append(column)
                return column
        return None

    def _gains(self, scores: NDArray) -> NDArray:
        if self.rule == "coordinate":
            gains = np.zeros(len(self.means))
            for part in row_batches(len(gains), 2**14 * scores.shape[1], least=1):
                columns = np.ascontiguousarray((dense(self.X[:, part]) - self.means[part]).T)
                for score, signs in zip(scores, self.signs, strict=True):
                    gains[part] += coordinate_gains(columns, score, signs, self.ridge[part])
            return gains
        errors = self.Y - expit(scores)
        slopes = errors @ self.X - errors.sum(axis=1, keepdims=True) * self.means
        spreads = self.spreads
        if self.rule == "newton":
            # A row on the wrong side must pass through the largest curvature.
            misses = np.minimum(np.abs(errors), 0.5)
            curvatures = misses * (1 - misses)
            totals, squares = curvatures.sum(axis=1, keepdims=True), square_sums(self.X, curvatures)
            spreads = squares - (curvatures @ self.X) ** 2 / totals.clip(1e-300)
            spreads = np.maximum(spreads, 1e-14 * squares) + self.ridge
            spreads += LEAST_RIDGE * self.spreads / len(errors.T)
        return (slopes**2 / spreads.clip(1e-300)).sum(axis=0)

    def _add(self, values: NDArray, ridge: float, floor: float) -> bool:
        """Refit with this column, unless it depends on those chosen."""
        remainder = values
        for _ in range(2):
            remainder = remainder - (self.basis @ remainder) @ self.basis
        if (norm := remainder @ remainder) > floor:
            self.basis = np.vstack([self.basis, remainder / np.sqrt(norm)])
        elif not ridge:
            return False
        self.rows, self.penalties = (
            np.vstack([self.rows, values]),
            np.append(self.penalties, ridge + LEAST_RIDGE * values.var()),
        )
        self.weights = np.pad(self.weights, [(0, 0), (0, 0), (0, 1)])
        for by_class, counts in zip(self.weights, self.counts, strict=True):
            for weights, signs in zip(by_class, self.signs, strict=True):
                weights[:] = refit(self.rows, signs, counts, self.penalties, weights)
        return True

    def solve(self, count: int) -> NDArray:
        """The intercept and the coefficients of the first `count` columns chosen, by class."""
        rows, ridge, start = (
            self.rows[: count + 1],
            self.penalties[: count + 1],
            np.zeros(count + 1),
        )
        if count == len(self.chosen):
            return self.weights[0]
        return np.array([refit(rows, signs, self.counts[0], ridge, start) for signs in self.signs])
