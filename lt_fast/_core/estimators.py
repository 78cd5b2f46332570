"""What the scikit-learn estimators share. Importing this imports scikit-learn."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from lt_fast._core.validation import unmasked

FLOATS = [np.float64, np.float32]


def check_training_rows(
    estimator: Any, X: ArrayLike, y: Any, reset: bool, *, is_flat: bool = True, **options: Any
) -> tuple[NDArray, NDArray]:
    """X as a float array, unless `check_array`'s options differ, and y in its own type."""
    # scikit-learn would turn pandas' nullable integers and booleans into floats.
    y = y.to_numpy() if hasattr(y, "to_numpy") else y
    for_X = {"dtype": FLOATS, "ensure_min_samples": 0, **options}
    for_y = {"dtype": None, "ensure_min_samples": 0, "ensure_2d": False}
    rows, y = validate_data(
        estimator, unmasked(X), unmasked(y), reset=reset, validate_separately=(for_X, for_y)
    )
    y = column_or_1d(y, warn=True) if is_flat else y
    check_lengths(rows, y)
    return _aligned(rows), _aligned(y)


def check_lengths(rows: Any, y: NDArray) -> None:
    if not rows.shape[0]:
        raise ValueError("X has no rows.")
    if rows.shape[0] != len(y):
        raise ValueError(f"X has {rows.shape[0]} rows, but y has {len(y)}.")


def check_classes(y: NDArray) -> tuple[NDArray, NDArray]:
    """The classes, and each row's index among them."""
    if y.dtype.kind == "i" and len(y) and y.min() >= 0 and y.max() < len(y):
        # Sorting would take as long as a fifth of a small network's epoch.
        present = np.bincount(y) > 0
        return np.flatnonzero(present).astype(y.dtype), (np.cumsum(present) - 1)[y]
    try:
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        return np.unique(y, return_inverse=True)
    except TypeError as error:
        raise TypeError(f"y must hold labels of one kind, with none missing: {error}") from error


def check_two_classes(y: NDArray, name: str) -> tuple[NDArray, NDArray]:
    """As `check_classes`, with at least two."""
    classes, labels = check_classes(y)
    if len(classes) < 2:
        raise ValueError(f"{name} holds only one class, and at least two are needed.")
    return classes, labels


def stratified_rows(
    labels: NDArray, rows: NDArray, count: int, rng: np.random.Generator, keep: int = 1
) -> NDArray:
    """Up to `count` of the rows, in the classes' proportions, leaving `keep` of each class."""
    rows = rng.permutation(rows)
    rows = rows[np.argsort(labels[rows], kind="stable")]
    spare = rows[keep:][labels[rows[keep:]] == labels[rows[:-keep]]]
    return spare[np.linspace(0, len(spare) - 1, min(count, len(spare))).astype(np.intp)]


def plain_table(estimator: Any, X: Any) -> NDArray | None:
    """X as an array, if it may pass by scikit-learn's checks, which outlast a small prediction."""
    names = getattr(estimator, "feature_names_in_", None)
    if type(X) is np.ndarray:
        rows = X if names is None and X.dtype.kind in "fiub" else None
    else:
        rows = _plain_frame(X, names) if hasattr(X, "iloc") and X.ndim == 2 and X.size else None
    width = getattr(estimator, "n_features_in_", None)
    return rows if rows is not None and rows.shape[1:] == (width,) and len(rows) else None


def _plain_frame(frame: Any, names: NDArray | None) -> NDArray | None:
    columns, dtypes = frame.columns.tolist(), set(frame.dtypes.tolist())
    known = list(range(len(columns))) if names is None else names.tolist()
    are_known = set(map(type, columns)) == {type(known[0])} and columns == known
    if are_known and all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
        return frame.to_numpy(np.result_type(*dtypes))
    return None


def check_rows(
    estimator: Any, X: Any, reset: bool = False, dtype: list = FLOATS, **options: Any
) -> Any:
    """X in one of the dtypes. Without `reset`, it must suit the fitted estimator."""
    if not reset:
        if (rows := plain_table(estimator, X)) is not None:
            rows = _aligned(rows if rows.dtype in dtype else rows.astype(dtype[0]))
            if not options.get("ensure_all_finite", True) or np.isfinite(rows).all():
                return rows
        check_is_fitted(estimator)
    return _aligned(validate_data(estimator, unmasked(X), reset=reset, dtype=dtype, **options))


def _aligned(rows: Any) -> Any:
    return rows.copy() if isinstance(rows, np.ndarray) and not rows.flags.aligned else rows
