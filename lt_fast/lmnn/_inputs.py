"""Checks of what LMNN alone takes: its labels, targets, starting matrix and sizes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array

from lt_fast.lmnn._neighbors import NO_TARGET
from lt_fast.lmnn._start import NAMED_STARTS

MAX_RANK = 4096
MAX_TARGETS = 2**28  # Also keeps row numbers within the kernels' 32-bit pairs.


def check_size(n_samples: int, n_features: int, n_neighbors: int, diagonal: bool) -> None:
    if (rank := min(n_samples, n_features)) > MAX_RANK and not diagonal:
        raise ValueError(
            f"X of shape ({n_samples}, {n_features}) needs dozens of {rank} x {rank} matrices, "
            f"of {rank**2 * 8 / 1e9:.1f} GB each; the limit is {MAX_RANK} x {MAX_RANK}. "
            "Reduce the columns first, with PCA for instance, or use diagonal=True."
        )
    if n_samples * n_neighbors > MAX_TARGETS:
        raise ValueError(
            f"{n_samples} rows with n_neighbors={n_neighbors} make {n_samples * n_neighbors} "
            f"targets; the limit is {MAX_TARGETS}. Use fewer neighbours or fewer rows."
        )


def check_targets(target_neighbors: ArrayLike, labels: NDArray) -> NDArray:
    targets = check_array(target_neighbors, dtype=None, input_name="target_neighbors")
    if targets.dtype.kind not in "iu":
        raise TypeError(f"target_neighbors must hold integer row numbers; got {targets.dtype}.")
    if len(targets) != len(labels):
        raise ValueError(f"target_neighbors has {len(targets)} rows, but X has {len(labels)}.")
    if int(targets.min()) < NO_TARGET or int(targets.max()) >= len(labels):
        raise ValueError(
            f"target_neighbors must hold row numbers below {len(labels)}, or -1 for no target."
        )
    targets = targets.astype(np.intp, order="C")
    ordered = np.sort(targets, axis=1)
    faults = {
        "the row itself": targets == np.arange(len(labels))[:, None],
        "a row of another class": (targets != NO_TARGET) & (labels[targets] != labels[:, None]),
        "one row twice": (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] != NO_TARGET),
    }
    for fault, places in faults.items():
        if places.any():
            raise ValueError(f"target_neighbors[{places.any(axis=1).argmax()}] names {fault}.")
    if (targets == NO_TARGET).all():
        raise ValueError("target_neighbors names no target at all.")
    return targets


def check_init(init: Any, n_components: int | None, n_features: int) -> str | NDArray:
    if isinstance(init, str) or np.ndim(init) != 2:
        if not isinstance(init, str) or init not in NAMED_STARTS:
            raise ValueError(f"init must be a matrix or one of {NAMED_STARTS}; got {init!r}.")
        return init
    matrix = check_array(init, dtype=np.float64, input_name="init")
    expected = n_components or min(len(matrix), n_features), n_features
    if matrix.shape != expected:
        raise ValueError(
            f"init must have the shape (n_components, n_features) = {expected}; got {matrix.shape}."
        )
    return matrix
