"""Checking what users pass as X and as weights."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from hdm.engine.layers import Shape
from hdm_kernels.contract import Host

_CHUNK = 2**22


def read_samples(estimator: Any, X: Any, expected: Shape | None) -> tuple[Host, Shape]:
    """Return X as (n, height, width, channels), in a type that kernels take, and the shape of one sample.

    `expected` is the fitted shape, or None when fitting.
    """
    if sparse.issparse(X):
        raise TypeError("sparse input is not supported; pass X.toarray()")
    if expected is not None and len(expected) == 3 and np.ndim(X) < 3:
        raise ValueError(_mismatch(expected, np.shape(X)))
    array = check_array(X, allow_nd=True, ensure_all_finite=False, estimator=estimator, input_name="X")
    if array.ndim > 4 or not array.size:
        raise ValueError(
            f"X must be (n, features), (n, height, width) or (n, height, width, channels), "
            f"with no side of 0; got {array.shape}"
        )
    shape = (*array.shape[1:], 1) if array.ndim == 3 else array.shape[1:]
    if expected is not None and shape != expected and 3 in (len(shape), len(expected)):
        raise ValueError(_mismatch(expected, array.shape))
    validate_data(estimator, X, reset=expected is None, skip_check_array=True)
    if array.dtype not in (np.uint8, np.float32, np.float64):
        array = array.astype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)
    array = np.ascontiguousarray(array)
    require_finite("X", array)
    return array.reshape(len(array), *(1, 1, *shape)[-3:]), shape


def _mismatch(expected: Shape, got: Shape) -> str:
    sides = expected[:2] if expected[2:] == (1,) else expected
    hint = "; for one image, pass X[None]" if got in (sides, expected) else ""
    return f"X has shape {got}, and the model was trained on (n, {', '.join(map(str, sides))}){hint}"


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
