"""Pictures of a fit. They need matplotlib, which the `plot` extra installs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from sklearn.decomposition import PCA
from sklearn.utils.validation import check_is_fitted

from lt_fast._core.estimators import check_classes, check_training_rows
from lt_fast._core.plots import axes_or_new
from lt_fast.lmnn._base import MetricLearner
from lt_fast.lmnn._transformer import LMNN

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_IN_LEGEND = 10


def plot_embedding(
    model: LMNN, X: ArrayLike, y: ArrayLike, *, ax: "Sequence[Axes] | None" = None
) -> "tuple[Axes, Axes]":
    """Scatter the rows on their two principal axes, before and after the map; return both axes."""
    if not isinstance(model, LMNN):
        raise TypeError(f"model must be an LMNN or LMNNClassifier, with one map; got {model!r}.")
    check_is_fitted(model)
    rows, column = check_training_rows(model, X, y, reset=False)
    classes, labels = check_classes(column)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(1, 2, figsize=(10, 4.5), layout="constrained")[1]
    if np.shape(ax) != (2,):  # type: ignore[arg-type]
        raise ValueError("ax must hold two axes, for before and after.")
    for axes, points, title in zip(ax, (rows, model._map(rows)), ("before", "after"), strict=True):
        plane = PCA(min(2, *points.shape), random_state=0).fit_transform(points)
        plane = np.pad(plane, [(0, 0), (0, 2 - plane.shape[1])])
        for number, label in enumerate(classes):
            across, up = plane[labels == number].T
            axes.scatter(across, up, s=12, linewidths=0, label=str(label))
        axes.set(title=title, xlabel="first principal axis", ylabel="second")
    if len(classes) <= MOST_IN_LEGEND:
        ax[1].legend()
    return ax[0], ax[1]


def plot_convergence(model: MetricLearner, *, ax: "Axes | None" = None) -> "Axes":
    """Plot the objective and its proven lower bound after each scan, and return the axes."""
    if not isinstance(model, MetricLearner):
        raise TypeError(f"model must be an estimator of lt_fast.lmnn; got {model!r}.")
    check_is_fitted(model)
    ax, history = axes_or_new(ax), model.history_
    steps, objective, bound = (history[name] for name in ("n_iter", "objective", "lower_bound"))
    ax.plot(steps, objective, marker="o", label="objective")
    if np.isfinite(bound).all():
        ax.plot(steps, bound, marker="o", label="lower bound")
        ax.fill_between(
            steps, bound, objective, color="gray", alpha=0.15, label="holds the optimum"
        )
    ax.set(xlabel="step", ylabel="objective")
    ax.legend()
    return ax
