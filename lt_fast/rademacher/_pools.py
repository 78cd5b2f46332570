"""A pool of points, from whose rows samples and their function classes are made."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lt_fast._core.validation import check_finite, check_table
from lt_fast.rademacher._adapters import as_class
from lt_fast.rademacher._matrix import Matrix
from lt_fast.rademacher._protocol import BuiltIn, FunctionClass

type ClassMaker = Callable[[Any], ArrayLike | FunctionClass]


class Pool:
    def __init__(self, points: Any, make_class: ClassMaker | None) -> None:
        if make_class is None:
            points = check_table(points, "pool")
        elif not callable(make_class):
            raise TypeError(f"make_class must be callable, like Stumps; got {make_class!r}.")
        # Frames stay frames, since `make_class` may go by the columns' names.
        self.points = points if hasattr(points, "shape") else np.asarray(points)
        self.make_class = make_class
        if not self.points.shape or not self.points.shape[0]:
            raise ValueError("pool has no rows.")
        if make_class is None:
            Matrix(self.points, "pool")  # Checks the values.
        elif isinstance(self.points, np.ndarray) and self.points.dtype.kind == "f":
            check_finite(self.points, "pool")
        self.size: int = self.points.shape[0]

    def class_on(self, rows: NDArray) -> BuiltIn:
        sample = getattr(self.points, "iloc", self.points)[rows]
        made = as_class(self.make_class(sample) if self.make_class else sample, "make_class(rows)")
        if made.n_samples != len(rows):
            raise ValueError(f"make_class gave {made.n_samples} samples for {len(rows)} rows.")
        return made
