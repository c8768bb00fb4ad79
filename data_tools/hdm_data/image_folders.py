"""Folders of images with a subfolder for each class, perhaps below one for each split, and images without labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from hdm_data.dataset import DataError, Dataset, some
from hdm_data.names import Source, split_of
from hdm_data.photos import SUFFIXES, has_colour, is_photo, photo_size, read_resized
from hdm_data.rows import Rows

_LONGEST_SIDE = 128
_STRAYS = ("thumbs.db", "desktop.ini")


def image_sets(folder: Path, files: Sequence[Path], split: str | None = None) -> list[Source]:
    """Return a source for each split. A folder called train is a class unless it is alone or beside another split."""
    pictured = _by_subfolder(folder, _named_as_photos(files))
    names = [name for name in pictured if name]
    named = [own for name in names if (own := split_of(name))]
    wrapped = list(pictured) == names[:1] and (named or any(_by_subfolder(folder / names[0], pictured[names[0]])))
    if wrapped or (len(set(named)) > 1 and 2 * len(named) >= len(names)):
        below = _by_subfolder(folder, files)
        return [found for name in names for found in image_sets(folder / name, below[name], split_of(name) or split)]
    return [Source("images", folder, split, photos=tuple(files))]


def classes_of(source: Source) -> dict[str, list[Path]]:
    """Return the images of each class; nothing if the images are loose."""
    below = _by_subfolder(source.path, _named_as_photos(source.photos))
    loose = below.pop(None, None)
    return {} if loose and len(below) == 1 else {name: files for name, files in below.items() if name}


def _named_as_photos(files: Sequence[Path]) -> list[Path]:
    return [file for file in files if file.suffix.lower() in SUFFIXES]


def _by_subfolder(folder: Path, files: Sequence[Path]) -> dict[str | None, list[Path]]:
    found, depth = defaultdict(list), len(folder.parts)
    for file in files:
        found[file.parts[depth] if len(file.parts) > depth + 1 else None].append(file)
    return found


def read_images(sources: list[Source], shape: Sequence[int] | None) -> Dataset:
    notes: list[str] = []
    found = [pair for source in sources for pair in _labelled(source, notes)]
    photos, classes = [photo for photo, _ in found], [name for _, name in found if name is not None]
    if 0 < len(classes) < len(photos):
        notes.append("some images are not in the folder of a class, so none has a label")
    sizes = [photo_size(photo)[::-1] for photo in photos]
    sides = tuple(shape or _usual_shape(photos, sizes))
    if len(sides) < 2 or sides[2:] not in ((), (1,), (3,)) or min(sides) < 1:
        raise DataError(f"{sources[0]} has images, which cannot be given the shape {sides}")
    if resized := [photo for photo, size in zip(photos, sizes, strict=True) if size != sides[:2]]:
        notes.append(f"images resized to {sides[0]} high and {sides[1]} wide ({len(resized):,}): {some(resized)}")

    def read(start: int, stop: int) -> NDArray[np.uint8]:
        images = np.empty((stop - start, *sides), np.uint8)
        for image, photo in zip(images, photos[start:stop], strict=True):
            image[:] = read_resized(photo, sides)
        return images

    return Dataset(
        Rows((len(photos), *sides), np.uint8, read),
        _labels(classes) if len(classes) == len(photos) else None,
        tuple(source.path for source in sources),
        format="images",
        names=tuple(map(str, photos)),
        notes=tuple(notes),
    )


def _labelled(source: Source, notes: list[str]) -> list[tuple[Path, str | None]]:
    if not source.photos:
        return [(source.path, None)]
    classes, found, left = classes_of(source), list[tuple[Path, str | None]](), []
    for name, files in _by_subfolder(source.path, source.photos).items():
        for file in files:
            if (not classes or name in classes) and file.is_file() and is_photo(file):
                found.append((file, name if classes else None))
            elif file.name.lower() not in _STRAYS:
                left.append(file)
    if not found:
        raise DataError(f"{source} has no images that can be opened; there are only {some(left)}")
    if left:
        notes.append(
            f"files that are not images{' of a class' * bool(classes)}, left out ({len(left):,}): {some(left)}"
        )
    return found


def _usual_shape(photos: list[Path], sizes: list[tuple[int, int]]) -> tuple[int, ...]:
    """Return the commonest size, reduced if it is large, with three channels if any image has colour."""
    usual = Counter(sizes).most_common(1)[0][0]
    scale = min(1, _LONGEST_SIDE / max(usual))
    sides = tuple(max(1, round(side * scale)) for side in usual)
    return (*sides, 3) if any(map(has_colour, photos)) else sides


def _labels(classes: list[str]) -> NDArray[Any]:
    """Folders called 0 to 9 are the same classes as MNIST's."""
    names = np.array([normalize("NFC", name) for name in classes])
    return names.astype(np.int64) if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in {*classes}) else names
