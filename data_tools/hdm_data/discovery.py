"""Finding the samples, labels and splits among the paths that a user gives."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hdm_data.dataset import DataError, Dataset
from hdm_data.idx import read_header, read_idx

Paths = Sequence[str | os.PathLike[str]]


def splits(paths: Paths) -> list[str | None]:
    """Return the splits that the paths hold: "train", "test", or None for files whose names do not say."""
    return sorted(
        {split for path in paths for split in map(_split_of, _files(Path(path)))}, key=["train", "test", None].index
    )


def read(paths: Paths, split: str | None = None) -> Dataset:
    """Read files and folders as one data set. A folder that has several splits gives `split`; a file is always read."""
    files: list[Path] = []
    for path in map(Path, paths):
        found = _files(path)
        if len({_split_of(file) for file in found}) > 1:
            found = [file for file in found if _split_of(file) == split]
            if not found:
                raise DataError(f"{path} has several data sets, and none is named as the {split} split; name the files")
        files += found
    return _assemble(files)


def _split_of(file: Path) -> str | None:
    words = set(re.split(r"[^a-z0-9]+", file.name.lower()))
    return "train" if words & {"train", "training"} else "test" if words & {"t10k", "test", "testing"} else None


def _files(path: Path) -> list[Path]:
    """Return the IDX files at a path. In a folder, a file that was unpacked beside its archive counts once."""
    if not path.exists():
        raise DataError(f"{path} does not exist")
    if not path.is_dir():
        return [path]
    found: dict[str, Path] = {}
    for file in sorted(_candidates(path), key=lambda file: (file.suffix == ".gz", file)):
        found.setdefault(re.sub(r"[^a-z0-9]", "", file.name.lower().removesuffix(".gz")), file)
    if not found:
        raise DataError(f"{path} has no IDX files, such as train-images-idx3-ubyte.gz")
    return list(found.values())


def _candidates(folder: Path, depth: int = 2) -> list[Path]:
    """Look in subfolders too, since some tools unpack each file into a folder, and torchvision uses MNIST/raw."""
    entries = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX"))]
    files = [entry for entry in entries if entry.is_file() and is_idx(entry)]
    below = [entry for entry in entries if entry.is_dir() and depth and (not files or "ubyte" in entry.name)]
    nested = [found for entry in below if (found := _candidates(entry, depth - 1))]
    if len(nested) > 1 and len({file.name for found in nested for file in found}) < sum(map(len, nested)):
        raise DataError(f"{folder} has a data set in each of several subfolders; name one of them")
    return files + [file for found in nested for file in found]


def is_idx(file: Path) -> bool:
    """A file that is named like one counts even if it is broken, so that the user hears what is wrong with it."""
    if re.search(r"idx\d?(.ubyte)?(\.gz)*$", file.name.lower()):
        return True
    try:
        read_header(file)
    except (DataError, OSError):
        return False
    return True


def _assemble(files: list[Path]) -> Dataset:
    by_kind: tuple[list[Path], list[Path]] = [], []
    for file in files:
        by_kind[len(read_header(file).shape) == 1].append(file)
    sample_files, label_files = by_kind
    if not sample_files:
        raise DataError(f"{label_files[0]} holds labels; give the file of samples too, or their folder")
    if len(sample_files) > 1 or len(label_files) > 1:
        names = ", ".join(map(str, sample_files if len(sample_files) > 1 else label_files))
        raise DataError(f"expected one file of samples and one of labels, and found several: {names}")
    samples, labels = read_idx(sample_files[0]), read_idx(label_files[0]) if label_files else None
    if labels is not None and len(labels) != len(samples):
        raise DataError(
            f"{sample_files[0]} has {len(samples):,} samples, and {label_files[0]} has {len(labels):,} labels"
        )
    for file, array in zip(sample_files + label_files, (samples, labels), strict=False):
        if array is not None and array.dtype.kind == "f" and not (finite := np.isfinite(array)).all():
            place = [int(index) for index in np.unravel_index(finite.argmin(), array.shape)]
            raise DataError(
                f"{file} has {'NaN' if np.isnan(array[*place]) else 'infinity'} in sample {place[0]}, at {place}"
            )
    return Dataset(samples, labels, (*sample_files, *label_files), _split_of(sample_files[0]))
