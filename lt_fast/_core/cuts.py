"""Where a threshold goes between two values."""

import numpy as np
from numpy.typing import NDArray


def midpoints(below: NDArray, above: NDArray) -> NDArray:
    """Each is at least `below` and less than `above`, even between neighbouring floats."""
    middle = below / 2 + above / 2
    return np.where(middle < above, np.maximum(middle, below), below)
