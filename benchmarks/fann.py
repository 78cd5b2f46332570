"""FANN's per-sample training, through its C library (Debian's libfann-dev)."""

import ctypes
from ctypes.util import find_library

import numpy as np

LIBRARY = find_library("floatfann")


def epoch(X, y, n_hidden):
    """Returns a function that trains a new net on each row in turn, wholly inside FANN."""
    fann, pointer = ctypes.CDLL(LIBRARY), ctypes.c_void_p
    fann.fann_create_standard_array.restype = fann.fann_create_train.restype = pointer
    targets = np.eye(y.max() + 1, dtype=np.float32)[y]
    data = pointer(fann.fann_create_train(len(X), X.shape[1], targets.shape[1]))
    # struct fann_train_data ends with the two tables of row pointers, from byte 40 on.
    for table, array in zip((pointer * 2).from_address(data.value + 40), (X, targets), strict=True):
        ctypes.memmove(pointer.from_address(table), array.ctypes.data, array.nbytes)

    def run():
        sizes = (ctypes.c_uint * 3)(X.shape[1], n_hidden, targets.shape[1])
        net = pointer(fann.fann_create_standard_array(3, sizes))
        fann.fann_set_training_algorithm(net, 0)  # Incremental.
        fann.fann_train_epoch.restype = ctypes.c_float
        error = fann.fann_train_epoch(net, data)
        fann.fann_destroy(net)
        return error

    return run
