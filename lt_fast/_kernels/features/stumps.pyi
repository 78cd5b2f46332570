from numpy.typing import NDArray

class Booster:
    def __init__(
        self,
        starts: NDArray,
        rows: NDArray,
        values: NDArray,
        labels: NDArray,
        weights: NDArray,
        n_classes: int,
        bin_size: int,
        first_columns: NDArray,
        n_threads: int,
    ) -> None: ...
    def run(self, learning_rate: float, choices: NDArray, figures: NDArray) -> int: ...
