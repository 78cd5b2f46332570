"""Orthogonal matching pursuit."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from lt_fast._core.memory import aligned
from lt_fast._core.tall import multiply, row_batches
from lt_fast._core.threads import COPY_COST, WORK_PER_CALL, serial_blas, threads_for
from lt_fast._core.validation import (
    check_choice,
    check_flag,
    check_integer,
    check_numbers,
    check_real,
    check_table,
)
from lt_fast._kernels.features import pursuit
from lt_fast.features._columns import (
    Table,
    as_table,
    dense,
    safe_units,
    scaled,
    square_sums,
    warn_of_early_stop,
)
from lt_fast.features._folds import DEPENDENT, Folds
from lt_fast.features._forward import Forward

RULES = ("projection", "correlation")
MAX_ENTRIES = 2**31
# The most entries in a Gram matrix's stored rows, or in the factors of the signals in progress.
ROOM = 2**26
# Finding this many rows of the Gram matrix takes hardly longer than one, which reads all of X.
SPECULATIVE_ROWS = 48


class Codes(NamedTuple):
    """Entries past a signal's count are zero."""

    support: NDArray
    weights: NDArray
    counts: NDArray
    status: NDArray

    @classmethod
    def empty(cls, n_signals: int, budget: int) -> Codes:
        shape = n_signals, budget
        return cls(np.zeros(shape, np.intp), np.zeros(shape), *np.zeros((2, n_signals), np.intp))

    def part(self, rows: slice) -> Codes:
        return Codes(*(array[rows] for array in self))

    def as_sparse(self, width: int, dtype: Any) -> sparse.csr_array:
        is_used = np.arange(self.support.shape[1]) < self.counts[:, None]
        arrays = self.weights[is_used].astype(dtype), self.support[is_used]
        codes = sparse.csr_array((*arrays, np.r_[0, self.counts.cumsum()]), (len(is_used), width))
        codes.sort_indices()
        return codes

    def as_dense(self, width: int, dtype: Any) -> NDArray:
        out = np.zeros((len(self.counts), width), dtype)
        places = self.support + width * np.arange(len(out))[:, None]
        np.add.at(out.ravel(), places.ravel(), self.weights.astype(dtype, copy=False).ravel())
        return out


def in_range(X: Table, name: str) -> tuple[Table, NDArray, NDArray]:
    """X in safe units, those units, and its columns' energies."""
    units, energies = safe_units(X, name)
    if (units == 1).all():
        return X, units, energies
    X = scaled(X, 1 / units)
    return X, units, square_sums(X)


