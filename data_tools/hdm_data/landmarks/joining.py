"""Faces from any number of files as one checked set."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hdm_data.dataset import DataError, some
from hdm_data.landmarks.faces import Face, Reading
from hdm_data.photos import Photos, photo_header

# The number of a face on its photo, as HELEN, AFW (100040721_2) and IBUG (image_014_01) write it.
_FACE_NUMBER = re.compile(r"(\d{5}|image_\d{3})_\d{1,2}$")


@dataclass(frozen=True, eq=False)
class LandmarkSet:
    """Faces, in the 0-based pixel-centre coordinates of their upright photos."""

    photos: Photos  # one entry for each face
    shapes: NDArray[np.float64] | None  # (n, points, 2): x, y, and NaN where a point is missing
    boxes: NDArray[np.float64] | None  # (n, 4): left, top, right, bottom
    point_names: tuple[str, ...] | None
    groups: NDArray[np.int64]  # (n,): equal for the faces that come from one photo
    yaw: NDArray[np.float64] | None  # (n,) degrees, and NaN where a face has none
    source: str
    formats: tuple[str, ...]
    notes: tuple[str, ...]
    files: tuple[Path, ...]  # the label files

    def __len__(self) -> int:
        return len(self.photos)


def join(faces: list[Face], source: str, reading: Reading) -> LandmarkSet:
    faces = _with_points(faces, source, reading)
    _refuse_second_labels(faces)
    shapes, names = _shapes(faces, reading) if faces[0].shape is not None else (None, None)
    boxed = [face.box for face in faces if face.box is not None]
    if 0 < len(boxed) < len(faces):
        for file in dict.fromkeys(face.file for face in faces if face.box is not None):
            reading.note("files whose boxes are not used, since other faces have none", file)
    boxes = np.array(boxed, np.float64) if len(boxed) == len(faces) else None
    _check_photos(faces, shapes, reading)
    yaw = np.array([np.nan if face.yaw is None else face.yaw for face in faces])
    groups: dict[str, int] = {}
    return LandmarkSet(
        photos=Photos(face.photo for face in faces),
        shapes=shapes,
        boxes=boxes,
        point_names=names,
        groups=np.array([groups.setdefault(_origin(face), len(groups)) for face in faces], np.int64),
        yaw=None if np.isnan(yaw).all() else yaw,
        source=source,
        formats=tuple(dict.fromkeys(face.format for face in faces)),
        notes=reading.notes,
        files=tuple(dict.fromkeys(face.file for face in faces if face.file)),
    )


def identity(path: Path) -> str:
    """Spell a path in one way, without the cost of asking the file system."""
    return os.path.abspath(path)  # noqa: PTH100


def _with_points(faces: list[Face], source: str, reading: Reading) -> list[Face]:
    """Keep the faces that have points; if no file has points, keep all."""
    if all(face.shape is None for face in faces):
        return faces
    kept = []
    for face in faces:
        if face.shape is None:
            reading.note("boxes from a file without points, left out", face.file)
        elif np.isnan(face.shape).any(axis=1).all():
            reading.note("faces without any point, left out", face.photo)
        else:
            kept.append(face)
    if not kept:
        raise DataError(f"{source} has no face with a point")
    return kept


def _refuse_second_labels(faces: list[Face]) -> None:
    files: dict[str, Path | None] = {}
    for face in faces:
        if (first := files.setdefault(identity(face.photo), face.file)) != face.file:
            raise DataError(f"{face.photo} is labelled in both {first} and {face.file}; name the files to read")


def _shapes(faces: list[Face], reading: Reading) -> tuple[NDArray[np.float64], tuple[str, ...] | None]:
    shapes = [face.shape for face in faces if face.shape is not None]
    usual = Counter(map(len, shapes)).most_common(1)[0][0]
    if odd := [(face, len(shape)) for face, shape in zip(faces, shapes, strict=True) if len(shape) != usual]:
        example = next(face.file for face, shape in zip(faces, shapes, strict=True) if len(shape) == usual)
        counts = some(f"{face.file} has {count}" for face, count in odd)
        raise DataError(f"faces differ in their number of points: {example} has {usual}, and {counts}")
    named = next((face for face in faces if face.point_names), faces[0])
    names, stacked = named.point_names, np.stack(shapes)
    for face, shape in zip(faces, stacked, strict=True):
        if names and face.point_names and face.point_names != names:
            if different := sorted(set(names) ^ set(face.point_names)):
                raise DataError(f"{named.file} and {face.file} name their points differently: {some(different, 6)}")
            shape[:] = shape[[face.point_names.index(name) for name in names]]
    missing = np.isnan(stacked[..., 0] + stacked[..., 1])
    stacked[missing] = np.nan
    for index in np.flatnonzero(missing.any(axis=1)):
        reading.note("faces with missing points", faces[index].photo)
    return stacked, names


def _check_photos(faces: list[Face], shapes: NDArray[np.float64] | None, reading: Reading) -> None:
    """Read each photo's header, so that a broken one is named now, and note labels that do not fit it."""
    headers = {photo: photo_header(photo) for photo in dict.fromkeys(face.photo for face in faces)}
    for index, face in enumerate(faces):
        width, height, orientation = headers[face.photo]
        edge = np.array([width, height]) - 0.5
        if shapes is not None and ((shapes[index] < -0.5) | (shapes[index] > edge)).any():
            cause = "" if orientation == 1 else ", probably since they were placed before its EXIF rotation"
            reading.note(f"faces with points outside the photo{cause}", face.photo)
        elif face.file and orientation != 1:
            reading.note("labels on photos with an EXIF rotation, taken to refer to the upright photo", face.photo)
        if face.box is not None and (min(face.box[2:]) < 0 or (face.box[:2] > edge).any()):
            reading.note("boxes wholly outside the photo", face.photo)


def _origin(face: Face) -> str:
    """Name the photo that a face comes from, through its poses, its mirror image and its crop."""
    name = (face.origin or face.photo.stem).replace(" ", "").removesuffix("_mirror")
    name = _FACE_NUMBER.sub(r"\1", name)
    return name.replace("_Flip", "") if face.origin else identity(face.photo.parent / name)
