"""The class of whatever a scikit-learn estimator can fit."""

from typing import Any
from zlib import crc32

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray

from lt_fast._core.validation import check_finite, check_jobs, check_numbers
from lt_fast.rademacher._enumerations import Enumeration
from lt_fast.rademacher._protocol import UnitValued, public
from lt_fast.rademacher._signs import unpack


@public
class EstimatorClass(UnitValued):
    """The models that an estimator can produce, probed by fitting it to random signs.

    A fit may miss the best model, so `estimate` gives only a lower estimate, and no certificate
    accepts this class. A regressor's predictions are clipped to [-1, 1]. Both constants are taken
    to be in the class, since most classifiers refuse to fit a single label.

    Parameters
    ----------
    estimator : scikit-learn classifier, regressor or pipeline
        It is cloned for each draw. A `random_state` of None is replaced by a seed from the signs.
    X : whatever the estimator takes, with n_samples rows
    n_jobs : int, optional
        The number of fits that joblib runs at once.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from lt_fast.rademacher import EstimatorClass, estimate
    >>> trees = EstimatorClass(DecisionTreeClassifier(), np.arange(50)[:, None])
    >>> result = estimate(trees, n_draws=10)
    >>> round(result.value, 6), result.is_lower_estimate
    (1.0, True)
    """

    _is_lower_estimate = True

    def __init__(self, estimator: Any, X: Any, n_jobs: int | None = None) -> None:
        if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
            raise TypeError(f"estimator must have fit and predict methods; got {estimator!r}.")
        self.estimator, self.X, self.n_jobs = self._arguments = estimator, X, n_jobs
        self.n_samples = len(X) if isinstance(X, list | tuple) else (np.shape(X) or (0,))[0]
        if not self.n_samples:
            raise ValueError("X has no rows.")
        self._work_per_draw = 3e7  # No fit takes much less than a millisecond.

    def _correlations(self, bits: NDArray) -> NDArray:
        fits = (delayed(_correlation)(self.estimator, self.X, self.n_samples, b) for b in bits.T)
        return np.array(Parallel(check_jobs(self.n_jobs))(fits))

    def _draws(self, bits: NDArray, absolute: bool) -> NDArray:
        # Here the negation is not free, and the same time is better spent on a new draw.
        correlations = self._correlations(bits)
        return np.abs(correlations) if absolute else correlations

    def _both_ways(self, bits: NDArray, centred: bool) -> tuple[NDArray, NDArray]:
        raise TypeError("An EstimatorClass has no exact supremum. Use estimate() on it.")

    def _enumeration(self, absolute: bool) -> Enumeration:
        raise TypeError("An EstimatorClass has no exact supremum. Use estimate() on it.")


def _correlation(estimator: Any, X: Any, n_samples: int, packed: NDArray) -> float:
    from sklearn.base import clone

    signs = unpack(packed[:, None], n_samples)[0].astype(int)
    if (signs == signs[0]).all():
        return float(n_samples)
    model = clone(estimator)
    unseeded = [
        name
        for name, value in model.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    model.set_params(**dict.fromkeys(unseeded, crc32(packed.tobytes())))
    predictions = check_numbers(model.fit(X, signs).predict(X), "predict(X)").reshape(n_samples)
    return float(signs @ np.clip(check_finite(predictions, "predict(X)"), -1, 1))
