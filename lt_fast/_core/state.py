"""Keeps an object's state whole: through failures, and through pickles."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def all_or_nothing(instance: object) -> Iterator[None]:
    """Put the attributes back if the block fails or is interrupted. It must not edit arrays."""
    before = dict(vars(instance))
    try:
        yield
    except BaseException:
        instance.__dict__ = before
        raise


def public_in[Class: type](module: str) -> Callable[[Class], Class]:
    """Make pickles name a class by its public path, so that private files are free to move."""

    def rename(cls: Class) -> Class:
        cls.__module__ = module
        return cls

    return rename
