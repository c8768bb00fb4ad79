"""dlib's imglab XML: `dataset > images > image[file] > box[top, left, width, height] > part[name, x, y]`. 0-based."""

import io
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from hdm_data import limits
from hdm_data.dataset import DataError
from hdm_data.landmarks.faces import Face, Reading, natural_order, point_name
from hdm_data.photos import photo_size
from hdm_data.text import parse_number, read_text

Parts = dict[str, tuple[float, float]]


def read_faces(path: Path, reading: Reading) -> list[Face]:
    found: list[tuple[Face, Parts]] = []
    for number, image in enumerate(_parse(path).iterfind("images/image"), 1):
        if not (name := image.get("file", "").strip()):
            raise DataError(f"{path}, image {number}: it has no attribute 'file'")
        photo = reading.photo_named(path, name, f"image {number}")
        stated = tuple(parse_number(image.get(side, "")) for side in ("width", "height"))
        if None not in stated and stated != photo_size(photo):
            reading.note("photos whose size is not the one in the XML file, as if resized or turned since", photo)
        if image.find("box") is None:
            reading.note("photos without a box, left out", photo)
        for position, box in enumerate(image.iterfind("box"), 1):
            if box.get("ignore", "").strip().lower() in ("1", "true"):
                reading.note("boxes marked 'ignore', left out", photo)
                continue
            place = f"{path}, {name}, box {position}"
            found.append((Face(photo, "imglab", path, box=_box(box, place)), _parts(box, place)))
    if not found:
        raise DataError(f"{path} has no boxes that are in use")
    names = tuple(sorted({name for _, parts in found for name in parts}, key=lambda name: (natural_order(name), name)))
    if not names:
        return [face for face, _ in found]
    return [
        replace(face, shape=np.array([parts.get(name, (np.nan, np.nan)) for name in names]), point_names=names)
        for face, parts in found
    ]


def _parse(path: Path) -> Element:
    """Decode by content: imglab declares ISO-8859-1 whatever the bytes of the file names are."""
    text = read_text(path).lstrip()
    if "<!ENTITY" in text:
        raise DataError(f"{path} defines XML entities, which imglab files do not have")
    depth, deepest = 0, limits.NESTING.value
    try:
        for event, root in ElementTree.iterparse(io.StringIO(re.sub(r"^<\?xml\s.*?\?>", "", text)), ("start", "end")):
            root.tag = root.tag.rpartition("}")[2]
            if (depth := depth + (1 if event == "start" else -1)) > deepest:
                raise limits.NESTING.error(path)
    except ElementTree.ParseError as error:
        raise DataError(f"{path} is cut off or is not valid XML: {error}") from None
    if root.tag != "dataset":
        raise DataError(f"{path} is not an imglab file: its root is <{root.tag}>, not <dataset>")
    return root


def _number(element: Element, attribute: str, place: str) -> float:
    if (text := element.get(attribute)) is None:
        raise DataError(f"{place}: <{element.tag}> has no attribute '{attribute}'")
    if (value := parse_number(text)) is None:
        raise DataError(f"{place}: {attribute}={text[:40]!r} is not a number")
    return value


def _box(box: Element, place: str) -> tuple[float, ...]:
    """As in dlib, right and bottom are the last pixels inside."""
    left, top, width, height = (_number(box, name, place) for name in ("left", "top", "width", "height"))
    if min(width, height) <= 1:
        raise DataError(f"{place}: the box is empty, with width {width:g} and height {height:g}")
    return left, top, left + width - 1, top + height - 1


def _parts(box: Element, place: str) -> Parts:
    parts: Parts = {}
    for part in box.iterfind("part"):
        if not (name := point_name(part.get("name", ""))):
            raise DataError(f"{place}: a part has no name")
        if name in parts:
            raise DataError(f"{place}: there are two parts named {name}")
        parts[name] = _number(part, "x", f"{place}, part {name}"), _number(part, "y", f"{place}, part {name}")
    return parts
