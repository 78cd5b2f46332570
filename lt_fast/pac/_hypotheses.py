"""A hypothesis, or a target, is a function of the rows or a fitted classifier."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def check_hypothesis(hypothesis: Any, name: str) -> Any:
    if not callable(getattr(hypothesis, "predict", hypothesis)):
        raise TypeError(f"{name} must be a function of X, or a classifier; got {hypothesis!r}.")
    return hypothesis


def answers_of(hypothesis: Any, X: Any, name: str) -> NDArray:
    answers = np.asarray(getattr(hypothesis, "predict", hypothesis)(X))
    if answers.shape != (len(X),):
        raise ValueError(
            f"{name} must give one label for each of {len(X)} rows; got shape {answers.shape}."
        )
    return answers


def indices_in(classes: NDArray, labels: NDArray, name: str) -> NDArray:
    """Each label's index among the classes. With two, False and True stand for them."""
    if labels.dtype == bool and len(classes) == 2:
        return labels.view(np.uint8)
    matches = np.stack([labels == label for label in classes])
    if np.count_nonzero(matches) < len(labels):
        stranger = labels[~matches.any(axis=0)].tolist()[0]
        raise ValueError(f"{name} gave {stranger!r}, which is not one of {classes.tolist()}.")
    return matches[1].view(np.uint8) if len(classes) == 2 else matches.argmax(axis=0)


def label_indices(hypothesis: Any, X: Any, classes: NDArray, name: str) -> NDArray:
    return indices_in(classes, answers_of(hypothesis, X, name), name)
