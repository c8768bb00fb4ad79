"""What each format's reader returns, and how a label finds its photo."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from hdm_data.dataset import DataError, some
from hdm_data.files import files_below
from hdm_data.names import split_of
from hdm_data.photos import SUFFIXES, photo_size

_PROJECT_DEPTH = 3  # how far above a label file its tool's project folder may lie


@dataclass(frozen=True)
class Annotation:
    """One object on a photo, as a label file describes it."""

    photo: Path
    format: str
    file: Path | None = None  # the label file
    shape: NDArray[np.float64] | None = None
    box: Sequence[float] | None = None
    point_names: tuple[str, ...] | None = None
    yaw: float | None = None
    origin: str | None = None  # the name of the face that this one was rendered from
    omits_missing: bool = False  # whether a point that is missing is left out of `shape` and `point_names`


class MissingPhotoError(DataError):
    """A label's photo is nowhere to be found."""


def point_name(text: str) -> str:
    """Spell a number in one way, so that 7 and 07 are one point."""
    text = text.strip()
    return text.lstrip("0") or "0" if text.isdecimal() else text


def natural_order(name: str) -> list[tuple[int, str]]:
    """Sort 2 before 10."""
    return [(int(part), "") if part.isdecimal() else (0, part) for part in re.split(r"(\d{1,18})", name)]


def identity(path: Path) -> str:
    """Spell a path in one way, without the cost of asking the file system."""
    return os.path.abspath(path)  # noqa: PTH100


def folders_above(file: Path) -> list[Path]:
    """Return a file's folder and the few that hold it, nearest first; relative ones if the file's path is relative."""
    return [Path(os.path.normpath(file.parent.joinpath(*[".."] * steps))) for steps in range(_PROJECT_DEPTH + 1)]


def _folded(name: str) -> str:
    return normalize("NFC", name).casefold()


class Reading:
    """The state of one read: notes for the user, and listings in which to look photos up."""

    def __init__(self) -> None:
        self.missing_photos: list[MissingPhotoError] = []
        self.settings: dict[Path, dict[str, Any]] = {}  # the project's, for each folder of labels
        self._notes: dict[str, list[object]] = defaultdict(list)
        self._beside: dict[Path, dict[str, list[Path]]] = {}
        self._below: dict[Path, dict[str, list[Path]]] = {}

    def note(self, what: str, where: object) -> None:
        self._notes[what].append(where)

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(f"{what} ({len(places):,}): {some(places)}" for what, places in self._notes.items())

    def check_size(self, photo: Path, width: object, height: object) -> None:
        """Note a photo that has another size than its label file states, if it states one."""
        if width and height and (width, height) != photo_size(photo):
            self.note("photos whose size is not the one in their label file, as if resized or turned since", photo)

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
        folder = folder or label.parent
        stem = stem or label.stem
        found = self.photos_called(folder, stem)
        if not found:
            raise MissingPhotoError(f"{label} has no photo: there is no {folder / stem}.jpg, .png or other image")
        if len(found) > 1:
            raise DataError(f"{label} could belong to several photos: {some(found)}; keep one of them")
        return found[0]

    def photo_named(self, label: Path, name: str, place: str) -> Path:
        """Return the photo that a label file names: from its folder, from the current one, or in a subfolder."""
        written = _as_path(name)
        if photo := _first_file(label.parent / written, Path(written)):
            return photo
        photo = _the_photo(self._photos_below(label.parent, written), label, name, place)
        self.note("photos found by name, not at the path given", photo)
        return photo

    def photo_in_project(self, label: Path, name: str, place: str) -> Path | None:
        """Return a photo that a labelling tool names. One that is missing is noted, and gives None.

        Tools write a path from the project's folder or a bare name, and keep the photos in a folder of their own.
        """
        written = _as_path(name)
        folders = folders_above(label)
        roots = folders if len(written.parts) > 1 else folders[:1]
        if photo := _first_file(*(root / written for root in roots)):
            return photo
        found = self._photos_below(label.parent, written)
        if not found and Path(identity(label)).parent.name.lower().startswith(("annotation", "label")):
            found = self._photos_below(folders[1], written)
        if split := split_of(label.name):
            found = [file for file in found if split_of(*reversed(file.parent.parts)) == split] or found
        if not found and (photo := _first_file(label.parent / written.name, Path(written))):
            return photo
        try:
            return _the_photo(found, label, name, place)
        except MissingPhotoError as error:
            self.leave_out(name, error)
            return None

    def leave_out(self, name: object, error: MissingPhotoError) -> None:
        """Note a label whose photo is missing. The error is raised later if no other label has its photo."""
        self.missing_photos.append(error)
        self.note("labels without their photo, left out", name)

    def _photos_below(self, folder: Path, written: PurePosixPath) -> list[Path]:
        """Return the files below a folder whose paths end as `written` does."""
        if folder not in self._below:
            self._below[folder] = defaultdict(list)
            for file in files_below(folder):
                self._below[folder][_folded(file.name)].append(file)
        found = self._below[folder].get(_folded(written.name), [])
        if re.match(r"/|[A-Za-z]:/", str(written)):  # a whole path is from another machine: only its end counts
            return found
        return [file for file in found if _folded(f"/{file.as_posix()}").endswith(_folded(f"/{written}"))]


def _as_path(name: str) -> PurePosixPath:
    return PurePosixPath(name.replace("\\", "/"))


def _first_file(*candidates: Path) -> Path | None:
    return next(filter(os.path.isfile, candidates), None)  # Path.is_file raises for a name that is too long


def _the_photo(found: list[Path], label: Path, name: str, place: str) -> Path:
    if not found:
        raise MissingPhotoError(f"{label}, {place}: the photo {label.parent / _as_path(name)} does not exist")
    if len(found) > 1:
        raise DataError(f"{label}, {place}: {name} could be {some(found)}; write its path from {label.parent}")
    return found[0]


def flagged_points(triples: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the points of rows of x, y and a visibility flag. A flag of 0 marks a point that is not labelled."""
    return np.where(triples[..., 2:] == 0, np.nan, triples[..., :2])


def has_flags(rows: NDArray[np.float64]) -> bool:
    """Say whether rows of numbers run x, y, flag, x, y, flag... and not x, y, x, y..."""
    return rows.shape[1] % 3 == 0 and bool(np.isin(np.nan_to_num(rows[:, 2::3]), (0, 1, 2)).all())


def lie_in_box(points: NDArray[np.float64], box: Sequence[float]) -> bool:
    """Say whether a box can be that of these points: at least half lie in it, or within a quarter of its size."""
    low, high = np.reshape(box, (2, 2))
    margin = (high - low).max() / 4
    outside = ((points < low - margin) | (points > high + margin)).any(axis=1)
    return bool(2 * outside.sum() <= np.isfinite(points[:, 0]).sum())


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
