"""What each format's reader returns, and how a label finds its photo."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from hdm_data.dataset import DataError, some
from hdm_data.files import files_below
from hdm_data.photos import SUFFIXES


@dataclass(frozen=True)
class Face:
    photo: Path
    format: str
    file: Path | None = None  # the label file
    shape: NDArray[np.float64] | None = None
    box: Sequence[float] | None = None
    point_names: tuple[str, ...] | None = None
    yaw: float | None = None
    origin: str | None = None  # the name of the face that this one was rendered from


def point_name(text: str) -> str:
    """Spell a number in one way, so that 7 and 07 are one point."""
    text = text.strip()
    return text.lstrip("0") or "0" if text.isdecimal() else text


def natural_order(name: str) -> list[tuple[int, str]]:
    """Sort 2 before 10."""
    return [(int(part), "") if part.isdecimal() else (0, part) for part in re.split(r"(\d{1,18})", name)]


def _folded(name: str) -> str:
    return normalize("NFC", name).casefold()


class Reading:
    """The state of one read: notes for the user, and listings in which to look photos up."""

    def __init__(self) -> None:
        self._notes: dict[str, list[object]] = defaultdict(list)
        self._beside: dict[Path, dict[str, list[Path]]] = {}
        self._below: dict[Path, dict[str, list[Path]]] = {}

    def note(self, what: str, where: object) -> None:
        self._notes[what].append(where)

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(f"{what} ({len(places):,}): {some(places)}" for what, places in self._notes.items())

    def photos_called(self, folder: Path, stem: str) -> list[Path]:
        if folder not in self._beside:
            self._beside[folder] = defaultdict(list)
            for file in sorted(folder.iterdir()) if folder.is_dir() else ():
                if file.suffix.lower() in SUFFIXES:
                    self._beside[folder][_folded(file.stem)].append(file)
        found = self._beside[folder].get(_folded(stem), [])
        return [file for file in found if file.stem == stem] or found

    def photo_for(self, label: Path, folder: Path | None = None, stem: str | None = None) -> Path:
        """Return the photo that has a label file's name, by default beside it."""
        folder, stem = folder or label.parent, stem or label.stem
        found = self.photos_called(folder, stem)
        if not found:
            raise DataError(f"{label} has no photo: there is no {folder / stem}.jpg, .png or other image")
        if len(found) > 1:
            raise DataError(f"{label} could belong to several photos: {some(found)}; keep one of them")
        return found[0]

    def photo_named(self, label: Path, name: str, place: str) -> Path:
        """Return the photo that a label file names: from its folder, from the current one, or in a subfolder."""
        written = PurePosixPath(name.replace("\\", "/"))
        for candidate in (label.parent / written, Path(written)):
            if os.path.isfile(candidate):  # noqa: PTH113, since Path raises for a name that is too long
                return candidate
        if label.parent not in self._below:
            self._below[label.parent] = defaultdict(list)
            for file in files_below(label.parent):
                self._below[label.parent][_folded(file.name)].append(file)
        found = self._below[label.parent].get(_folded(written.name), [])
        if not re.match(r"/|[A-Za-z]:/", str(written)):  # a whole path is from another machine: only its end counts
            found = [file for file in found if _folded(f"/{file.as_posix()}").endswith(_folded(f"/{written}"))]
        if not found:
            raise DataError(f"{label}, {place}: the photo {label.parent / written} does not exist")
        if len(found) > 1:
            raise DataError(f"{label}, {place}: {name} could be {some(found)}; write its path from {label.parent}")
        self.note("photos found by name, not at the path given", found[0])
        return found[0]


def one_based_points(path: Path, what: str, points: object) -> NDArray[np.float64]:
    """Return a MATLAB or Torch matrix of x, y and perhaps z, in rows or in columns, as 0-based `(points, 2)`."""
    if not isinstance(points, np.ndarray) or points.dtype.kind not in "iuf":
        raise DataError(f"{path}: {what} is not a matrix of numbers")
    if points.ndim != 2 or min(points.shape) not in (2, 3):
        raise DataError(f"{path}: {what} has the shape {points.shape}, and points need (n, 2) or (3, n)")
    if np.isinf(points).any():
        raise DataError(f"{path}: {what} holds infinity")
    rows = points.T if points.shape[1] > 3 else points
    return rows[:, :2].astype(np.float64) - 1
