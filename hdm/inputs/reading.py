"""The one way from what users pass as X to the array that a model reads."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hdm.engine.layers import Shape
from hdm.inputs.checks import require_finite
from hdm.inputs.containers import are_pictures, as_array, as_frame, is_large, pictures
from hdm.inputs.notes import WarnOnce, warn
from hdm.inputs.ranges import TrainingRange, notes_on_outliers
from hdm.inputs.scaling import Summary
from hdm.inputs.stream import Stream
from hdm_data import Column, Dataset, Rows, TableEncoding, TableOptions, limits
from hdm_data.arrays import notes_on_axes
from hdm_data.dataset import Resize, some
from hdm_data.images import stack_images
from hdm_data.rows import joined
from hdm_data.tables.frames import TableRows, as_table, is_table, names_of
from hdm_kernels.contract import Index

Values: TypeAlias = NDArray | Stream
"""Unscaled samples as (n, height, width, channels), in a type that kernels take."""

_KERNEL_TYPES = frozenset(map(np.dtype, (np.uint8, np.float32, np.float64)))
_AS_STORED = 255.0  # the `white` under which pixels keep their values
_SWELLING = 5  # a table whose categories make it so many times wider is encoded as it is read


@dataclass(frozen=True)
class InputFormat:
    """The form of a model's inputs, and how a table or an image becomes numbers."""

    shape: Shape  # of one sample after any encoding: (features,) or (height, width, channels)
    names: tuple[str, ...] | None = None  # of the columns
    encoding: TableEncoding | None = None
    white: float | None = None  # the value in 16-bit and float images that is read as 255; None for a model of bytes
    resize: Resize = "crop"  # for pictures of other proportions
    embedded: bool = False  # whether the model embeds its columns, and so takes NaN for a gap
    spelling: Mapping[str, Any] = field(default_factory=dict)  # the `TableOptions` of its file that later tables need
    training_range: TrainingRange | None = None
    warn_once: WarnOnce = field(default_factory=WarnOnce, compare=False, repr=False)

    @property
    def n_features(self) -> int:
        """The length of X's second axis."""
        return len(self.encoding.columns) if self.encoding else self.shape[0]

    @property
    def columns(self) -> tuple[Column, ...] | None:
        """The columns to find in a table, if they have names."""
        if self.encoding:
            return self.encoding.columns
        return None if self.names is None else tuple(Column(name, "number") for name in self.names)

    @property
    def used_columns(self) -> list[Column]:
        """The columns of a table that give inputs, with or without names."""
        return self.encoding.used if self.encoding else [Column(str(k), "number") for k in range(self.shape[0])]

    @property
    def input_columns(self) -> Index:
        """The position of the table's column that each input comes from."""
        return np.array(self.encoding.sources)[:, 0] if self.encoding else np.arange(self.shape[0])

    @property
    def image_shape(self) -> Shape | None:
        """The shape that pictures are resized to, if the model can take any."""
        return self.shape if self.shape[2:] in ((1,), (3,)) else None

    @classmethod
    def learn(cls, X: Any, model: str, embedded: bool = False) -> tuple["InputFormat", Values]:
        """Return the format of training data, and the data. `model` is the estimator's name, for messages.

        `embedded` applies unless the data are images.
        """
        if isinstance(X, Dataset):  # which knows how its files were read
            format, values = cls.learn(X.samples, model, embedded)
            white, resize = X.white or format.white, X.resize or format.resize
            return replace(format, white=white, resize=resize, spelling=X.spelling), values
        if is_table(X):
            table = as_table(X)
            encoding = TableEncoding.fit(table, coded=embedded)
            warn(*encoding.notes)
            names = tuple(column.name for column in encoding.columns)
            format = cls((len(encoding.names),), names, encoding, embedded=embedded)
            return format, format._read_table(table, model, "X")

        white = _AS_STORED
        if are_pictures(X):
            stack = stack_images(pictures(X))
            warn(*stack.notes)
            X = stack.rows
            white = stack.white or white
        array = as_array(X, "X", model)
        shape = _sample_shape("X", array.shape)
        warn(*notes_on_axes(array.shape))
        is_deep = len(shape) == 3 and array.dtype != np.uint8
        format = cls(shape, white=white if is_deep else None, embedded=embedded and len(shape) == 1)
        return format, format._values(array, "X", is_large(array))

    def with_range(self, values: Values, summary: Summary) -> "InputFormat":
        """Return the format with the range of these training data, and warn of outliers among them."""
        if len(self.shape) == 1 and not self.embedded:  # an embedding makes outliers harmless
            warn(*notes_on_outliers(values, summary, self.column_name))
        return replace(self, training_range=TrainingRange.of(summary), warn_once=WarnOnce())

    def read(self, X: Any, model: str, name: str = "X") -> Values:
        """Return data that must have this format."""
        if isinstance(X, Dataset):
            X = X.samples
        if self._is_plain(X):
            self._require_numbers(name, X)
            return self._check_range(X.reshape(self._batch_shape))
        values = self._read_table(X, model, name) if self.encoding or is_table(X) else self._read_array(X, model, name)
        if isinstance(values, Stream):
            rows = values.source
            return Stream(Rows(rows.shape, rows.dtype, lambda start, stop: self._check_range(rows[start:stop])))
        return self._check_range(values)

    def refuse_other_columns(self, X: Any) -> None:
        """Refuse a table to go on training with, if it has columns that the model would silently ignore."""
        if self.names and (others := [name for name in names_of(X) if name not in self.names]):
            raise ValueError(f"X has the column {some(map(repr, others))}, which the model lacks; drop it")

    def table_of(self, X: Any) -> TableRows:
        """Return the columns that give inputs, read with the gap words and the date format of the training file."""
        return as_table(X, self.used_columns, TableOptions(**self.spelling))

    def _is_plain(self, X: Any) -> bool:
        """Whether X can do without the other checks, which take longer than one sample does."""
        return (
            type(X) is np.ndarray
            and X.dtype in _KERNEL_TYPES
            and X.shape[1:] in self._plain_shapes
            and X.size > 0
            and X.flags.c_contiguous
        )

    @cached_property
    def _plain_shapes(self) -> tuple[Shape, ...]:
        """The shapes of a sample that needs no encoding. A grey image may leave out its axis of channels."""
        if self.encoding:
            return ()
        return (self.shape[:2], self.shape) if self.shape[2:] == (1,) else (self.shape,)

    @cached_property
    def _batch_shape(self) -> Shape:
        return -1, *_as_image(self.shape)

    def _read_array(self, X: Any, model: str, name: str) -> Values:
        if self.image_shape and are_pictures(X):
            stack = stack_images(pictures(X), self.shape, self.white or "bytes", self.resize)
            for note in stack.notes:
                self.warn_once(note, ["depth"])
            X = stack.rows
        if len(self.shape) == 3 and np.ndim(X) < 3:
            raise ValueError(self._mismatch(name, np.shape(X)))
        array = as_array(X, name, model)
        shape = _sample_shape(name, array.shape)
        if shape != self.shape and len(shape) == len(self.shape) == 1:
            raise ValueError(
                f"{name} has {shape[0]} features, but {model} is expecting {self.shape[0]} features as input."
            )
        if shape != self.shape:
            raise ValueError(self._mismatch(name, array.shape))
        return self._values(array, name, is_large(array))

    def _read_table(self, X: Any, model: str, name: str) -> Values:
        if self.encoding is None:
            return self._read_array(self._table_of_numbers(X, model, name), model, name)
        table = self.table_of(X if is_table(X) else as_frame(X, self.names or (), name))
        if not len(table):
            raise ValueError(f"{name} has 0 samples, and at least 1 is required")
        are_bytes = table.dtype == np.uint8 and all(column.kind == "number" for column in table.columns)
        encoded = self.encoding.encode(table, np.uint8 if are_bytes else np.float64, lazy=True)
        subjects = [[("gaps", column) for column in encoded.gaps]] if encoded.gaps else []
        subjects += [[("unseen", column)] for column in encoded.unseen]
        for note, about in zip(encoded.notes, subjects, strict=True):
            self.warn_once(note, about)
        return self._values(encoded.matrix, name, _is_streamed(table, encoded.matrix))

    def _table_of_numbers(self, X: Any, model: str, name: str) -> Any:
        """Return a table as the array that a model without an encoding takes."""
        if self.columns:
            return as_table(X, self.columns).matrix
        if any(isinstance(column, str) for column in getattr(X, "columns", ())):
            self.warn_once(f"{name} has feature names, but {model} was fitted without feature names", ["names"])
        table = as_table(X)
        if any(column.kind != "number" for column in table.columns):  # refuses text, and takes truths as 0 and 1
            table = as_table(X, [Column(column.name, "number") for column in table.columns])
        return table.matrix

    def _values(self, array: Any, name: str, streamed: bool) -> Values:
        fits_float32 = np.can_cast(array.dtype, np.float32)
        dtype = array.dtype if array.dtype in _KERNEL_TYPES else np.float32 if fits_float32 else np.float64
        unchecked = bytearray(b"\1" * len(array))  # a stream's rows come again in every epoch
        shape = _as_image(self.shape)

        def read(start: int, stop: int) -> NDArray:
            values = np.ascontiguousarray(array[start:stop], dtype)
            if unchecked.find(1, start, stop) >= 0:
                self._require_numbers(name, values, start)
                unchecked[start:stop] = bytes(stop - start)
            return values.reshape(len(values), *shape)

        return Stream(Rows((len(array), *shape), dtype, read)) if streamed else read(0, len(array))

    def _require_numbers(self, name: str, values: NDArray, first: int = 0) -> None:
        if values.dtype.kind != "f":
            return
        if not self.embedded:
            require_finite(name, values, first)
        elif not np.isfinite(values).all():
            gaps = np.isnan(values)
            require_finite(name, np.where(gaps, 0, values), first)
            if not self.encoding:  # which has named the gaps already
                columns = np.flatnonzero(gaps.any(axis=0)).tolist()
                self.warn_once(f"NaN is taken as a gap, in {some(map(self.column_name, columns))}", columns)

    def _check_range(self, values: NDArray) -> NDArray:
        """Return the values, after a warning if they are far from those of training."""
        if self.training_range is None or not len(values):
            return values
        if len(self.shape) == 3:
            complaint = self.training_range.complaint_about_images(values)
        else:
            complaint = self.training_range.complaint_about_rows(values[:, 0, 0], self.column_name)
        if complaint:
            self.warn_once(complaint, ["range"])
        return values

    def column_name(self, column: int) -> str:
        names = self.encoding.names if self.encoding else self.names
        return f"column {names[column]!r}" if names else f"column {column}"

    def _mismatch(self, name: str, got: Shape) -> str:
        sides = self.shape[:2] if self.shape[2:] == (1,) else self.shape
        hint = ""
        if got in (sides, self.shape):
            hint = "; for one image, pass X[None]"
        elif (*got[2:], *got[1:2]) == self.shape:
            hint = "; np.moveaxis(X, 1, -1) puts the channels last"
        return f"{name} has shape {got}, and the model was trained on (n, {', '.join(map(str, sides))}){hint}"


def concatenated(first: Values, second: Values) -> Values:
    if isinstance(first, Stream) or isinstance(second, Stream):
        return Stream(joined([part.source if isinstance(part, Stream) else part for part in (first, second)]))
    return np.concatenate([first, second])


def _is_streamed(table: TableRows, encoded: Rows) -> bool:
    """Whether to encode a table run by run: it is large and on the disk, or its categories would swell it."""
    if encoded.shape[1] >= _SWELLING * table.shape[1]:
        return _SWELLING * math.prod(encoded.shape) * encoded.dtype.itemsize > limits.LOADED.value
    return isinstance(table.matrix, Rows) and is_large(encoded)


def _sample_shape(name: str, whole: Shape) -> Shape:
    if len(whole) > 4 or not math.prod(whole):
        raise ValueError(
            f"{name} must be (n, features), (n, height, width) or (n, height, width, channels), "
            f"with no side of 0; got {whole}"
        )
    return (*whole[1:], 1) if len(whole) == 3 else whole[1:]


def _as_image(shape: Shape) -> Shape:
    return (1, 1, *shape)[-3:]
