"""The first-order batch trainers. Each yields a point an iteration, and ends if it finds no lower.

Their constants are those of MATLAB's trainers. SciPy's L-BFGS-B and BFGS are not used: on a small
network their own work takes longer than the gradient.
"""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from math import inf, sqrt
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import daxpy, ddot, dsymv, dsyr2

from lt_fast.neural._line_search import line_search
from lt_fast.neural._objective import Objective, Point

MAX_REJECTIONS = 100


def variable_rate(objective: Objective, point: Point) -> Iterator[Point]:
    """Gradient descent with momentum, which speeds up while the loss falls."""
    rate, momentum, move = 0.01, 0.9, np.zeros_like(point.w)
    while True:
        for _ in range(MAX_REJECTIONS):
            move = momentum * move - (1 - momentum) * rate * point.gradient
            if (trial := objective(point.w + move)).value <= 1.04 * point.value:
                break
            rate, move = 0.7 * rate, np.zeros_like(move)
        else:
            return
        rate *= 1.05 if trial.value < point.value else 1
        yield (point := trial)


def resilient(objective: Objective, point: Point) -> Iterator[Point]:
    """Rprop: each parameter has its own step, which grows until its derivative changes sign."""
    steps, previous = np.full_like(point.w, 0.07), np.zeros_like(point.w)
    factors = np.array([1, 1.2, 0.5])  # By the product of two signs.
    while True:
        signs = np.sign(point.gradient)
        agreement = (signs * previous).astype(np.intp)
        steps = np.clip(steps * factors[agreement], 1e-12, 50)
        # After a change of sign a parameter rests once (Igel and Huesken).
        previous = np.where(agreement < 0, 0, signs)
        yield (point := objective(point.w - steps * previous))


def scaled_conjugate(objective: Objective, point: Point) -> Iterator[Point]:
    """Moller's method: a damped quadratic model along each direction replaces the line search."""
    # A difference of gradients needs a wider gap in float32.
    sigma = 5e-5 if objective.layout.dtype == np.float64 else 2e-3
    damping, direction, count = 5e-7, -point.gradient, 0
    while (square := direction.dot(direction)) > 0:
        gap, descent = sigma / sqrt(square), -direction.dot(point.gradient)
        nearby = objective(point.w + gap * direction)
        bend = direction.dot(nearby.gradient - point.gradient) / gap
        if bend + damping * square <= 0:
            damping = -2 * bend / square
        for _ in range(MAX_REJECTIONS):
            damped = bend + damping * square
            trial = objective(point.w + descent / damped * direction)
            agreement = 2 * damped * (point.value - trial.value) / descent**2
            if agreement >= 0.75:
                damping /= 4
            elif not agreement >= 0.25:
                damping += damped * (1 - max(-10, agreement)) / square
            if trial.value < point.value:
                break
        else:
            return
        count += 1
        beta = trial.gradient.dot(trial.gradient - point.gradient) / descent
        direction = beta * direction - trial.gradient
        if count % len(direction) == 0 or not direction.dot(trial.gradient) < 0:
            direction = -trial.gradient
        yield (point := trial)


class Compass(Protocol):
    """Chooses the directions for a line search."""

    flatness: float
    knows_length: bool  # Whether a direction is also a good step.

    def turn(self, before: Point, after: Point, direction: NDArray) -> NDArray: ...


