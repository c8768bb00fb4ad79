"""Checking what users pass as X and as weights."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from hdm.engine.layers import Shape
from hdm.errors import check_real
from hdm_kernels.contract import Host, Index

_CHUNK = 2**22
_KERNEL_TYPES = frozenset(map(np.dtype, (np.uint8, np.float32, np.float64)))


def read_samples(estimator: Any, X: Any, expected: Shape | None, name: str = "X") -> tuple[Host, Shape]:
    """Return X as (n, height, width, channels), in a type that kernels take, and the shape of one sample.

    `expected` is the fitted shape, or None when fitting.
    """
    if expected is not None and _is_plain(estimator, X, expected):
        require_finite(name, X)
        return X.reshape(len(X), *(1, 1, *expected)[-3:]), expected
    if sparse.issparse(X):
        raise TypeError(f"sparse input is not supported; pass {name}.toarray()")
    if expected is not None and len(expected) == 3 and np.ndim(X) < 3:
        raise ValueError(_mismatch(name, expected, np.shape(X)))
    array = check_array(X, allow_nd=True, ensure_all_finite=False, estimator=estimator, input_name=name)
    if array.ndim > 4 or not array.size:
        raise ValueError(
            f"{name} must be (n, features), (n, height, width) or (n, height, width, channels), "
            f"with no side of 0; got {array.shape}"
        )
    shape = (*array.shape[1:], 1) if array.ndim == 3 else array.shape[1:]
    if expected is not None and shape != expected and 3 in (len(shape), len(expected)):
        raise ValueError(_mismatch(name, expected, array.shape))
    validate_data(estimator, X, reset=expected is None, skip_check_array=True)
    if array.dtype not in _KERNEL_TYPES:
        array = array.astype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)
    array = np.ascontiguousarray(array)
    require_finite(name, array)
    return array.reshape(len(array), *(1, 1, *shape)[-3:]), shape


def _is_plain(estimator: Any, X: Any, expected: Shape) -> bool:
    """Whether X can do without scikit-learn's checks, which take longer than one sample does."""
    return (
        type(X) is np.ndarray
        and X.dtype in _KERNEL_TYPES
        and ((*X.shape[1:], 1) if X.ndim == 3 else X.shape[1:]) == expected
        and X.size > 0
        and X.flags.c_contiguous
        and not hasattr(estimator, "feature_names_in_")
    )


def _mismatch(name: str, expected: Shape, got: Shape) -> str:
    sides = expected[:2] if expected[2:] == (1,) else expected
    hint = "; for one image, pass X[None]" if got in (sides, expected) else ""
    return f"{name} has shape {got}, and the model was trained on (n, {', '.join(map(str, sides))}){hint}"


def require_finite(name: str, array: Host) -> None:
    if array.dtype.kind != "f":
        return
    flat = array.reshape(-1)
    for start in range(0, len(flat), _CHUNK):
        if not (finite := np.isfinite(flat[start : start + _CHUNK])).all():
            index = start + int(finite.argmin())
            sample, *place = map(int, np.unravel_index(index, array.shape))
            what = "NaN" if np.isnan(flat[index]) else "infinity"
            raise ValueError(f"{name} contains {what} in sample {sample}: {name}{[sample, *place]} is {flat[index]}")


def unless_overflowed(prediction: Host) -> Host:
    if not math.isfinite(prediction.sum()) and not (finite := np.isfinite(prediction).all(axis=1)).all():
        raise ValueError(f"sample {finite.argmin()} of X is so far outside the training data that the model overflows")
    return prediction


def require_length(name: str, values: Host, n: int) -> None:
    if len(values) != n:
        raise ValueError(f"X has {n:,} samples and {name} has {len(values):,}; the two must be of one length")


def read_weights(sample_weight: Any, n: int) -> Host:
    if sample_weight is None:
        return np.ones(n)
    weights = np.array(np.asarray(sample_weight), np.float64)
    weights = np.full(n, weights) if weights.ndim == 0 else weights
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must have shape ({n},); got {weights.shape}")
    require_length("sample_weight", weights, n)
    require_finite("sample_weight", weights)
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative; sample {weights.argmin()} has {weights.min()}")
    return weights


def hold_out(
    n: int, fraction: float, patience: int | None, rng: np.random.Generator, classes: Index | None = None
) -> tuple[Index, Index]:
    """Return the samples to train on and those to validate on; with `classes`, each class is split alike."""
    if not check_real("validation_fraction", fraction, 0, 1) and patience is None:
        return np.arange(n), np.arange(0)
    count = round(fraction * n)
    if not 2 <= count < n:
        raise ValueError(
            f"validation_fraction={fraction} holds out {count} of {n} samples; validation needs 2, and training 1"
        )
    order = rng.permutation(n)
    if classes is not None:
        order = order[np.argsort(classes[order], kind="stable")]
    held = (2 * np.arange(count) + 1) * n // (2 * count)
    return np.delete(order, held), order[held]
