from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

SPARE_ROWS: int

class Voter:
    def __init__(
        self,
        n: int,
        counts: NDArray,
        reals: NDArray,
        totals: NDArray,
        scratch: NDArray,
        numerator: float,
        denominator: float,
        gamma: float,
        whole_priors: bool,
        referee: Callable[[int], int],
    ) -> None: ...
    def refresh(self) -> None: ...
    def run(
        self,
        advice: NDArray,
        outcomes: NDArray,
        layout: int,
        part_rounds: int,
        bits: NDArray,
        counters: NDArray,
        masses: NDArray,
        predictions: NDArray,
    ) -> None: ...
    def winners(
        self,
        advice: NDArray,
        bits: NDArray,
        counter: NDArray,
        masses: NDArray,
        predictions: NDArray,
    ) -> None: ...
    def predict(self, row: list, least: int) -> int | None: ...
    def update(self, row: list, outcome: Any, least: int) -> bool: ...
