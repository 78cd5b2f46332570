"""Limited-memory BFGS on the factor L of M = L'L.

SciPy's cannot take a preconditioner, nor keep its memory while the working set changes.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.linalg import norm
from numpy.typing import NDArray

from lt_fast._core import linalg

MEMORY = 15
DAMPING = 0.7
LONGEST_STEP = 0.25  # Relative to L.
SUFFICIENT_DECREASE = 1e-4
MAX_TRIALS = 14


class Point(NamedTuple):
    L: NDArray
    value: float
    gradient: NDArray


def row_preconditioner(L: NDArray) -> Callable[[NDArray], NDArray]:
    """The Hessian grows with L L' on the left, so short rows would crawl. L may be a stack."""
    gram = L @ L.swapaxes(-1, -2)
    diagonal = np.einsum("...ii->...i", gram)
    diagonal += DAMPING * diagonal.mean()
    return linalg.inv(gram).__matmul__


class LBFGS:
    def __init__(self, preconditioner: Callable[[NDArray], Callable[[NDArray], NDArray]]) -> None:
        self.preconditioner = preconditioner
        self.memory: deque[tuple[NDArray, NDArray, float]] = deque(maxlen=MEMORY)

    def step(
        self, function: Callable[[NDArray], tuple[float, NDArray]], start: Point, reach: float
    ) -> Point | None:
        """A lower point within `reach` of L, relative to L; None if the search finds none."""
        if not start.gradient.any():
            return None
        move = self._direction(start)
        move *= min(1.0, min(reach, LONGEST_STEP) * norm(start.L) / norm(move))
        for trial in range(MAX_TRIALS):
            slope = np.vdot(start.gradient, move)
            if -slope < np.spacing(start.value):  # No gain could show.
                break
            end = Point(start.L + move, *function(start.L + move))
            if end.value < start.value + SUFFICIENT_DECREASE * slope:
                self._remember(move, end.gradient - start.gradient)
                return end
            # Go to the bottom of the parabola through both values and the first slope. Where that
            # fails twice there is a corner just ahead, and only far shorter steps will find it.
            rise = end.value - start.value - slope
            move *= np.clip(-slope / (2 * rise), 0.1, 0.5) if rise > 0 and trial < 2 else 0.1
        return None

    def mix_rows(self, mixing: NDArray) -> None:
        """Carry the memory over to the factor `mixing @ L`."""
        mixed = [(mixing @ move, mixing @ change) for move, change, _ in self.memory]
        self.memory.clear()
        for move, change in mixed:
            self._remember(move, change)

    def _remember(self, move: NDArray, change: NDArray) -> None:
        if (curvature := float(np.vdot(move, change))) > 0:
            self.memory.append((move, change, curvature))

    def _direction(self, point: Point) -> NDArray:
        precondition = self.preconditioner(point.L)
        direction, shares = -point.gradient, []
        for move, change, curvature in reversed(self.memory):
            shares.append(np.vdot(move, direction) / curvature)
            direction -= shares[-1] * change
        direction = precondition(direction)
        if self.memory:
            _, change, curvature = self.memory[-1]
            direction *= curvature / np.vdot(change, precondition(change))
        else:
            direction *= LONGEST_STEP / 2 * norm(point.L) / norm(direction)
        for move, change, curvature in self.memory:
            direction += (shares.pop() - np.vdot(change, direction) / curvature) * move
        return direction
