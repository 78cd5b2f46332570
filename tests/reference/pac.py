"""Packing, counting, rules and elimination, on plain boolean arrays."""

import numpy as np


def variables(X, columns, thresholds):
    return np.asarray(X, float)[:, columns] > thresholds


def unpacked(bits, n_rows):
    """Rows by variables. Bits past the last row must be clear."""
    flags = (bits[:, :, None] >> np.arange(64, dtype=np.uint64) & np.uint64(1)).astype(bool)
    flags = flags.reshape(len(bits), 64 * bits.shape[1])
    assert not flags[:, n_rows:].any()
    return flags[:, :n_rows].T


def ranges(X):
    return X.min(axis=0), X.max(axis=0), [len(set(column.tolist())) > 2 for column in X.T]


def holds(values, term):
    result = np.ones(len(values), bool)
    for literal in term:
        result &= values[:, literal // 2] != literal % 2
    return result


def counts(values, terms, masks):
    return np.array([[(holds(values, term) & mask).sum() for term in terms] for mask in masks])


def satisfies(row, condition):
    column, relation, threshold = condition
    return row[column] > threshold if relation == ">" else row[column] <= threshold


def decide(rules, X):
    return [
        next(label for term, label in rules if all(satisfies(row, test) for test in term))
        for row in np.asarray(X, float)
    ]


def conjunction(clauses, X):
    return [
        all(any(satisfies(row, test) for test in clause) for clause in clauses)
        for row in np.asarray(X, float)
    ]


def rank(matrix):
    """Over GF(2)."""
    matrix, found = matrix.astype(bool), 0
    for column in range(matrix.shape[1]):
        if len(rows := np.flatnonzero(matrix[:, column])):
            matrix[rows] ^= matrix[rows[0]].copy()
            found += 1
    return found


def forward_loss(weights, intercept, X, y, rates, C):
    noisy = rates[0] + (1 - sum(rates)) / (1 + np.exp(-X @ weights - intercept))
    return (
        weights @ weights / 2 - C * (1 - sum(rates)) * np.log(np.where(y, noisy, 1 - noisy)).sum()
    )
