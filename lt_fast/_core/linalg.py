"""NumPy's factorisations, made interruptible: LAPACK holds up Ctrl-C for as long as it runs."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Rows x columns x the smaller of the two, from which a call can take a fifth of a second.
LONG_CALL = 5e8


def in_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    """Wait for a call in a thread, which an interrupt leaves to finish by itself."""
    executor = ThreadPoolExecutor(1)
    try:
        return executor.submit(function, *arguments).result()
    finally:
        executor.shutdown(wait=False)


def interruptibly(function: Callable[..., Any], matrix: NDArray, *others: Any) -> Any:
    if matrix.size * min(matrix.shape[-2:]) < LONG_CALL:
        return function(matrix, *others)
    return in_thread(function, matrix, *others)


eigh = partial(interruptibly, np.linalg.eigh)
inv = partial(interruptibly, np.linalg.inv)
qr = partial(interruptibly, np.linalg.qr)
thin_svd = partial(interruptibly, partial(np.linalg.svd, full_matrices=False))
