"""Runs the solver for an estimator: progress, the callback, early stopping and warnings."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

from lt_fast._core.validation import asks_to_stop
from lt_fast.lmnn._diagonal import DiagonalObjective
from lt_fast.lmnn._objective import Objective
from lt_fast.lmnn._solver import Outcome, Progress, Solver
from lt_fast.lmnn._start import best_scaled
from lt_fast.lmnn._voting import ClusterIndex, winners


class Validation(NamedTuple):
    """Rows to be classified by a vote of the training rows, with their class numbers."""

    X: NDArray
    labels: NDArray

    def error(self, index: ClusterIndex, labels: NDArray, k: int) -> float:
        try:
            votes = labels[index.nearest(self.X, min(k, len(labels)))[1]]
        except ValueError as error:
            raise ValueError(f"X_val cannot be classified: {error}") from None
        return float(np.mean(winners(votes) != self.labels))


class Run(NamedTuple):
    components: NDArray
    outcome: Outcome
    history: dict[str, NDArray]
    errors: list[float]  # On the validation rows, at the start and after each step.
    ended_by_callback: bool


def minimise(
    estimator: Any,
    objective: Objective,
    start: NDArray,
    components_of: Callable[[NDArray], NDArray],
    error_of: Callable[[NDArray], float] | None,
    callback: Callable[[NDArray, int], Any] | None,
    n_weights: int | None = None,
) -> Run:
    """With `error_of` the components, the result is the last of those with the least error.

    A diagonal is then cut down to `n_weights`, and gets what is left of the steps.
    """
    bar = tqdm(desc="LMNN", unit=" steps") if estimator.verbose else None
    best, ended, first_error = start, False, 0
    errors: list[float] = []

    def on_step(L: NDArray, n_iter: int) -> bool:
        nonlocal best, ended
        if bar is not None:
            bar.update()
        ended = callback is not None and asks_to_stop(callback(components_of(L), n_iter))
        if error_of:
            errors.append(error_of(components_of(L)))
            recent = errors[first_error:]
            best = L if recent[-1] == min(recent) else best
            if len(recent) - 1 - np.argmin(recent) >= estimator.n_iter_no_change:
                return True
        return ended

    def on_scan(progress: Progress) -> None:
        if bar is not None:
            bar.set_postfix(objective=progress.objective, gap=progress.duality_gap)

    limits = float(estimator.tol), estimator.max_iter, estimator.max_stored_pairs
    solver = Solver(objective, *limits, on_step, on_scan)

    def solve(start: NDArray) -> tuple[NDArray, Outcome]:
        nonlocal best, first_error
        best, first_error = start, len(errors)
        errors.extend([error_of(components_of(start))] if error_of else [])
        L, outcome = solver.solve(start)
        if error_of and not np.array_equal(best, L):
            solver.move_to(L := best)
        return L, outcome

    try:
        L, outcome = solve(start)
        if isinstance(objective, DiagonalObjective) and n_weights and n_weights < len(L):
            whole, solver = solver, Solver(objective, *limits, on_step, on_scan)
            solver.n_iter, solver.bound, solver.stopped = whole.n_iter, whole.bound, ended
            L, outcome = solve(
                best_scaled(objective.problem, [objective.keep_widest(L, n_weights)])[0]
            )
    finally:
        if bar is not None:
            bar.close()
    columns = map(np.array, zip(*solver.history, strict=True))
    history = dict(zip(Progress._fields, columns, strict=True))
    if not objective.is_exact:
        history["lower_bound"][:] = history["duality_gap"][:] = np.nan
    return Run(components_of(L), outcome, history, errors, ended)


def publish(estimator: Any, run: Run) -> None:
    estimator.history_, estimator.n_iter_ = run.history, int(run.history["n_iter"][-1])
    estimator.objective_ = float(run.history["objective"][-1])
    estimator.duality_gap_ = float(run.history["duality_gap"][-1])
    estimator.validation_errors_ = np.array(run.errors)


def warn_unless_converged(estimator: Any, run: Run, subject: str = "LMNN") -> None:
    gap = run.history["duality_gap"][-1]
    advice = {
        Outcome.OUT_OF_STEPS: f"reached max_iter={estimator.max_iter}. Raise max_iter or tol",
        Outcome.STALLED: "can descend no further in float64. Raise tol or alpha",
    }
    if run.outcome in advice:
        detail = (
            "" if np.isnan(gap) else f": the duality gap is {gap:.2g}, and tol is {estimator.tol}"
        )
        warnings.warn(
            f"{subject} {advice[run.outcome]}{detail}.",
            ConvergenceWarning,
            stacklevel=3,
        )
