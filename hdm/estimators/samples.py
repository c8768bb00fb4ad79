"""What users pass as X: arrays, tables, and either of them on the disk."""

import math
import warnings
from typing import Any, TypeAlias

import h5py
import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from hdm.engine.layers import Shape
from hdm.engine.stream import Stream
from hdm.errors import DataWarning
from hdm.estimators.inputs import require_finite
from hdm_data import Rows, TableEncoding, limits
from hdm_data.rows import joined
from hdm_data.tables.encoding import Encoded
from hdm_data.tables.frames import TableRows
from hdm_kernels.contract import Host

Samples: TypeAlias = Host | Stream

_KERNEL_TYPES = frozenset(map(np.dtype, (np.uint8, np.float32, np.float64)))


def read_samples(estimator: Any, X: Any, expected: Shape | None, name: str = "X") -> tuple[Samples, Shape]:
    """Return X as (n, height, width, channels), in a type that kernels take, and the shape of one sample.

    `expected` is the fitted shape, or None when fitting; the estimator then learns how to read a table.
    """
    if expected is not None and _is_plain(estimator, X, expected):
        require_finite(name, X)
        return X.reshape(len(X), *(1, 1, *expected)[-3:]), expected
    if sparse.issparse(X):
        raise TypeError(f"sparse input is not supported; pass {name}.toarray()")
    if expected is None:
        estimator._encoding = None
    if isinstance(X, Rows | h5py.Dataset) and not is_large(X):
        X = X[:]
    if expected is not None and len(expected) == 3 and np.ndim(X) < 3:
        raise ValueError(_mismatch(name, expected, np.shape(X)))
    if encoded := (estimator._encoding is not None or (expected is None and _is_table(X))):
        X = _encoded(estimator, X, name)
    large = is_large(X)
    array = check_array(
        X[:1] if large else X, allow_nd=True, ensure_all_finite=False, estimator=estimator, input_name=name
    )
    shape = _sample_shape(name, X.shape if large else array.shape, expected)
    if not encoded:
        validate_data(estimator, array if large else X, reset=expected is None, skip_check_array=True)
    dtype = array.dtype if array.dtype in _KERNEL_TYPES else np.float32 if np.can_cast(array.dtype, "f") else np.float64

    unchecked = bytearray(b"\1" * len(X if large else array))  # a stream's rows come again in every epoch

    def read(start: int, stop: int) -> Host:
        values = np.ascontiguousarray((X if large else array)[start:stop], dtype)
        if unchecked.find(1, start, stop) >= 0:
            require_finite(name, values, start)
            unchecked[start:stop] = bytes(stop - start)
        return values.reshape(len(values), *(1, 1, *shape)[-3:])

    return Stream(Rows((len(X), *(1, 1, *shape)[-3:]), dtype, read)) if large else read(0, len(array)), shape


def is_large(X: Any) -> bool:
    """Whether X is on the disk, and should stay there."""
    on_disk = isinstance(X, Rows | h5py.Dataset | np.memmap)
    return on_disk and math.prod(X.shape) * X.dtype.itemsize > limits.LOADED.value


def concatenated(first: Samples, second: Samples) -> Samples:
    if isinstance(first, Stream) or isinstance(second, Stream):
        return Stream(joined([own.source if isinstance(own, Stream) else own for own in (first, second)]))
    return np.concatenate([first, second])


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


def _is_table(X: Any) -> bool:
    return isinstance(X, TableRows) or (hasattr(X, "columns") and hasattr(X, "iloc"))


def set_encoding(estimator: Any, encoding: TableEncoding) -> None:
    estimator._encoding, estimator.n_features_in_ = encoding, len(encoding.columns)
    estimator.feature_names_in_ = np.array([column.name for column in encoding.columns], object)


def _encoded(estimator: Any, X: Any, name: str) -> Host | Rows:
    """Return a table as numbers, and warn of all that was filled in or left out."""
    notes: tuple[str, ...] = ()
    if estimator._encoding is None:
        set_encoding(estimator, fitted := TableEncoding.fit(X))
        notes = fitted.notes
    encoding, names = estimator._encoding, estimator.feature_names_in_
    if not _is_table(X):
        import pandas as pd  # which is slow to import

        if (array := np.asarray(X[:] if isinstance(X, Rows) else X, getattr(X, "dtype", object))).shape[
            1:
        ] != names.shape:
            raise ValueError(f"{name} has shape {array.shape}, and the model takes {len(names)} columns, best by name")
        X = pd.DataFrame(array, columns=names)
    if isinstance(X, TableRows):
        gaps = {column.name: column.gaps for column in X.columns if column.gaps and column.name in names}
        result = Encoded(encoding.rows(X), gaps, {})
    else:
        result = encoding.encode(X, np.uint8 if _is_narrow(X) else np.float64)
    for note in (*notes, *result.notes):
        warnings.warn(note, DataWarning, stacklevel=4)
    return result.matrix if is_large(result.matrix) else result.matrix[:]


def _is_narrow(frame: Any) -> bool:
    """Pixels as bytes stay bytes, which have no gaps to fill."""
    return all(dtype == np.uint8 for dtype in frame.dtypes)


def _sample_shape(name: str, whole: Shape, expected: Shape | None) -> Shape:
    if len(whole) > 4 or not math.prod(whole):
        raise ValueError(
            f"{name} must be (n, features), (n, height, width) or (n, height, width, channels), "
            f"with no side of 0; got {whole}"
        )
    shape = (*whole[1:], 1) if len(whole) == 3 else whole[1:]
    if expected is not None and shape != expected and 3 in (len(shape), len(expected)):
        raise ValueError(_mismatch(name, expected, whole))
    return shape


def _mismatch(name: str, expected: Shape, got: Shape) -> str:
    sides = expected[:2] if expected[2:] == (1,) else expected
    hint = "; for one image, pass X[None]" if got in (sides, expected) else ""
    return f"{name} has shape {got}, and the model was trained on (n, {', '.join(map(str, sides))}){hint}"
