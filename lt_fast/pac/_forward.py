"""The forward loss: P(noisy 1) = r0 + (1 - r0 - r1) P(true 1), fitted to the noisy labels.

A model can explain any awkward label as a flip, so it overfits sooner than on clean ones. Each row
therefore weighs 1 - r0 - r1 against the model's penalty.
"""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils import _safe_indexing, check_array

from lt_fast._core.threads import serial_blas


def likelihoods(labels: NDArray, rates: NDArray) -> tuple[NDArray, NDArray]:
    """Of each label, if the true class is 0, and if it is 1."""
    return np.where(labels, rates[0], 1 - rates[0]), np.where(labels, 1 - rates[1], rates[1])


def posterior(prior: NDArray, if_0: NDArray, if_1: NDArray) -> tuple[NDArray, NDArray]:
    """The chance that the true class is 1, given the label too, and the label's own chance."""
    prior = prior.clip(1e-15, 1 - 1e-15)
    evidence = if_0 * (1 - prior) + if_1 * prior
    return if_1 * prior / evidence, evidence


def ridge_logistic(
    X: Any, if_0: NDArray, if_1: NDArray, ridge: float, has_intercept: bool
) -> NDArray:
    """P(true 1) for each row, under the best linear model."""
    X = check_array(X, accept_sparse="csr", dtype=np.float64)
    if not sparse.issparse(X):
        X = X - has_intercept * X.mean(axis=0)
    squares = (X.multiply(X) if sparse.issparse(X) else X * X).T @ np.ones(X.shape[0])
    units = 1 / np.sqrt(np.append(squares / 16 + ridge, X.shape[0] / 16).clip(1e-300))

    def priors(scaled: NDArray) -> NDArray:
        return expit(X @ (scaled * units)[:-1] + has_intercept * scaled[-1] * units[-1])

    def loss(scaled: NDArray) -> tuple[float, NDArray]:
        prior, weights = priors(scaled), (scaled * units)[:-1]
        truth, evidence = posterior(prior, if_0, if_1)
        slopes = prior - truth
        gradient = np.append(X.T @ slopes + ridge * weights, has_intercept * slopes.sum())
        return ridge * (weights @ weights) / 2 - np.log(evidence).sum(), gradient * units

    with serial_blas():
        return priors(minimize(loss, np.zeros(len(units)), jac=True, method="L-BFGS-B").x)


def fit_forward(
    model: Any, X: Any, labels: NDArray, classes: NDArray, rates: NDArray, max_iter: int, tol: float
) -> int:
    """EM: each row counts for both classes, by their posterior. Returns the number of refits."""
    (if_0, if_1), weight = likelihoods(labels, rates), 1 - rates.sum()
    if type(model) is LogisticRegression:
        # This start spares nearly all of the refits.
        # From scikit-learn 1.10 on, alpha replaces C.
        C = getattr(model, "C", "")
        penalty = model.alpha if isinstance(C, str) else 1 / C
        prior = ridge_logistic(X, if_0, if_1, penalty / weight, model.fit_intercept)
    else:
        prior = np.full(len(labels), 0.5)
    truth, n_iter, change = posterior(prior, if_0, if_1)[0], 0, np.inf
    twice = _safe_indexing(X, np.tile(np.arange(len(labels)), 2))

    def refit(fitted: Any) -> Any:
        shares = weight * np.append(1 - truth, truth)
        return fitted.fit(twice, classes.repeat(len(labels)), sample_weight=shares)

    # Class weights distort probabilities, so they enter only once the posteriors are known.
    is_weighted = getattr(model, "class_weight", None) is not None
    plain = clone(model).set_params(class_weight=None) if is_weighted else model
    while change > tol and n_iter < max_iter:
        truth, before = posterior(refit(plain).predict_proba(X)[:, 1], if_0, if_1)[0], truth
        change, n_iter = np.abs(truth - before).mean(), n_iter + 1
    if is_weighted:
        refit(model)
    if change > tol:
        warnings.warn(
            f"The forward correction reached max_iter={max_iter}. Raise max_iter or tol, or use "
            "method='threshold'.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return n_iter
