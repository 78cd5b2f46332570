"""Feature selection and generation: greedy selection, matching pursuit, boosting, dictionaries."""

from lt_fast.features._autoencoder import SparseAutoencoder
from lt_fast.features._boosting import StumpBoostClassifier
from lt_fast.features._plot import plot_selection
from lt_fast.features._pursuit import orthogonal_matching_pursuit
from lt_fast.features._selectors import BackwardSelector, ForwardSelector
from lt_fast.features._transforms import ClipTransformer, LogTransformer, SigmoidTransformer

__all__ = [
    "BackwardSelector",
    "ClipTransformer",
    "ForwardSelector",
    "LogTransformer",
    "SigmoidTransformer",
    "SparseAutoencoder",
    "StumpBoostClassifier",
    "orthogonal_matching_pursuit",
    "plot_selection",
]
