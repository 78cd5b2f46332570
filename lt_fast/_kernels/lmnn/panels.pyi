from numpy.typing import NDArray

PANEL_ROWS: int
BOX_COLUMNS: int
BLOCK_ROWS: int
BLOCK_SLOTS: int
SPREAD_SAMPLE: int

def arrange(
    rows: NDArray,
    bounds: NDArray,
    order: NDArray,
    keys: NDArray,
    split_columns: NDArray,
    split_values: NDArray,
    n_threads: int,
) -> None: ...
def locate(
    queries: NDArray, n_rows: int, split_columns: NDArray, split_values: NDArray, homes: NDArray
) -> None: ...
def pack(
    rows: NDArray,
    row_radii: NDArray,
    order: NDArray,
    stops: NDArray,
    values: NDArray,
    boxes: NDArray,
    radii: NDArray,
    n_threads: int,
) -> None: ...
