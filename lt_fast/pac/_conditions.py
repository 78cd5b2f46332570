"""Rules in the columns' own terms: applying them to rows, and sharpening their thresholds."""

import numpy as np
from numpy.typing import NDArray

from lt_fast._core.cuts import midpoints
from lt_fast._core.tall import row_batches
from lt_fast._core.threads import COPY_COST, threads_for
from lt_fast._kernels.pac import counting
from lt_fast.pac._bits import Condition, Variables, pack, unpack

type Conditions = tuple[Condition, ...]
type Rules = list[tuple[Conditions, int]]
OPPOSITES = {">": "<=", "<=": ">"}


def as_variables(tests: list[tuple[int, float]]) -> Variables:
    columns, thresholds = np.array(tests, float).reshape(-1, 2).T
    return Variables(columns.astype(np.intp), thresholds.copy())


def first_terms(X: NDArray, terms: list[Conditions]) -> NDArray:
    """For each row, the index of the first term whose conditions all hold, or their number."""
    if () in terms:
        terms = terms[: terms.index(())]
    tests = sorted({(column, threshold) for term in terms for column, _, threshold in term})
    places = {test: 2 * place for place, test in enumerate(tests)}
    literals = np.empty((len(terms), max(map(len, terms), default=0)), np.intp)
    for row, term in zip(literals, terms, strict=True):
        own = [places[column, limit] + (relation == "<=") for column, relation, limit in term]
        row[:] = own + own[:1] * (len(row) - len(own))
    variables, first = as_variables(tests), np.empty(len(X), np.intp)
    work = (1 + literals.size) * COPY_COST
    for batch in row_batches(len(X), work):
        bits = pack(X[batch], variables)
        counting.first_terms(bits, literals, first[batch], threads_for(len(X) * work))
    return first


def negated(conditions: Conditions) -> Conditions:
    return tuple((column, OPPOSITES[relation], limit) for column, relation, limit in conditions)


def enclosing_variables(X: NDArray, masks: NDArray, columns: NDArray) -> Variables:
    """Cuts just outside each class's values, where a conjunction without noise has its own."""
    found, members = set(), [unpack(mask, len(X)) for mask in masks] if len(columns) else []
    for column in columns.tolist():
        values = X[:, column].astype(float)
        for own in (values[rows] for rows in members):
            low, high = own.min(), own.max()
            below, above = values[values < low], values[values > high]
            if len(below):
                found.add((column, midpoints(below.max(), low).item()))
            if len(above):
                found.add((column, midpoints(high, above.min()).item()))
    return as_variables(sorted(found))


def sharper_variables(X: NDArray, masks: NDArray, rules: Rules, tried: Variables) -> Variables:
    """For each condition, the cut between the thresholds beside it that best suits its rule."""
    found, n_cuts = set(), np.bincount(tried.columns)
    if n_cuts.max() > 1:
        first = first_terms(X, [term for term, _ in rules])
    for place, (term, label) in enumerate(rules):
        for column, relation, threshold in (test for test in term if n_cuts[test[0]] > 1):
            cuts = np.unique(np.r_[-np.inf, tried.thresholds[tried.columns == column], np.inf])
            at, values = np.searchsorted(cuts, threshold), X[:, column].astype(float)
            rows = np.flatnonzero((values > cuts[at - 1]) & (values <= cuts[at + 1]))
            rows = rows[first[rows] >= place]
            if len(rows) and (others := tuple(test for test in term if test[0] != column)):
                rows = rows[first_terms(X[rows], [others]) == 0]
            levels, ranks = np.unique(values[rows], return_inverse=True)
            signs = np.where(unpack(masks[label], len(X))[rows] == (relation == "<="), 1, -1)
            gains = np.bincount(ranks, signs).cumsum()[:-1]
            if len(gains) and gains.max() > 1 + signs[values[rows] <= threshold].sum():
                best = gains.argmax()
                found.add((column, midpoints(levels[best], levels[best + 1]).item()))
    return as_variables(sorted(found))
