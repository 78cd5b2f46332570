"""The loop that every solver runs in: curves, validation, and when to stop."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from math import inf

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from lt_fast.neural._batch import TRAINERS
from lt_fast.neural._descent import Descent, check_loss
from lt_fast.neural._examples import Examples
from lt_fast.neural._levenberg import FIRST_BAYESIAN_ALPHA, LevenbergMarquardt
from lt_fast.neural._model import Model
from lt_fast.neural._objective import Objective
from lt_fast.neural._settings import STOCHASTIC, Settings

# Batch trainers and annealing may pass through worse losses, so they stop only at a flat stretch.
FLAT_WINDOW = 20
MAY_CLIMB = ("gdx", "rprop")  # These end on their lowest loss, which need not be their last.


@dataclass
class Record:
    losses: list[float] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)
    validation_scores: list[float] = field(default_factory=list)
    kept: int = -1  # The iteration whose weights the model has.
    alpha: float = 0.0
    effective_parameters: float | None = None


class Training:
    def __init__(
        self,
        model: Model,
        settings: Settings,
        examples: Examples,
        validation: Examples | None,
        score: Callable[[Examples, NDArray], float],
    ) -> None:
        self.model, self.settings, self.examples = model, settings, examples
        self.validation, self.score = validation, score
        self.record = Record(alpha=settings.alpha)
        self.descent = Descent(model, settings) if settings.solver in STOCHASTIC else None
        self._anneals = self.descent is not None and settings.schedule == "cosine"
        self._best, self._n_failures = inf, 0
        self._kept: tuple[NDArray, Record] | None = None

    def run(self, report: Callable[[Record], bool] | None) -> bool:
        """Whether it ended before the cap. `report` follows each iteration, and may end it."""
        bar = tqdm(desc="Training", total=self.settings.max_iter) if self.settings.verbose else None
        try:
            with np.errstate(all="ignore"):
                ended = self._iterate(report, bar)
        finally:
            if bar is not None:
                bar.close()
        if self._kept is not None:
            self.model.flat[...], best = self._kept
            self.record.kept, self.record.alpha = best.kept, best.alpha
            self.record.effective_parameters = best.effective_parameters
        if not np.isfinite(self.model.flat).all():
            check_loss(inf, self.examples)
        return ended

    def _iterate(self, report: Callable[[Record], bool] | None, bar: tqdm | None) -> bool:
        record, settings = self.record, self.settings
        for loss in self.descent.epochs(self.examples) if self.descent else self._batch_losses():
            record.losses.append(check_loss(loss, self.examples))
            record.kept += 1
            if not self.validation and settings.solver in MAY_CLIMB and loss < self._best:
                self._best = loss
                self._keep()
            stalled = self._validate(self.validation) if self.validation else self._has_stalled()
            if bar is not None:
                bar.set_postfix(loss=loss, refresh=False)
                bar.update()
            if (report is not None and report(record)) or loss <= settings.loss_goal:
                return True
            if stalled:
                if self.descent is None or not self.descent.slow_down():
                    return True
                self._n_failures = 0
            if len(record.losses) == settings.max_iter:
                return self._anneals and self._has_settled()
        return True

    def _batch_losses(self) -> Iterator[float]:
        """At least one. Ends at a small gradient, or where the trainer finds nothing lower."""
        settings, record = self.settings, self.record
        self.model.restart_descent(settings.solver, 0)
        mean_weight = self.examples.total_weight / self.examples.n_weighted
        alpha = FIRST_BAYESIAN_ALPHA * mean_weight if settings.bayesian else settings.alpha
        objective = Objective(self.examples, alpha, hidden_biases=settings.bayesian)
        point, least_gradient, damped = objective.start(), settings.tol, None
        check_loss(point.value, self.examples, "Start from smaller weights")
        if settings.solver == "lm":
            damped = LevenbergMarquardt(objective, settings.bayesian, settings.loss == "log_loss")
            points, least_gradient = damped.iterate(point), settings.tol**2
        else:
            points = TRAINERS[settings.solver](objective, point)
        for point in points:
            objective.load(point.w)
            self.model.n_rows += self.examples.n_rows
            self.model.weight += self.examples.total_weight
            record.alpha = objective.alpha
            if damped and settings.bayesian:
                record.effective_parameters = damped.effective_parameters
            yield point.value
            if np.abs(point.gradient).max() <= least_gradient:
                break
        objective.load(point.w)
        if not record.losses:
            yield point.value

    def _has_stalled(self) -> bool:
        losses, tol = self.record.losses, self.settings.tol
        if self.descent is not None and not self._anneals:
            self._count_failure(losses[-1], tol)
            return self._n_failures > self.settings.patience
        window = 2 * self.settings.patience if self._anneals else FLAT_WINDOW
        if len(losses) <= window:
            return False
        recent = losses[-1 - int(window) :]
        least_change = tol if self._anneals else tol * min(recent)
        return max(recent) - min(recent) < least_change

    def _validate(self, validation: Examples) -> bool:
        """Keep the weights if they are the best so far, and return whether to give up."""
        record, (outputs, loss) = self.record, validation.outputs()
        check_loss(loss, validation, "Look for a validation row (X_val) that lies far out")
        record.validation_losses.append(loss / validation.total_weight)
        record.validation_scores.append(self.score(validation, outputs))
        if record.validation_losses[-1] < self._best:
            self._keep()
        self._count_failure(record.validation_losses[-1], self.settings.tol if self.descent else 0)
        if self.descent is None:
            return self._n_failures >= self.settings.patience or self._has_stalled()
        return self._n_failures > self.settings.patience

    def _keep(self) -> None:
        self._kept = self.model.flat.copy(), replace(self.record)

    def _count_failure(self, loss: float, tol: float) -> None:
        self._n_failures = 0 if loss < self._best - tol else self._n_failures + 1
        self._best = min(self._best, loss)

    def _has_settled(self) -> bool:
        """A cosine schedule ends by design. It was too short if the loss was still falling fast."""
        losses = self.record.losses
        if len(losses) < 8:
            return False
        *_, earlier, _, last = (part.mean() for part in np.array_split(np.array(losses), 8))
        return earlier - last < 0.05 * losses[0]
