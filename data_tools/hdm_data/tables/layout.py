"""Where a table's header and data are, going by its first lines."""

import math
import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from hdm_data import limits
from hdm_data.dataset import DataError
from hdm_data.tables.cells import clean
from hdm_data.tables.lines import TextFile
from hdm_data.text import Row, Sheet, parse_sheet

_HEAD, _HEAD_LINES = 2**17, 8  # the characters, and the fewest lines, that the layout is found from
_TOP, _SAMPLE = 20, 100  # the rows that may hold the header, and those that show what the columns hold


class Layout(NamedTuple):
    sheet: Sheet  # the first rows
    file: TextFile
    header: list[str] | None  # a cell for each column
    width: int
    skipped: int  # the lines above the data
    notes: list[str]

    def first_cells(self, position: int) -> list[str]:
        """Return the first cells of a column, below its header."""
        rows = self.sheet.rows
        return [row.cells[position] for row in rows if row.line > self.skipped and position < len(row.cells)]


def find_layout(file: TextFile, known: Collection[str] = (), gap_words: Collection[str] = ()) -> Layout:
    """Find the header, which a row is if it has one of the `known` names, or if it is unlike the rows below it."""
    path = file.path
    sheet = parse_sheet(path, _head(file))
    rows = [Row(row.line, ["NA" if cell in gap_words else cell for cell in row.cells]) for row in sheet.rows[:_SAMPLE]]
    if not rows:
        raise DataError(f"{path} is empty")
    usual = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    limits.COLUMNS.check(usual, path)
    numeric = _numeric_columns(sheet, rows, usual)
    top = _top(sheet, rows, usual, numeric)
    notes = []
    if file.encoding == "cp1252":
        notes.append("the text is not UTF-8, and is read as Windows-1252; if letters look wrong, save it as UTF-8")
    if top:
        notes.append(f"lines above the table, left out ({top}): {' '.join(rows[0].cells).strip()[:40]!r}")
    first, below = rows[top], rows[top + 1 :]
    if not (set(first.cells) & set(known) or _is_header(sheet, first, below, numeric)):
        notes.append(
            f"line {first.line} is read as data: there is no header, and columns are named by position, from 0"
        )
        return Layout(sheet, file, None, usual, rows[top - 1].line if top else 0, notes)
    header = _header(sheet, sheet.rows[top], below, usual)
    limits.COLUMNS.check(len(header), path)
    beyond_doubt = _counts(sheet, first, below) and (len(header) > 4 or not header[0])
    if any(_is_number(sheet, cell) for cell in header) and not beyond_doubt:
        notes.append(f"line {first.line} is taken as the header, though it has numbers")
    return Layout(sheet, file, header, len(header), first.line, notes)


def _head(file: TextFile) -> str:
    lines = []
    size = 0
    for number, line in file:
        lines.append(line)
        size += len(line)
        if size > _HEAD and (number >= _HEAD_LINES or size > limits.LINE.value):
            break
    return "".join(lines).rstrip("\x1a")


def _is_number(sheet: Sheet, cell: str) -> bool:
    value = sheet.value(cell)
    return value is not None and not math.isnan(value)


def _numeric_columns(sheet: Sheet, rows: list[Row], width: int) -> list[int]:
    """Return the columns in whose last rows most values are numbers."""
    lower = [row.cells for row in rows[len(rows) // 2 :] if len(row.cells) == width][-_TOP:]
    numeric = []
    for position, cells in enumerate(zip(*lower, strict=True)):
        values = [sheet.value(cell) for cell in cells]
        numbers = sum(value is not None and not math.isnan(value) for value in values)
        if numbers > 2 * values.count(None):
            numeric.append(position)
    return numeric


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
