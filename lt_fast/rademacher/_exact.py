"""The exact complexity, by visiting every sign vector."""

from math import fsum

from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from tqdm import tqdm

from lt_fast._core.threads import WORK_PER_CALL
from lt_fast._core.validation import check_flag, check_jobs, check_real
from lt_fast.rademacher._adapters import as_class
from lt_fast.rademacher._enumerations import Enumeration
from lt_fast.rademacher._protocol import FunctionClass

# Multiply-adds that one recent core does in an hour.
WORK_PER_HOUR = 3600 * 4e10
MAX_CORE_HOURS = 10.0


def exact(
    function_class: ArrayLike | FunctionClass,
    *,
    absolute: bool = False,
    n_jobs: int | None = None,
    max_core_hours: float = MAX_CORE_HOURS,
    verbose: bool = False,
) -> float:
    """The empirical Rademacher complexity, E sup <signs, a> / n_samples, over all sign vectors.

    Each further sample doubles the time. Values that are small integers, or that take two values,
    are recognised and run far faster.

    Parameters
    ----------
    function_class : array-like of shape (n_samples, n_functions), or a FunctionClass
        An array stands for its columns, or equally for their convex hull.
    absolute : bool, default=False
        Whether to take the supremum of abs(<signs, a>).
    n_jobs : int, optional
        The number of joblib workers that share the sign vectors. Threads already use one
        machine's cores, so this is for clusters and for classes written in Python. It does not
        change the result.
    max_core_hours : float, default=10.0
        Work that is expected to take longer is refused at once.
    verbose : bool, default=False
        Whether to show a progress bar.

    Examples
    --------
    >>> from lt_fast.rademacher import exact
    >>> values = [[1, 1], [1, 2]]
    >>> exact(values), exact(values, absolute=True)
    (0.25, 1.0)
    """
    absolute, verbose = check_flag(absolute, "absolute"), check_flag(verbose, "verbose")
    limit = check_real(max_core_hours, "max_core_hours", positive=True)
    check_jobs(n_jobs)
    checked = as_class(function_class)
    _check_time(checked._least_exact_work, limit, checked.n_samples)
    enumeration = checked._enumeration(absolute)
    _check_time(enumeration.work, limit, checked.n_samples)
    return mean_supremum(enumeration, n_jobs, verbose) / checked.n_samples


def _check_time(work: float, limit: float, n_samples: int) -> None:
    if (hours := work / WORK_PER_HOUR) > limit:
        raise ValueError(
            f"Exact enumeration of {n_samples} samples would take {hours:.2g} core-hours or more; "
            f"max_core_hours is {limit:g}. Use estimate() instead."
        )


def mean_supremum(
    enumeration: Enumeration, n_jobs: int | None = None, verbose: bool = False
) -> float:
    # The shards depend on the problem alone, so workers and threads do not change the rounding.
    size = max(2, int(WORK_PER_CALL // enumeration.work_per_item))
    firsts = range(0, enumeration.n_items, size)
    if len(firsts) == 1 and not verbose:
        total = _shard_total(enumeration, 0, size)
    else:
        shards = (delayed(_shard_total)(enumeration, first, size) for first in firsts)
        totals = Parallel(n_jobs, return_as="generator")(shards)
        total = fsum(tqdm(totals, "exact", len(firsts), unit=" shards") if verbose else totals)
    return enumeration.offset + enumeration.scale * (total / enumeration.n_items)


def _shard_total(enumeration: Enumeration, first: int, size: int) -> float:
    return float(enumeration.item_means(first, min(size, enumeration.n_items - first)).sum())
