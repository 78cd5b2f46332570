"""Large-margin nearest neighbour metric learning, solved to a certified gap."""

from lt_fast.lmnn._classifier import LMNNClassifier
from lt_fast.lmnn._transformer import LMNN

__all__ = ["LMNN", "LMNNClassifier"]
