"""The tall-matrix helpers that NumPy has no single call for."""

import numpy as np


def padded(X, dtype=np.float64):
    """X with zero columns up to a multiple of 64 bytes."""
    per_line = 64 // np.dtype(dtype).itemsize
    return np.pad(X, [(0, 0), (0, -X.shape[1] % per_line)]).astype(dtype, order="C")


def first_copies(X, groups):
    seen = {}
    return np.array([seen.setdefault((groups[i], *X[i]), i) for i in range(len(X))])
