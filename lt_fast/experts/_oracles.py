"""The best choices in hindsight, against which a learner is judged."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lt_fast._core.linalg import in_thread
from lt_fast._core.validation import check_choice, check_integer, check_numbers, first_where
from lt_fast._kernels.experts import hindsight
from lt_fast.experts._history import public
from lt_fast.experts._labels import as_label_outcomes, as_labels, mistakes_of, suited_to
from lt_fast.experts._losses import LOSSES, check_quantile, check_values
from lt_fast.experts._streams import CONVERTED_ENTRIES, as_advice, as_outcomes, pieces

# The most entries of the table from which a best sequence is read back: 2 GiB.
MAX_TRAIL = 2**27


@public
@dataclass(frozen=True, eq=False)
class Oracle:
    """A choice made in hindsight.

    Attributes
    ----------
    loss : float
        Its total loss, to compare with a learner's `loss_`.
    predictions : ndarray of shape (n_rounds,)
    weights : ndarray of shape (n_experts,)
        The mix; or the share of the rounds in which each expert is followed.
    experts : ndarray of shape (n_rounds,), or None for a mix
        The position of the expert that is followed in each round.
    names : tuple or None
        The columns of a frame.
    loss_name : str
    quantile : float or None
    """

    loss: float
    predictions: NDArray
    weights: NDArray
    experts: NDArray | None
    names: tuple | None
    loss_name: str
    quantile: float | None

    @property
    def expert(self) -> Any:
        """The name, or else the position, of the expert with the most weight."""
        position = int(self.weights.argmax())
        return self.names[position] if self.names else position

    @property
    def n_switches(self) -> int:
        return 0 if self.experts is None else int(np.count_nonzero(np.diff(self.experts)))

    def __repr__(self) -> str:
        return (
            f"<Oracle with {self.loss_name} loss {self.loss:.6g} over {len(self.predictions)} "
            f"rounds, {self.n_switches} switches, and most weight on {self.expert!r}>"
        )


def check_sequence(sequence: Any, n_rounds: int, loss: str, quantile: float | None = None) -> int:
    """The switches of a sequence that a learner's bound may be stated against."""
    if not isinstance(sequence, Oracle) or sequence.experts is None:
        raise TypeError("sequence must be a result of best_sequence or best_expert.")
    if (len(sequence.experts), sequence.loss_name, sequence.quantile) != (n_rounds, loss, quantile):
        raise ValueError(f"sequence must cover the learner's {n_rounds} rounds with loss={loss!r}.")
    return sequence.n_switches


class Stream:
    """Checked advice and outcomes, with a loss."""

    def __init__(
        self, advice: Any, outcomes: Any, loss: str, quantile: float | None, choices: tuple
    ) -> None:
        self.loss = check_choice(loss, "loss", choices)
        self.quantile = check_quantile(quantile, loss)
        convert = as_labels if loss == "zero_one" else check_numbers
        self.advice, self.names = as_advice(advice, convert, (2,))
        if loss == "zero_one":
            self.outcomes = suited_to(self.advice, as_label_outcomes(outcomes, len(self.advice)))
        else:
            truths = as_outcomes(outcomes, check_numbers, len(self.advice))
            self.outcomes = np.ascontiguousarray(truths, np.float64)

    def losses(
        self, advice: NDArray, n_entries: int, summed: bool = False
    ) -> Iterator[tuple[slice, NDArray]]:
        """Of this table of forecasts, a piece at a time. An abstention gives NaN.

        With `summed`, a piece may come as one row of totals.
        """
        for piece in pieces(advice, n_entries):
            if self.loss == "zero_one":
                yield piece, mistakes_of(advice[piece], self.outcomes[piece])
                continue
            rows, truths = np.ascontiguousarray(advice[piece], np.float64), self.outcomes[piece]
            check_values(rows, truths, self.loss, self.loss == "log", piece.start)
            losses = np.zeros((1 if summed else len(rows), rows.shape[1]))
            hindsight.add_losses(rows, truths, LOSSES.index(self.loss), self.quantile or 0, losses)
            yield piece, losses

    def totals(self, advice: NDArray) -> NDArray:
        totals = np.zeros(advice.shape[1])
        for piece, losses in self.losses(advice, CONVERTED_ENTRIES, summed=True):
            totals += np.einsum("ij->j", losses)
            if np.isnan(totals).any():
                missing = np.isnan(losses if self.loss == "zero_one" else advice[piece])
                raise ValueError(
                    f"advice{first_where(missing, piece.start)} is an abstention, so the "
                    "totals cannot be compared. Drop such rounds or experts, or use best_sequence."
                )
        return totals

    def following(self, experts: NDArray, loss: float) -> Oracle:
        shares = np.bincount(experts, minlength=self.advice.shape[1]) / len(experts)
        predictions = self.advice[np.arange(len(experts)), experts]
        return Oracle(loss, predictions, shares, experts, self.names, self.loss, self.quantile)


