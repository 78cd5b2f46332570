from numpy.typing import NDArray

def update(
    left: NDArray,
    inverse: NDArray,
    tested: NDArray,
    residuals: NDArray,
    column: int,
    out: NDArray,
    n_threads: int,
) -> None: ...
