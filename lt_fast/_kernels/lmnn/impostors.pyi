from numpy.typing import NDArray

TEAM: int
BUCKETS: int

def find(
    queries: NDArray,
    query_radii: NDArray,
    query_order: NDArray,
    begins: NDArray,
    ends: NDArray,
    rows: NDArray,
    row_radii: NDArray,
    order: NDArray,
    stops: NDArray,
    values: NDArray,
    boxes: NDArray,
    radii: NDArray,
    max_work: int,
    scratch: NDArray,
    tasks: NDArray,
    pairs: NDArray,
) -> None: ...
def merge(found: NDArray, starts: NDArray, n_rows: int, out: NDArray, n_threads: int) -> None: ...
