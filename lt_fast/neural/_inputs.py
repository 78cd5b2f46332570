"""Rows and weights as the kernels take them."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

# A C-contiguous array, or a CSR array or matrix in canonical form.
type Inputs = Any


def as_inputs(X: Any, dtype: DTypeLike) -> Inputs:
    """Values that `dtype` cannot hold become infinite, which the kernels report."""
    if type(X) is np.ndarray and X.dtype == dtype and X.flags.c_contiguous and X.flags.aligned:
        return X
    with np.errstate(over="ignore"):
        if not sparse.issparse(X):
            return np.require(X, dtype, ["C", "A", "E"])
        X = X.tocsr().astype(dtype, copy=False)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def csr_arrays(X: Inputs) -> tuple[NDArray, NDArray, NDArray]:
    arrays = (X.data, X.dtype), (X.indices, np.intc), (X.indptr, np.intp)
    values, indices, starts = (np.require(a, dtype, ["C", "A"]) for a, dtype in arrays)
    return values, indices, starts


def divergence(advice: str) -> ValueError:
    return ValueError(f"Training diverged: the loss is not finite. {advice}, or scale the data.")
