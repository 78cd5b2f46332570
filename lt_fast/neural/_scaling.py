"""A centre and a unit for each column, kept up to date as rows arrive.

A column is centred on the value that most rows have, if there is one, and otherwise on its mean.
Its unit is the root mean square of the gaps from the centre that are not 0. So a dense column is
standardised, and a sparse one stays sparse, with values near 1 however rare they are.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lt_fast._core.tall import typical_row
from lt_fast._core.threads import COPY_COST, threads_for
from lt_fast._kernels.neural import moments
from lt_fast.neural._inputs import Inputs, csr_arrays

N_SAMPLED = 255  # Rows whose medians are the pivots, and so any value that most rows have.
TRUSTED_GAPS = 30


@dataclass
class Scaling:
    pivot: NDArray
    figures: NDArray  # See moments.pyx.
    weight: float
    n_rows: int
    # The rest change only in `revised`.
    centre: NDArray
    unit: NDArray  # 0 for a column that has not varied.
    reach: NDArray  # A gap from the pivot past this calls for a revision.
    trusted: NDArray  # Whether the unit rests on enough values.
    revised_at: int

    @classmethod
    def about(cls, X: Inputs, weights: NDArray | None) -> Self:
        """One that has seen nothing, with pivots from X."""
        rows = np.arange(0, X.shape[0], 1 + X.shape[0] // N_SAMPLED)
        if weights is not None:
            shares = np.cumsum(weights) / weights.sum()
            rows = np.searchsorted(shares, (np.arange(N_SAMPLED) + 0.5) / N_SAMPLED)
        sample, pivot = X[rows], np.zeros(X.shape[1])
        if isinstance(X, np.ndarray):
            pivot = typical_row(sample)
        else:
            stored = np.bincount(sample.indices, minlength=len(pivot))
            common = np.flatnonzero(2 * stored >= sample.shape[0])
            pivot[common] = typical_row(sample[:, common].toarray())
        zeros = np.zeros_like(pivot)
        return cls(pivot, np.zeros((4, len(pivot))), 0.0, 0, pivot, zeros, zeros, zeros > 0, 0)

    def observe(self, X: Inputs, weights: NDArray | None) -> None:
        """Add the rows to the figures, in place."""
        n_rows = X.shape[0]
        if not isinstance(X, np.ndarray):
            shifted, last_seen = np.flatnonzero(self.pivot), np.zeros(len(self.pivot), np.intp)
            moments.add_sparse(
                *csr_arrays(X), weights, self.pivot, shifted, last_seen, self.figures
            )
        elif n_rows < 2048:
            moments.add_dense(X, weights, self.pivot, self.figures[None], 1)
        else:
            parts = np.zeros((min(1 << (n_rows // 2048).bit_length(), 32), *self.figures.shape))
            parts[0] = self.figures
            moments.add_dense(X, weights, self.pivot, parts, threads_for(X.size * COPY_COST))
            with np.errstate(all="ignore"):
                self.figures[:3], self.figures[3] = parts[:, :3].sum(0), parts[:, 3].max(0)
        self.weight += n_rows if weights is None else float(weights.sum())
        self.n_rows += n_rows if weights is None else int(np.count_nonzero(weights))

    def still_suits(self, X: Inputs) -> bool:
        """Whether X is finite and holds no surprise, and the figures have not doubled."""
        if self.n_rows + X.shape[0] > 2 * self.revised_at:
            return False
        if isinstance(X, np.ndarray):
            return moments.all_within(X, self.pivot, self.reach)
        pivot, reach = self.pivot[X.indices], self.reach[X.indices]
        holds_zero = np.abs(self.pivot) <= self.reach
        filled = np.count_nonzero(~holds_zero[X.indices]) == X.shape[0] * np.sum(~holds_zero)
        return bool(filled and (np.abs(X.data - pivot) <= reach).all())

    def revised(self, X: Inputs, weights: NDArray | None, dtype: DTypeLike) -> Self:
        """A copy that has seen X too, with centres and units that `dtype` can hold."""
        new = replace(self, figures=self.figures.copy())
        new.observe(X, weights)
        differing, total, squares, largest = new.figures
        with np.errstate(all="ignore"):
            has_majority = 2 * differing < new.weight * (1 - 1e-9)
            shift = np.where(has_majority, 0, total / new.weight)
            variance = np.where(has_majority, squares / differing, squares / new.weight - shift**2)
            # The largest gap stands in where squares overflow or underflow.
            in_range = (variance > np.finfo(float).tiny) & (variance < np.inf)
            unit = np.where(in_range, np.sqrt(variance), largest)
            varies = largest > 2e-15 * np.abs(self.pivot)
            new.unit = np.where(varies & (unit > np.finfo(dtype).tiny), unit, 0)
            new.centre = (self.pivot + shift).astype(dtype).astype(float)
            new.trusted = varies & (differing * (new.n_rows / new.weight) >= TRUSTED_GAPS)
            new.reach, new.revised_at = 2 * largest, new.n_rows
        return new

    @property
    def inverse_unit(self) -> NDArray:
        return np.divide(1, self.unit, out=np.zeros_like(self.unit), where=self.unit > 0)
