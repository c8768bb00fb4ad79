"""Text files as people save them, and text that is safe to show in a terminal or a spreadsheet."""

import codecs
import csv
import io
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hdm_data.dataset import DataError

_DELIMITERS = "\t;|, "  # the rarest in ordinary text comes first
_GAPS = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "none", "null"})
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_WITH_COMMA = re.compile(r"[+-]?\d*,\d+(e[+-]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    """The rows of a delimited file that are not blank, with their cells stripped."""

    path: Path
    rows: list[Row]
    decimal_comma: bool

    def number(self, row: Row, column: int) -> float:
        """Return a cell's value, or NaN for a gap."""
        cell = row.cells[column]
        if cell.lower() in _GAPS:
            return math.nan
        place = f"{self.path}, line {row.line}, column {column + 1}"
        if self.decimal_comma and "." in cell and parse_number(cell) is not None:
            raise DataError(f"{place}: {cell!r} has a point, and other numbers have a decimal comma; use one of them")
        value = parse_number(cell.replace(",", ".") if self.decimal_comma else cell)
        if value is None:
            hint = "; write it with a decimal point and no thousands separator" if "," in cell else ""
            raise DataError(f"{place}: {cell[:40]!r} is not a number{hint}")
        return value

    def header(self, first: int) -> Row | None:
        """Return the header of the data that start at `rows[first]`: the nearest row above that is no title."""
        return next((row for row in reversed(self.rows[:first]) if any(row.cells[1:])), None)


def parse_number(text: str) -> float | None:
    """Return the finite number that the text spells, if any."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    return value if _NUMBER.fullmatch(text) and math.isfinite(value := float(text)) else None


def read_bytes(path: Path, limit: int = -1) -> bytes:
    try:
        with path.open("rb") as stream:
            return stream.read(limit)
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}") from None


def decode(data: bytes) -> str:
    """Decode UTF-8, UTF-16 with a byte-order mark, or Windows-1252, and end every line with a line feed."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", "replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.removeprefix(codecs.BOM_UTF8).decode("cp1252", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    text = decode(read_bytes(path)).rstrip("\x1a")
    if "\0" in text:
        raise DataError(f"{path} is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark")
    if not text.strip():
        raise DataError(f"{path} is empty")
    return text


def read_sheet(path: Path) -> Sheet:
    """Read a file whose cells are separated by commas, semicolons, tabs, bars or spaces."""
    text = read_text(path)
    try:
        delimiter = _delimiter(text)
        rows = _rows(text, delimiter)
        if all(len(row.cells) == 1 for row in rows):  # a spreadsheet has put each whole row in one quoted cell
            delimiter = _delimiter("\n".join(row.cells[0] for row in rows))
            rows = [Row(row.line, inner.cells) for row in rows for inner in _rows(row.cells[0], delimiter)]
    except csv.Error as error:
        raise DataError(f"{path} is not a readable table: {error}; is a quotation mark left open?") from None
    commas = [cell for row in rows for cell in row.cells if "," in cell and _WITH_COMMA.fullmatch(cell)]
    certain = delimiter == ";" or not all(map(_THOUSANDS.fullmatch, commas))
    return Sheet(path, rows, bool(commas) and certain)


def _rows(text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [row for row in rows if any(row.cells)]


def _delimiter(text: str) -> str:
    """Return the first delimiter that splits the last line or most of those before it; titles are at the top."""
    sample = "\n".join(line.strip(" ") for line in text.rstrip().rsplit("\n", 30)[-30:])
    for delimiter in _DELIMITERS:
        split = [len(row.cells) > 1 for row in _rows(sample, delimiter)]
        if split and (split[-1] or 2 * sum(split) > len(split)):
            return delimiter
    return ","


def printable(text: str) -> str:
    """Escape what a terminal would act on or could not show."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def safe_cell(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula; a signed number is not one."""
    if not isinstance(value, str):
        return value
    formula = value.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[+-][\d.]*", value)
    return "'" * formula + printable(value)
