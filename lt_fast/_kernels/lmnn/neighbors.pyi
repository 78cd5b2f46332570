from numpy.typing import NDArray

def nearest(
    rows: NDArray,
    order: NDArray,
    stops: NDArray,
    values: NDArray,
    boxes: NDArray,
    radii: NDArray,
    queries: NDArray,
    screened: NDArray,
    plan: NDArray,
    scratch: NDArray,
    distances: NDArray,
    indices: NDArray,
) -> None: ...
