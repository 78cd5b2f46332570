from numpy.typing import NDArray

def count_subsets(
    bits: NDArray, subsets: NDArray, masks: NDArray, counts: NDArray, n_threads: int
) -> None: ...
def sizes(masks: NDArray, out: NDArray) -> None: ...
def recount(
    table: NDArray,
    bits: NDArray,
    rests: NDArray,
    edges: NDArray,
    before: NDArray,
    after: NDArray,
    counts: NDArray,
    n_threads: int,
) -> None: ...
def first_terms(bits: NDArray, terms: NDArray, out: NDArray, n_threads: int) -> None: ...
