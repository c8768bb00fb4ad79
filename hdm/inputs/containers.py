"""What X comes in: arrays, lists, masked arrays, Pillow images, and arrays on the disk. Each becomes a plain array."""

import math
import os
import sys
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy  # whose parts load when they are first used

from hdm.inputs.checks import unmasked
from hdm_data import Rows, limits


def is_large(X: Any) -> bool:
    """Whether X is on the disk, and should stay there."""
    on_disk = isinstance(X, Rows | h5py.Dataset | np.memmap)
    return on_disk and math.prod(X.shape) * X.dtype.itemsize > limits.LOADED.value


def are_pictures(X: Any) -> bool:
    """Whether X is a Pillow image or the path of an image file, or a list of those."""
    pillow = sys.modules.get("PIL.Image")
    kinds = (str, os.PathLike, *([pillow.Image] if pillow else []))
    is_list = isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.dtype.kind in "OU" and X.ndim == 1)
    return bool(len(X) and all(isinstance(item, kinds) for item in X)) if is_list else isinstance(X, kinds)


def pictures(X: Any) -> list[Any]:
    items = X if isinstance(X, list | tuple | np.ndarray) else [X]
    return [Path(item) if isinstance(item, str | os.PathLike) else item for item in items]


def as_array(X: Any, name: str, model: str) -> Any:
    """Return X as real numbers with at least two axes. A large one stays on the disk."""
    if scipy.sparse.issparse(X):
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

    if scipy.sparse.issparse(X):
        raise TypeError(f"sparse input is not supported; pass {name}.toarray()")
    array: Any = np.ma.asarray(X[:] if isinstance(X, Rows | h5py.Dataset) else X, getattr(X, "dtype", object))
    if array.shape[1:] != (len(names),):
        raise ValueError(f"{name} has shape {array.shape}, and the model takes {len(names)} columns, best by name")
    frame = pd.DataFrame(array.data, columns=names)
    return frame.mask(array.mask) if np.ma.is_masked(array) else frame
