"""What X comes in: arrays, lists, masked arrays, Pillow images, and arrays on the disk. Each becomes a plain array."""

import math
import sys
from typing import Any

import h5py
import numpy as np
from scipy import sparse

from hdm.inputs.checks import unmasked
from hdm_data import Rows, limits


def is_large(X: Any) -> bool:
    """Whether X is on the disk, and should stay there."""
    on_disk = isinstance(X, Rows | h5py.Dataset | np.memmap)
    return on_disk and math.prod(X.shape) * X.dtype.itemsize > limits.LOADED.value


def are_pillow_images(X: Any) -> bool:
    pillow = sys.modules.get("PIL.Image")
    is_list = isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 1)
    return bool(pillow and is_list and len(X) and all(isinstance(item, pillow.Image) for item in X))


def as_array(X: Any, name: str, model: str) -> Any:
    """Return X as real numbers with at least two axes. A large one stays on the disk."""
    if sparse.issparse(X):
        raise TypeError(f"sparse input is not supported; pass {name}.toarray()")
    large = is_large(X)
    array = unmasked(name, X)
    if isinstance(X, Rows | h5py.Dataset | np.memmap):
        array = X[:1] if large else X[:]
    if not (type(array) is np.ndarray and array.dtype.kind in "biuf" and array.ndim > 1 and array.size):
        from sklearn.utils.validation import check_array  # which is slow to import

        array = check_array(array, allow_nd=True, ensure_all_finite=False, estimator=model, input_name=name)
    return X if large else array


def as_frame(X: Any, names: tuple[str, ...], name: str) -> Any:
    """Return an array as a table whose columns are these, in order. What is masked becomes a gap."""
    import pandas as pd  # which is slow to import

    if sparse.issparse(X):
        raise TypeError(f"sparse input is not supported; pass {name}.toarray()")
    array: Any = np.ma.asarray(X[:] if isinstance(X, Rows | h5py.Dataset) else X, getattr(X, "dtype", object))
    if array.shape[1:] != (len(names),):
        raise ValueError(f"{name} has shape {array.shape}, and the model takes {len(names)} columns, best by name")
    frame = pd.DataFrame(array.data, columns=names)
    return frame.mask(array.mask) if np.ma.is_masked(array) else frame
