"""Our own HDF5 data files: a group for each split, with arrays and a description. docs/data.md has the layout."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdm_data import hdf5, limits
from hdm_data.dataset import RESIZES, Column, DataError, Dataset, text_labels
from hdm_data.names import SPLITS
from hdm_data.rows import Array, Rows, loaded
from hdm_data.tables.cells import Names, narrowed
from hdm_data.tables.encoding import columns_from_json
from hdm_data.tables.frames import TableRows, as_table, is_table
from hdm_data.tables.options import TableOptions
from hdm_data.tables.roles import Features, Target

VERSION = 2


class Contents(NamedTuple):
    """What is written for a split."""

    description: dict[str, Any]
    arrays: Mapping[str, Array | None]


def splits_in(path: Path, attribute: str) -> list[str | None]:
    """Check a file whose root has our `attribute`, and return its splits."""
    with hdf5.guarded(path), hdf5.open_file(path) as file:
        version = file.attrs[attribute]
        if not isinstance(version, np.integer) or not 1 <= version <= VERSION:
            raise DataError(f"{path} has data format {version}, and this hdm reads up to {VERSION}; upgrade hdm")
        names = hdf5.checked_arrays(file)
    found = [split for split in SPLITS if f"{split or 'all'}/description" in names]
    if not found:
        raise DataError(f"{path} is damaged: it has no split")
    return found


class Group:
    """A split of a checked file. Use it within `hdf5.guarded`, which reports a ValueError as damage."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self._group = path, hdf5.open_file(path)[name]
        limits.FILE.check(self._group["description"].size, f"{path}: {name}/description")
        self.description = dict(json.loads(self.array("description", "u", None).tobytes()))

    def __contains__(self, name: str) -> bool:
        return name in self._group

    def rows(self, name: str) -> Array:
        return hdf5.open_array(self._group[name])

    def array(self, name: str, kinds: str, *shape: int | None) -> NDArray[Any]:
        """Read an array of these kinds of number and, if one is given, of this shape; None stands for any size."""
        rows = self.rows(name)
        sides = zip(shape, rows.shape, strict=True)
        fits = len(shape) == rows.ndim and all(wanted in (None, side) for wanted, side in sides)
        if rows.dtype.kind not in kinds or (shape and not fits):
            raise ValueError(f"{name} has {rows.shape} {rows.dtype}")
        return np.asarray(loaded(rows, self.path))

    def indices(self, name: str, count: int | None, stop: int) -> NDArray[Any]:
        values = self.array(name, "iu", count)
        if values.min() < 0 or values.max() >= stop:
            raise ValueError(f"{name} has an index out of range")
        return values

    def texts(self, key: str, count: int | None = None) -> tuple[str, ...] | None:
        values = self.description.get(key)
        if values is None:
            return None
        if not isinstance(values, list) or {*map(type, values)} - {str} or count not in (None, len(values)):
            raise ValueError(f"its {key} are not the texts that they should be")
        return tuple(values)


def contents_of(data: Dataset) -> Contents:
    labels = data.labels
    classes = None
    samples, columns = _matrix_of(data.samples)
    if not math.prod(samples.shape) or (labels is not None and len(labels) != len(samples)):
        raise DataError(f"{data.source or 'the data set'} has no samples, or not one label for each")
    if labels is not None and labels.dtype.kind in "UO":
        texts = list(map(str, labels.ravel().tolist()))
        classes = sorted(set(texts))
        positions = {text: position for position, text in enumerate(classes)}
        labels = np.array([positions[text] for text in texts], np.int32).reshape(labels.shape)
    description = {
        "columns": None if columns is None else [column._asdict() for column in columns],
        "target": data.target,
        "classes": classes,
        "names": data.names,
        "notes": data.notes,
        "white": data.white,
        "resize": data.resize,
        "spelling": dict(data.spelling),
    }
    return Contents(description, {"samples": samples, "labels": labels})


def _matrix_of(samples: Any) -> tuple[Array, Sequence[Column] | None]:
    if not is_table(samples):
        return samples, None
    table = as_table(samples)
    if isinstance(table.matrix, Rows):
        return table.matrix, table.columns
    numbers = [dtype for dtype in getattr(samples, "dtypes", ()) if isinstance(dtype, np.dtype) and dtype.kind in "iuf"]
    return table.matrix.astype(np.result_type(narrowed(table.matrix).dtype, *set(numbers)), copy=False), table.columns


def read_split(path: Path, name: str, target: Target, features: Features) -> Dataset:
    with hdf5.guarded(path):
        group = Group(path, name)
        samples, stored = group.rows("samples"), group.description.get("target")
        if samples.dtype.kind not in "biuf" or samples.ndim < 2 or not isinstance(stored, str | None):
            raise ValueError("its samples are not rows of numbers")
        labels, columns = _labels(group, len(samples)), _columns(group, samples)
        names, notes = group.texts("names", len(samples)), group.texts("notes") or ()
        white = group.description.get("white")
        if white is not None and not 0 < white < math.inf:
            raise ValueError("its white is not a positive number")
        resize = group.description.get("resize", "stretch" if names else None)  # format 1 stretched all images
        spelling = TableOptions(**group.description.get("spelling", {})).spelling
        if resize not in (None, *RESIZES):
            raise ValueError("its images were resized in an unknown way")
    if columns is not None:
        samples = TableRows(_checked(path, samples, columns), columns)
        if target == "":
            labels = stored = None
        elif target is not None and (Names([stored]).find(str(target)) is None if stored else features is None):
            raise DataError(f"{path} was written with the target {stored!r}; convert the table again for {target!r}")
        if isinstance(features, Sequence):
            wanted = [column.name for column in features if column.kind != "unused"]
            Names([column.name for column in columns]).require(path, wanted)
    return Dataset(
        samples, labels, (path,), None, "hdm", columns, stored, names, notes, white, resize, spelling=spelling
    )


def _labels(group: Group, count: int) -> NDArray[Any] | None:
    if "labels" not in group:
        return None
    labels = group.array("labels", "biuf")
    if len(labels) != count or not np.isfinite(labels).all():
        raise ValueError("its labels are not a finite value for each sample")
    classes = group.texts("classes")
    if classes is None:
        return labels
    if labels.dtype.kind not in "iu" or labels.min() < 0:
        raise ValueError("its labels are not the positions of classes")
    return text_labels(classes, labels)


def _columns(group: Group, samples: Array) -> tuple[Column, ...] | None:
    if group.description.get("columns") is None:
        return None
    try:
        columns = columns_from_json(group.description["columns"])
    except DataError as error:
        raise ValueError(error) from None
    if samples.shape[1:] != (len(columns),):
        raise ValueError(f"it names {len(columns)} columns for samples of {samples.shape}")
    return columns


def _checked(path: Path, matrix: Array, columns: Sequence[Column]) -> Rows:
    """Return rows that refuse a category's position if it is out of range."""
    text = [place for place, column in enumerate(columns) if column.kind == "text"]
    counts = np.array([len(columns[place].categories) for place in text])

    def read(start: int, stop: int) -> NDArray[Any]:
        values = matrix[start:stop]
        codes = values[:, text]
        if ((codes < 0) | (codes >= counts)).any():
            raise DataError(f"{path} is damaged: rows {start:,} to {stop - 1:,} have a category that is not listed")
        if values.dtype.kind == "f" and np.isinf(values).any():
            raise DataError(f"{path} is damaged: rows {start:,} to {stop - 1:,} have an infinite number")
        return values

    return Rows(matrix.shape, matrix.dtype, read)
