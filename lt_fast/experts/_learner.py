"""The interface that all the online learners share."""

from abc import ABC, abstractmethod
from copy import copy
from math import inf, lcm
from numbers import Rational
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lt_fast._core.validation import check_integer, check_numbers
from lt_fast.experts._history import History, assemble
from lt_fast.experts._streams import as_advice, as_outcomes, in_order, split_names

type Priors = ArrayLike | dict | None


def setting(name: str) -> Any:
    """A constructor's argument. It cannot be changed, since the state was built on it."""
    return property(lambda self: self._settings[name])


def _check_priors(priors: Any) -> tuple[NDArray, tuple | None]:
    values, names = split_names(priors)
    if isinstance(values, list | tuple) and all(isinstance(v, Rational) for v in values):
        # Only ratios matter, and whole numbers keep those of fractions exact.
        common = lcm(*(int(value.denominator) for value in values))
        values = [value * common for value in values] if common < 2**53 else values
    array = check_numbers(values, "priors").astype(np.float64)
    if array.ndim != 1 or not array.size or not 1e-300 <= array.min() <= array.max() <= 1e290:
        raise ValueError("priors must be a flat array of positive, finite numbers.")
    if array.min() < 1e-300 * array.sum():
        raise ValueError("Each of the priors must be at least 1e-300 of their sum.")
    return array, names