class Conjugate:
    flatness, knows_length = 0.1, False

    def __init__(self, variant: str) -> None:
        self.variant, self.count = variant, 0
        self.restart: tuple[NDArray, NDArray] | None = None

    def turn(self, before: Point, after: Point, direction: NDArray) -> NDArray:
        old, new = before.gradient, after.gradient
        self.count += 1
        if self.variant == "pb":
            return self._powell_beale(old, new, direction)
        if self.count % len(new) == 0:
            return -new
        numerator = new.dot(new) if self.variant == "fr" else max(new.dot(new - old), 0)
        return numerator / old.dot(old) * direction - new

    def _powell_beale(self, old: NDArray, new: NDArray, direction: NDArray) -> NDArray:
        """Restart, keeping one direction, once two gradients are far from orthogonal."""
        change, square = new - old, new.dot(new)
        if not direction.dot(change) > 0:
            self.restart = None
            return -new
        two_terms = new.dot(change) / direction.dot(change) * direction - new
        if self.restart and abs(old.dot(new)) < 0.2 * square and self.count < len(new):
            kept, kept_change = self.restart
            three_terms = two_terms + new.dot(kept_change) / kept.dot(kept_change) * kept
            if 0.8 * square <= -three_terms.dot(new) <= 1.2 * square:
                return three_terms
        self.restart, self.count = (direction, change), 0
        return two_terms


class Secant:
    """L-BFGS. With a memory of one step it is Battiti's one-step secant method."""

    flatness, knows_length = 0.9, True

    def __init__(self, length: int) -> None:
        self.memory: deque[tuple[NDArray, NDArray, float]] = deque(maxlen=length)

    def turn(self, before: Point, after: Point, direction: NDArray) -> NDArray:
        move, change = after.w - before.w, after.gradient - before.gradient
        if (curvature := ddot(move, change)) > 1e-300:
            self.memory.append((move, change, curvature))
        direction, shares = -after.gradient, []
        for move, change, curvature in reversed(self.memory):
            shares.append(ddot(move, direction) / curvature)
            daxpy(change, direction, a=-shares[-1])
        if self.memory:
            _, change, curvature = self.memory[-1]
            direction *= curvature / change.dot(change)
        for move, change, curvature in self.memory:
            daxpy(move, direction, a=shares.pop() - ddot(change, direction) / curvature)
        return direction


class FullSecant:
    """BFGS, on the upper triangle of the inverse Hessian."""

    flatness, knows_length = 0.9, True
    inverse: NDArray | None = None

    def turn(self, before: Point, after: Point, direction: NDArray) -> NDArray:
        move, change = after.w - before.w, after.gradient - before.gradient
        if (curvature := move.dot(change)) > 1e-300:
            if self.inverse is None:
                self.inverse = np.eye(len(move), order="F")
            mapped = dsymv(1 / curvature, self.inverse, change)
            other = (1 + change.dot(mapped)) / (2 * curvature) * move - mapped
            dsyr2(1, move, other, a=self.inverse, overwrite_a=True)
        return -after.gradient if self.inverse is None else dsymv(-1, self.inverse, after.gradient)


def along_lines(
    new_compass: Callable[[], Compass], objective: Objective, point: Point
) -> Iterator[Point]:
    """Where a direction fails, start afresh down the gradient. End where that fails too."""
    moved = True
    while moved and (norm := sqrt(point.gradient.dot(point.gradient))) > 0:
        compass, direction, length, moved = new_compass(), -point.gradient, min(1 / norm, 10), False
        while found := line_search(objective, point, direction, length, compass.flatness):
            yield found.point
            gain = found.length * point.gradient.dot(direction)
            direction = compass.turn(point, found.point, direction)
            point, moved = found.point, True
            slope = point.gradient.dot(direction)
            if not -inf < slope < 0:
                break
            length = 1.0 if compass.knows_length else float(min(gain / slope, 10 * found.length))


TRAINERS: dict[str, Callable[[Objective, Point], Iterator[Point]]] = {
    "gdx": variable_rate,
    "rprop": resilient,
    "bfgs": partial(along_lines, FullSecant),
    "lbfgs": partial(along_lines, partial(Secant, 10)),
    "oss": partial(along_lines, partial(Secant, 1)),
    "cg-fr": partial(along_lines, partial(Conjugate, "fr")),
    "cg-pr": partial(along_lines, partial(Conjugate, "pr")),
    "cg-pb": partial(along_lines, partial(Conjugate, "pb")),
    "scg": scaled_conjugate,
}
