from numpy.typing import NDArray

def add_losses(
    advice: NDArray, outcomes: NDArray, loss: int, quantile: float, out: NDArray
) -> None: ...
def follow(
    losses: NDArray,
    first_round: int,
    costs: NDArray,
    starts: NDArray,
    least: NDArray,
    trail: NDArray,
) -> None: ...
