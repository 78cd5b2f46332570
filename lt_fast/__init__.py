"""Learning theory, fast: exact classic algorithms that state their guarantees."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from lt_fast._core.config import show_config

if TYPE_CHECKING:
    from lt_fast import experts, features, lmnn, neural, pac, rademacher

__version__ = "0.5.0"
__all__ = ["experts", "features", "lmnn", "neural", "pac", "rademacher", "show_config"]


def __getattr__(name: str) -> ModuleType:
    # Topics load on first use, because importing scikit-learn takes most of a second.
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
