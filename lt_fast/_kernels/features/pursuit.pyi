from numpy.typing import NDArray

PADDING: int
BLOCK: int
FINISHED: int
EXHAUSTED: int
ILL_CONDITIONED: int
AT_BUDGET: int

class Pursuit:
    def __init__(
        self,
        diagonal: NDArray,
        energies: NDArray,
        goals: NDArray,
        support: NDArray,
        weights: NDArray,
        counts: NDArray,
        status: NDArray,
        by_projection: bool,
    ) -> None: ...
    def solve(
        self, signals: NDArray, columns: NDArray, gram: NDArray, slots: NDArray, scratch: NDArray
    ) -> None: ...
    def advance(
        self,
        products: NDArray,
        work: NDArray,
        gram: NDArray,
        slots: NDArray,
        is_first: bool,
        max_steps: int,
        n_threads: int,
    ) -> None: ...

def add_moments(
    signals: NDArray, support: NDArray, weights: NDArray, parts: NDArray, n_threads: int
) -> None: ...
