"""The selection path. It needs matplotlib, which the `plot` extra installs."""

from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils.validation import check_is_fitted

from lt_fast._core.plots import axes_or_new
from lt_fast.features._selection import Selector

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_NAMED_STEPS = 30


def plot_selection(selector: Selector, *, ax: "Axes | None" = None) -> "Axes":
    """Plot a fitted selector's score against the number of features, and return the axes.

    The band is one standard error over the folds. A short path names the feature of each step.
    """
    if not isinstance(selector, Selector):
        raise TypeError(
            f"selector must be a ForwardSelector or BackwardSelector; got {selector!r}."
        )
    check_is_fitted(selector)
    ax, sizes, scores = axes_or_new(ax), selector.sizes_, selector.scores_
    ax.plot(sizes, scores, marker=".")
    if (n_folds := selector.fold_scores_.shape[1]) > 1:
        errors = selector.fold_scores_.std(axis=1, ddof=1) / np.sqrt(n_folds)
        ax.fill_between(sizes, scores - errors, scores + errors, alpha=0.2)
    ax.axvline(selector.n_features_to_select_, color="gray", linestyle=":", label="features kept")
    if len(selector.order_) <= MAX_NAMED_STEPS:
        names = getattr(selector, "feature_names_in_", None)
        for step, column in enumerate(selector.order_, 1):
            sign = "+" if sizes[step] > sizes[step - 1] else "-"
            text = f"{sign} {f'x{column}' if names is None else names[column]}"
            style: dict = {
                "textcoords": "offset points",
                "rotation": 90,
                "ha": "center",
                "va": "top",
            }
            ax.annotate(text, (sizes[step], scores[step]), (0, -6), fontsize="small", **style)
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    ax.set(xlabel="features", ylabel=selector.scoring)
    ax.legend(loc="lower right")
    return ax
