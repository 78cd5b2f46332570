"""Transformations that keep a row's label, as polynomials in bounded parameters."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lt_fast._core.state import public_in
from lt_fast._core.validation import check_finite, check_flag, check_integer, check_numbers
from lt_fast._kernels.lmnn.moving import MOST_PARAMETERS, MOST_TERMS

MOST_POWER = 3


def _check_bounds(bounds: Any) -> NDArray:
    box = np.atleast_2d(check_finite(check_numbers(bounds, "bounds"), "bounds")).astype(float)
    if box.shape[1:] != (2,) or not 0 < len(box) <= MOST_PARAMETERS:
        raise ValueError(
            f"bounds must hold (lower, upper) for 1 to {MOST_PARAMETERS} parameters; got shape "
            f"{box.shape}."
        )
    if (box[:, 0] > 0).any() or (box[:, 1] < 0).any() or (box[:, 0] == box[:, 1]).any():
        raise ValueError("Each range in bounds must hold 0, which is the row itself, and more.")
    return box


@public_in("lt_fast.lmnn")
class Trajectories:
    """For each row x, the points that share its label.

    They are ``x + sum over m of coefficients[row, m] * prod(theta ** powers[m])``, for every theta
    within `bounds`. Indexing selects rows, so cross-validation splits it along with X.

    Parameters
    ----------
    coefficients : array-like of shape (n_samples, n_terms, n_features)
        What each term adds to each row. There may be up to 128 terms.
    powers : array-like of shape (n_terms, n_parameters)
        The power of each parameter in each term, from 0 to 3, and not all 0. If no term has two
        parameters, the worst theta is found exactly, and a fit keeps its certificate.
    bounds : array-like of shape (n_parameters, 2)
        The lower and the upper end of each of up to 16 parameters. Each range must hold 0.

    Examples
    --------
    >>> from lt_fast.lmnn import Trajectories
    >>> brighter = Trajectories([[[1, 1]]], powers=[[1]], bounds=[(-2, 2)])
    >>> brighter.displacements([0.5]).tolist()
    [[0.5, 0.5]]
    """

    def __init__(self, coefficients: ArrayLike, powers: ArrayLike, bounds: ArrayLike) -> None:
        self.bounds, exponents = _check_bounds(bounds), check_numbers(powers, "powers")
        if exponents.shape[1:] != (len(self.bounds),) or not 0 < len(exponents) <= MOST_TERMS:
            raise ValueError(
                f"powers must have 1 to {MOST_TERMS} rows, and a column for each of the "
                f"{len(self.bounds)} parameters; got shape {exponents.shape}."
            )
        if not (np.isin(exponents, range(MOST_POWER + 1)).all() and exponents.any(axis=1).all()):
            raise ValueError("powers must be whole numbers from 0 to 3, and no row may be all 0.")
        self.powers = exponents.astype(np.intc, order="C")
        values = check_finite(check_numbers(coefficients, "coefficients"), "coefficients")
        if values.ndim != 3 or values.shape[1] != len(exponents):
            raise ValueError(
                f"coefficients must have shape (n_samples, {len(exponents)}, n_features); got "
                f"{values.shape}."
            )
        self.coefficients = values

    @property
    def shape(self) -> tuple[int, ...]:
        return self.coefficients.shape

    def __len__(self) -> int:
        return len(self.coefficients)

    def __getitem__(self, rows: Any) -> Trajectories:
        chosen = self.coefficients[rows]
        return Trajectories(chosen[None] if chosen.ndim == 2 else chosen, self.powers, self.bounds)

    def __repr__(self) -> str:
        return f"<Trajectories of shape {self.shape}, within {self.bounds.tolist()}>"

    def displacements(self, theta: ArrayLike) -> NDArray:
        """Return what `theta` adds to each row, with shape (n_samples, n_features)."""
        point = np.atleast_1d(check_finite(check_numbers(theta, "theta"), "theta")).astype(float)
        if point.shape != (len(self.bounds),):
            raise ValueError(f"theta must hold {len(self.bounds)} numbers; got {point.shape}.")
        return np.prod(point**self.powers, axis=1) @ self.coefficients


def fit_trajectories(
    function: Callable[[Any, NDArray], ArrayLike],
    X: Any,
    bounds: ArrayLike,
    degree: int = 2,
    *,
    interactions: bool = False,
) -> Trajectories:
    """Fit polynomials to a transformation, by least squares on a few values of its parameters.

    Parameters
    ----------
    function : callable
        ``function(X, theta)`` returns all the rows after the transformation, as LMNN is to get
        them: after any PCA, for instance. `theta` is an array, and zeros change nothing.
    X : any
        Passed to `function` as it is.
    bounds : array-like of shape (n_parameters, 2)
        As for `Trajectories`.
    degree : {1, 2, 3}, default=2
        Of the polynomials.
    interactions : bool, default=False
        Add the terms that mix parameters. The worst theta is then found only locally.

    Examples
    --------
    >>> import numpy as np
    >>> from lt_fast.lmnn import fit_trajectories
    >>> def turn(X, theta):
    ...     return X * np.cos(theta) + X[:, ::-1] * [-1, 1] * np.sin(theta)
    >>> fit_trajectories(turn, np.eye(2), bounds=[(-0.1, 0.1)]).coefficients[0].round(2) + 0
    array([[ 0. ,  1. ],
           [-0.5,  0. ]])
    """
    box, mixed = _check_bounds(bounds), check_flag(interactions, "interactions")
    if check_integer(degree, "degree", at_least=1) > MOST_POWER:
        raise ValueError(f"degree must be at most {MOST_POWER}; got {degree}.")
    powers, scales = _powers(len(box), degree, mixed), abs(box).max(axis=1)
    # Each term brings points on the axes, or in the planes, of its own parameters.
    levels = [np.setdiff1d(np.linspace(low, high, degree // 2 * 2 + 2), 0) for low, high in box]
    points = np.array([
        point
        for used in np.unique(powers > 0, axis=0)
        for point in product(*(
            (own if used.sum() == 1 else own[[0, -1]]) if is_used else [0.0]
            for own, is_used in zip(levels, used, strict=True)
        ))
    ])  # fmt: skip
    solver = np.linalg.pinv(np.prod((points / scales)[:, None] ** powers, axis=2))
    solver /= np.prod(scales**powers, axis=1)[:, None]
    start = _call(function, X, np.zeros(len(box)))
    coefficients = np.zeros((len(start), len(powers), start.shape[1]))
    for shares, point in zip(solver.T, points, strict=True):
        change = _call(function, X, point, start.shape) - start
        for term in np.flatnonzero(abs(shares) > 1e-14 * abs(solver).max(axis=1)):
            coefficients[:, term] += shares[term] * change
    if not np.allclose(
        _call(function, X, np.zeros(len(box))), start, 1e-6, 1e-6 * abs(start).max()
    ):
        raise ValueError(
            "function must not change X, nor draw at random: two equal calls differed."
        )
    return Trajectories(coefficients, powers, box)


def _powers(n_parameters: int, degree: int, mixed: bool) -> NDArray:
    units = np.eye(n_parameters, dtype=int)
    groups = [units]
    for power in range(2, degree + 1):
        grown = (groups[-1][:, None] + units).reshape(-1, n_parameters) if mixed else power * units
        groups.append(np.unique(grown, axis=0)[::-1])
    if len(powers := np.concatenate(groups)) > MOST_TERMS:
        raise ValueError(
            f"degree={degree} with interactions makes {len(powers)} terms; the limit is "
            f"{MOST_TERMS}."
        )
    return powers


def _call(function: Callable, X: Any, theta: NDArray, shape: tuple | None = None) -> NDArray:
    name = f"function(X, {theta.tolist()})"
    rows = check_finite(check_numbers(function(X, theta.copy()), name), name).astype(float)
    if rows.ndim != 2 or rows.shape != (shape or rows.shape):
        raise ValueError(f"{name} must have two axes, always of one shape; got {rows.shape}.")
    return rows
