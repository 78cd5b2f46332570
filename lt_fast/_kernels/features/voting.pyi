from numpy.typing import NDArray

def add_votes(
    rows: NDArray,
    choices: NDArray,
    thresholds: NDArray,
    weights: NDArray,
    votes: NDArray,
    n_threads: int,
) -> None: ...
