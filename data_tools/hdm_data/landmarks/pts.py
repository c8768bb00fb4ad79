"""iBUG's .pts: `version: 1`, `n_points: N`, and N lines of `x y` in braces. 1-based. The header is often left off."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hdm_data.dataset import DataError
from hdm_data.landmarks.annotations import Annotation, Reading
from hdm_data.text import parse_number, read_text


def read(path: Path, reading: Reading) -> list[Annotation]:
    shape = read_pts(path)
    return [Annotation(reading.photo_for(path), "pts", path, shape)]


def read_pts(path: Path) -> NDArray[np.float64]:
    text = read_text(path)
    declared = None
    points = []
    for number, raw in enumerate(text.split("\n"), 1):
        line = raw.partition("#")[0].strip().strip("{}").strip()
        if count := re.fullmatch(r"n_points\s*:?\s*(\d{1,9})", line, re.IGNORECASE):
            declared = int(count[1])
        elif line and not line.lower().startswith(("version", "image_size")):
            points.append(parse_point(line, f"{path}, line {number}"))
    if declared is not None and declared != len(points):
        raise DataError(f"{path} declares {declared} points and holds {len(points)}")
    if text.count("{") > text.count("}"):
        raise DataError(f"{path} is cut off: it has no closing brace")
    if not points:
        raise DataError(f"{path} holds no points")
    return np.array(points) - 1


def parse_point(line: str, place: str) -> list[float]:
    """Return the x and y on a line, with any separator and either decimal mark."""
    cells = re.split(r"\s*;\s*|,?\s+", line)
    cells = line.split(",") if len(cells) == 1 else [cell.replace(",", ".") for cell in cells]
    values = [np.nan if cell.lower() in ("nan", "na") else parse_number(cell) for cell in cells]
    if len(values) != 2 or values[0] is None or values[1] is None:
        raise DataError(f"{place}: expected x and y, and found {line[:40]!r}")
    return [values[0], values[1]]


def pts_text(shape: ArrayLike) -> str:
    """Return a 0-based `(points, 2)` shape as a .pts file, to six decimals. A missing point is `nan nan`."""
    points = np.asarray(shape, np.float64) + 1
    lines = [" ".join(np.format_float_positional(value, 6, trim="-") for value in point) for point in points]
    return "\n".join(["version: 1", f"n_points: {len(points)}", "{", *lines, "}", ""])
