"""What a column of text holds: categories, dates, or numbers. Files and frames are judged by the same rules."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdm_data.dataset import FEW_CLASSES, Column, DataError, some
from hdm_data.names import words_of
from hdm_data.tables.cells import ISO_DATE, TEXT_GAPS, folded, seconds_of
from hdm_data.text import cell_value, is_infinite, why_not_a_number

# What is known of a column before it is read. A model's columns have their kinds; "categories" is a frame's own word
# for a column that is yet to be learned.
Expected = Literal["number", "text", "date", "unused", "categories"] | None

CODE = re.compile(r"0\d+|\d{16,}")  # digits that a number would not keep as they are
_FEW = 10
_TRUTHS = {"False": 0.0, "True": 1.0}
_OTHER_DATE = re.compile(r"\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ](\d\d|\d{4})( \d.*)?")
_DRESSED_NUMBER = re.compile(
    r"\(?[-+]?[$€£¥]? ?-?(\d{1,3}([., ']\d{3})+|\d+)([.,]\d+)?(?P<unit> ?[^\d\s()+-]{1,5})?[)-]?"
)
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


class Origin(NamedTuple):
    """Where cells come from: text, whose lines count from 1, or a frame, whose rows count from 0."""

    path: Path | None = None
    decimal_comma: bool = False
    date_format: str | None = None
    unit: str = "row"

    def place(self, line: int) -> str:
        return f"{self.unit} {line}"

    def error(self, line: int, name: str, cause: str) -> DataError:
        file = f"{self.path}, " if self.path else ""
        return DataError(f"{file}{self.place(line)}, column {name!r}: {cause}")


@dataclass
class Texts:
    """The distinct texts of a column. A text's code is its position among them."""

    codes: dict[str, int] = field(default_factory=dict)
    counts: list[int] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)  # where each is first seen

    def add(self, cells: list[str], positions: NDArray[Any], lines: NDArray[Any]) -> NDArray[np.float64]:
        """Count some rows, given as positions in `cells` or -1, and return their codes, with NaN for a gap."""
        present = positions >= 0
        _, firsts, counts = np.unique(positions[present], return_index=True, return_counts=True)
        codes = map(self._code, cells, counts.tolist(), lines[present][firsts].tolist())
        return np.array([*codes, np.nan])[positions]

    def _code(self, text: str, count: int, line: int) -> float:
        if text in TEXT_GAPS:
            return np.nan
        code = self.codes.setdefault(text, len(self.codes))
        if code == len(self.counts):
            self.counts.append(0)
            self.lines.append(line)
        self.counts[code] += count
        return code


def looked_up(lookup: NDArray[np.float64], codes: NDArray[Any]) -> NDArray[np.float64]:
    """Return the value that each code stands for. A gap stays NaN."""
    values = np.full(len(codes), np.nan)
    present = ~np.isnan(codes)
    values[present] = lookup[codes[present].astype(np.intp)]
    return values


def refuse_totals(origin: Origin, texts: Texts, last_line: int) -> None:
    if len(texts.lines) > 1 and texts.lines[-1] == last_line:
        word = next(reversed(texts.codes))
        if _TOTAL.fullmatch(word):
            raise DataError(
                f"{origin.path}, {origin.place(last_line)}: {word!r} seems to begin a row of totals; remove it"
            )


def settle_kind(
    origin: Origin, name: str, texts: Texts, expected: Expected, notes: list[str]
) -> tuple[Column, NDArray[np.float64]]:
    """Return the column, and the value that each code stands for."""
    cells = list(texts.codes)
    if expected == "text":
        return as_categories(name, texts)
    if expected == "date" or (expected is None and _are_dates(texts, origin.date_format)):
        seconds = seconds_of(cells, origin.date_format)
        if np.isnan(seconds).any():
            code = int(np.isnan(seconds).argmax())
            form = f"of the format {origin.date_format}" if origin.date_format else "such as 2024-01-31"
            raise origin.error(texts.lines[code], name, f"{cells[code][:40]!r} is not a date {form}")
        return Column(name, "date"), seconds
    truths = _TRUTHS if expected == "number" else {}
    values = [truths.get(cell, cell_value(cell, origin.decimal_comma)) for cell in cells]
    words = [code for code, value in enumerate(values) if value is None]
    numbers = [code for code, value in enumerate(values) if value is not None and not math.isnan(value)]
    if words and (expected == "number" or (expected is None and _are_mistakes(texts, words, numbers))):
        raise origin.error(texts.lines[words[0]], name, why_not_a_number(cells[words[0]], origin.decimal_comma))
    if not words and expected != "categories":
        if expected or not _same_number((cell for cell in cells if cell.isdecimal()), float):  # 01 and 001 are codes
            return Column(name, "number"), np.array(values, np.float64)
    elif words and numbers:
        word, place = cells[words[0]][:40], origin.place(texts.lines[words[0]])
        notes.append(f"column {name!r} has numbers and text, such as {word!r} in {place}; all are categories")
    notes += _notes_on_categories(name, texts)
    return as_categories(name, texts)


