"""PAC learning under noise: the models, their learners, and tools for really noisy labels."""

from lt_fast.pac._distributions import FiniteDistribution, ProductDistribution
from lt_fast.pac._finite import LeastDisagreementClassifier
from lt_fast.pac._noise import (
    Attack,
    AttributeNoise,
    ClassificationNoise,
    MaliciousNoise,
    kearns_li,
)
from lt_fast.pac._oracles import Oracle
from lt_fast.pac._parity import ParityClassifier
from lt_fast.pac._queries import StatisticalQueryOracle, conjunction_by_queries
from lt_fast.pac._rates import CleanError, clean_error
from lt_fast.pac._reduction import Reduction, learn_by_queries
from lt_fast.pac._rules import (
    AttributeNoiseClassifier,
    ConjunctionClassifier,
    DecisionListClassifier,
)
from lt_fast.pac._sizes import guaranteed_error, sample_size
from lt_fast.pac._tolerant import NoiseTolerantClassifier
from lt_fast.pac._trials import Trials, plot_success, run_trials

__all__ = [
    "Attack",
    "AttributeNoise",
    "AttributeNoiseClassifier",
    "ClassificationNoise",
    "CleanError",
    "ConjunctionClassifier",
    "DecisionListClassifier",
    "FiniteDistribution",
    "LeastDisagreementClassifier",
    "MaliciousNoise",
    "NoiseTolerantClassifier",
    "Oracle",
    "ParityClassifier",
    "ProductDistribution",
    "Reduction",
    "StatisticalQueryOracle",
    "Trials",
    "clean_error",
    "conjunction_by_queries",
    "guaranteed_error",
    "kearns_li",
    "learn_by_queries",
    "plot_success",
    "run_trials",
    "sample_size",
]
