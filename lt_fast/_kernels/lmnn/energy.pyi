from numpy.typing import NDArray

def energies(
    rows: NDArray,
    labels: NDArray,
    limits: NDArray,
    sizes: NDArray,
    k: int,
    push_weight: float,
    queries: NDArray,
    reaches: NDArray,
    bounds: NDArray,
    near: NDArray,
    scratch: NDArray,
    out: NDArray,
    needs: NDArray,
) -> None: ...
