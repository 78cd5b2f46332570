from numpy.typing import NDArray

CHUNK: int
GROUP: int
AHEAD: int
STRIPE_BITS: int
N_STRIPES: int
CHUNK_PAIRS: int
TARGET_GROUP: int

def thresholds(
    embedded: NDArray, targets: NDArray, margin: float, out: NDArray, radii: NDArray, n_threads: int
) -> None: ...
def score(
    embedded: NDArray,
    limits: NDArray,
    radii: NDArray,
    copies: NDArray,
    width: float,
    corner: float,
    pairs: NDArray,
    active: NDArray,
    terms: NDArray,
    counts: NDArray,
    totals: NDArray,
    distances: NDArray | None,
    n_threads: int,
) -> None: ...
def push(
    rows: NDArray,
    limits: NDArray,
    copies: NDArray,
    width: float,
    active: NDArray,
    terms: NDArray,
    counts: NDArray,
    forces: NDArray,
    target_weights: NDArray,
    pair_weights: NDArray | None,
    n_threads: int,
) -> None: ...
def pull(
    rows: NDArray, targets: NDArray, target_weights: NDArray, forces: NDArray, n_threads: int
) -> None: ...
