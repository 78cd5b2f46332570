"""A line search for the strong Wolfe conditions.

SciPy's asks for the value and the gradient apart, and gives up at the corners of a ReLU network,
where a point that is merely lower still serves.
"""

from math import inf, sqrt
from typing import NamedTuple

from numpy.typing import NDArray

from lt_fast.neural._objective import Objective, Point

SUFFICIENT_DECREASE = 1e-4
MAX_TRIALS = 20
TRIALS_ONCE_LOWER = 6


class Trial(NamedTuple):
    length: float
    slope: float
    point: Point


def line_search(
    objective: Objective, start: Point, direction: NDArray, length: float, flatness: float
) -> Trial | None:
    """A lower point, if possible with at most `flatness` of the first slope; None if none."""
    first_slope = float(start.gradient.dot(direction))
    low, high = Trial(0.0, first_slope, start), None
    for count in range(MAX_TRIALS if first_slope < 0 else 0):
        point = objective(start.w + length * direction)
        trial = Trial(length, float(point.gradient.dot(direction)), point)
        enough = start.value + SUFFICIENT_DECREASE * length * first_slope
        if point.value > enough or point.value >= low.point.value:
            high = trial
        elif abs(trial.slope) <= -flatness * first_slope:
            return trial
        else:
            if trial.slope * (length - low.length) > 0:
                high = low
            low = trial
        if low.length and high and count >= TRIALS_ONCE_LOWER:
            break
        length = _between(low, high) if high else _beyond(low, first_slope)
        if length == low.length:
            break
    return low if low.length else None


def _beyond(low: Trial, first_slope: float) -> float:
    """Where the slope would reach 0 if it were linear, within limits."""
    factor = first_slope / (first_slope - low.slope) if low.slope > first_slope else inf
    return low.length * min(max(factor, 1.1), 8)


def _between(low: Trial, high: Trial) -> float:
    """The bottom of the cubic through both values and slopes, kept clear of the ends."""
    width, share = high.length - low.length, 0.1
    if high.point.value < inf:
        a, b = low.slope * width, high.slope * width
        bend = 3 * (high.point.value - low.point.value) - 2 * a - b
        square = bend * bend - 3 * a * (a + b - 2 * (high.point.value - low.point.value))
        divisor = bend + sqrt(square) if 0 <= square < inf else 0
        share = -a / divisor if divisor > 0 else 0.5
    return low.length + width * min(max(share, 0.1), 0.9)
