"""CIFAR-10's binary version: records of a label byte, and then the red, green and blue planes of 32 x 32 bytes."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdm_data.dataset import DataError, Dataset
from hdm_data.files import read_bytes
from hdm_data.rows import Header, Rows, blocks, joined, plain_array

_RECORD, _CLASSES = 1 + 3 * 32 * 32, 10


def is_cifar(file: Path) -> bool:
    """A file that is named like one counts even if it is broken, so that the user hears what is wrong with it."""
    if re.fullmatch(r"(data_batch_\d+|test_batch)\.bin", file.name.lower()):
        return True
    size = file.stat().st_size
    return size > 0 and size % _RECORD == 0 and max(read_bytes(file, 100 * _RECORD)[::_RECORD]) < _CLASSES


def read_cifar(files: list[Path]) -> Dataset:
    parts = [_records(file) for file in files]
    records = joined(parts)

    def read(start: int, stop: int) -> NDArray[Any]:
        return records[start:stop][:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1).copy()

    labels = np.concatenate([_labels(file, part) for file, part in zip(files, parts, strict=True)])
    return Dataset(Rows((len(records), 32, 32, 3), np.uint8, read), labels, tuple(files), format="CIFAR-10")


def _records(file: Path) -> Rows:
    count = max(1, -(-file.stat().st_size // _RECORD))
    return plain_array(file, Header(np.dtype(np.uint8), (count, _RECORD), 0))


def _labels(file: Path, records: Rows) -> NDArray[np.uint8]:
    labels = np.concatenate([block[:, 0].copy() for _, block in blocks(records)])
    if labels.max() >= _CLASSES:
        record = int(np.argmax(labels >= _CLASSES))
        raise DataError(f"{file} is not CIFAR-10: record {record} has the label {labels[record]}, and the last is 9")
    return labels
