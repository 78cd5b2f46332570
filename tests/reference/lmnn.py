"""LMNN by its definitions, with every distance and triplet written out."""

from collections import Counter

import numpy as np

from tests.reference.tall import first_copies


def squared_distances(A, B):
    return np.array([((B - row) ** 2).sum(axis=1) for row in A])


def tied(distances):
    """Distances that agree in 36 bits count as equal."""
    fraction, exponent = np.frexp(distances)
    return np.ldexp(np.floor(fraction * 2**36 + 0.5), exponent - 36)


def nearest(rows, queries, k):
    distances = tied(squared_distances(queries, rows))
    indices = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, indices, axis=1), indices


def targets(X, y, k):
    distances = tied(squared_distances(X, X))
    distinct = first_copies(X, y) == np.arange(len(X))
    result = np.full((len(X), k), -1)
    for i in range(len(X)):
        order = np.argsort(distances[i], kind="stable")
        chosen = order[((y == y[i]) & distinct & (distances[i] > 0))[order]][:k]
        result[i, : len(chosen)] = chosen
    return result


def thresholds(Z, targets, margin):
    distances = ((Z[:, None] - Z[targets]) ** 2).sum(axis=2)
    return np.where(targets >= 0, distances + margin, 0)


def impostors(Z, y, radii):
    """Sorted pairs (a, b) with a < b."""
    close = squared_distances(Z, Z) < np.maximum.outer(radii, radii)
    return np.argwhere(np.triu(close & (y[:, None] != y)))


def triplets(y, targets):
    """Arrays of the row, the target and the row of another class."""
    rows, places, others = np.nonzero((targets >= 0)[:, :, None] & (y[:, None] != y)[:, None])
    return rows, targets[rows, places], others


def target_differences(X, targets):
    rows, places = np.nonzero(targets >= 0)
    return X[rows] - X[targets[rows, places]]


def objective(X, y, targets, L, push_weight=1.0, alpha=0.0, scale=1.0):
    Z = (X - X[0]) @ L.T
    distances, (i, j, other) = squared_distances(Z, Z), triplets(y, targets)
    pull = (target_differences(Z, targets) ** 2).sum()
    push = np.maximum(1 + distances[i, j] - distances[i, other], 0).sum()
    return pull + push_weight * push + alpha * (((L * scale) @ (L * scale).T) ** 2).sum()


def fitted_objective(model, X, y):
    weights = model.push_weight, model.alpha_, model.penalty_scale_
    return objective(X, y, model.target_neighbors_, model.components_, *weights)


def hinge_sums(X, y, targets, L, width, corner, copies=None):
    """The sums (hinges, smoothed hinges, slopes), and the smoothed sum's gradient in M."""
    distances, (i, j, other) = squared_distances(X @ L.T, X @ L.T), triplets(y, targets)
    hinge = 1 + distances[i, j] - distances[i, other]
    excess = np.maximum(hinge + corner * width, 0)
    times = 1 if copies is None else copies[i] * copies[other]
    slopes = times * np.minimum(excess / width, 1)
    smoothed = np.where(excess < width, excess**2 / (2 * width), excess - width / 2)
    near, far = X[i] - X[j], X[i] - X[other]
    gradient = (near.T * slopes) @ near - (far.T * slopes) @ far
    return np.sum([times * np.maximum(hinge, 0), times * smoothed, slopes], axis=1), gradient


def vote(labels):
    """The most frequent label; of several, the first."""
    counts = Counter(labels)
    return next(label for label in labels if counts[label] == max(counts.values()))


def optimum(X, y, targets, push_weight=1.0, alpha=0.0, scale=1.0):
    """The semidefinite program, given to a general solver."""
    import cvxpy

    M = cvxpy.Variable((X.shape[1], X.shape[1]), PSD=True)

    def lengths(differences):
        return cvxpy.sum(cvxpy.multiply(differences @ M, differences), axis=1)

    i, j, other = triplets(y, targets)
    push = cvxpy.sum(cvxpy.pos(1 + lengths(X[i] - X[j]) - lengths(X[i] - X[other])))
    total = cvxpy.sum(lengths(target_differences(X, targets))) + push_weight * push
    if alpha:
        total += alpha * cvxpy.sum_squares(cvxpy.multiply(np.outer(scale, scale), M))
    return cvxpy.Problem(cvxpy.Minimize(total)).solve(solver="CLARABEL")
