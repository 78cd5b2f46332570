"""Labels of any kind, as small integers in the same order. An abstention is -1."""

from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lt_fast._core.threads import COPY_COST, threads_for
from lt_fast._core.validation import check_numbers, first_where, is_missing
from lt_fast._kernels.experts import matching
from lt_fast.experts._streams import as_outcomes

BYTES = (np.dtype(bool), np.dtype(np.uint8))
FEW_LABELS = 24
UNKNOWN = 255
MATCHED_TYPES = tuple(map(np.dtype, [np.int8, np.int32, np.int64, np.float32, np.float64]))
# Labels of these types are never missing, nor fractional.
SURE_LABELS = frozenset([str, int, bool])


class Coded(NamedTuple):
    advice: NDArray
    outcomes: NDArray
    labels: NDArray | None  # Indexed by code, -1 included. None if the codes are the labels.

    def decode(self, codes: NDArray) -> NDArray:
        return codes if self.labels is None else self.labels[codes]


def as_labels(data: Any, name: str) -> NDArray:
    """Numbers, text or objects, as they were given."""
    is_numeric = type(data) is np.ndarray and data.dtype.kind in "biuf"
    if is_numeric or hasattr(data, "toarray") or np.ma.isMA(data):
        return check_numbers(data, name)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of labels: {error}") from None
    if isinstance(data, list | tuple) and array.size:
        # NumPy spells out NaN and numbers beside text, and rounds large integers beside floats.
        kind = array.dtype.kind
        if kind in "US" or (kind == "f" and (np.abs(array) >= 2**53).any()):
            return np.array(data, object)
    if array.dtype.kind == "T":
        return array.astype(object)
    return array if array.dtype.kind in "USO" else check_numbers(array, name)


def is_single(label: Any) -> bool:
    return type(label) in SURE_LABELS or not hasattr(label, "__len__")


def plain_row(advice: Any, names: tuple | None) -> list | None:
    """One round's labels as a list in the experts' order, if that is quick to make."""
    if type(advice) is dict and names and len(advice) == len(names):
        advice = list(map(advice.get, names)) if all(map(advice.__contains__, names)) else None
    if type(advice) is np.ndarray and advice.ndim == 1 and advice.size < 2048:
        return advice.tolist() if advice.dtype.kind in "biufUO" else None
    is_row = type(advice) in (list, tuple) and advice and is_single(advice[0])
    return list(advice) if is_row else None


def as_label_outcomes(given: Any, n_rounds: int) -> NDArray:
    """One label for each round, with none missing."""
    outcomes = as_outcomes(given, as_labels, n_rounds)
    if outcomes.dtype.kind in "fO":
        objects = outcomes.dtype == object
        missing = np.array(list(map(is_missing, outcomes))) if objects else np.isnan(outcomes)
        if missing.any():
            raise ValueError(f"outcomes{first_where(missing)} is missing; only advice may be.")
    return outcomes


def suited_to(advice: NDArray, outcomes: NDArray) -> NDArray:
    """The outcomes, as bytes if that saves converting the advice."""
    if advice.dtype in BYTES and outcomes.dtype not in BYTES and outcomes.dtype.kind in "iuf":
        with np.errstate(invalid="ignore"):
            narrow = outcomes.astype(np.uint8)
        return narrow if (narrow == outcomes).all() else outcomes
    return outcomes


def are_codes(advice: NDArray, outcomes: NDArray) -> bool:
    return advice.dtype in BYTES and outcomes.dtype in BYTES


def encode(advice: NDArray, outcomes: NDArray) -> Coded:
    """Contiguous codes: uint8, or int32 where there are abstentions or many labels."""
    if are_codes(advice, outcomes):
        coded = Coded(advice.view(np.uint8), outcomes.view(np.uint8), None)
    elif advice.dtype != object:
        coded = _encode_few(advice, outcomes) or _encode_many(advice, outcomes)
    else:
        codes, truths, labels = encode_lists(advice.ravel().tolist(), outcomes.tolist())
        table = np.array(codes, np.int32).reshape(advice.shape)
        coded = _narrowed(table, np.array(truths, np.int32), np.fromiter([*labels, None], object))
    contiguous = np.ascontiguousarray
    return Coded(contiguous(coded.advice), contiguous(coded.outcomes), coded.labels)


