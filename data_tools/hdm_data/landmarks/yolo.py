"""YOLO pose: `labels/NAME.txt` for `images/NAME.jpg`, with a line for each object.

A line has a class, the box's centre and size, and then x y or x y v for each point, all as shares of the photo's
sides. The project's YAML file, where there is one, gives the points' layout and names.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdm_data.dataset import DataError
from hdm_data.landmarks.annotations import (
    Annotation,
    MissingPhotoError,
    Reading,
    flagged_points,
    folders_above,
    has_flags,
    identity,
    lie_in_box,
    point_name,
)
from hdm_data.photos import photo_size
from hdm_data.text import parse_number, read_text

_BOX_COLUMNS = 5  # with the class
_LARGEST_SHARE = 2  # a point may lie outside the photo, but not by as much as a number of pixels would


def is_label(path: Path, text: str, reading: Reading) -> bool:
    """Tell a file of this kind from another table of numbers, by its first line and by where it lies."""
    cells = text.partition("\n")[0].split()
    if len(cells) < _BOX_COLUMNS or None in map(parse_number, cells) or not float(cells[0]).is_integer():
        return False
    return "labels" in Path(identity(path)).parts[-4:] or bool(reading.photos_called(path.parent, path.stem))


def read(path: Path, reading: Reading) -> list[Annotation]:
    lines = _lines(path)
    try:
        photo = reading.photo_for(path, _photo_folder(path, reading))
    except MissingPhotoError as error:
        reading.leave_out(path, error)
        return []
    settings = _settings(path, reading)
    size = np.array(photo_size(photo))
    found = []
    for number, values in lines.items():
        place = f"{path}, line {number}"
        centre, extent = values[1:_BOX_COLUMNS].reshape(2, 2) * size
        box = [*(centre - extent / 2), *(centre + extent / 2)]
        if len(values) == _BOX_COLUMNS:
            found.append(Annotation(photo, "YOLO", path, box=box))
            continue
        shape = _points(values[_BOX_COLUMNS:], settings, place) * size
        if "kpt_shape" not in settings and not (lie_in_box(shape, box) and _fits_photo(box, size)):
            raise DataError(
                f"{place}: these are not a box and points in it; is it an outline for segmentation? "
                "If they are points, give kpt_shape in data.yaml"
            )
        found.append(Annotation(photo, "YOLO", path, shape, box, _names(settings, int(values[0]), len(shape))))
    return found


def _fits_photo(box: list[float], size: NDArray[Any]) -> bool:
    corners = np.reshape(box, (2, 2)) / size
    return bool((corners > -0.1).all() and (corners < 1.1).all())


def _lines(path: Path) -> dict[int, NDArray[np.float64]]:
    lines = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        values = list(map(parse_number, line.partition("#")[0].split()))
        if None in values or 0 < len(values) < _BOX_COLUMNS:
            raise DataError(f"{path}, line {number}: expected a class, a box and points, and found {line[:40]!r}")
        if values:
            lines[number] = np.array(values, np.float64)
            if np.abs(lines[number][1:]).max() > _LARGEST_SHARE:
                raise DataError(f"{path}, line {number}: YOLO's numbers are shares of the photo's sides, from 0 to 1")
    return lines


def _photo_folder(path: Path, reading: Reading) -> Path:
    """Return the label's folder if the photo is there, and else that folder with `images` in the place of `labels`."""
    parts = path.parent.parts if "labels" in path.parent.parts else Path(identity(path)).parent.parts
    if reading.photos_called(path.parent, path.stem) or "labels" not in parts:
        return path.parent
    last = len(parts) - 1 - parts[::-1].index("labels")
    return Path(*parts[:last], "images", *parts[last + 1 :])


def _points(values: NDArray[np.float64], settings: dict[str, Any], place: str) -> NDArray[np.float64]:
    width = 3 if has_flags(values[None]) else 2
    layout = settings.get("kpt_shape", [len(values) // width, width])
    if layout not in ([len(values) / 2, 2], [len(values) / 3, 3]):
        wanted = f"kpt_shape is {layout}" if "kpt_shape" in settings else "each point needs x y, or x y v"
        raise DataError(f"{place}: there are {len(values)} numbers after the box, and {wanted}")
    rows = values.reshape(-1, int(layout[1]))
    if rows.shape[1] == 3:
        return flagged_points(rows)
    return np.where((rows <= 0).all(axis=1, keepdims=True), np.nan, rows)


def _names(settings: dict[str, Any], category: int, count: int) -> tuple[str, ...] | None:
    names = settings.get("kpt_names")
    if isinstance(names, dict):
        names = names.get(category)
    return tuple(point_name(str(name)) for name in names) if isinstance(names, list) and len(names) == count else None


def _settings(label: Path, reading: Reading) -> dict[str, Any]:
    """Return the nearest YAML file that describes keypoints, or nothing."""
    if label.parent not in reading.settings:
        files = (file for folder in folders_above(label) for file in sorted(folder.glob("*.y*ml")))
        file = next((file for file in files if b"kpt_shape" in file.read_bytes()), None)
        reading.settings[label.parent] = _read_yaml(file) if file else {}
    return reading.settings[label.parent]


def _read_yaml(path: Path) -> dict[str, Any]:
    import yaml

    try:
        content = yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        raise DataError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    return content if isinstance(content, dict) else {}
