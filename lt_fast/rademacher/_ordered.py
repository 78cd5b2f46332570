"""Classes that see only the order of each column's values."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lt_fast._core.memory import aligned
from lt_fast._core.threads import WORK_PER_CALL, threads_for
from lt_fast._core.validation import check_finite, check_table
from lt_fast._kernels.rademacher import walks
from lt_fast.rademacher._enumerations import MAX_SAMPLES, Enumeration, check_enumerable, of_codes
from lt_fast.rademacher._protocol import UnitValued, public

# Suprema held at once, one for each column and draw.
SUPREMA_PER_CALL = 2**20
# A step of a walk moves the position and up to four extremes, at some eight operations in all.
STEPS_PER_CALL = int(WORK_PER_CALL / 8)


class Ordered(UnitValued):
    _intervals: bool

    def __init__(self, X: ArrayLike) -> None:
        table = check_finite(check_table(X, "X", column_ok=True), "X")
        self._arguments = (table.copy(),)
        self.n_samples, n_columns = table.shape
        self._work_per_draw = float(table.size)
        self._least_exact_work = 2.0 ** min(self.n_samples - 2, MAX_SAMPLES)
        self._orders = np.empty((n_columns, self.n_samples), np.intp)
        self._may_cut = np.ones((n_columns, self.n_samples), np.uint8)
        step = max(1, 2**18 // self.n_samples)
        for start in range(0, n_columns, step):
            chosen = slice(start, start + step)
            columns = np.array(table[:, chosen].T, order="C")
            self._orders[chosen] = columns.argsort()
            columns.sort()
            self._may_cut[chosen, :-1] = columns[:, 1:] != columns[:, :-1]

    def _both_ways(self, bits: NDArray, centred: bool) -> tuple[NDArray, NDArray]:
        n_draws = bits.shape[1]
        padded = np.zeros((len(bits), -(-n_draws // walks.LANES) * walks.LANES), np.uint8)
        padded[:, :n_draws] = bits
        blocks = aligned(np.empty, (padded.shape[1] // walks.LANES, len(bits), walks.LANES))
        blocks[:] = padded.reshape(len(bits), -1, walks.LANES).swapaxes(0, 1)
        count = np.promote_types(np.int16, np.min_scalar_type(-self.n_samples - 1))
        best = np.full((len(blocks), 2, walks.LANES), -self.n_samples, count)
        work_per_column = self.n_samples * padded.shape[1]
        step = max(2, min(STEPS_PER_CALL // work_per_column, SUPREMA_PER_CALL // best.size))
        for start in range(0, len(self._orders), step):
            orders, may_cut = (
                self._orders[start : start + step],
                self._may_cut[start : start + step],
            )
            suprema = np.empty((len(orders), *best.shape), count)
            n_threads = threads_for(len(orders) * work_per_column)
            walks.suprema(orders, may_cut, blocks, self._intervals, suprema, n_threads)
            np.maximum(best, suprema.max(axis=0), out=best)
        forward, backward = best.swapaxes(0, 1).reshape(2, -1)[:, :n_draws].astype(np.float64)
        return forward, backward

    def _enumeration(self, absolute: bool) -> Enumeration:
        check_enumerable(self.n_samples)
        # The rows up to each cut, as bits. Where there is no cut, the empty set stands in.
        below = np.cumsum(np.uint64(1) << self._orders.astype(np.uint64), axis=1) * self._may_cut
        if self._intervals:
            below = np.c_[np.zeros(len(below), np.uint64), below]
            first, second = np.triu_indices(below.shape[1])
            codes = (below[:, first] ^ below[:, second]).ravel()
        else:
            codes = below.ravel()
        if absolute or not self._intervals:
            codes = np.r_[codes, codes ^ np.uint64(2**self.n_samples - 1)]
        return of_codes(codes, self.n_samples, absolute=False)


@public
class Stumps(Ordered):
    """The functions that are +1 on one side of a threshold on one column, and -1 on the other.

    Both directions count, and so do the two constants. A draw costs O(n_samples n_features).

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features) or (n_samples,)

    Examples
    --------
    >>> from lt_fast.rademacher import Stumps, exact
    >>> exact(Stumps([0.1, 0.7, 0.4, 0.9]))
    0.75
    """

    _intervals = False


@public
class Intervals(Ordered):
    """The functions that are +1 on an interval of one column, and -1 elsewhere.

    The interval may be empty or unbounded. A draw costs O(n_samples n_features).

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features) or (n_samples,)

    Examples
    --------
    >>> from lt_fast.rademacher import Intervals, exact
    >>> exact(Intervals([0.1, 0.7, 0.4, 0.9]))
    0.84375
    """

    _intervals = True
