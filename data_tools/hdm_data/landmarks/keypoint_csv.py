"""Tables with a row for each face: an image's name, then x0, y0, x1, y1... or a box, or both. 0-based."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hdm_data.dataset import DataError, some
from hdm_data.escaping import safe_cell
from hdm_data.landmarks.faces import Face, Reading, natural_order, point_name
from hdm_data.photos import SUFFIXES
from hdm_data.text import Row, Sheet, parse_sheet, read_sheet

_BOXES = (("left", "top", "right", "bottom"), ("xmin", "ymin", "xmax", "ymax"), ("x_min", "y_min", "x_max", "y_max"))
_COORDINATE = (
    re.compile(r"(?P<axis>[xy])[ _.-]*(?P<name>\d+)", re.IGNORECASE),
    re.compile(r"(?P<name>.+?)(?:[ _.-]+|(?<=\d))(?P<axis>[xy])", re.IGNORECASE),
    re.compile(r"(?P<axis>[xy])[ _.-]+(?P<name>.+)", re.IGNORECASE),
)


class _Layout(NamedTuple):
    """The positions of the columns."""

    points: list[int]  # x, y, x, y...
    box: list[int]
    names: tuple[str, ...] | None = None


def read_faces(path: Path, reading: Reading) -> list[Face]:
    sheet = read_sheet(path)
    first, image = _first_photo(sheet)
    header, rows = sheet.header(first), sheet.rows[first:]
    if header and (others := [row for row in sheet.rows[:first] if row is not header and any(row.cells[2:])]):
        raise DataError(f"{path}, lines {others[-1].line} and {header.line}: expected one header, then image names")
    width = 1 + max(index for row in ([header] if header else rows) for index, cell in enumerate(row.cells) if cell)
    if image >= width:
        raise DataError(f"{path}: the header has fewer columns than the rows below it")
    layout = _named_layout(path, header, image, reading) if header else None
    layout = layout or _plain_layout(path, header, image, width)
    faces = []
    for row in rows:
        if (header and row.cells == header.cells) or (row.cells[0].startswith("#") and not any(row.cells[1:])):
            continue
        if len(row.cells) < width or any(row.cells[width:]):
            raise DataError(f"{path}, line {row.line}: it has {len(row.cells)} cells, and the table has {width}")
        faces.append(_face(sheet, row, image, layout, reading))
    return faces


def names_points(path: Path, text: str) -> bool:
    """Tell points or boxes from a plain table that has a column of file names, by the header if there is one."""
    try:
        sheet = parse_sheet(path, text)
        first, image = _first_photo(sheet)
    except DataError:
        return True  # so that the user hears what is wrong with it
    if (header := sheet.header(first)) is None:
        return all(sheet.value(cell) is not None for cell in sheet.rows[first].cells[image + 1 :])
    cells = [cell.lower() for cell in header.cells]
    coordinates = [cell for cell in cells if any(pattern.fullmatch(cell) for pattern in _COORDINATE)]
    return len(coordinates) > 1 or any(set(sides) <= set(cells) for sides in _BOXES) or _counts(cells[image:])


def _first_photo(sheet: Sheet) -> tuple[int, int]:
    for position, row in enumerate(sheet.rows):
        for column, cell in enumerate(row.cells):
            if cell.lower().endswith(SUFFIXES) and len(row.cells) > 1:
                return position, column
    raise DataError(f"{sheet.path} has no row with an image's name, such as face.jpg, and its points")


def _names_a_box(name: str, header: list[str]) -> bool:
    return f"{name}_w" in header or f"{name}_width" in header


def _named_layout(path: Path, header: Row, image: int, reading: Reading) -> _Layout | None:
    """Find the columns by their names, if the header names a box or any coordinates."""
    lowered = [cell.lower() for cell in header.cells]
    box = next(([lowered.index(side) for side in sides] for sides in _BOXES if set(sides) <= set(lowered)), [])
    columns: dict[str, dict[str, int]] = {}
    for column, cell in enumerate(header.cells):
        match = next(filter(None, (pattern.fullmatch(cell.removeprefix("'")) for pattern in _COORDINATE)), None)
        if match and column not in box and not _names_a_box(match["name"].lower(), lowered):
            axes = columns.setdefault(point_name(match["name"]), {})
            if axes.setdefault(match["axis"].lower(), column) != column:
                raise DataError(f"{path}, line {header.line}: there are two columns for {cell}")
    if not box and not columns:
        return None
    if unpaired := [header.cells[min(axes.values())] for axes in columns.values() if len(axes) == 1]:
        raise DataError(f"{path}, line {header.line}: a point needs both x and y, and there is only {some(unpaired)}")
    names = sorted(columns, key=natural_order) if all(map(str.isdecimal, columns)) else list(columns)
    points = [columns[name][axis] for name in names for axis in "xy"]
    for column in sorted(set(range(len(lowered))) - {image, *box, *points}):
        if lowered[column] not in ("", "confidence"):
            reading.note("columns that are not used", header.cells[column])
    return _Layout(points, box, tuple(names) or None)


def _plain_layout(path: Path, header: Row | None, image: int, width: int) -> _Layout:
    """Take the columns after the image's name as x, y, x, y..."""
    points = [column for column in range(image + 1, width) if not header or header.cells[column] != "confidence"]
    if len(points) == 4 or (header and not _counts([header.cells[column] for column in (image, *points)])):
        raise DataError(
            f"{path} does not say what its columns are; give it the header "
            "image,x0,y0,x1,y1... for points, or image,left,top,right,bottom for boxes"
        )
    if not points or len(points) % 2:
        raise DataError(f"{path} has {len(points)} columns after the image's name, and each point needs x and y")
    return _Layout(points, [])