def best_expert(
    advice: ArrayLike, outcomes: ArrayLike, loss: str = "squared", *, quantile: float | None = None
) -> Oracle:
    """The expert with the least total loss; the first, in a tie. None may abstain.

    `loss` and `quantile` are as for `Aggregator`, or `loss="zero_one"` for labels.

    Examples
    --------
    >>> from lt_fast.experts import best_expert
    >>> oracle = best_expert({"low": [1, 2], "high": [5, 5]}, [2, 3])
    >>> oracle.expert, oracle.loss
    ('low', 2.0)
    """
    stream = Stream(advice, outcomes, loss, quantile, (*LOSSES, "zero_one"))
    totals = stream.totals(stream.advice)
    return stream.following(np.full(len(stream.advice), totals.argmin()), float(totals.min()))


def best_convex(
    advice: ArrayLike, outcomes: ArrayLike, loss: str = "squared", *, quantile: float | None = None
) -> Oracle:
    """The fixed convex mix of the experts with the least total loss. None may abstain.

    `loss` and `quantile` are as for `Aggregator`.

    Examples
    --------
    >>> from lt_fast.experts import best_convex
    >>> best_convex([[8, 16], [0, 4]], [10, 1]).weights.round(6)
    array([0.75, 0.25])
    """
    from lt_fast.experts._convex import best_weights

    stream = Stream(advice, outcomes, loss, quantile, LOSSES)
    stream.totals(stream.advice)  # Checks the values.
    table = stream.advice.astype(np.float64, copy=False)
    # The solvers would hold up Ctrl-C.
    weights = in_thread(best_weights, table, stream.outcomes, loss, stream.quantile)
    forecasts = np.clip(table @ weights, 0, 1) if loss == "log" else table @ weights
    total = float(stream.totals(forecasts[:, None])[0])
    forecasts = forecasts.astype(np.float32) if stream.advice.dtype == np.float32 else forecasts
    return Oracle(total, forecasts, weights, None, stream.names, loss, stream.quantile)


def best_sequence(
    advice: ArrayLike,
    outcomes: ArrayLike,
    n_switches: int,
    loss: str = "squared",
    *,
    quantile: float | None = None,
) -> Oracle:
    """The sequence of experts with the least total loss and at most `n_switches` switches.

    It cannot follow an expert that abstains, except in a round where all do, which costs nothing.
    The time is O(n_rounds n_experts n_switches). `loss` and `quantile` are as for `best_expert`.

    Examples
    --------
    >>> from lt_fast.experts import best_sequence
    >>> best_sequence([[0, 1]] * 5, [0, 0, 1, 0.9, 1], n_switches=1).experts
    array([0, 0, 1, 1, 1])
    """
    stream = Stream(advice, outcomes, loss, quantile, (*LOSSES, "zero_one"))
    n_rounds, n_experts = stream.advice.shape
    n_levels = 1 + min(check_integer(n_switches, "n_switches", at_least=0), n_rounds - 1)
    if (size := n_levels * max(n_rounds, n_experts)) > MAX_TRAIL:
        raise ValueError(
            f"n_switches={n_switches} would need {16 * size / 2**30:.1f} GiB; the limit is "
            f"{16 * MAX_TRAIL / 2**30:g} GiB. Allow fewer switches, or split the stream."
        )
    costs, starts = np.zeros((n_levels, n_experts)), np.zeros((n_levels, n_experts), np.int64)
    least, trail = np.zeros(n_levels), np.empty((n_rounds, n_levels, 2), np.int64)
    for piece, losses in stream.losses(stream.advice, min(CONVERTED_ENTRIES, 2**27 // n_levels)):
        if np.isnan(losses[:, 0]).any():
            losses[np.isnan(losses).all(axis=1)] = 0
        hindsight.follow(losses, piece.start, costs, starts, least, trail[piece])
    if least[-1] == np.inf:
        raise ValueError(f"Every sequence with n_switches={n_switches} meets an abstention.")
    experts, stop = np.empty(n_rounds, np.intp), n_rounds
    level = int(least.argmin())  # The fewest switches that reach the least loss.
    while stop:
        expert, start = trail[stop - 1, level]
        experts[start:stop], stop, level = expert, start, level - 1
    return stream.following(experts, float(least[-1]))
