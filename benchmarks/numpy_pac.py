"""The PAC learners with NumPy in place of their kernels: the same search, and the same result.

`Floats` counts by a matrix product, and `Packed` by NumPy's own bit operations.
"""

import numpy as np

from lt_fast.pac import _bits, _finite, _parity, _rules, _terms


class Table:
    # Too large to recount by rows, which lt_fast does not do on the timed data either.
    size = np.inf


class Floats(Table):
    def __init__(self, X):
        self.X, self.floats = X, None

    def __len__(self):
        return self.X.shape[1]

    def __getitem__(self, column):
        return _bits.pack_flags(self.X[:, column])

    def count(self, masks):
        if self.floats is None:
            self.floats = self.X.astype(np.float32)
        rows = np.unpackbits(masks.view(np.uint8), 1, len(self.X), "little")
        return (rows.astype(np.float32) @ self.floats).astype(np.int64)

    @staticmethod
    def parity_of(X, conditions, constant):
        used = np.zeros(X.shape[1], np.float32)
        used[[column for column, *_ in conditions]] = 1
        return (X.astype(np.float32) @ used).astype(np.int32) % 2 != constant


class Packed(Table):
    def __init__(self, X):
        # This is several times faster than np.packbits along the rows' axis.
        packed = np.zeros((-(-len(X) // 64) * 8, X.shape[1]), np.uint8)
        eights = X.view(np.uint64)
        for start in range(0, len(X), 2048):
            part = packed[start // 8 : start // 8 + 256].view(np.uint64)
            for bit in range(8):
                rows = eights[start + bit : start + 2048 : 8]
                part[: len(rows)] |= rows << np.uint64(bit)
        bits = np.empty(packed.shape[::-1], np.uint8)
        for start in range(0, len(packed), 128):
            bits[:, start : start + 128] = packed[start : start + 128].T
        self.bits = bits.view(np.uint64)

    def __len__(self):
        return len(self.bits)

    def __getitem__(self, column):
        return self.bits[column]

    def count(self, masks):
        counts = [np.bitwise_count(masks & row).sum(axis=1, dtype=np.uint32) for row in self.bits]
        return np.array(counts, np.int64).T

    @staticmethod
    def parity_of(X, conditions, constant):
        used = np.zeros(X.shape[1], bool)
        used[[column for column, *_ in conditions]] = True
        rows, mask = X.view(np.uint64), used.view(np.uint64)
        parts = np.array_split(rows, 1 + len(X) // 2048)
        words = np.concatenate([np.bitwise_xor.reduce(part & mask, axis=1) for part in parts])
        return (np.bitwise_count(words) & 1).view(bool) ^ constant


def install(monkeypatch, table):
    replacements = {
        "pack": lambda X, variables: table(X),
        "parity_of": table.parity_of,
        "count": lambda bits, masks, subsets=None: bits.count(masks),
        "sizes": lambda masks: np.bitwise_count(masks).sum(axis=1, dtype=np.int64),
    }
    for module in _finite, _parity, _rules, _terms:
        for name, function in replacements.items():
            if hasattr(module, name):
                monkeypatch.setattr(module, name, function)