def encode_lists(advice: list, outcomes: list) -> tuple[list[int], list[int], list]:
    try:
        found = {*advice, *outcomes}
        sure = SURE_LABELS.issuperset(map(type, found))
        labels = sorted(found if sure else [label for label in found if not is_missing(label)])
    except TypeError as error:
        raise TypeError(
            f"advice and outcomes must hold single labels of one kind, such as all text: {error}"
        ) from None
    if sure and len(labels) <= 8:
        return list(map(labels.index, advice)), list(map(labels.index, outcomes)), labels
    for label in labels:
        if isinstance(label, float | np.floating) and not float(label).is_integer():
            raise ValueError(
                f"advice and outcomes must hold labels, not numbers such as {label}. For "
                "forecasts, use Aggregator or ContinuousWeightedMajority."
            )
    code_of = dict(zip(labels, range(len(labels)), strict=True)).get
    return list(map(code_of, advice, repeat(-1))), list(map(code_of, outcomes, repeat(-1))), labels


def _encode_few(advice: NDArray, outcomes: NDArray) -> Coded | None:
    """One comparison for each label, which beats sorting or hashing by far."""
    present = np.unique(advice[:: 1 + len(advice) // 4, :64])
    while len(present := present[present == present]) <= FEW_LABELS:
        recoding, truths, labels = _recodings(present, outcomes)
        if len(labels) > UNKNOWN:
            break
        codes = _match(advice, present, recoding.astype(np.uint8))
        if codes.max() != UNKNOWN:
            return Coded(codes, truths.astype(np.uint8), labels)
        unknown, missing = codes == UNKNOWN, advice != advice
        if np.array_equal(unknown, missing):
            return Coded(np.subtract(codes * ~missing, missing, dtype=np.int32), truths, labels)
        present = np.union1d(present, advice[unknown])
    return None


def _match(advice: NDArray, labels: NDArray, codes: NDArray) -> NDArray:
    transposed = abs(advice.strides[0]) < abs(advice.strides[1])
    values = np.ascontiguousarray(advice.T if transposed else advice)
    out = np.full(values.shape, UNKNOWN, np.uint8)
    if advice.dtype in MATCHED_TYPES and len(labels):
        matching.match(
            values.ravel(), labels, codes, out.ravel(), threads_for(COPY_COST * out.size)
        )
    else:
        for label, code in zip(labels, codes, strict=True):
            out -= (values == label).view(np.uint8) * np.uint8(UNKNOWN - code)
    return out.T if transposed else out


def _encode_many(advice: NDArray, outcomes: NDArray) -> Coded:
    if advice.dtype.kind in "iu" and int(advice.max()) - int(low := advice.min()) < 2**12:
        # A range is quicker to index than the labels are to find.
        places = np.subtract(advice, low, dtype=np.int64, casting="unsafe")
        present = np.array(range(low, int(advice.max()) + 1), advice.dtype)
    else:
        present, places = np.unique(advice, return_inverse=True)
    recoding, truths, labels = _recodings(present, outcomes)
    return _narrowed(recoding[places].reshape(advice.shape), truths, labels)


def _recodings(present: NDArray, outcomes: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The codes of the labels in the advice, the outcomes as codes, and all the labels."""
    distinct, places = outcomes, np.arange(len(outcomes))
    if outcomes.dtype != object:
        distinct = np.unique(outcomes)
        places = np.searchsorted(distinct, outcomes)
    # Through Python's values, which compare integers and floats exactly.
    advised, occurred, labels = encode_lists(present.tolist(), distinct.tolist())
    decoding = np.zeros(len(labels) + 1, present.dtype)
    decoding[advised] = present  # Only advice is ever predicted.
    if present.dtype.kind == "f":
        decoding[-1] = np.nan
    return np.array(advised, np.int32), np.array(occurred, np.int32)[places], decoding


def _narrowed(codes: NDArray, truths: NDArray, labels: NDArray) -> Coded:
    if len(labels) <= 256 and codes.min() >= 0:
        return Coded(codes.astype(np.uint8), truths.astype(np.uint8), labels)
    return Coded(codes, truths, labels)


def mistakes_of(advice: NDArray, outcomes: NDArray) -> NDArray:
    """1.0 where an expert is wrong, 0.0 where it is right, and NaN where it abstains."""
    codes, truths, _ = encode(advice, outcomes)
    wrong = (codes != truths[:, None]).astype(np.float64)
    if codes.dtype != np.uint8:
        wrong[codes < 0] = np.nan
    return wrong
