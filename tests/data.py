"""Small data sets for the tests."""

import numpy as np


def blobs(n_rows=120, n_columns=5, n_classes=3, spread=1.0, seed=0):
    """Overlapping classes, each with at least one row."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n_rows) % n_classes)
    centres = spread * rng.normal(size=(n_classes, n_columns))
    return centres[y] + rng.normal(size=(n_rows, n_columns)), y
