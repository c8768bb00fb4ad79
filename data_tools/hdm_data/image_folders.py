"""Folders of images with a subfolder for each class, perhaps below one for each split, and images without labels."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from hdm_data.dataset import DataError, Dataset, Resize, some
from hdm_data.images import White, stack_images
from hdm_data.names import Source, split_of
from hdm_data.photos import SUFFIXES, is_photo

_HELD_OUT = re.compile(r"eval(uation)?|dev|hold_?out", re.IGNORECASE)  # folders that are a split only beside train
_STRAYS = ("thumbs.db", "desktop.ini")


def image_sets(folder: Path, files: Sequence[Path], split: str | None = None) -> list[Source]:
    """Return a source for each split."""
    pictured = _by_subfolder(folder, _named_as_photos(files))
    inner = {name: set(_by_subfolder(folder / name, photos)) - {None} for name, photos in pictured.items() if name}
    splits = _splits_of(list(inner))
    named = [name for name in inner if splits[name]]
    is_wrapper = len(pictured) == len(inner) == 1 and (named or any(inner.values()))
    mostly_splits = len({splits[name] for name in named}) > 1 and 2 * len(named) >= len(inner)
    # A folder called train is a class of vehicles, unless another folder has the same subfolders.
    repeated = any(len(inner[name] & inner[other]) > 1 for name in named for other in inner if other != name)
    if is_wrapper or mostly_splits or repeated:
        below = _by_subfolder(folder, files)
        return [found for name in inner for found in image_sets(folder / name, below[name], splits[name] or split)]
    return [Source("images", folder, split, photos=tuple(files))]


def _splits_of(names: list[str]) -> dict[str, str | None]:
    splits = {name: split_of(name) for name in names}
    if "train" in splits.values():
        free = [split for split in ("test", "validation") if split not in splits.values()]
        splits.update(zip(filter(_HELD_OUT.fullmatch, names), free, strict=False))
    return splits


def classes_of(source: Source) -> dict[str, list[Path]]:
    """Return the images of each class; nothing if the images are loose."""
    below = _by_subfolder(source.path, _named_as_photos(source.photos))
    loose = below.pop(None, None)
    return {} if loose and len(below) == 1 else {name: files for name, files in below.items() if name}


def _named_as_photos(files: Sequence[Path]) -> list[Path]:
    return [file for file in files if file.suffix.lower() in SUFFIXES]


def _by_subfolder(folder: Path, files: Sequence[Path]) -> dict[str | None, list[Path]]:
    found = defaultdict(list)
    depth = len(folder.parts)
    for file in files:
        found[file.parts[depth] if len(file.parts) > depth + 1 else None].append(file)
    return found


def read_images(sources: list[Source], shape: Sequence[int] | None, white: White, resize: Resize) -> Dataset:
    notes: list[str] = []
    found = [pair for source in sources for pair in _labelled(source, notes)]
    photos = [photo for photo, _ in found]
    classes = [name for _, name in found if name is not None]
    if 0 < len(classes) < len(photos):
        notes.append("some images are not in the folder of a class, so none has a label")
    stack = stack_images(photos, shape, white, resize)
    return Dataset(
        stack.rows,
        _labels(classes) if len(classes) == len(photos) else None,
        tuple(source.path for source in sources),
        format="images",
        names=tuple(map(str, photos)),
        notes=(*notes, *stack.notes),
        white=stack.white,
        resize=stack.resize,
    )


def _labelled(source: Source, notes: list[str]) -> list[tuple[Path, str | None]]:
    if not source.photos:
        return [(source.path, None)]
    classes = classes_of(source)
    found: list[tuple[Path, str | None]] = []
    left = []
    for name, files in _by_subfolder(source.path, source.photos).items():
        for file in files:
            if (not classes or name in classes) and file.is_file() and is_photo(file):
                found.append((file, name if classes else None))
            elif file.name.lower() not in _STRAYS:
                left.append(file)
    if not found:
        raise DataError(f"{source} has no images that can be opened; there are only {some(left)}")
    if left:
        what = "images of a class" if classes else "images"
        notes.append(f"files that are not {what}, left out ({len(left):,}): {some(left)}")
    inner = [set(_by_subfolder(source.path / name, photos)) for name, photos in classes.items()]
    shared = sorted(filter(None, set.intersection(*inner))) if len(inner) > 1 else []
    if len(shared) > 1:
        notes.append(
            f"the classes are taken to be {some(classes)}, though each has the subfolders {some(shared)}; "
            "if those are the classes, give the folders that hold them"
        )
    return found


def _labels(classes: list[str]) -> NDArray[Any]:
    """Folders called 0 to 9 are the same classes as MNIST's."""
    names = np.array([normalize("NFC", name) for name in classes])
    return names.astype(np.int64) if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in {*classes}) else names
