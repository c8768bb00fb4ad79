"""What users pass as X: arrays, tables, and either of them on the disk."""

import math
import warnings
from dataclasses import dataclass
from typing import Any, TypeAlias

import h5py
import numpy as np
from scipy import sparse

from hdm.engine.layers import Shape
from hdm.errors import DataWarning
from hdm.inputs.checks import require_finite
from hdm.inputs.stream import Stream
from hdm_data import Rows, TableEncoding, limits
from hdm_data.rows import joined
from hdm_data.tables.encoding import Encoded
from hdm_data.tables.frames import TableRows
from hdm_kernels.contract import Host

Values: TypeAlias = Host | Stream
"""Unscaled samples as (n, height, width, channels), in a type that kernels take."""

_KERNEL_TYPES = frozenset(map(np.dtype, (np.uint8, np.float32, np.float64)))


@dataclass(frozen=True)
class InputFormat:
    """The form of a model's inputs, and how a table becomes numbers."""

    shape: Shape  # of one sample after any encoding: (features,) or (height, width, channels)
    names: tuple[str, ...] | None = None  # of the columns
    encoding: TableEncoding | None = None

    @property
    def n_features(self) -> int:
        """The length of X's second axis."""
        return len(self.encoding.columns) if self.encoding else self.shape[0]

    @classmethod
    def learn(cls, X: Any, model: str) -> tuple["InputFormat", Values]:
        """Return the format of training data, and the data. `model` is the estimator's name, for messages."""
        X, encoding = _opened(X, "X"), None
        names = _column_names(X)
        if _is_table(X):
            encoding = TableEncoding.fit(X)
            names = tuple(column.name for column in encoding.columns)
            _warn(encoding.notes)
            X = _encoded(encoding, X, "X")
        array = _as_array(X, "X", model)
        shape = _sample_shape("X", array.shape)
        return cls(shape, names, encoding), _values(array, shape, "X")

    def read(self, X: Any, model: str, name: str = "X") -> Values:
        """Return data that must have this format."""
        if self._is_plain(X):
            require_finite(name, X)
            return X.reshape(len(X), *_as_image(self.shape))
        X = _opened(X, name)
        if len(self.shape) == 3 and np.ndim(X) < 3:
            raise ValueError(self._mismatch(name, np.shape(X)))
        if self.encoding:
            X = _encoded(self.encoding, X, name)
        else:
            self._check_names(_column_names(X), name, model)
        array = _as_array(X, name, model)
        shape = _sample_shape(name, array.shape)
        if shape != self.shape and len(shape) == len(self.shape) == 1:
            raise ValueError(
                f"{name} has {shape[0]} features, but {model} is expecting {self.shape[0]} features as input."
            )
        if shape != self.shape:
            raise ValueError(self._mismatch(name, array.shape))
        return _values(array, shape, name)

    def _is_plain(self, X: Any) -> bool:
        """Whether X can do without the other checks, which take longer than one sample does."""
        return (
            type(X) is np.ndarray
            and X.dtype in _KERNEL_TYPES
            and ((*X.shape[1:], 1) if X.ndim == 3 else X.shape[1:]) == self.shape
            and X.size > 0
            and X.flags.c_contiguous
            and self.names is None
        )

    def _check_names(self, names: tuple[str, ...] | None, name: str, model: str) -> None:
        if names and self.names and names != self.names:
            raise ValueError(f"{name} has the columns {names}, and {model} was fitted on {self.names}")
        if names and not self.names:
            warnings.warn(f"{name} has feature names, but {model} was fitted without feature names", stacklevel=5)

    def _mismatch(self, name: str, got: Shape) -> str:
        sides = self.shape[:2] if self.shape[2:] == (1,) else self.shape
        hint = "; for one image, pass X[None]" if got in (sides, self.shape) else ""
        return f"{name} has shape {got}, and the model was trained on (n, {', '.join(map(str, sides))}){hint}"


