from numpy.typing import NDArray

MOST_PARAMETERS: int
MOST_TERMS: int

def weigh(
    embedded: NDArray,
    embedded_moves: NDArray,
    powers: NDArray,
    box: NDArray,
    mixed: bool,
    targets: NDArray,
    copies: NDArray,
    width: float,
    corner: float,
    bounds: NDArray,
    others: NDArray,
    cuts: NDArray,
    exact: bool,
    rows: NDArray | None,
    moves: NDArray | None,
    forces: NDArray | None,
    move_forces: NDArray | None,
    shortfalls: NDArray | None,
    scratch: NDArray,
    totals: NDArray,
    n_threads: int,
) -> None: ...
