"""Opening arrays, tables and images for a command."""

import math
import warnings
from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from hdm.cli.output import sides
from hdm.errors import DataWarning
from hdm.inputs.reading import is_large
from hdm.progress import activity
from hdm_data import DataError, Dataset, Rows, read
from hdm_data.tables.frames import clean
from hdm_kernels.contract import Host


def _opened(options: Namespace, split: str, **wanted: Any) -> Dataset:
    with activity("Reading", not options.quiet):
        data = read(options.data, split, lazy=True, **wanted)
        for note in data.notes:
            warnings.warn(note, DataWarning, stacklevel=1)
        return data if is_large(data.samples) else replace(data, samples=data.samples[:])


def training_data(options: Namespace) -> Dataset:
    data = _opened(options, "train", target=options.target, image_shape=options.image_shape)
    return _as_arrays(data, options.image_shape) if options.image_shape and data.columns else data


def open_data(options: Namespace, model: Any, labelled: bool = True) -> Dataset:
    """Read the test split in the form that the model takes."""
    shape, encoding = model.input_shape_, model.predictor_.format.encoding
    target = (vars(options).get("target") or model.predictor_.target_name) if labelled else None
    features = encoding.columns if encoding else math.prod(shape)
    image_shape = shape if shape[2:] in ((1,), (3,)) else None
    data = _opened(options, "test", target=target, features=features, image_shape=image_shape)
    if vars(options).get("target") and not data.columns:
        raise DataError(f"{data.source} is not a table, so it has no column {options.target!r}")
    if data.columns and not encoding:
        data = _as_arrays(data, shape)
    given = data.samples.shape[1:]
    if not data.columns and (model.n_features_in_, *shape[1:]) not in (given, (*given, 1)):
        takes = (model.n_features_in_, *shape[1:])
        raise DataError(f"{data.files[0]} has samples of {sides(given)}, and {options.model} takes {sides(takes)}")
    if data.labels is not None and is_classifier(model) and data.labels.ndim == 1:
        data = replace(data, labels=_like(data.labels, model.classes_))
    return data


def _as_arrays(data: Dataset, shape: tuple[int, ...]) -> Dataset:
    """Take a table's columns in their order, such as the pixels of an image."""
    assert data.columns
    if odd := [column.name for column in data.columns if column.kind != "number" or column.gaps]:
        raise DataError(f"{data.source} has text or gaps in column {odd[0]!r}, and arrays are needed")
    if len(data.columns) != math.prod(shape):
        raise DataError(f"{data.source} has {len(data.columns):,} columns, which are not {sides(shape)}")
    table = data.samples
    rows = Rows(
        (len(table), *shape), getattr(table, "dtype", float), lambda a, b: table[a:b].to_numpy().reshape(-1, *shape)
    )
    return replace(data, samples=rows if is_large(table) else rows[:], columns=None)


def _like(labels: Host, classes: Host) -> Host:
    """Each file's labels get their type from that file, so 7 may be a number in one and a text in another."""
    if (labels.dtype.kind in "iuf") == (classes.dtype.kind in "iuf"):
        return labels
    known = {clean(label): label for label in classes.tolist()}
    distinct, places = np.unique(labels, return_inverse=True)
    return np.array([known.get(clean(label), label) for label in distinct.tolist()], object)[places]


def is_binary(labels: Host) -> bool:
    """Whether each sample has many outputs of 0 or 1, which IODA classifies."""
    return labels.ndim > 1 and bool(np.isin(labels, (0, 1)).all())


def labels_of(data: Dataset) -> Host:
    if data.labels is None:
        advice = (
            "name their column with --target"
            if data.format == "table"
            else "give the file of labels too, or the folder that has both"
        )
        raise DataError(f"{data.source} has no labels; {advice}")
    return data.labels