def _counts(cells: list[str]) -> bool:
    """Tell a header that only numbers its columns, as pandas and R write, from a row whose image's name is wrong."""
    if cells[1:] == ["x", "y"] * (len(cells) // 2):
        return True
    numbers = [re.sub(r"^[A-Za-z_ ]+", "", cell) for cell in cells[1:]]
    return any(numbers == [str(start + step) for step in range(len(numbers))] for start in (0, 1, 2))


def _face(sheet: Sheet, row: Row, image: int, layout: _Layout, reading: Reading) -> Face:
    name, place = re.sub(r"^'(?=[=+@-])", "", row.cells[image]), f"{sheet.path}, line {row.line}"
    if not name:
        raise DataError(f"{place}: the image's name is missing")
    shape = np.array([sheet.number(row, column) for column in layout.points]).reshape(-1, 2)
    box = [sheet.number(row, column) for column in layout.box]
    if box and not (box[0] < box[2] and box[1] < box[3]):
        sides = ", ".join(f"{side:g}" for side in box)
        raise DataError(f"{place}: the box {sides} is empty or has a gap; it should be left, top, right, bottom")
    photo = reading.photo_named(sheet.path, name, f"line {row.line}")
    if not layout.points:
        return Face(photo, "box CSV", sheet.path, box=box)
    return Face(photo, "keypoint CSV", sheet.path, shape, box or None, layout.names)


def csv_text(
    names: Sequence[str],
    shapes: ArrayLike,
    point_names: Sequence[str] | None = None,
    extra: Mapping[str, ArrayLike] | None = None,
) -> str:
    """Return a header and a row for each face: its image, its points to three decimals, and the `extra` columns."""
    points, extra = np.asarray(shapes, np.float64), extra or {}
    labels = [str(label) for label in (range(points.shape[1]) if point_names is None else point_names)]
    columns = [f"{axis}{label}" if label.isdecimal() else f"{label}_{axis}" for label in labels for axis in "xy"]
    more = [np.asarray(values).tolist() for values in extra.values()]
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(map(safe_cell, ["image", *columns, *extra]))
    for name, shape, *rest in zip(names, points.round(3), *more, strict=True):
        writer.writerow(map(_cell, [str(name), *shape.ravel().tolist(), *rest]))
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.8g}"
    return safe_cell(value)