class Dictionary:
    """Columns, and the rows of their Gram matrix that are known so far, as if each had norm 1."""

    def __init__(self, X: Table, budget: int, rule: str = RULES[0]) -> None:
        self.X, self.units, energies = in_range(X, "X")
        self.n_columns, self.by_projection = X.shape[1], rule == RULES[0]
        self.budget = min(budget, *X.shape)
        self.width = -(-self.n_columns // pursuit.PADDING) * pursuit.PADDING
        if self.budget * self.width > MAX_ENTRIES:
            raise ValueError(
                f"Up to {self.budget:,} of {self.n_columns:,} columns would need "
                f"{self.budget * self.width / 2**27:.0f} GiB; the limit is 16. "
                "Lower n_nonzero_coefs."
            )
        self.diagonal = np.zeros(self.width)
        self.diagonal[: self.n_columns] = energies > 0
        self.factors = np.where(energies > 0, energies, np.inf) ** -0.5

    def encode(self, signals: NDArray, tol: float | None = None) -> Codes:
        """`signals` has one in each row."""
        signals, units, energies = in_range(signals.T, "Y")
        with np.errstate(over="ignore"):
            goals = np.full(len(units), -np.inf) if tol is None else tol / units / units
        signals, codes = signals.T, Codes.empty(len(units), self.budget)
        is_small = self.width * max(self.width, self.X.shape[0]) <= ROOM
        is_quick = self.budget**2 * self.width * COPY_COST < WORK_PER_CALL
        if is_small and is_quick and len(units) * self.budget * 4 >= self.width:
            self._solve_with_whole_gram(signals, energies, goals, codes)
        else:
            self._solve_on_demand(signals, energies, goals, codes)
        for signal in np.flatnonzero(codes.status == pursuit.ILL_CONDITIONED).tolist():
            self._solve_with_care(signals[signal], goals[signal], codes, signal)
        codes.weights[:] *= (self.factors / self.units).take(codes.support) * units[:, None]
        return codes

    def _solve_with_whole_gram(
        self, signals: NDArray, energies: NDArray, goals: NDArray, codes: Codes
    ) -> None:
        columns = aligned(np.zeros, (self.X.shape[0], self.width), float)
        np.multiply(dense(self.X), self.factors, out=columns[:, : self.n_columns])
        work = self.width * (signals.shape[1] + self.budget * (self.budget + 2 * COPY_COST))
        n_threads = threads_for(len(signals) * work)
        scratch = aligned(np.empty, (n_threads, pursuit.BLOCK + 2 + self.budget, self.width), float)
        if not signals.flags.forc or 1 in signals.shape:
            signals = signals.copy().ravel().reshape(signals.shape)
        with serial_blas():
            gram, slots = whole_gram(columns), np.arange(self.width)
            for rows in row_batches(len(signals), work, least=n_threads):
                solver = self._solver(energies[rows], goals[rows], codes.part(rows))
                solver.solve(signals[rows], columns, gram, slots, scratch)

    def _solver(self, energies: NDArray, goals: NDArray, codes: Codes) -> pursuit.Pursuit:
        return pursuit.Pursuit(self.diagonal, energies, goals, *codes, self.by_projection)

    def _products(self, vectors: Table, out: NDArray) -> None:
        np.multiply(dense(vectors @ self.X), self.factors, out=out[:, : self.n_columns])
        out[:, self.n_columns :] = 0

    def _solve_on_demand(
        self, signals: NDArray, energies: NDArray, goals: NDArray, codes: Codes
    ) -> None:
        """Signals go on until each lacks a row. Then those are found, and likely next ones."""
        n_at_once = int(
            np.clip(ROOM // ((self.budget + 3) * self.width), 1, min(256, len(signals)))
        )
        capacity = min(self.n_columns, max(n_at_once + SPECULATIVE_ROWS, ROOM // self.width))
        gram, n_known = aligned(np.empty, (capacity, self.width), float), 0
        slots = np.full(self.width, -1)
        products = aligned(np.empty, (n_at_once, self.width), float)
        work = aligned(np.empty, (n_at_once, 2 + self.budget, self.width), float)
        step_cost = n_at_once * self.budget * self.width * COPY_COST
        for start in range(0, len(signals), n_at_once):
            rows, count = slice(start, start + n_at_once), min(n_at_once, len(signals) - start)
            self._products(signals[rows], products[:count])
            solver, is_first = self._solver(energies[rows], goals[rows], codes.part(rows)), True
            while is_first or (codes.status[rows] >= 0).any():
                limits = 1 + int(WORK_PER_CALL / step_cost), min(count, threads_for(step_cost))
                solver.advance(products[:count], work[:count], gram, slots, is_first, *limits)
                is_first, waiting = False, np.flatnonzero(codes.status[rows] >= 0)
                wanted = np.unique(codes.status[rows][waiting])
                if not len(missing := wanted[slots[wanted] < 0]):
                    continue
                if n_known + len(missing) > capacity:
                    slots[:], n_known, missing = -1, 0, wanted
                gains = (work[waiting, 1] / energies[rows][waiting, None]).max(axis=0)
                gains[slots >= 0], gains[missing] = 0, np.inf
                n_left = (self.budget - codes.counts[rows][waiting]).sum()
                n_new = max(len(missing), min(SPECULATIVE_ROWS, 2 * n_left, capacity - n_known))
                new = np.sort(np.argpartition(-gains, min(n_new, self.width - 1))[:n_new])
                new = new[gains[new] > 0]
                self._products(
                    scaled(self.X[:, new], self.factors[new]).T, gram[n_known:][: len(new)]
                )
                slots[new], n_known = n_known + np.arange(len(new)), n_known + len(new)

    def _solve_with_care(self, signal: NDArray, goal: float, codes: Codes, place: int) -> None:
        """On the columns themselves, for those too nearly dependent for a Gram matrix."""
        every, zeros = np.ones((1, len(signal))), np.zeros(self.n_columns)
        floors = DEPENDENT**2 * square_sums(self.X)
        folds = Folds(
            self.X, signal[None], 0 * signal, every, every, zeros, floors, every[:, :1], zeros[:1]
        )
        search, status = Forward(folds, self.budget, not self.by_projection), pursuit.AT_BUDGET
        while len(search.chosen) < self.budget and search.errors[0, 0, 0] > goal:
            if search.step() is None:
                status = pursuit.EXHAUSTED
                break
        count = len(chosen := search.chosen)
        status = pursuit.FINISHED if search.errors[0, 0, 0] <= goal else status
        codes.support[place], codes.weights[place] = 0, 0
        columns = dense(self.X[:, chosen]) * self.factors[chosen]
        codes.weights[place, :count] = np.linalg.lstsq(columns, signal, rcond=1e-15)[0]
        codes.support[place, :count], codes.counts[place], codes.status[place] = (
            chosen,
            count,
            status,
        )


def whole_gram(columns: NDArray) -> NDArray:
    gram = aligned(np.empty, (columns.shape[1],) * 2, float)
    return multiply(np.ascontiguousarray(columns.T), columns, gram)


def orthogonal_matching_pursuit(
    X: ArrayLike,
    Y: ArrayLike,
    *,
    n_nonzero_coefs: int | None = None,
    tol: float | None = None,
    rule: str = "projection",
    sparse_output: bool = False,
) -> Any:
    """For each column of Y, greedily choose columns of X and fit them by least squares.

    The choice does not depend on the columns' units, and there is no intercept. If the other
    columns depend on those chosen, or nothing is left to explain, it stops early and warns. A
    column depends on others if it is within 1e-7 of their span, as a share of its norm.

    Parameters
    ----------
    X : array-like or sparse, of shape (n_samples, n_features)
    Y : array-like of shape (n_samples,) or (n_samples, n_targets)
    n_nonzero_coefs : int, optional
        By default, a tenth of the features.
    tol : float, optional
        Stop once the residual's squared norm is at most this. As in scikit-learn, it overrides
        `n_nonzero_coefs`.
    rule : {"projection", "correlation"}, default="projection"
        The first takes the column that lowers the error most, as in Shalev-Shwartz and Ben-David's
        book and in SPAMS. The second takes that most correlated with the residual, as scikit-learn.
    sparse_output : bool, default=False
        Return a CSC array, which always has two axes.

    Returns
    -------
    coefficients : ndarray of shape (n_features,) or (n_features, n_targets)

    Examples
    --------
    >>> from lt_fast.features import orthogonal_matching_pursuit
    >>> X = [[1, 0, 1], [0, 10, 1], [0, 0, 1]]
    >>> orthogonal_matching_pursuit(X, [4, 30, 0], n_nonzero_coefs=2)
    array([4., 3., 0.])
    """
    check_choice(rule, "rule", RULES)
    check_flag(sparse_output, "sparse_output")
    table: Any = X if sparse.issparse(X) else check_table(X, "X")
    targets = check_numbers(dense(Y), "Y")
    signals = check_table(targets, "Y", column_ok=True).T
    if table.ndim != 2 or table.shape[0] != signals.shape[1] or not table.shape[1]:
        raise ValueError(f"X has shape {table.shape}, but Y has {signals.shape[1]} rows.")
    width = table.shape[1]
    budget = max(1, width // 10)
    if n_nonzero_coefs is not None:
        budget = check_integer(n_nonzero_coefs, "n_nonzero_coefs", at_least=1)
    if tol is not None:
        tol, budget = check_real(tol, "tol"), min(width, max(1, MAX_ENTRIES // 8 // width))
    codes = Dictionary(as_table(table), budget, rule).encode(as_table(signals), tol)
    is_short = codes.counts < budget
    if tol is not None:
        is_short = (codes.status != pursuit.FINISHED) & (tol > 0)
        if budget < min(table.shape) and (codes.status == pursuit.AT_BUDGET).any():
            raise ValueError(f"tol needs more than {budget:,} of so many columns. Raise it.")
    if is_short.any():
        whose = f" for {is_short.sum():,} of the targets" if len(signals) > 1 else ""
        warn_of_early_stop(codes.counts[is_short].min(), budget if tol is None else "tol", whose)
    dtype = np.float32 if table.dtype == signals.dtype == np.float32 else np.float64
    if sparse_output:
        return codes.as_sparse(width, dtype).T
    return codes.as_dense(width, dtype).T.reshape(width, *targets.shape[1:])
