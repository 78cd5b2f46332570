"""Large-margin nearest neighbour metric learning, solved to a certified gap."""

from lt_fast.lmnn._classifier import LMNNClassifier
from lt_fast.lmnn._distance import Distance
from lt_fast.lmnn._multi import MultiMetricLMNNClassifier
from lt_fast.lmnn._plots import plot_convergence, plot_embedding
from lt_fast.lmnn._trajectories import Trajectories, fit_trajectories
from lt_fast.lmnn._transformer import LMNN

__all__ = [
    "LMNN",
    "Distance",
    "LMNNClassifier",
    "MultiMetricLMNNClassifier",
    "Trajectories",
    "fit_trajectories",
    "plot_convergence",
    "plot_embedding",
]
