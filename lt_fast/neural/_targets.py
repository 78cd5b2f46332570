"""Targets as the kernels take them: float64, with a row for each sample."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_array, column_or_1d

from lt_fast._core.validation import check_numbers, refuse_non_finite
from lt_fast.neural._inputs import as_inputs


def _check_length(y: NDArray, n_rows: int, name: str) -> NDArray:
    if not y.ndim or len(y) != n_rows:
        rows = name.replace("y", "X")
        raise ValueError(
            f"{rows} has {n_rows} rows, but {name} has {len(y) if y.ndim else 'none'}."
        )
    return y


def real_targets(y: Any, n_rows: int, n_outputs: int | None, name: str) -> NDArray:
    array = _check_length(check_numbers(y, name), n_rows, name)
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or array.shape[1] != (n_outputs or max(array.shape[1], 1)):
        wanted = f"{n_outputs} columns, as before" if n_outputs else "one or more columns"
        raise ValueError(f"{name} must have {wanted}; got shape {array.shape}.")
    array = as_inputs(array, np.float64)
    if not np.isfinite(array).all():
        refuse_non_finite(array, name)
    return array


def label_array(y: Any, n_rows: int, name: str) -> NDArray:
    """A vector of labels in their own type, or a table of 0 and 1 for several labels a row."""
    if type(y) is list and y and type(y[0]) is int:
        y = np.array(y)
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "iubU"):
        # scikit-learn would turn pandas' nullable integers and booleans into floats.
        y = y.to_numpy() if hasattr(y, "to_numpy") else y.toarray() if sparse.issparse(y) else y
        y = check_array(y, dtype=None, ensure_2d=False, ensure_min_samples=0, input_name=name)
        if y.ndim == 2 and y.shape[1] > 1:
            y = check_numbers(y, name)
            if not np.isin(y, (0, 1)).all():
                raise ValueError(f"{name} has several columns, so it must hold only 0 and 1.")
        else:
            y = column_or_1d(y, warn=True)
    return _check_length(y, n_rows, name)


def class_numbers(labels: NDArray, numbers: dict, name: str) -> NDArray:
    try:
        return np.array([numbers[label] for label in labels.tolist()], float)[:, None]
    except (KeyError, TypeError) as error:
        raise ValueError(f"{name} holds {error}, which is not in classes_.") from None


def flat_if_single(outputs: NDArray) -> NDArray:
    return outputs.ravel() if outputs.shape[1] == 1 else outputs
