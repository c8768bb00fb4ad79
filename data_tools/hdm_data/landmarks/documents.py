"""Label files in XML and JSON: parsing them, and taking checked values out of them."""

import io
import json
import re
from pathlib import Path
from typing import Any, TypeVar
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from hdm_data import limits
from hdm_data.dataset import DataError
from hdm_data.text import parse_number, read_text

Value = TypeVar("Value")

_JSON_WORDS: dict[type, str] = {list: "a list", str: "a text", dict: "an object"}


def read_xml(path: Path) -> Element:
    """Return the root. The text is decoded by content, since imglab declares ISO-8859-1 whatever its bytes are."""
    text = read_text(path).lstrip()
    if "<!ENTITY" in text:
        raise DataError(f"{path} defines XML entities, which label files do not have")
    body = io.StringIO(re.sub(r"^<\?xml\s.*?\?>", "", text))
    depth = 0
    deepest = limits.NESTING.value
    try:
        for event, element in ElementTree.iterparse(body, ("start", "end")):
            element.tag = element.tag.rpartition("}")[2]
            depth += 1 if event == "start" else -1
            if depth > deepest:
                raise limits.NESTING.error(path)
    except ElementTree.ParseError as error:
        raise DataError(f"{path} is cut off or is not valid XML: {error}") from None
    return element  # the root ends last


def attribute(element: Element, name: str, place: str) -> str:
    if not (text := element.get(name, "").strip()):
        raise DataError(f"{place}: <{element.tag}> has no attribute '{name}'")
    return text


def number_attribute(element: Element, name: str, place: str) -> float:
    text = attribute(element, name, place)
    if (value := parse_number(text)) is None:
        raise DataError(f"{place}: {name}={text[:40]!r} is not a number")
    return value


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except RecursionError:
        raise limits.NESTING.error(path) from None
    except json.JSONDecodeError as error:
        raise DataError(f"{path} is cut off or is not valid JSON: {error}") from None


def field(record: object, key: str, kind: type[Value], place: str) -> Value:
    """Return a field of a JSON object, which must be a list, a text or an object."""
    value = record.get(key) if isinstance(record, dict) else None
    if not isinstance(value, kind):
        raise DataError(f"{place}: expected {_JSON_WORDS[kind]} under '{key}'")
    return value


def numbers_field(record: object, key: str, width: int, place: str) -> NDArray[np.float64]:
    """Return a list of numbers, flat or nested, as rows of `width`. A null becomes NaN."""
    values = field(record, key, list, place)
    try:
        rows = np.array(values, np.float64).reshape(-1, width)
    except (TypeError, ValueError, OverflowError):
        raise DataError(f"{place}: '{key}' should be numbers in groups of {width}") from None
    if np.isinf(rows).any():
        raise DataError(f"{place}: '{key}' holds infinity")
    return rows