def as_categories(name: str, texts: Texts) -> tuple[Column, NDArray[np.float64]]:
    categories = sorted(texts.codes)
    ranks = {cell: rank for rank, cell in enumerate(categories)}
    return Column(name, "text", tuple(categories)), np.array([ranks[cell] for cell in texts.codes], np.float64)


def are_class_codes(origin: Origin, name: str, texts: Texts, notes: list[str]) -> bool:
    """Say whether a target's numbers name classes, and would change if they were read as numbers: 007, 1.1 and 1.10."""
    if any(map(CODE.fullmatch, texts.codes)) and all(cell.isdecimal() for cell in texts.codes):
        return True
    fractions = (cell for cell in texts.codes if (cell_value(cell, origin.decimal_comma) or 0) % 1)
    twins = _same_number(fractions, lambda cell: cell_value(cell, origin.decimal_comma))
    few = len(texts.codes) <= FEW_CLASSES
    if twins:
        notes.append(f"the target {name!r} has {twins}, which are read as {'two classes' if few else 'one number'}")
    return bool(twins) and few


def _same_number(cells: Iterable[str], value_of: Callable[[str], float | None]) -> str | None:
    """Name two cells that spell one number, if there are any."""
    spellings: dict[float | None, str] = {}
    for cell in cells:
        first = spellings.setdefault(value_of(cell), cell)
        if first != cell:
            return f"{first!r} and {cell!r}"
    return None


def _are_dates(texts: Texts, format: str | None) -> bool:
    """With a format, a column of other-looking dates counts even if few fit, so that a wrong format is an error."""
    cells = list(texts.codes)
    dated = np.array([bool(ISO_DATE.fullmatch(cell) or (format and _OTHER_DATE.fullmatch(cell))) for cell in cells])
    if format and cells:
        dated |= np.isfinite(seconds_of(cells, format))
    return bool(np.dot(dated, texts.counts) > 0.9 * sum(texts.counts))


def _are_mistakes(texts: Texts, words: list[int], numbers: list[int]) -> bool:
    """Tell a slip, a unit or a thousands separator from categories such as 1, 2, 3+ and from codes such as A/5."""
    cells = list(texts.codes)
    if numbers and all(is_infinite(cells[code]) for code in words):
        return True
    dressed = [match for match in (_DRESSED_NUMBER.fullmatch(cells[code]) for code in words) if match]
    alike = len(dressed) == len(words) and len({match["unit"] for match in dressed}) == 1
    if alike and (len(cells) > _FEW or any(re.search(r"\d[.,]\d|\d[ ']\d{3}", cell) for cell in cells)):
        return True
    rows_of_words = sum(texts.counts[code] for code in words)
    rows_of_numbers = sum(texts.counts[code] for code in numbers)
    if len(numbers) > _FEW:
        return len(words) <= 3 or rows_of_numbers >= 9 * rows_of_words
    return rows_of_words == 1 < rows_of_numbers


def _notes_on_categories(name: str, texts: Texts) -> list[str]:
    cells = list(texts.codes)
    if cells and all(map(_OTHER_DATE.fullmatch, cells)):
        advice = f"write {cells[0]!r} in the form 2024-01-31, or give their --date-format"
        return [f"column {name!r} is read as text; for dates, {advice}"]
    if len(cells) > _FEW and len(cells) > 0.9 * sum(texts.counts):
        return [f"column {name!r} has another text in nearly every row, like a name or an identifier"]
    spellings = defaultdict(list)
    for cell in cells:
        spellings[folded(cell, ignored=r"\.$")].append(repr(cell[:40]))
    twins = [" and ".join(alike) for alike in spellings.values() if len(alike) > 1 and len(alike[0]) > 3]
    if twins:
        return [f"column {name!r} has categories that are spelled almost alike, and kept apart: {some(twins)}"]
    return []


def named_like_an_identifier(name: str) -> bool:
    words = words_of(name)
    return words[-1:] in (["id"], ["uuid"]) or words == ["index"] or name == "Unnamed: 0"


def is_identifier(column: Column, read_values: Callable[[], NDArray[Any]], notes: list[str]) -> bool:
    """Say whether a column is named like an identifier and has another whole number or text in each row."""
    if not named_like_an_identifier(column.name):
        return False
    values = read_values()
    if not len(np.unique(values)) == len(values) > 1 or (values % 1).any():
        return False
    notes.append(f"column {column.name!r} is an identifier, and is left out")
    return True


def notes_on_first_feature(column: Column, values: NDArray[Any]) -> list[str]:
    if column.kind == "number" and len(values) >= _FEW and (np.diff(values) == 1).all():
        return [f"column {column.name!r} counts the rows, like an index; remove it unless it is a feature"]
    return []
