"""Where a table's header and data are, going by its first lines, and its rows in one plain form."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from hdm_data import limits
from hdm_data.dataset import DataError
from hdm_data.tables.frames import clean
from hdm_data.text import Row, Sheet, as_text, parse_sheet

SEPARATOR = "\x1f"
_REMARK = re.compile(r"#\s|```")
_HEAD, _HEAD_LINES = 2**17, 8  # the characters, and the fewest lines, that the layout is found from
_TOP, _SAMPLE = 20, 100  # the rows that may hold the header, and those that show what the columns hold


class Layout(NamedTuple):
    sheet: Sheet  # the first rows
    header: list[str] | None  # a cell for each column
    width: int
    skipped: int  # the lines above the data
    notes: list[str]


def find_layout(path: Path, known: Collection[str] = ()) -> Layout:
    """Find the header, which a row is if it has one of the `known` names, or if it is unlike the rows below it."""
    sheet = parse_sheet(path, _head(path))
    if not (rows := sheet.rows[:_SAMPLE]):
        raise DataError(f"{path} is empty")
    usual = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    limits.COLUMNS.check(usual, path)
    numeric = _numeric_columns(sheet, rows, usual)
    top = _top(sheet, rows, usual, numeric)
    notes = [f"lines above the table, left out ({top}): {' '.join(rows[0].cells).strip()[:40]!r}"] if top else []
    notes += sheet.doubts()
    first, below = rows[top], rows[top + 1 :]
    if not (set(first.cells) & set(known) or _is_header(sheet, first, below, numeric)):
        note = f"line {first.line} is read as data: there is no header, and columns are named by position, from 0"
        return Layout(sheet, None, usual, rows[top - 1].line if top else 0, [*notes, note])
    if not below:
        raise DataError(f"{path} has a header and no rows")
    header = _header(sheet, first, below, usual)
    limits.COLUMNS.check(len(header), path)
    beyond_doubt = _counts(sheet, first, below) and (len(header) > 4 or not header[0])
    if any(_is_number(sheet, cell) for cell in header) and not beyond_doubt:
        notes.append(f"line {first.line} is taken as the header, though it has numbers")
    return Layout(sheet, header, len(header), first.line, notes)


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    number, longest = 0, limits.LINE.value
    with path.open("rb") as stream, as_text(stream) as text:
        while line := text.readline(longest + 1):
            number += 1
            if len(line) > longest:
                raise limits.LINE.error(f"{path}, line {number},")
            if "\0" in line or SEPARATOR in line:
                raise DataError(f"{path}, line {number}: it has a NUL or another control character, so it is not text")
            yield number, line


def _head(path: Path) -> str:
    lines, size = [], 0
    for number, line in _lines(path):
        lines.append(line)
        if (size := size + len(line)) > _HEAD and (number >= _HEAD_LINES or size > limits.LINE.value):
            break
    return "".join(lines).rstrip("\x1a")


def _is_number(sheet: Sheet, cell: str) -> bool:
    return (value := sheet.value(cell)) is not None and value == value


def _numeric_columns(sheet: Sheet, rows: list[Row], width: int) -> list[int]:
    """Return the columns in whose last rows most values are numbers."""
    lower = [row.cells for row in rows[len(rows) // 2 :] if len(row.cells) == width][-_TOP:]
    values = ([sheet.value(cell) for cell in column] for column in zip(*lower, strict=True))
    return [k for k, own in enumerate(values) if sum(value == value for value in own) > 2 * own.count(None)]


def _words_over_numbers(sheet: Sheet, row: Row, numeric: list[int]) -> list[int]:
    return [column for column in numeric if column < len(row.cells) and sheet.value(row.cells[column]) is None]


def _top(sheet: Sheet, rows: list[Row], width: int, numeric: list[int]) -> int:
    """Return the position of the first row below any titles."""
    used = max(len(_trimmed(row.cells)) for row in rows if len(row.cells) == width)
    for position, row in enumerate(rows[:_TOP]):
        if len(row.cells) >= used and all(row.cells[1:used]):
            if 2 * len(_words_over_numbers(sheet, row, numeric)) > len(numeric) and used > 1:
                above = rows[position - 1].cells if position else []
                return position - 1 if len(above) == used - 1 > 2 and all(above) else position  # a row of units
            break
    for position, row in enumerate(rows[:_TOP]):
        short = len(row.cells) < used - 1 and not any(_is_number(sheet, cell) for cell in row.cells[:1])
        lone = used > 1 and not any(row.cells[1:]) and sheet.value(row.cells[0]) is None
        sparse = not numeric and 2 * sum(map(bool, row.cells)) <= used
        if not (short or lone or sparse):
            return position
    return 0


def _is_header(sheet: Sheet, row: Row, below: list[Row], numeric: list[int]) -> bool:
    def recurs(column: int) -> bool:
        return any(
            other.cells[column : column + 1] == [row.cells[column]] for other in below if other.cells != row.cells
        )

    if not all(map(recurs, _words_over_numbers(sheet, row, numeric))) or _counts(sheet, row, below):
        return True
    words = [column for column, cell in enumerate(row.cells) if sheet.value(cell) is None]
    return bool(words) and not any(_is_number(sheet, cell) for cell in row.cells) and not any(map(recurs, words))


def _counts(sheet: Sheet, row: Row, below: list[Row]) -> bool:
    """Tell a header of years, or the 0, 1, 2... that pandas writes, from a row that happens to count."""
    cells = [cell for cell in row.cells if _is_number(sheet, cell)]
    first = int(cells[0]) if len(cells) > 1 and re.fullmatch(r"0|(19|20)\d\d", cells[0]) else -1
    if first < 0 or cells != [str(first + step) for step in range(len(cells))]:
        return False
    column = row.cells.index(cells[0])
    alike = (cell for other in below for cell in other.cells[column : column + 1] if len(cell) == len(cells[0]))
    return len(cells) > 4 or not row.cells[0] or not any(map(str.isdecimal, alike))


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: next(count for count in range(len(cells), 0, -1) if cells[count - 1])]


def _header(sheet: Sheet, row: Row, below: list[Row], usual: int) -> list[str]:
    cells = [clean(cell) for cell in row.cells]
    if cells[0] == "#" and len(cells) > usual:  # NumPy writes the header as a comment
        del cells[0]
    cells[0] = re.sub(r"^# |^Unnamed: 0$", "", cells[0])
    used = max((len(_trimmed(other.cells)) for other in below if len(other.cells) == usual), default=0)
    firsts = [other.cells[0] for other in below]
    counted = firsts == [str(number + 1) for number in range(len(firsts))]
    if len(cells) == used - 1 and (counted or (sheet.delimiter in " \t" and len({*firsts}) == len(firsts))):
        return ["", *cells]  # R gives its row names no header
    return cells[: max(used, len(_trimmed(row.cells)))]


def records(layout: Layout) -> Iterator[tuple[int, str]]:
    """Yield each row of data with its line, as unquoted cells between separators."""
    sheet, width, lines = layout.sheet, layout.width, _lines(layout.sheet.path)
    delimiter, blank = sheet.delimiter, f"{sheet.delimiter}{SEPARATOR} \t\n\x1a"
    plain, header = delimiter != " " and not sheet.wrapper, SEPARATOR.join(layout.header or ())
    for number, line in lines:
        if number <= layout.skipped or not line.strip(blank):
            continue
        if plain and '"' not in line and line.count(delimiter) == width - 1:
            record = line.rstrip("\n").replace(delimiter, SEPARATOR)
        else:
            cells = _cells(sheet, number, line, lines)
            if not any(cells) or (_REMARK.match(line) and len(cells) != width):
                continue
            if len(cells) < width or any(cells[width:]):
                raise DataError(f"{sheet.path}, line {number}: it has {len(cells)} cells, and the table has {width}")
            record = SEPARATOR.join(cells[:width]).replace("\n", " ")
        if record != header or width == 1 or record[0].isdecimal():  # files that were joined repeat their header
            yield number, record


def _cells(sheet: Sheet, number: int, line: str, lines: Iterator[tuple[int, str]]) -> list[str]:
    """Split the row that starts with this line, taking further lines while a quotation is open."""

    def further() -> Iterator[str]:
        for _, text in lines:
            yield text
        raise csv.Error

    try:
        row = chain([line.strip(" \n") + "\n"], further())
        if sheet.wrapper:
            whole, *others = next(csv.reader(row, delimiter=sheet.wrapper, skipinitialspace=True))
            row = chain([sheet.delimiter.join([whole.strip(), *others])])
        return next(csv.reader(row, delimiter=sheet.delimiter, skipinitialspace=True))
    except csv.Error:
        raise DataError(f"{sheet.path}, line {number}: a quotation mark is left open, or a cell is too long") from None
