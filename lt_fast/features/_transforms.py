"""Transforms of single features."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import logit
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from lt_fast._core.estimators import FLOATS, check_rows
from lt_fast._core.state import all_or_nothing, public_in
from lt_fast._core.validation import check_real


class EntryTransformer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Check X, and note its columns."""
        with all_or_nothing(self):
            self._check_parameters()
            self._check_domain(check_rows(self, X, True, accept_sparse=self._sparse_formats()))
        return self

    def transform(self, X: ArrayLike) -> Any:
        """Transform each entry."""
        self._check_parameters()
        rows = check_rows(self, X, accept_sparse=self._sparse_formats())
        self._check_domain(rows)
        if not sparse.issparse(rows):
            return self._apply(rows)
        rows = rows.copy()
        rows.sum_duplicates()
        rows.data = self._apply(rows.data)
        return rows

    def _check_transformed(self, X: Any) -> NDArray:
        check_is_fitted(self)
        values = check_array(X, self._sparse_formats(), dtype=FLOATS, input_name="X")
        if values.shape[1] != self.n_features_in_:
            raise ValueError(f"X must have {self.n_features_in_} columns; got {values.shape[1]}.")
        return values

    def _check_parameters(self) -> None:
        for name, value in vars(self).items():
            if name in ("bound", "slope", "offset"):
                check_real(value, name, positive=name != "offset")

    def _check_domain(self, rows: Any) -> None:
        pass

    def _sparse_formats(self) -> list[str] | bool:
        return False

    def _apply(self, values: NDArray) -> NDArray:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = bool(self._sparse_formats())
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@public_in("lt_fast.features")
@dataclass(eq=False, repr=False)
class ClipTransformer(EntryTransformer):
    """Maps f to sign(f) min(bound, abs(f)). Sparse input stays sparse.

    Examples
    --------
    >>> from lt_fast.features import ClipTransformer
    >>> ClipTransformer(2).fit_transform([[-5, 1, 3]])
    array([[-2.,  1.,  2.]])
    """

    bound: float = 1.0

    def _apply(self, values: NDArray) -> NDArray:
        bound = min(float(self.bound), float(np.finfo(values.dtype).max))
        return values.clip(-bound, bound)

    def _sparse_formats(self) -> list[str] | bool:
        return ["csr", "csc"]


@public_in("lt_fast.features")
@dataclass(eq=False, repr=False)
class SigmoidTransformer(EntryTransformer):
    """Maps f to 1 / (1 + exp(-slope f)), a soft kind of clipping."""

    slope: float = 1.0

    def inverse_transform(self, X: ArrayLike) -> NDArray:
        """The original values. Where the sigmoid rounded to 0 or 1, they are infinite."""
        values = self._check_transformed(X)
        if values.min() < 0 or values.max() > 1:
            raise ValueError("X must lie from 0 to 1.")
        return logit(values) / float(self.slope)

    def _apply(self, values: NDArray) -> NDArray:
        with np.errstate(over="ignore"):
            out = np.multiply(values, -float(self.slope))
            np.exp(out, out=out)
        out += 1
        return np.reciprocal(out, out=out)


@public_in("lt_fast.features")
@dataclass(eq=False, repr=False)
class LogTransformer(EntryTransformer):
    """Maps f to log(offset + f), as suits counts. With offset 1, sparse input stays sparse."""

    offset: float = 1.0

    def inverse_transform(self, X: ArrayLike) -> NDArray:
        """The original values."""
        values = self._check_transformed(X)
        if sparse.issparse(values):
            return sparse.csr_array(values).expm1()
        return np.expm1(values) if self.offset == 1 else np.exp(values) - float(self.offset)

    def _check_domain(self, rows: Any) -> None:
        if (least := rows.min()) <= -self.offset:
            raise ValueError(
                f"Negative values in data: X must be above -offset = {-self.offset}, "
                f"but holds {least}. Raise offset."
            )

    def _apply(self, values: NDArray) -> NDArray:
        return np.log1p(values) if self.offset == 1 else np.log(values + float(self.offset))

    def _sparse_formats(self) -> list[str] | bool:
        return ["csr", "csc"] if np.array_equal(self.offset, 1) else False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags
