"""Intervals that hold for the true risks of many candidates at once."""

from dataclasses import dataclass
from math import inf, sqrt
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lt_fast._core.tails import binomial_interval, kl_interval
from lt_fast._core.validation import (
    Seed,
    check_integer,
    check_probability,
    check_random_state,
    check_range,
    check_real,
    check_table,
    column_names,
)
from lt_fast.rademacher import bounds
from lt_fast.rademacher._adapters import Finite, as_class
from lt_fast.rademacher._estimate import exact_if_quick
from lt_fast.rademacher._matrix import Matrix
from lt_fast.rademacher._ordered import Ordered
from lt_fast.rademacher._protocol import BuiltIn, FunctionClass, public

CERTIFICATE_DRAWS = 256

type Interval = tuple[NDArray, NDArray]


@public
@dataclass(frozen=True, eq=False)
class UniformBound:
    """With probability 1 - `delta`, every candidate's true risk lies between its two bounds.

    `bound[name]`, or `bound[position]` without names, is one candidate's `(lower, upper)`.

    Attributes
    ----------
    risk, lower, upper : float64 ndarray of shape (n_candidates,)
        `risk` is the mean loss on the sample. Each end is the tightest that any method gives.
    method : str
        The method with the narrowest intervals on average: "binomial" or "kl" for the union bound,
        or "mcrapper" or "bavarian" for the Rademacher bounds.
    widths : dict
        Each method's mean interval width, at its share of `delta`.
    delta : float
    names : tuple or None
        The columns of a frame.
    """

    risk: NDArray
    lower: NDArray
    upper: NDArray
    method: str
    widths: dict[str, float]
    delta: float
    names: tuple | None

    @property
    def best(self) -> Any:
        """The name, or else the position, of the candidate with the least sample risk."""
        position = int(self.risk.argmin())
        return self.names[position] if self.names else position

    def __getitem__(self, candidate: Any) -> tuple[float, float]:
        if self.names:
            if (count := self.names.count(candidate)) != 1:
                raise KeyError(f"{count} candidates are named {candidate!r}.")
            candidate = self.names.index(candidate)
        return float(self.lower[candidate]), float(self.upper[candidate])

    # Indexing alone would make `lower, upper = bound` unpack two candidates.
    __iter__ = None

    def __repr__(self) -> str:
        at = self.risk.argmin()
        return (
            f"<UniformBound on {len(self.risk)} candidates, delta={self.delta:g}, "
            f"method={self.method!r}; best is {self.best!r}, with sample risk {self.risk[at]:.4g} "
            f"and true risk in [{self.lower[at]:.4g}, {self.upper[at]:.4g}]>"
        )


class Losses:
    """Checked losses, less the lower end of their range. The summaries are scaled to [0, 1]."""

    def __init__(self, losses: ArrayLike, loss_range: tuple[float, float]) -> None:
        self.low, self.high = check_range(loss_range, "loss_range")
        self.span, self.names = self.high - self.low, column_names(losses)
        if hasattr(losses, "supremum"):
            raise TypeError("losses must be a table; use class_bound(function_class, losses).")
        table = check_table(losses, "losses", column_ok=True)
        shifted = np.subtract(table, self.low, dtype=np.float64) if self.low else table
        self.matrix = matrix = Matrix(shifted, "losses")
        least, largest = matrix.value_range
        # The ends of the range may not be float32 numbers.
        rounding = 2**-23 * max(-self.low, self.high) if table.dtype == np.float32 else 0.0
        if max(-least, largest - self.span) > rounding:
            raise ValueError(
                f"losses run from {table.min()} to {table.max()}, outside loss_range={loss_range}. "
                "Give a range that is known to hold for all data, not one read from this sample."
            )
        self.n_samples, self.n_candidates = table.shape
        unit = matrix.scale / self.span
        self.means = np.clip(unit * matrix.column_sums / self.n_samples, 0, 1)
        top_root = unit * sqrt(matrix.column_squares.max() / self.n_samples)
        self.top_mean_square = min(top_root, 1.0) ** 2

    def are_binary(self) -> bool:
        """Whether each loss is one of the range's two ends."""
        ends_only = {0.0, self.span} >= set(self.matrix.value_range)
        return ends_only and self.matrix.lattice(max_top=1) is not None

    def within(self, deviation: float) -> Interval:
        return np.maximum(self.means - deviation, 0), np.minimum(self.means + deviation, 1)

    def certificate(self, intervals: dict[str, Interval], delta: float) -> UniformBound:
        widths = {name: self.span * float((b - a).mean()) for name, (a, b) in intervals.items()}
        lower = np.max([ends[0] for ends in intervals.values()], axis=0)
        upper = np.min([ends[1] for ends in intervals.values()], axis=0)
        risk, lower, upper = (self.low + self.span * x for x in (self.means, lower, upper))
        method = min(widths, key=widths.__getitem__)
        return UniformBound(risk, lower, upper, method, widths, delta, self.names)


