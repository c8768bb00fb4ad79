"""Text files as people save them."""

import codecs
import csv
import io
import math
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple, TextIO

from hdm_data.dataset import DataError
from hdm_data.files import read_bytes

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
    delimiter: str
    wrapper: str | None  # the outer delimiter, if a spreadsheet has put each whole row in one quoted cell

    def number(self, row: Row, column: int) -> float:
        """Return a cell's value, or NaN for a gap."""
        if (value := self.value(row.cells[column])) is None:
            raise DataError(f"{self.path}, line {row.line}, column {column + 1}: {self.complaint(row.cells[column])}")
        return value

    def value(self, cell: str) -> float | None:
        """Return a cell's value, NaN for a gap, or None for other text."""
        if not self.decimal_comma:
            return cell_value(cell)
        return None if "." in cell else cell_value(cell.replace(",", "."))

    def complaint(self, cell: str) -> str:
        """Say why a cell is not a number."""
        if self.decimal_comma and "." in cell and parse_number(cell) is not None:
            return f"{cell!r} has a point, and other numbers have a decimal comma; use one of them"
        hint = "; write it with a decimal point and no thousands separator" if "," in cell else ""
        return f"{cell[:40]!r} is not a number{hint}"

    def doubts(self) -> list[str]:
        """Return a note for each way of writing numbers that could mean something else."""
        cells = [cell for row in self.rows for cell in row.cells]
        if self.decimal_comma and self.delimiter == ",":
            return [f"{next(filter(_WITH_COMMA.fullmatch, cells))!r} is read as a number with a decimal comma"]
        dotted = [cell for cell in cells if "." in cell and parse_number(cell) is not None]
        if self.delimiter == ";" and dotted and all(_THOUSANDS.fullmatch(cell.replace(".", ",")) for cell in dotted):
            return [f"the point in {dotted[0]!r} is read as a decimal point, and not as a thousands separator"]
        return []

    def header(self, first: int) -> Row | None:
        """Return the header of the data that start at `rows[first]`: the nearest row above that is no title."""
        return next((row for row in reversed(self.rows[:first]) if any(row.cells[1:])), None)


def parse_number(text: str) -> float | None:
    """Return the finite number that the text spells, if any."""
    text = text.strip().replace("\N{MINUS SIGN}", "-").replace("\N{FULLWIDTH FULL STOP}", ".")
    return value if _NUMBER.fullmatch(text) and math.isfinite(value := float(text)) else None


def cell_value(cell: str) -> float | None:
    """Return the number in a cell, NaN for a gap, or None for other text."""
    return math.nan if cell.lower() in _GAPS else parse_number(cell)


def encoding_of(stream: BinaryIO) -> str:
    """Tell UTF-8, UTF-16 with a byte-order mark, and Windows-1252 apart, and go to the start of the text."""
    start = stream.read(3)
    stream.seek(0)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    decoder, encoding = codecs.getincrementaldecoder("utf-8")(), "utf-8"
    try:
        while chunk := stream.read(2**20):
            decoder.decode(chunk)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        encoding = "cp1252"
    stream.seek(len(start) if start == codecs.BOM_UTF8 else 0)
    return encoding


def as_text(stream: BinaryIO) -> TextIO:
    """Decode a stream by its content, and end every line with a line feed."""
    return io.TextIOWrapper(stream, encoding_of(stream), "replace")


def decode(data: bytes) -> str:
    return as_text(io.BytesIO(data)).read()


def read_text(path: Path) -> str:
    text = decode(read_bytes(path)).rstrip("\x1a")
    if "\0" in text:
        raise DataError(f"{path} is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark")
    if not text.strip():
        raise DataError(f"{path} is empty")
    return text


def read_sheet(path: Path) -> Sheet:
    return parse_sheet(path, read_text(path))


def parse_sheet(path: Path, text: str) -> Sheet:
    """Parse text whose cells are separated by commas, semicolons, tabs, bars or spaces."""
    try:
        delimiter, wrapper = _delimiter(text), None
        rows = _rows(text, delimiter)
        if all(len(row.cells) == 1 for row in rows):
            delimiter, wrapper = _delimiter("\n".join(row.cells[0] for row in rows)), delimiter
            rows = [Row(row.line, inner.cells) for row in rows for inner in _rows(row.cells[0], delimiter)]
    except csv.Error as error:
        raise DataError(f"{path} is not a readable table: {error}; is a quotation mark left open?") from None
    commas = [cell for row in rows for cell in row.cells if "," in cell and _WITH_COMMA.fullmatch(cell)]
    certain = delimiter == ";" or not all(map(_THOUSANDS.fullmatch, commas))
    return Sheet(path, rows, bool(commas) and certain, delimiter, wrapper)


def _rows(text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [row for row in rows if any(row.cells)]


def _delimiter(text: str) -> str:
    """Return the delimiter that splits the last lines most evenly. The first may be titles, and only break a tie."""
    ends = text.rstrip().rsplit("\n", 30)[-30:], text.split("\n", 30)[:30]
    sample, head = ("\n".join(line.strip(" ") for line in lines) for lines in ends)
    evenness = {delimiter: _evenness(sample, delimiter) for delimiter in _DELIMITERS}
    if evenness[" "] < 1:  # spaces are in any text, so they must be the last hope or a perfect fit
        evenness[" "] /= 1000
    best = [delimiter for delimiter, own in evenness.items() if own == max(evenness.values()) > 0]
    return max(best, key=lambda delimiter: _evenness(head, delimiter) == 1, default=",")


def _evenness(sample: str, delimiter: str) -> float:
    """Return the share of rows with the usual number of cells, or 0 if neither most rows nor the last are split."""
    try:
        widths = [len(row.cells) for row in _rows(sample, delimiter)]
    except csv.Error:
        return 0
    split = [width for width in widths if width > 1]
    if not split or (widths[-1] == 1 and 2 * len(split) <= len(widths)):
        return 0
    return max(Counter(split).values()) / len(widths)
