"""What the scikit-learn estimators share. Importing this imports scikit-learn."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted, validate_data

FLOATS = [np.float64, np.float32]


def check_new_rows(estimator: Any, X: ArrayLike) -> NDArray:
    """X as a float array that suits the fitted estimator."""
    # scikit-learn's checks take longer than predicting one row, so clean arrays pass them by.
    if (
        type(X) is np.ndarray
        and X.dtype in FLOATS
        and X.shape[1:] == (getattr(estimator, "n_features_in_", None),)
        and not hasattr(estimator, "feature_names_in_")
        and len(X)
        and np.isfinite(X).all()
    ):
        return X
    check_is_fitted(estimator)
    return validate_data(estimator, X, reset=False, dtype=FLOATS)
