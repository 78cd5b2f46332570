from numpy.typing import NDArray

def add_dense(
    rows: NDArray, weights: NDArray | None, pivot: NDArray, parts: NDArray, n_threads: int
) -> None: ...
def add_sparse(
    values: NDArray,
    indices: NDArray,
    starts: NDArray,
    weights: NDArray | None,
    pivot: NDArray,
    shifted: NDArray,
    last_seen: NDArray,
    figures: NDArray,
) -> None: ...
def all_within(rows: NDArray, pivot: NDArray, reach: NDArray) -> bool: ...