class Learner(ABC):
    """Keeps the state whole, the experts in order, and the history.

    `_state` maps names to views of the arrays that `_engine` works on. Both come with the first
    round, or with the priors, which fix the number of experts.
    """

    _engine: Any = None
    _rounds_before_call = 0

    def __init__(self, priors: Priors, history: int, **settings: Any) -> None:
        self._settings = settings
        every = int(history) if isinstance(history, bool | np.bool_) else history
        self._every = check_integer(every, "history", at_least=0)
        self._snapshots: list[tuple] = []
        self._state: dict[str, NDArray] = {}
        self._names: tuple | None = None
        if priors is not None:
            array, self._names = _check_priors(priors)
            self._start(array)

    @staticmethod
    @abstractmethod
    def _convert(data: Any, name: str) -> NDArray: ...

    @abstractmethod
    def _allocate(self, priors: NDArray) -> tuple[dict[str, NDArray], Any]:
        """The state before any round, and an engine that works on it.

        The state must hold "n_rounds", "loss", "losses" and "excused".
        """

    def _restored(self) -> None:  # noqa: B027
        """Called when the state has been written to from outside."""

    @abstractmethod
    def _play(self, advice: NDArray, outcomes: NDArray | None) -> NDArray:
        """The predictions, learning from each round if there are outcomes. It may spoil `self`."""

    @abstractmethod
    def _weights(self) -> NDArray:
        """Up to a factor."""

    @abstractmethod
    def _loss_bound(self) -> float: ...

    def _start(self, priors: NDArray) -> None:
        self._state, self._engine = self._allocate(priors)
        self._state["priors"] = priors

    def run(self, advice: ArrayLike, outcomes: ArrayLike) -> NDArray:
        """Play a stream of rounds, and return the prediction made before each outcome was seen.

        Cutting a stream into calls of `run` and `update` in any way gives identical results. If
        anything is wrong with the input, the learner stays as it was.

        Parameters
        ----------
        advice : array-like of shape (n_rounds, n_experts)
            NaN or None is an abstention. If all abstain, so does the learner. A frame's columns
            name the experts, and later frames are matched by name.
        outcomes : array-like of shape (n_rounds,)
        """
        table, names = as_advice(advice, self._convert, (2,))
        truths = self._outcomes(outcomes, table)
        trial, table = self._trial(table, names)
        return self._adopt(trial, trial._play, table, truths)

    def _outcomes(self, outcomes: Any, table: NDArray) -> NDArray:
        return as_outcomes(outcomes, self._convert, len(table))

    def _adopt(self, trial: Self, play: Any, table: Any, truths: NDArray) -> NDArray:
        """Play on a copy, stopping for its snapshots, and take its state if all goes well."""
        parts, start = [], 0
        while start < len(truths):
            stop = start + (self._every - trial.n_rounds_ % self._every if self._every else 2**62)
            parts.append(play(table[start:stop], truths[start:stop]))
            trial._record()
            start = stop
        predictions = parts[0] if len(parts) == 1 else np.concatenate(parts)
        self.__dict__ = trial.__dict__
        return predictions

    def _record(self) -> None:
        if self._every and not self.n_rounds_ % self._every:
            figures = self.n_rounds_, self.loss_, self.regret_, self._loss_bound()
            self._snapshots.append((*figures, self.weights_))

    def _trial(self, advice: NDArray, names: tuple | None) -> tuple[Self, NDArray]:
        """A copy that is ready for this advice, and the advice with its experts in order."""
        advice = in_order(advice, names, self._names)
        trial = copy(self)
        trial._names, trial._rounds_before_call = self._names or names, self.n_rounds_
        if not self._state:
            trial._start(np.ones(advice.shape[-1]))
        elif advice.shape[-1] != self.n_experts_:
            raise ValueError(
                f"advice has {advice.shape[-1]} experts, but this learner has {self.n_experts_}. "
                "An expert abstains with NaN."
            )
        return trial, advice

    def _predict_checked(self, advice: Any) -> Any:
        trial, array = self._trial(*as_advice(advice, self._convert, (1, 2)))
        if array.ndim == 2:
            return trial._play(array, None)
        row = array.astype(np.float64) if array.dtype == np.float32 else array
        return trial._play(row[None], None).tolist()[0]

    def _update_checked(self, advice: Any, outcome: Any) -> None:
        row, names = as_advice(advice, self._convert, (1,))
        truth = self._outcomes([outcome], row[None])
        trial, table = self._trial(row[None], names)
        self._adopt(trial, trial._play, table, truth)

    def _get(self, name: str) -> NDArray:
        if not self._state:
            raise AttributeError("The number of experts is not known yet: play a round first.")
        return self._state[name]

    @property
    def n_rounds_(self) -> int:
        return int(self._state["n_rounds"]) if self._state else 0

    @property
    def n_experts_(self) -> int:
        return len(self._get("priors"))

    @property
    def expert_names_(self) -> tuple | None:
        """The names from the first frame, Series or dict, which order every array of experts."""
        return self._names

    @property
    def weights_(self) -> NDArray:
        """The weights for the next round if no expert abstains. They sum to 1."""
        weights = self._weights()
        return weights / weights.sum()

    @property
    def loss_(self) -> float:
        """The learner's total loss."""
        return float(self._state["loss"]) if self._state else 0.0

    @property
    def expert_losses_(self) -> NDArray:
        """Each expert's total loss, over the rounds in which it answered."""
        return self._get("losses").copy()

    @property
    def regrets_(self) -> NDArray:
        """The learner's loss less each expert's, over the rounds in which that one answered."""
        return self._get("loss") - self._charged()

    @property
    def regret_(self) -> float:
        """The largest of `regrets_`."""
        return float(self.regrets_.max()) if self._state else 0.0

    @property
    def history_(self) -> History:
        if not self._every:
            raise AttributeError("No history is kept; create the learner with history=True.")
        return assemble(self._snapshots, self.n_experts_)

    def loss_bound(self) -> float:
        """What the theory guarantees that `loss_` does not exceed; infinity if nothing is."""
        return self._loss_bound() if self._state else inf

    def _charged(self) -> NDArray:
        """Each expert's loss, with the learner's own standing in where the expert abstained."""
        return self._get("losses") + self._get("excused")

    def _surprises(self) -> NDArray:
        """-log of each normalised prior."""
        priors = self._get("priors")
        return np.log(priors.sum()) - np.log(priors)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "settings": self._settings,
            "names": self._names,
            "every": self._every,
            "snapshots": self._snapshots,
            "state": self._state,
        }

    def __setstate__(self, stored: dict[str, Any]) -> None:
        self._settings, self._names = stored["settings"], stored["names"]
        self._every, self._snapshots = stored["every"], list(stored["snapshots"])
        self._state = {}
        if stored["state"]:
            self._start(stored["state"]["priors"])
            self._fill(stored["state"])

    def _fill(self, state: dict[str, NDArray]) -> None:
        """Copy in a state, which may be that of the first few experts."""
        for name, value in state.items():
            if name != "priors":
                self._state[name][tuple(map(slice, value.shape))] = value
        self._restored()

    def __repr__(self) -> str:
        shown = (f"{k}={v!r}" for k, v in self._settings.items() if v is not None and k != "seed")
        return f"<{type(self).__name__}({', '.join(shown)}) after {self.n_rounds_} rounds>"