def uniform_bound(
    losses: ArrayLike,
    delta: float = 0.05,
    loss_range: tuple[float, float] = (0, 1),
    *,
    n_draws: int = CERTIFICATE_DRAWS,
    random_state: Seed = None,
) -> UniformBound:
    """Assuming independent rows, and candidates fixed before those rows were seen, bound each risk.

    The rows must come from the distribution of interest, and no candidate may have been trained or
    tuned on them. The bounds hold for all candidates at once, so they hold for the one you pick.

    A third of `delta` goes to each of the exact binomial union bound, the KL union bound and the
    Monte Carlo Rademacher bounds. The first two both need a share, because a sample cannot prove
    that a loss takes only two values.

    Parameters
    ----------
    losses : array-like of shape (n_samples, n_candidates) or (n_samples,)
        A frame keeps its column names. Gains work as well, though `best` is the least.
    delta : float, default=0.05
        The chance that any bound fails.
    loss_range : (float, float), default=(0, 1)
        Bounds on every possible loss, known in advance.
    n_draws : int, default=256
        The number of sign vectors.
    random_state : int, Generator or RandomState, optional

    Examples
    --------
    >>> import numpy as np
    >>> from lt_fast.rademacher import uniform_bound
    >>> mistakes = np.random.default_rng(0).random((2000, 500)) < 0.3
    >>> bound = uniform_bound(mistakes, random_state=0)
    >>> lower, upper = bound[bound.best]
    >>> bound.method, bool(bound.risk.min() < 0.28), lower < 0.3 < upper
    ('binomial', True, True)
    """
    delta, n_draws = check_probability(delta, "delta"), check_integer(n_draws, "n_draws", 1)
    checked, rng = Losses(losses, loss_range), check_random_state(random_state)
    n_samples = checked.n_samples
    share = delta / 3
    per_end = share / (2 * checked.n_candidates)
    if checked.are_binary():
        intervals = {"binomial": binomial_interval(n_samples * checked.means, n_samples, per_end)}
    else:
        intervals = {"kl": kl_interval(checked.means, n_samples, per_end)}
    # Both rest on the same events, of share / 5 each, so the better one costs no more: which of
    # their last steps is sharper depends on the distribution, and not on the sample.
    complexity = _upper(Finite(checked.matrix), n_draws, share / 5, rng) / checked.span
    intervals["mcrapper"] = checked.within(
        bounds.mcrapper(complexity, n_samples, inf, delta=4 / 5 * share)
    )
    intervals["bavarian"] = checked.within(
        bounds.bavarian(complexity, n_samples, inf, checked.top_mean_square, delta=share)
    )
    return checked.certificate(intervals, delta)


def class_bound(
    function_class: ArrayLike | FunctionClass,
    losses: ArrayLike,
    delta: float = 0.05,
    loss_range: tuple[float, float] = (0, 1),
    *,
    lipschitz: float | None = None,
    n_draws: int = CERTIFICATE_DRAWS,
    random_state: Seed = None,
) -> UniformBound:
    """Assuming independent rows, and a class fixed before they were seen, bound its members' risks.

    The bound holds for the whole class, so the members may have been trained on these very rows.
    The class's radius, kernel and features must not depend on them.

    Parameters
    ----------
    function_class : a FunctionClass, or array-like of shape (n_samples, n_functions)
        The predictions on the rows. An `EstimatorClass` is refused.
    losses : array-like of shape (n_samples, n_candidates) or (n_samples,)
        The losses of the members that you care about.
    delta : float, default=0.05
    loss_range : (float, float), default=(0, 1)
        Bounds on the loss of every member of the class, known in advance.
    lipschitz : float, optional
        The most that the loss changes for each unit of change in the prediction. It is not needed
        for `Stumps` and `Intervals`. Other classes need a continuous loss, such as the ramp.
    n_draws : int, default=256
    random_state : int, Generator or RandomState, optional

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from lt_fast.rademacher import Stumps, class_bound
    >>> X = np.random.default_rng(0).normal(size=(5000, 10))
    >>> y = X[:, 3] > 0.5
    >>> stump = DecisionTreeClassifier(max_depth=1).fit(X, y)
    >>> bound = class_bound(Stumps(X), stump.predict(X) != y, random_state=0)
    >>> bound.upper.round(1)
    array([0.1])
    """
    delta, n_draws = check_probability(delta, "delta"), check_integer(n_draws, "n_draws", 1)
    checked, rng = Losses(losses, loss_range), check_random_state(random_state)
    members = as_class(function_class)
    if members._is_lower_estimate:
        raise TypeError("An EstimatorClass gives only a lower estimate, which certifies nothing.")
    if members.n_samples != checked.n_samples:
        raise ValueError(
            f"function_class has {members.n_samples} samples, but losses has {checked.n_samples}."
        )
    # The predictions -1 and +1 are 2 apart, and their losses at most the span.
    slope = 1 / 2 if isinstance(members, Ordered) else inf
    if lipschitz is not None:
        slope = min(slope, check_real(lipschitz, "lipschitz", positive=True) / checked.span)
    if slope == inf:
        raise ValueError("lipschitz is needed for this class: the loss's slope in the prediction.")
    complexity = bounds.contraction(_upper(members, n_draws, delta / 4, rng), slope)
    deviation = bounds.mcrapper(complexity, checked.n_samples, inf, delta=delta)
    return checked.certificate({"mcrapper": checked.within(deviation)}, delta)


def _upper(function_class: BuiltIn, n_draws: int, delta: float, rng: np.random.Generator) -> float:
    """A bound on the empirical complexity that fails with probability `delta`."""
    return exact_if_quick(function_class, n_draws, 2 * delta, False, rng).upper