def is_large(X: Any) -> bool:
    """Whether X is on the disk, and should stay there."""
    on_disk = isinstance(X, Rows | h5py.Dataset | np.memmap)
    return on_disk and math.prod(X.shape) * X.dtype.itemsize > limits.LOADED.value


def concatenated(first: Values, second: Values) -> Values:
    if isinstance(first, Stream) or isinstance(second, Stream):
        return Stream(joined([part.source if isinstance(part, Stream) else part for part in (first, second)]))
    return np.concatenate([first, second])


def _opened(X: Any, name: str) -> Any:
    """Read X from the disk, unless it is large."""
    if sparse.issparse(X):
        raise TypeError(f"sparse input is not supported; pass {name}.toarray()")
    return X[:] if isinstance(X, Rows | h5py.Dataset) and not is_large(X) else X


def _is_table(X: Any) -> bool:
    return isinstance(X, TableRows) or (hasattr(X, "columns") and hasattr(X, "iloc"))


def _column_names(X: Any) -> tuple[str, ...] | None:
    names = tuple(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def _encoded(encoding: TableEncoding, X: Any, name: str) -> Host | Rows:
    """Return a table as numbers, and warn of all that was filled in or left out."""
    names = [column.name for column in encoding.columns]
    if not _is_table(X):
        import pandas as pd  # which is slow to import

        array = np.asarray(X[:] if isinstance(X, Rows) else X, getattr(X, "dtype", object))
        if array.shape[1:] != (len(names),):
            raise ValueError(f"{name} has shape {array.shape}, and the model takes {len(names)} columns, best by name")
        X = pd.DataFrame(array, columns=names)
    if isinstance(X, TableRows):
        gaps = {column.name: column.gaps for column in X.columns if column.gaps and column.name in names}
        rows: Any = encoding.rows(X)
        result = Encoded(rows, gaps, {})
    else:
        are_bytes = all(dtype == np.uint8 for dtype in X.dtypes)  # such as pixels; they have no gaps to fill
        result = encoding.encode(X, np.uint8 if are_bytes else np.float64)
    _warn(result.notes)
    return result.matrix if is_large(result.matrix) else result.matrix[:]


def _warn(notes: tuple[str, ...]) -> None:
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=6)


def _as_array(X: Any, name: str, model: str) -> Any:
    """Return X as real numbers with at least two axes. A large one stays on the disk."""
    head = X[:1] if is_large(X) else X
    if not (type(head) is np.ndarray and head.dtype.kind in "biuf" and head.ndim > 1 and head.size):
        from sklearn.utils.validation import check_array  # which is slow to import

        head = check_array(head, allow_nd=True, ensure_all_finite=False, estimator=model, input_name=name)
    return X if is_large(X) else head


def _sample_shape(name: str, whole: Shape) -> Shape:
    if len(whole) > 4 or not math.prod(whole):
        raise ValueError(
            f"{name} must be (n, features), (n, height, width) or (n, height, width, channels), "
            f"with no side of 0; got {whole}"
        )
    return (*whole[1:], 1) if len(whole) == 3 else whole[1:]


def _as_image(shape: Shape) -> Shape:
    return (1, 1, *shape)[-3:]


def _values(array: Any, shape: Shape, name: str) -> Values:
    fits_float32 = np.can_cast(array.dtype, np.float32)
    dtype = array.dtype if array.dtype in _KERNEL_TYPES else np.float32 if fits_float32 else np.float64
    unchecked = bytearray(b"\1" * len(array))  # a stream's rows come again in every epoch

    def read(start: int, stop: int) -> Host:
        values = np.ascontiguousarray(array[start:stop], dtype)
        if unchecked.find(1, start, stop) >= 0:
            require_finite(name, values, start)
            unchecked[start:stop] = bytes(stop - start)
        return values.reshape(len(values), *_as_image(shape))

    return Stream(Rows((len(array), *_as_image(shape)), dtype, read)) if is_large(array) else read(0, len(array))
