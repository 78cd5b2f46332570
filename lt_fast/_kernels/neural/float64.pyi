from typing import Any

from numpy.typing import NDArray

class Rows:
    targets_suit: bool
    def __init__(
        self, engine: Engine, inputs: Any, targets: NDArray | None, weights: NDArray | None
    ) -> None: ...

class Engine:
    def __init__(
        self,
        table: NDArray,
        parameters: NDArray,
        loss: int,
        recurrent: bool,
        scaling: NDArray | None,
    ) -> None: ...
    def forward_quickly(self, X: Any) -> NDArray | None: ...
    def step(self, x: Any, y: Any, rate: float, n_steps: int) -> float | None: ...
    def derive_quickly(self, x: Any, y: Any) -> NDArray | None: ...
    def evaluate(
        self,
        rows: Rows,
        order: NDArray | None,
        plan: tuple,
        state: NDArray | None,
        out: NDArray | None,
        gradient: NDArray | None,
    ) -> float: ...
    def descend(
        self,
        rows: Rows,
        order: NDArray | None,
        plan: tuple,
        state: NDArray | None,
        batch_size: int,
        rule: tuple,
        moments: NDArray,
        dropout_rate: float,
        key: int,
    ) -> float: ...
    def jacobian(
        self,
        rows: Rows,
        order: NDArray | None,
        plan: tuple,
        state: NDArray | None,
        sensitivity: NDArray | None,
        out: NDArray,
        least_error: float,
    ) -> float: ...
    def squared_weights(self) -> float: ...
