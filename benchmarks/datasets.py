"""Public data sets: from NAME.npz in the folder LT_FAST_DATA, or else from OpenML.

A file holds X and y, or X_train, y_train, X_test and y_test for a standard split.
"""

import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split

OPENML_NAMES = {"mnist": "mnist_784", "olivetti": "Olivetti_Faces"}
STANDARD_TRAINING_ROWS = {
    "mnist": 60_000,
    "deskewed mnist": 60_000,
    "letter": 16_000,
    "isolet": 6238,
}
BUNDLED = {"wine": datasets.load_wine, "digits": datasets.load_digits}


class Split(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def all_rows(name):
    """X and y, with the standard training rows first."""
    if name in BUNDLED:
        return BUNDLED[name](return_X_y=True)
    if name == "deskewed mnist":
        X, y = all_rows("mnist")
        return deskewed(X), y
    if not (folder := os.environ.get("LT_FAST_DATA")):
        options = {"version": 1, "as_frame": False, "parser": "liac-arff", "return_X_y": True}
        X, y = datasets.fetch_openml(OPENML_NAMES.get(name, name), **options)
        return X, np.unique(y, return_inverse=True)[1]
    with np.load(Path(folder, f"{name}.npz")) as file:
        parts = [""] if "X" in file else ["_train", "_test"]
        return tuple(np.concatenate([file[key + part] for part in parts]) for key in "Xy")


def warped(X, matrices, offsets):
    """Square images, each read at matrix @ (pixel - centre) + centre + offset, bilinearly."""
    side = round(X.shape[1] ** 0.5)
    centre, result = np.full(2, (side - 1) / 2), np.empty(X.shape)
    for row, matrix, offset, out in zip(X, matrices, offsets, result, strict=True):
        image, start = row.reshape(side, side).astype(float), centre - matrix @ centre + offset
        out[:] = ndimage.affine_transform(
            image, matrix, start, order=1, mode="grid-constant"
        ).ravel()
    return result


def deskewed(X):
    """Each image centred on its ink, and sheared so that the ink's long axis is upright."""
    side = round(X.shape[1] ** 0.5)
    down, across = np.indices((side, side)).reshape(2, -1) - (side - 1) / 2
    moments = X @ np.column_stack([down**0, down, across, down**2, down * across])
    _, row, column, spread, slant = (moments / moments[:, :1]).T
    matrices = np.tile(np.eye(2), (len(X), 1, 1))
    matrices[:, 1, 0] = (slant - row * column) / (spread - row**2)
    return warped(X, matrices, np.column_stack([row, column]))


def nudged(X, theta):
    """Images shifted down and across by theta[:2] pixels, and turned by theta[2] degrees."""
    cos, sin = np.cos(np.radians(theta[2])), np.sin(np.radians(theta[2]))
    return warped(X, [np.array([[cos, -sin], [sin, cos]])] * len(X), [theta[:2]] * len(X))


def series(name):
    """Only from LT_FAST_DATA, where it is `y`."""
    with np.load(Path(os.environ["LT_FAST_DATA"], f"{name}.npz")) as file:
        return file["y"].astype(float)


@cache
def load(name, n_components=None, n_rows=None, seed=0):
    """The standard split, or a stratified 70/30 one; PCA is fitted on the training rows."""
    X, y = all_rows(name)
    if cut := STANDARD_TRAINING_ROWS.get(name):
        train, test = np.arange(cut), np.arange(cut, len(X))
    else:
        train, test = train_test_split(range(len(X)), test_size=0.3, stratify=y, random_state=seed)
    X, train = X.astype(np.float64), train[:n_rows]
    if n_components:
        solver = "covariance_eigh" if len(train) > X.shape[1] else "full"
        X = PCA(n_components, svd_solver=solver).fit(X[train]).transform(X)
    return Split(X[train], y[train], X[test], y[test])


def gaussian_classes(n_rows, n_columns, n_classes, spread, decay=0.0, seed=0):
    """Centres `spread` noise widths apart in each column; column j is scaled by j ** -decay."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) % n_classes
    X = spread * rng.normal(size=(n_classes, n_columns))[y] + rng.normal(size=(n_rows, n_columns))
    return X * np.arange(1, n_columns + 1) ** -float(decay), y
