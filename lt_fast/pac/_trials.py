"""Repeated experiments, and their plot."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed
from tqdm import tqdm

from lt_fast._core.plots import axes_or_new
from lt_fast._core.state import public_in
from lt_fast._core.tails import binomial_interval
from lt_fast._core.validation import (
    Seed,
    check_integer,
    check_jobs,
    check_probability,
    check_random_state,
    check_real,
    check_verbose,
)
from lt_fast.pac._oracles import Oracle, check_oracle
from lt_fast.pac._sizes import NoGuaranteeError, sample_size

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Errors are sums of probabilities, so one that equals epsilon may round to just above it.
ROUNDING = 1e-12


@public_in("lt_fast.pac")
@dataclass(frozen=True)
class Trials:
    """How often a learner's error was at most epsilon.

    Attributes
    ----------
    success_rate, lower, upper : float
        The share of the trials, and Clopper and Pearson's interval for its expectation.
    is_exact : bool
        Whether the errors are exact. If not, success means an error of at most epsilon on the
        `n_test` rows.
    errors : ndarray of shape (n_trials,)
    """

    success_rate: float
    lower: float
    upper: float
    is_exact: bool
    errors: NDArray = field(repr=False, compare=False)


def _constant(label: Any, X: NDArray) -> NDArray:
    return np.full(len(X), label)


def _learn(learner: Any, oracle: Oracle, n_samples: int) -> Any:
    if not hasattr(learner, "fit"):
        return learner(oracle, n_samples)
    X, y = oracle.draw(n_samples)
    if (y == y[0]).all():
        return partial(_constant, y[0])
    model = clone(learner)
    for name, value in model.get_params().items():
        if name.endswith("random_state") and value is None:
            model.set_params(**{name: int(oracle._rng.integers(2**32))})
    return model.fit(X, y)


def _errors(
    learner: Any, oracle: Oracle, n_samples: int, n_test: int, seed: int, trials: range
) -> list[float]:
    sources = (oracle.spawn(np.random.default_rng([seed, trial])) for trial in trials)
    return [source.error(_learn(learner, source, n_samples), n_test) for source in sources]


def run_trials(
    learner: Any,
    oracle: Oracle,
    n_samples: int,
    epsilon: float,
    *,
    n_trials: int = 100,
    delta: float = 0.05,
    n_test: int = 100_000,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: bool = False,
) -> Trials:
    """Learn from fresh examples many times, and count the errors of at most epsilon.

    Parameters
    ----------
    learner : classifier or callable
        A classifier is cloned and fitted. A sample with one class gives that constant instead.
        A function is called as `learner(oracle, n_samples)`, and returns a hypothesis.
    oracle : Oracle
    n_samples : int
    epsilon : float
    n_trials : int, default=100
    delta : float, default=0.05
        The chance that the interval misses.
    n_test : int, default=100,000
        The clean rows that measure each error, unless `oracle.is_exact`.
    n_jobs : int, optional
        For joblib. It does not change the result.
    random_state : int, Generator or RandomState, optional
        By default, the oracle's own generator seeds the trials.
    verbose : bool, default=False

    Examples
    --------
    >>> from lt_fast import pac
    >>> clean = pac.Oracle(pac.ProductDistribution(8), lambda X: X[:, 0] & X[:, 3], random_state=0)
    >>> trials = pac.run_trials(pac.ConjunctionClassifier(), clean, 200, epsilon=0.1)
    >>> trials.success_rate, round(trials.lower, 3)
    (1.0, 0.964)
    """
    if not hasattr(learner, "fit") and not callable(learner):
        raise TypeError(f"learner must be a classifier or a function; got {learner!r}.")
    oracle, n_samples = check_oracle(oracle), check_integer(n_samples, "n_samples", at_least=1)
    epsilon, delta = check_real(epsilon, "epsilon"), check_probability(delta, "delta")
    n_trials, n_test = check_integer(n_trials, "n_trials", 1), check_integer(n_test, "n_test", 1)
    is_shown, n_jobs = check_verbose(verbose), check_jobs(n_jobs)
    rng = oracle._rng if random_state is None else check_random_state(random_state)
    job = partial(delayed(_errors), learner, oracle, n_samples, n_test, int(rng.integers(2**63)))
    # A few shards for each worker, so that a large oracle is seldom sent.
    step = -(-n_trials // (16 * effective_n_jobs(n_jobs)))
    shards = [range(n_trials)[first : first + step] for first in range(0, n_trials, step)]
    parts = Parallel(n_jobs, return_as="generator")(map(job, shards))
    errors = np.concatenate(list(tqdm(parts, "trials", len(shards)) if is_shown else parts))
    n_successes = np.count_nonzero(errors <= epsilon + ROUNDING)
    lower, upper = binomial_interval(np.array([n_successes]), n_trials, delta / 2)
    return Trials(int(n_successes) / n_trials, lower.item(), upper.item(), oracle.is_exact, errors)


def plot_success(
    learner: Any,
    make_oracle: Callable[[float], Oracle],
    sizes: Iterable[int],
    noise_rates: Iterable[float],
    epsilon: float,
    *,
    delta: float = 0.05,
    n_trials: int = 100,
    n_test: int = 100_000,
    n_jobs: int | None = None,
    random_state: Seed = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the success rate against the sample size and the noise rate, and return the axes.

    A line marks `sample_size` at this epsilon and delta, wherever the learner has a guarantee.
    `make_oracle(rate)` gives the noisy oracle, and the rest is as for `run_trials`. It needs
    matplotlib, which the `plot` extra installs.
    """
    counts = sorted({check_integer(size, "Each of sizes", at_least=1) for size in sizes})
    rates = sorted({check_real(rate, "Each of noise_rates") for rate in noise_rates})
    if len(counts) < 2 or len(rates) < 2:
        raise ValueError("sizes and noise_rates must each hold at least two values.")
    rng = None if random_state is None else check_random_state(random_state)
    run = partial(run_trials, n_trials=n_trials, n_test=n_test, n_jobs=n_jobs, random_state=rng)
    oracles = [check_oracle(make_oracle(rate)) for rate in rates]
    shares = [[run(learner, one, n, epsilon).success_rate for n in counts] for one in oracles]
    ax, logs = axes_or_new(ax), np.log(counts)
    # The cells meet halfway on the logarithmic axis.
    padded = np.r_[2 * logs[0] - logs[1], logs, 2 * logs[-1] - logs[-2]]
    heights = np.r_[2 * rates[0] - rates[1], rates, 2 * rates[-1] - rates[-2]]
    edges = np.exp((padded[1:] + padded[:-1]) / 2), (heights[1:] + heights[:-1]) / 2
    cells = ax.pcolormesh(*edges, shares, vmin=0, vmax=1)
    ax.figure.colorbar(cells, ax=ax, label=f"share of trials with error at most {epsilon:g}")
    line: list[tuple[int, float]] = []
    for rate in np.linspace(rates[0], rates[-1], 50).tolist():
        oracle = make_oracle(rate)
        is_single = getattr(oracle, "oracle", oracle) is oracle.clean
        if is_single and (claim := oracle._model_for(learner)):
            setting: dict = {
                "learner": learner,
                "n_features": oracle.n_features,
                "noise_rate": claim[1],
            }
            with suppress(NoGuaranteeError):
                line.append((sample_size(claim[0], epsilon, delta, **setting), rate))
    if line:
        ax.plot(*np.array(line, float).T, color="crimson", label=f"guarantee, delta = {delta:g}")
        ax.legend()
    ax.set(xscale="log", xlabel="examples", ylabel="noise rate")
    return ax
