"""The learning curves. They need matplotlib, which the `plot` extra installs."""

from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils.validation import check_is_fitted

from lt_fast._core.plots import axes_or_new
from lt_fast.neural._fitted import FittedNetwork

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_loss(model: FittedNetwork, *, ax: "Axes | None" = None) -> "Axes":
    """Plot a fitted estimator's training loss and any validation loss, and return the axes."""
    check_is_fitted(model)
    ax = axes_or_new(ax)
    ax.plot(1 + np.arange(len(model.loss_curve_)), model.loss_curve_, label="training")
    if curve := model.validation_loss_curve_:
        iterations = 1 + model._first_validated + np.arange(len(curve))
        ax.plot(iterations, curve, label="validation")
        ax.axvline(iterations[np.argmin(curve)], color="gray", linestyle=":", label="weights kept")
    ax.set(xlabel="iteration", ylabel="loss", yscale="log" if any(model.loss_curve_) else "linear")
    ax.legend()
    return ax
