"""Dictionary learning."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from lt_fast._core.estimators import FLOATS, check_rows
from lt_fast._core.linalg import interruptibly
from lt_fast._core.state import all_or_nothing, public_in
from lt_fast._core.tall import row_batches
from lt_fast._core.threads import COPY_COST, serial_blas, threads_for
from lt_fast._core.validation import (
    Seed,
    check_integer,
    check_random_state,
    check_real,
    check_verbose,
)
from lt_fast._kernels.features import pursuit
from lt_fast.features._columns import as_table, magnitudes
from lt_fast.features._pursuit import Codes, Dictionary

MAX_COMPONENTS = 8192
# The first batch has this many uses of each atom. Each later one is larger by the factor.
FIRST_USES, GROWTH = 30, 1.2
# Passes over all the rows that may fail to gain `tol`.
PATIENCE = 2


def unit_rows(rows: NDArray) -> NDArray:
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(norms, norms, 1)


def moments(rows: NDArray, codes: Codes, n_atoms: int) -> tuple[NDArray, NDArray]:
    """codes.T @ rows and codes.T @ codes."""
    parts = np.zeros((2, n_atoms, rows.shape[1] + n_atoms))
    work = codes.support.shape[1] * (rows.shape[1] + codes.support.shape[1]) * COPY_COST / 4
    for part in row_batches(len(rows), work):
        arrays = rows[part], codes.support[part], codes.weights[part]
        pursuit.add_moments(*arrays, parts, threads_for(len(rows) * work))
    products, gram = np.hsplit(parts[0] + parts[1], [rows.shape[1]])
    return products, gram


def improve(
    atoms: NDArray, rows: NDArray, budget: int, rng: np.random.Generator
) -> tuple[NDArray, float]:
    """The best atoms for the rows' codes, and the old atoms' squared error."""
    codes = Dictionary(atoms.T, budget).encode(rows)
    products, gram = moments(rows, codes, len(atoms))
    # The residuals are orthogonal to the fits.
    error = max(0.0, float(np.vdot(rows, rows) - np.vdot(products, atoms)))
    uses = gram.diagonal().copy()
    damping = 1e-6 * np.where(uses > 0, uses, 1)
    gram[np.diag_indices_from(gram)] += damping
    better = interruptibly(np.linalg.solve, gram, products + damping[:, None] * atoms)
    counts = np.bincount(codes.support[codes.weights != 0], minlength=len(atoms))
    if len(idle := np.flatnonzero(counts <= counts.mean() / 30)):
        # An atom that is hardly used starts again, as one of the worst-served rows.
        tried = rng.choice(len(rows), min(len(rows), 16 * len(idle)), replace=False)
        fits = np.einsum("ik,ikj->ij", codes.weights[tried], atoms[codes.support[tried]])
        errors = np.square(rows[tried] - fits).sum(axis=1)
        worst = np.argsort(-errors)[: min(len(idle), np.count_nonzero(errors > 1e-20))]
        better[idle[: len(worst)]] = rows[tried[worst]]
    return unit_rows(better), error


@public_in("lt_fast.features")
@dataclass(eq=False, repr=False)
class SparseAutoencoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Learns atoms, of which a few can rebuild each row.

    It alternates matching pursuit with the best atoms for those codes, on batches that grow to
    all the rows. It does not centre them.

    Parameters
    ----------
    n_components : int, optional
        The number of atoms. By default, that of the features.
    n_nonzero_coefs : int, optional
        The most atoms for one row. By default, a tenth of the features.
    max_iter : int, default=300
        The most batches.
    tol : float, default=1e-3
        Stop when two passes over all the rows in turn fail to lower the error by this share.
    random_state : int, Generator or RandomState, optional
    verbose : bool, default=False

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Of unit norm.
    error_ : float
        The share of the training rows' sum of squares that their codes leave unexplained.
    n_iter_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from lt_fast.features import SparseAutoencoder
    >>> X = load_digits().data
    >>> model = SparseAutoencoder(100, 3, random_state=0).fit(X)
    >>> int((model.transform(X) != 0).sum(axis=1).max()), model.error_ < 0.05
    (3, True)
    """

    n_components: int | None = None
    n_nonzero_coefs: int | None = None
    _: KW_ONLY
    max_iter: int = 300
    tol: float = 1e-3
    random_state: Seed = None
    verbose: bool = False

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn the atoms."""
        with all_or_nothing(self), serial_blas():
            check_integer(self.max_iter, "max_iter", at_least=1)
            check_real(self.tol, "tol")
            check_verbose(self.verbose)
            rng, given = (
                check_random_state(self.random_state),
                check_rows(self, X, reset=True),
            )
            n_atoms = given.shape[1] if self.n_components is None else self.n_components
            if check_integer(n_atoms, "n_components", at_least=1) > MAX_COMPONENTS:
                raise ValueError(f"n_components may be at most {MAX_COMPONENTS}; got {n_atoms}.")
            rows = given.take(rng.permutation(len(given)), axis=0).astype(float, copy=False)
            rows /= magnitudes(np.array([[rows.min()], [rows.max()]]))
            self.components_ = self._learn(rows, n_atoms, rng).astype(given.dtype)
        return self

    def transform(self, X: ArrayLike) -> NDArray:
        """The codes, of shape (n_samples, n_components)."""
        rows = check_rows(self, X)
        codes = Dictionary(as_table(self.components_.T), self._budget()).encode(as_table(rows))
        return codes.as_dense(len(self.components_), rows.dtype)

    def inverse_transform(self, X: ArrayLike) -> NDArray:
        """The rows that these codes, dense or sparse, stand for."""
        check_is_fitted(self)
        codes = check_array(X, accept_sparse=True, dtype=FLOATS, input_name="X")
        if codes.shape[1] != len(self.components_):
            raise ValueError(f"X must have {len(self.components_)} columns; got {codes.shape[1]}.")
        return codes @ self.components_.astype(codes.dtype, copy=False)

    def _budget(self) -> int:
        if self.n_nonzero_coefs is None:
            return max(1, self.n_features_in_ // 10)
        return check_integer(self.n_nonzero_coefs, "n_nonzero_coefs", at_least=1)

    def _learn(self, rows: NDArray, n_atoms: int, rng: np.random.Generator) -> NDArray:
        budget, total = self._budget(), float(np.vdot(rows, rows)) or 1.0
        # A little noise tells equal rows apart, and gives a blank one a direction.
        starts = rows[np.flatnonzero(rows[: 100 * n_atoms].any(axis=1))[:n_atoms]]
        atoms = 1e-2 * unit_rows(rng.normal(size=(n_atoms, rows.shape[1])))
        atoms[: len(starts)] += unit_rows(starts)
        best = atoms = unit_rows(atoms)
        size, start, least, n_stalls = FIRST_USES * n_atoms / min(budget, 8), 0, np.inf, 0
        for self.n_iter_ in tqdm(range(1, self.max_iter + 1), "batches", disable=not self.verbose):  # noqa: B020
            is_whole = size >= len(rows) or self.n_iter_ == self.max_iter
            start = 0 if is_whole or start + size > len(rows) else start
            batch = rows if is_whole else rows[start : start + int(size)]
            better, error = improve(atoms, batch, budget, rng)
            if is_whole:
                n_stalls = 0 if error < least * (1 - self.tol) else n_stalls + 1
                best, least = (atoms, error) if error < least else (best, least)
                if n_stalls == PATIENCE or least <= 1e-14 * total:
                    break
            atoms, start, size = better, start + int(size), min(size * GROWTH, len(rows))
        else:
            warnings.warn(
                f"SparseAutoencoder reached max_iter={self.max_iter}. Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=3,
            )
        self.error_ = least / total
        return best

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
