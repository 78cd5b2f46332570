"""LMNN by its definitions, with every distance and triplet written out."""

from collections import Counter
from itertools import product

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


def energies(Z, y, targets, queries, k, push_weight):
    limits, result = thresholds(Z, targets, 1), []
    for distances in squared_distances(queries, Z):
        result.append([])
        for label in np.unique(y):
            near, other = np.sort(distances[y == label])[:k], distances[y != label]
            own = near.sum() + push_weight * np.maximum(1 + near[:, None] - other, 0).sum()
            invaded = np.maximum(limits[y != label] - other[:, None], 0).sum()
            result[-1].append(own * k / len(near) + push_weight * invaded)
    return np.array(result)


def cluster_distances(A, X, clusters, stack):
    """From each row of A to each of X, in the metric of the latter's cluster."""
    return np.transpose(
        [(((A - x) @ stack[c].T) ** 2).sum(axis=1) for x, c in zip(X, clusters, strict=True)]
    )


def joint_objective(X, y, targets, clusters, stack, common, push_weight, coupling, scale):
    distances, (i, j, other) = cluster_distances(X, X, clusters, stack), triplets(y, targets)
    rows, places = np.nonzero(targets >= 0)
    push = np.maximum(1 + distances[i, j] - distances[i, other], 0).sum()
    apart = [(L.T @ L - common.T @ common) * np.outer(scale, scale) for L in stack]
    return (
        distances[rows, targets[rows, places]].sum()
        + push_weight * push
        + coupling * np.square(apart).sum()
    )


def grid_moves(trajectories, n_levels):
    """What each point of a grid over the box adds to the rows."""
    levels = [np.linspace(lower, upper, n_levels) for lower, upper in trajectories.bounds]
    return [trajectories.displacements(theta) for theta in product(*levels)]


def invariant_objective(X, y, targets, L, moves, push_weight=1.0, alpha=0.0, scale=1.0):
    """With each hinge at the worst of the `moves`."""
    (i, j, other), worst = triplets(y, targets), 0
    for move in moves:
        distances = squared_distances((X + move) @ L.T, X @ L.T)
        worst = np.maximum(worst, 1 + distances[i, j] - distances[i, other])
    return objective(X, y, targets, L, 0, alpha, scale) + push_weight * worst.sum()


def optimum(
    X,
    y,
    targets,
    push_weight=1.0,
    alpha=0.0,
    scale=1.0,
    *,
    diagonal=False,
    moves=(0,),
    clusters=None,
    common=0,
):
    """The semidefinite program, given to a general solver. The penalty is on M - `common`."""
    import cvxpy

    clusters, width = np.zeros(len(X), int) if clusters is None else clusters, X.shape[1]
    metrics = [
        cvxpy.diag(cvxpy.Variable(width, nonneg=True))
        if diagonal
        else cvxpy.Variable((width, width), PSD=True)
        for _ in range(clusters.max() + 1)
    ]

    def lengths(points, ends):
        masked = [(points - X[ends]) * (clusters[ends] == c)[:, None] for c in range(len(metrics))]
        return sum(
            cvxpy.sum(cvxpy.multiply(gaps @ M, gaps), axis=1)
            for gaps, M in zip(masked, metrics, strict=True)
        )

    (i, j, other), (rows, places) = triplets(y, targets), np.nonzero(targets >= 0)
    hinges = [1 + lengths((X + move)[i], j) - lengths((X + move)[i], other) for move in moves]
    push = cvxpy.sum(cvxpy.maximum(0, *hinges))
    total = cvxpy.sum(lengths(X[rows], targets[rows, places])) + push_weight * push
    for M in metrics if alpha else ():
        total += alpha * cvxpy.sum_squares(cvxpy.multiply(np.outer(scale, scale), M - common))
    return cvxpy.Problem(cvxpy.Minimize(total)).solve(solver="CLARABEL")
