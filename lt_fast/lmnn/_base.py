"""The parameters and the steps that every LMNN estimator shares."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from lt_fast._core.estimators import check_training_rows, check_two_classes, stratified_rows
from lt_fast._core.tall import first_copies, typical_row
from lt_fast._core.validation import (
    Seed,
    check_finite,
    check_flag,
    check_integer,
    check_numbers,
    check_probability,
    check_real,
    check_verbose,
)
from lt_fast.lmnn._diagonal import DiagonalObjective, build_diagonal_problem
from lt_fast.lmnn._inputs import check_init, check_size, check_targets
from lt_fast.lmnn._invariant import InvariantObjective
from lt_fast.lmnn._neighbors import NO_TARGET, find_targets
from lt_fast.lmnn._objective import Objective
from lt_fast.lmnn._problem import build_problem
from lt_fast.lmnn._running import Run, Validation, minimise
from lt_fast.lmnn._span import normalize
from lt_fast.lmnn._start import choose_start
from lt_fast.lmnn._trajectories import Trajectories
from lt_fast.lmnn._voting import ClusterIndex, embed, projection_of


class Training(NamedTuple):
    """The rows that the metric learns from: those at `positions` of all that were given."""

    X: NDArray
    labels: NDArray
    positions: NDArray
    validation: Validation | None


class InvariantDiagonalObjective(InvariantObjective, DiagonalObjective):
    pass


@dataclass(eq=False, repr=False)
class MetricLearner(BaseEstimator):
    """The dataclasses only write the long `__init__`. `LMNN` explains the parameters."""

    n_neighbors: int = 3
    n_components: int | None = None
    push_weight: float = 1.0
    alpha: float | str = "auto"
    tol: float = 1e-2
    _: KW_ONLY
    n_passes: int = 1
    max_iter: int = 10_000
    init: str | ArrayLike = "auto"
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 10
    verbose: int = False
    random_state: Seed = None
    max_stored_pairs: int = 2**25

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _check_parameters(self) -> None:
        for name in "n_neighbors", "n_passes", "n_iter_no_change":
            check_integer(getattr(self, name), name, at_least=1)
        if self.n_components is not None:
            check_integer(self.n_components, "n_components", at_least=1)
        check_real(self.push_weight, "push_weight", positive=True)
        if not (isinstance(self.alpha, str) and self.alpha == "auto"):
            check_real(self.alpha, 'alpha, unless it is "auto",')
        check_real(self.tol, "tol")
        check_integer(self.max_iter, "max_iter", at_least=0)
        check_integer(self.max_stored_pairs, "max_stored_pairs", at_least=0)
        check_flag(self.early_stopping, "early_stopping")
        check_probability(self.validation_fraction, "validation_fraction")
        check_verbose(self.verbose)

    def _check_data(
        self, X: ArrayLike, y: ArrayLike, reset: bool, diagonal: bool
    ) -> tuple[NDArray, NDArray, NDArray]:
        """The rows, the classes, and each row's class number."""
        rows, column = check_training_rows(self, X, y, reset)
        check_size(len(rows), rows.shape[1], int(self.n_neighbors), diagonal)
        return rows, *check_two_classes(column, "y")

    def _split(
        self, rows: NDArray, classes: NDArray, labels: NDArray, given: tuple, rng: Any
    ) -> Training:
        """`given` is the user's validation set."""
        positions = np.arange(len(rows))
        if any(part is not None for part in given):
            return Training(rows, labels, positions, self._check_validation(classes, *given))
        if not self.early_stopping:
            return Training(rows, labels, positions, None)
        # A row whose copy stayed in training would always be classified right.
        first = first_copies(normalize(rows).rows, labels)
        distinct = np.flatnonzero(first == positions)
        count = int(np.ceil(self.validation_fraction * len(distinct)))
        held = np.flatnonzero(np.isin(first, stratified_rows(labels, distinct, count, rng, keep=2)))
        if not len(held):
            raise ValueError("early_stopping needs a class in y with three distinct rows.")
        positions = np.delete(positions, held)
        validation = Validation(rows[held], labels[held])
        return Training(rows[positions], labels[positions], positions, validation)

    def _check_validation(self, classes: NDArray, X: Any, y: Any) -> Validation:
        if X is None or y is None:
            raise ValueError("A validation set needs both X_val and y_val.")
        try:
            rows, column = check_training_rows(self, X, y, reset=False)
        except ValueError as error:
            raise ValueError(f"X_val and y_val do not suit X and y: {error}") from error
        numbers = {label: number for number, label in enumerate(classes.tolist())}
        labels = np.array([numbers.get(label, -1) for label in column.tolist()])
        if (labels < 0).all():
            raise ValueError("y_val holds none of the classes in y.")
        return Validation(rows, labels)

    def _error_of(
        self, training: Training, clusters: NDArray | None = None
    ) -> Callable[[NDArray], float] | None:
        """From components to their validation error; with `clusters` those are a stack."""
        X, labels, _, validation = training
        if validation is None:
            return None

        def error(components: NDArray) -> float:
            stack = components[None] if clusters is None else components
            index = ClusterIndex(X, np.zeros(len(X)) if clusters is None else clusters, stack)
            return validation.error(index, labels, self.n_neighbors)

        return error

    def _check_start(self, shape: tuple[int, ...], diagonal: bool) -> tuple[Any, int]:
        if (self.n_components or 0) > shape[1]:
            raise ValueError(
                f"n_components={self.n_components} is more than X has: n_features={shape[1]}."
            )
        given = self.init
        if diagonal and np.shape(given) == shape[1:]:
            return abs(check_finite(check_numbers(given, "init"), "init")), int(
                self.n_components or shape[1]
            )
        init = check_init(given, self.n_components, shape[1])
        if diagonal and isinstance(init, str) and init in ("pca", "lda"):
            raise ValueError(f"init={init!r} is not diagonal, so diagonal=True cannot take it.")
        default = shape[1] if diagonal else min(shape) if isinstance(init, str) else len(init)
        return init, int(self.n_components or default)

    def _learn(
        self,
        training: Training,
        rng: np.random.Generator,
        previous: NDArray | None = None,
        target_neighbors: ArrayLike | None = None,
        trajectories: Trajectories | None = None,
        diagonal: bool = False,
        callback: Callable | None = None,
    ) -> tuple[Run, NDArray]:
        """The last pass, and its targets. `previous` components stand in for `init`."""
        init, n_components = self._check_start(training.X.shape, diagonal)
        init, n_steps = init if previous is None else previous, 0
        errors: list[float] = []
        targets: Any = None
        if target_neighbors is not None:
            targets = check_targets(target_neighbors, training.labels)
        for turn in range(self.n_passes):
            if turn:
                targets, earlier = self._targets_under(init, training), targets
                if targets is None or np.array_equal(targets, earlier):
                    targets = earlier
                    break
            objective, targets = self._pose(training, targets, trajectories, diagonal)
            problem = objective.problem
            start = choose_start(problem, init, min(n_components, problem.rank), rng)
            components_of = partial(problem.components, n_components=n_components)
            run = minimise(
                self,
                objective,
                start,
                components_of,
                self._error_of(training),
                callback,
                n_components if diagonal else None,
            )
            run.history["n_iter"] += n_steps
            init, n_steps = run.components, run.history["n_iter"][-1]
            errors += run.errors
            if run.ended_by_callback:
                break
            del objective, problem, components_of
        return run._replace(errors=errors), np.asarray(targets)

    def _targets_under(self, components: NDArray, training: Training) -> NDArray | None:
        """None if the metric leaves no two rows of a class apart."""
        X, labels = training.X, training.labels
        projection = projection_of(components, X)
        rows = embed(X, typical_row(X), projection)
        first = first_copies(rows, labels)
        targets = find_targets(rows, len(projection[0]), labels, first, int(self.n_neighbors))
        return targets if (targets != NO_TARGET).any() else None

    def _pose(
        self,
        training: Training,
        targets: NDArray | None,
        trajectories: Trajectories | None,
        diagonal: bool,
    ) -> tuple[Objective, NDArray]:
        data, labels, n_features = normalize(training.X), training.labels, training.X.shape[1]
        first = first_copies(data.rows, labels)
        if targets is None:
            targets = find_targets(data.rows, n_features, labels, first, int(self.n_neighbors))
        if not (n_targets := np.count_nonzero(targets != NO_TARGET)):
            raise ValueError("No class in y has two distinct rows of X, so no row has a target.")
        self.alpha_ = float(n_targets / len(labels) if isinstance(self.alpha, str) else self.alpha)
        if trajectories is not None:
            first = unmerged_where_unlike(first, trajectories.coefficients)
        build = build_diagonal_problem if diagonal else build_problem
        problem = build(data, labels, first, targets, float(self.push_weight), self.alpha_)
        self.penalty_scale_ = problem.units
        if trajectories is None:
            return (DiagonalObjective if diagonal else Objective)(problem), targets
        kind = InvariantDiagonalObjective if diagonal else InvariantObjective
        return kind(problem, trajectories), targets

    def _keep_targets(self, targets: NDArray, training: Training, n_rows: int) -> None:
        """As positions among all the rows. One that was held out has none."""
        self.target_neighbors_ = np.full((n_rows, targets.shape[1]), NO_TARGET)
        self.target_neighbors_[training.positions] = np.append(training.positions, NO_TARGET)[
            targets
        ]


def unmerged_where_unlike(first: NDArray, values: NDArray) -> NDArray:
    """A copy of a row whose `values` are not its first copy's stands for itself."""
    copies = np.flatnonzero(first != np.arange(len(first)))
    differs = (values[copies] != values[first[copies]]).any(axis=tuple(range(1, values.ndim)))
    first = first.copy()
    first[copies[differs]] = copies[differs]
    return first
