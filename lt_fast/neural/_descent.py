"""Epochs of SGD and Adam."""

from collections.abc import Iterator
from math import cos, isfinite, pi

import numpy as np
from numpy.typing import NDArray

from lt_fast._core.validation import refuse_non_finite
from lt_fast.neural._examples import Examples
from lt_fast.neural._inputs import divergence
from lt_fast.neural._model import Model
from lt_fast.neural._settings import Settings

LEAST_ADAPTIVE_RATE = 1e-6
MAX_STEPS_IN_EPOCH = 2**28  # With several steps on each row, whose order is written out.


def check_loss(loss: float, examples: Examples, advice: str = "Lower learning_rate_init") -> float:
    if not isfinite(loss):
        refuse_non_finite(examples.X)
        raise divergence(advice)
    return loss


class Descent:
    def __init__(self, model: Model, settings: Settings) -> None:
        self.model, self.settings = model, settings
        self.adam = settings.solver == "adam"
        self.momentum = settings.beta_1 if self.adam else settings.momentum
        self.n_moments = 2 if self.adam else int(self.momentum > 0)
        self.by_rows = not self.adam and settings.batch_size == 1 and not model.runner.recurrent

    @property
    def can_resume(self) -> bool:
        model = self.model
        return model.solver == self.settings.solver and len(model.moments) == self.n_moments

    def restart(self) -> None:
        self.model.restart_descent(self.settings.solver, self.n_moments)

    def new_shuffler(self) -> np.random.Generator:
        return np.random.default_rng([self.model.seed, self.model.n_epochs])

    def epochs(self, examples: Examples) -> Iterator[float]:
        """The objective after each epoch of a fit."""
        self.restart()
        rng, mean_weight = self.new_shuffler(), examples.total_weight / examples.n_rows
        for epoch in range(self.settings.max_iter):
            yield self.epoch(examples, rng, mean_weight, epoch / self.settings.max_iter)

    def slow_down(self) -> bool:
        """After a stall; whether the schedule has a lower rate left."""
        rate = self.settings.rate * self.model.slowdown
        if self.settings.schedule != "adaptive" or rate <= LEAST_ADAPTIVE_RATE:
            return False
        self.model.slowdown /= 5
        return True

    def epoch(
        self,
        examples: Examples,
        rng: np.random.Generator | None,
        mean_weight: float,
        progress: float = 0.0,
        state: NDArray | None = None,
    ) -> float:
        """The mean loss of the rows as each was met, plus the penalty at the end.

        Rows' weights count against `mean_weight`, and not their batch's, or they would cancel in a
        batch of one.
        """
        model, settings, order = self.model, self.settings, examples.order
        if rng is not None and settings.shuffle:
            order = rng.permutation(examples.n_rows if order is None else order)
        if (repeats := settings.steps_per_sample) > 1:
            if repeats * examples.n_rows > MAX_STEPS_IN_EPOCH:
                raise ValueError(
                    f"steps_per_sample={repeats} on {examples.n_rows} rows passes the limit of "
                    f"{MAX_STEPS_IN_EPOCH:,} steps an epoch. Give partial_fit fewer rows at a time."
                )
            order = np.repeat(np.arange(examples.n_rows) if order is None else order, repeats)
        batch_size = min(settings.batch_size, examples.n_rows)
        rule = (
            *(self.adam, settings.nesterov, self._rate(progress), settings.alpha / mean_weight),
            *(mean_weight, self.momentum, settings.beta_2, settings.epsilon, model.n_steps),
        )
        loss = model.runner.engine.descend(
            examples.rows,
            order,
            examples.online_plan() if self.by_rows else examples.plan(batch_size, gradients=True),
            model.runner.rest() if state is None else state,
            0 if self.by_rows else batch_size,
            rule,
            model.moments,
            settings.dropout,
            (model.seed + model.n_rows * len(model.layout.shapes)) % 2**64,
        )
        loss = check_loss(loss, examples) / (repeats * examples.total_weight)
        n_batches = -(-examples.n_rows // batch_size)
        model.n_epochs += 1
        model.n_steps += repeats * n_batches
        model.n_rows += repeats * examples.n_rows
        model.weight += repeats * examples.total_weight
        if settings.alpha:
            share = n_batches / (2 * mean_weight * examples.n_rows)
            loss += settings.alpha * share * model.runner.engine.squared_weights()
        return loss

    def _rate(self, progress: float) -> float:
        settings = self.settings
        if settings.schedule == "invscaling":
            return settings.rate / (self.model.n_rows + 1) ** settings.power_t
        if settings.schedule == "cosine":
            return settings.rate * (1 + cos(pi * progress)) / 2
        return settings.rate * self.model.slowdown
