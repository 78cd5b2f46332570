"""Neural networks: exact per-sample backpropagation, and the classic trainers."""

from lt_fast.neural._mlp import MLPClassifier, MLPRegressor
from lt_fast.neural._network import Network
from lt_fast.neural._plot import plot_loss
from lt_fast.neural._recurrent import RecurrentRegressor

__all__ = ["MLPClassifier", "MLPRegressor", "Network", "RecurrentRegressor", "plot_loss"]
