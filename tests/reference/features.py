"""Greedy selection, pursuit and boosting, by refitting every candidate."""

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.metrics import mean_squared_error, r2_score

from tests.reference.logistic import penalised


def ridge(X, y, alpha):
    """The coefficients and the intercept."""
    centre, mean = X.mean(axis=0), y.mean(axis=0)
    rows = np.vstack([X - centre, np.sqrt(alpha) * np.eye(X.shape[1])])
    targets = np.concatenate([y - mean, np.zeros((X.shape[1], *y.shape[1:]))])
    coefficients = np.linalg.lstsq(rows, targets, rcond=1e-13)[0]
    return coefficients, mean - centre @ coefficients


def score(X, y, columns, splits, alpha, scoring):
    scores = []
    for train, test in splits:
        coefficients, intercept = ridge(X[train][:, columns], y[train], alpha)
        said = X[test][:, columns] @ coefficients + intercept
        scores.append(
            r2_score(y[test], said) if scoring == "r2" else -mean_squared_error(y[test], said)
        )
    return np.mean(scores)


def select(X, y, n_steps, splits, alpha=0.0, scoring="r2", backward=False):
    """The columns added or dropped, and the scores."""
    every = set(range(X.shape[1]))
    kept, order = every.copy() if backward else set(), []
    scores = [score(X, y, sorted(kept), splits, alpha, scoring)]
    for _ in range(n_steps):
        options = sorted(kept if backward else every - kept)
        tried = [score(X, y, sorted(kept ^ {j}), splits, alpha, scoring) for j in options]
        order.append(options[np.argmax(tried)])
        scores.append(max(tried))
        kept ^= {order[-1]}
    return order, scores


def select_logistic(X, y, n_steps, alpha, rule):
    centred, order, scores = (
        X - X.mean(axis=0),
        [],
        np.full(len(y), np.log(y.mean() / (1 - y.mean()))),
    )

    def loss(step, column):
        return np.logaddexp(0, (1 - 2 * y) * (scores + step * column)).sum() + alpha * step**2 / 2

    for _ in range(n_steps):
        chances = 1 / (1 + np.exp(-scores))
        slopes, curvatures = (
            (y - chances) @ centred,
            np.where(abs(y - chances) > 0.5, 0.25, chances * (1 - chances)),
        )
        spreads = curvatures @ (X - np.average(X, axis=0, weights=curvatures)) ** 2
        gains = {
            "gradient": np.abs(slopes) / X.std(axis=0),
            "newton": slopes**2 / (spreads + alpha),
            "coordinate": np.array([-minimize_scalar(loss, args=(x,)).fun for x in centred.T]),
        }[rule]
        gains[order] = -np.inf
        order.append(int(gains.argmax()))
        model = penalised(max(alpha, 1e-12), solver="newton-cholesky", tol=1e-12)
        scores = model.fit(X[:, order], y).decision_function(X[:, order])
    return order, model


def pursue(X, y, budget, rule, tol=-1):
    chosen, residual, coefficients = [], y, np.zeros(X.shape[1])

    def remainder(columns):
        basis = np.linalg.qr(X[:, columns])[0]
        return y - basis @ (basis.T @ y)

    while len(chosen) < budget and residual @ residual > tol:
        options = [j for j in range(X.shape[1]) if j not in chosen]
        if rule == "projection":
            merits = [-np.linalg.norm(remainder([*chosen, j])) for j in options]
        else:
            merits = np.abs(residual @ X[:, options]) / np.linalg.norm(X[:, options], axis=0)
        chosen.append(options[np.argmax(merits)])
        residual = remainder(chosen)
    coefficients[chosen] = np.linalg.lstsq(X[:, chosen], y, rcond=1e-15)[0]
    return coefficients


def least_stump_error(X, y, weights):
    by_class = weights[:, None] * (y[:, None] == np.unique(y))
    best = by_class.sum(axis=0).max()
    for column in X.T:
        on_left = (column <= np.unique(column)[:, None]) @ by_class
        best = max(best, (on_left.max(axis=1) + (by_class.sum(axis=0) - on_left).max(axis=1)).max())
    return 1 - best / weights.sum()


def stump_answers(model, X):
    """By stump and row: the index of the class said."""
    stumps = zip(model.features_, model.thresholds_, model.leaves_, strict=True)
    return np.array([leaves[(X[:, j] > threshold) * 1] for j, threshold, leaves in stumps])
