"""An estimator's parameters, checked."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from lt_fast._core.validation import (
    check_callback,
    check_choice,
    check_flag,
    check_integer,
    check_probability,
    check_real,
    check_verbose,
)
from lt_fast.neural._batch import TRAINERS
from lt_fast.neural._layout import Layout, check_activations, check_sizes

STOCHASTIC = ("sgd", "adam")
SOLVERS = ("auto", *STOCHASTIC, *TRAINERS, "lm")
SCHEDULES = ("auto", "constant", "invscaling", "adaptive", "cosine")
# "bfgs" and "lm" hold square matrices of this order: 0.8 GB each.
MAX_DENSE_PARAMETERS = 10_000
LM_WORK = 2e9  # Jacobian rows x parameters squared, up to which "auto" may choose it.
FEW_ROWS, FEW_INPUTS = 64, 3


def _is(value: Any, word: str) -> bool:
    return isinstance(value, str) and value == word


def _is_one(value: Any) -> bool:
    return check_real(value, "momentum") == 1


def _fraction(value: Any, name: str) -> float:
    return 0.0 if check_real(value, name) == 0 else check_probability(value, name)


def _or_auto(check: Callable, value: Any, name: str, **limits: Any) -> Any:
    return None if _is(value, "auto") else check(value, f'{name}, unless it is "auto",', **limits)


@dataclass(frozen=True)
class Settings:
    """None stands for "auto" until `for_problem` settles it."""

    hidden: tuple[int, ...]
    activations: tuple[str, ...]
    loss: str
    scale: bool
    solver: str
    alpha: float
    bayesian: bool
    batch_size: Any
    schedule: str
    rate: Any
    power_t: float
    momentum: float
    nesterov: bool
    beta_1: float
    beta_2: float
    epsilon: float
    steps_per_sample: int
    dropout: Any
    shuffle: bool
    max_iter: Any
    tol: float
    loss_goal: float
    patience: Any
    early_stopping: bool
    validation_fraction: float
    warm_start: bool
    callback: Callable | None
    verbose: bool

    @classmethod
    def of(cls, given: dict[str, Any], losses: tuple[str, ...]) -> Self:
        def checked(check: Callable, name: str, *arguments: Any, **limits: Any) -> Any:
            return check(given[name], name, *arguments, **limits)

        hidden, bayesian = (
            checked(check_sizes, "hidden_layer_sizes"),
            _is(given["alpha"], "bayesian"),
        )
        settings = cls(
            hidden=hidden,
            activations=check_activations(given["activation"], len(hidden)),
            loss=checked(check_choice, "loss", losses),
            scale=checked(check_flag, "scale"),
            solver=checked(check_choice, "solver", SOLVERS),
            alpha=0 if bayesian else check_real(given["alpha"], 'alpha, unless it is "bayesian",'),
            bayesian=bayesian,
            batch_size=_or_auto(check_integer, given["batch_size"], "batch_size", at_least=1),
            schedule=checked(check_choice, "learning_rate", SCHEDULES),
            rate=_or_auto(
                check_real, given["learning_rate_init"], "learning_rate_init", positive=True
            ),
            power_t=checked(check_real, "power_t"),
            momentum=1.0 if _is_one(given["momentum"]) else checked(_fraction, "momentum"),
            nesterov=checked(check_flag, "nesterovs_momentum"),
            beta_1=checked(_fraction, "beta_1"),
            beta_2=checked(_fraction, "beta_2"),
            epsilon=checked(check_real, "epsilon", positive=True),
            steps_per_sample=checked(check_integer, "steps_per_sample", at_least=1),
            dropout=_or_auto(_fraction, given["dropout"], "dropout"),
            shuffle=checked(check_flag, "shuffle"),
            max_iter=_or_auto(check_integer, given["max_iter"], "max_iter", at_least=1),
            tol=checked(check_real, "tol"),
            loss_goal=checked(check_real, "loss_goal"),
            patience=_check_patience(given["n_iter_no_change"]),
            early_stopping=checked(check_flag, "early_stopping"),
            validation_fraction=checked(_fraction, "validation_fraction"),
            warm_start=checked(check_flag, "warm_start"),
            callback=check_callback(given["callback"]),
            verbose=check_verbose(given["verbose"]),
        )
        settings._check_together()
        return settings

    def _check_together(self) -> None:
        if self.steps_per_sample > 1 and (self.solver, self.batch_size) != ("sgd", 1):
            raise ValueError('steps_per_sample above 1 needs solver="sgd" and batch_size=1.')
        if self.bayesian and (self.solver not in ("auto", "lm") or self.dropout):
            raise ValueError('alpha="bayesian" needs solver="lm", and no dropout.')
        if self.bayesian and self.loss == "absolute_error":
            raise ValueError('alpha="bayesian" cannot be used with loss="absolute_error".')
        if self.dropout and self.solver not in ("auto", *STOCHASTIC):
            raise ValueError(f'dropout needs solver="sgd" or "adam"; got {self.solver!r}.')

    def for_stream(self) -> Self:
        """For `partial_fit`, which cannot know how many rows are to come."""
        if self.bayesian:
            raise ValueError('partial_fit cannot use alpha="bayesian"; give a number.')
        if self.schedule == "cosine":
            raise ValueError('partial_fit has no last epoch for learning_rate="cosine" to end at.')
        return replace(
            self,
            solver="adam" if self.solver == "auto" else self.solver,
            schedule="constant" if self.schedule == "auto" else self.schedule,
            batch_size=self.batch_size or PLAIN.batch_size,
            rate=self.rate or PLAIN.rate,
            dropout=self.dropout or 0.0,
        )

    def for_problem(self, layout: Layout, n_rows: int, recurrent: bool) -> Self:
        solver = self._choose_solver(layout, n_rows, recurrent)
        if solver in ("bfgs", "lm") and layout.n_parameters > MAX_DENSE_PARAMETERS:
            raise ValueError(
                f"solver={solver!r} needs a square matrix for the {layout.n_parameters:,} "
                f'parameters; the limit is {MAX_DENSE_PARAMETERS:,}. Use "lbfgs", "scg" or "adam", '
                "or fewer hidden units."
            )
        # A named solver has scikit-learn's defaults. "auto" has ones that need no tuning.
        defaults = PLAIN if solver in STOCHASTIC else PLAIN._replace(max_iter=1000)
        if self.solver == "auto" and solver == "adam":
            defaults = _annealed_adam(layout, n_rows, recurrent)
        return replace(
            self,
            solver=solver,
            schedule=defaults.schedule if self.schedule == "auto" else self.schedule,
            batch_size=self.batch_size or defaults.batch_size,
            rate=self.rate or defaults.rate,
            max_iter=self.max_iter or defaults.max_iter,
            dropout=defaults.dropout if self.dropout is None else self.dropout,
            patience=self.patience or (10 if solver in STOCHASTIC else 6),
        )

    def _choose_solver(self, layout: Layout, n_rows: int, recurrent: bool) -> str:
        if self.solver != "auto":
            return self.solver
        if self.bayesian:
            return "lm"
        if self.dropout or self.batch_size or self.rate or self.schedule != "auto":
            return "adam"
        size, n_values = layout.n_parameters, n_rows * layout.sizes[-1]
        is_smooth = self.loss == "squared_error" and "relu" not in self.activations
        least = (4 if layout.sizes[0] <= FEW_INPUTS else 10) * size  # Or it would fit the noise.
        if is_smooth and not recurrent and least <= n_values <= LM_WORK / size**2:
            return "lm"
        return "adam"


class Defaults(NamedTuple):
    schedule: str
    batch_size: int
    rate: float
    max_iter: int
    dropout: float


PLAIN = Defaults("constant", 200, 0.001, 200, 0.0)


def _annealed_adam(layout: Layout, n_rows: int, recurrent: bool) -> Defaults:
    """Small data gets more epochs and large data fewer, and spare parameters get dropout."""
    batch_size = FEW_ROWS if n_rows <= FEW_ROWS else min(max(n_rows // 16, 32), 200)
    n_batches, dropout = -(-n_rows // batch_size), 0.0
    n_epochs = max(200, 0 if recurrent else 3000 // n_batches)
    n_epochs = int(np.clip(min(n_epochs, 20_000 // n_batches), 20, 1000))
    # Dropout only harms a narrow layer, or a curve through few inputs.
    wide = layout.sizes[0] > FEW_INPUTS and min(layout.sizes[1:-1], default=0) >= 50
    if wide and n_rows > FEW_ROWS and not recurrent:
        spare, depth = float(np.log2(1 + layout.n_parameters / n_rows)), len(layout.sizes) - 2
        if layout.activations[-1] != "identity":
            dropout = min(spare / 3, 0.5) / depth
        elif depth == 1:  # Past a later activation, its noise would bias a regression.
            dropout = min(spare / 4, 0.5)
    rate = 0.003 if recurrent else 0.01
    return Defaults("cosine", batch_size, rate, n_epochs, dropout)


def _check_patience(value: Any) -> float | None:
    if isinstance(value, float) and value == np.inf:
        return value
    return _or_auto(check_integer, value, "n_iter_no_change", at_least=1)
