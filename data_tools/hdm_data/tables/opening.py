"""A table's file, opened: the names of its columns, and a way to read some of them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from hdm_data.dataset import DataError, some
from hdm_data.tables import kinds, roles
from hdm_data.tables.binary import is_parquet, is_workbook, read_parquet, read_workbook
from hdm_data.tables.cells import clean, seconds_of
from hdm_data.tables.frames import holds_codes
from hdm_data.tables.layout import find_layout
from hdm_data.tables.lines import TextFile
from hdm_data.tables.options import TableOptions
from hdm_data.tables.records import Records
from hdm_data.tables.roles import Features, Target
from hdm_data.tables.scan import Scan, cells_as_typed, scan_frame, scan_text

_MANY_VALUES = 200  # a column that begins with more distinct numbers holds a quantity, not classes


class Wanted(NamedTuple):
    """The columns to read, by their position in the file."""

    names: dict[int, str]
    expected: dict[int, kinds.Expected]
    targets: list[int]  # those that may hold the labels
    keep_empty: bool  # whether a row of nothing but gaps is a row
    alone: bool = False  # whether the other columns have no say in how numbers are written


class Scanned(NamedTuple):
    scan: Scan
    origin: kinds.Origin
    expected: dict[int, kinds.Expected]  # as it was wanted, and what the file itself declares


class TableFile(Protocol):
    path: Path
    names: dict[int, str]  # by position; an index without a name is left out

    def scan(self, wanted: Wanted, notes: list[str]) -> Scanned: ...

    def cells(self, position: int, keep_empty: bool) -> NDArray[Any]:
        """Return one column as texts, in which nothing is a number or a gap."""


def open_table(
    path: Path, target: Target, features: Features, options: TableOptions, lazy: bool, notes: list[str]
) -> TableFile:
    if is_workbook(path):
        return _Delimited(read_workbook(path, options.sheet, notes), target, features, options, lazy, notes)
    if options.sheet is not None:
        raise DataError(f"{path} is not an Excel workbook, so it has no sheet {options.sheet!r}")
    if is_parquet(path):
        return _Parquet(path, options)
    return _Delimited(TextFile(path), target, features, options, lazy, notes)


class _Delimited:
    def __init__(
        self, file: TextFile, target: Target, features: Features, options: TableOptions, lazy: bool, notes: list[str]
    ) -> None:
        taken = [column.name for column in features] if isinstance(features, Sequence) else []
        known = [name for name in (target, *taken, *options.drop, *options.categorical) if isinstance(name, str)]
        self._layout = find_layout(file, [name for name in known if name.lstrip("-0123456789")], options.gap_words)
        notes += self._layout.notes
        self.path = file.path
        self.names = roles.column_names(self._layout, target, features, notes)
        self._options = options
        self._lazy = lazy

    def scan(self, wanted: Wanted, notes: list[str]) -> Scanned:
        sheet = self._layout.sheet
        as_text = {position for position, kind in wanted.expected.items() if kind != "number"}
        if wanted.alone:
            sheet = sheet.with_columns(wanted.names.keys() - as_text)
        as_text |= self._spelling_may_matter(wanted.names.keys() - wanted.expected.keys(), wanted.targets)
        records = Records(self._layout._replace(sheet=sheet), wanted.keep_empty)
        scan = scan_text(records, wanted.names, as_text, self._options.gap_words, self._lazy)
        notes += sheet.doubts() + records.notes
        origin = kinds.Origin(self.path, sheet.decimal_comma, self._options.date_format, "line")
        return Scanned(scan, origin, wanted.expected)

    def _spelling_may_matter(self, positions: set[int], targets: list[int]) -> set[int]:
        """Return the columns to read as text even if they have only numbers: codes such as 007, classes and dates."""
        layout, format = self._layout, self._options.date_format
        rows = [row.cells for row in layout.sheet.rows if row.line > layout.skipped]
        coded = {k for cells in rows for k, cell in enumerate(cells) if len(cell) > 1 and kinds.CODE.fullmatch(cell)}
        classes = {position for position in targets if len(set(layout.first_cells(position))) <= _MANY_VALUES}
        dates = {k for k in positions if format and np.isfinite(seconds_of(layout.first_cells(k), format)).any()}
        return (coded | classes | dates) & positions

    def cells(self, position: int, keep_empty: bool) -> NDArray[Any]:
        return cells_as_typed(Records(self._layout, keep_empty), position)


class _Parquet:
    def __init__(self, path: Path, options: TableOptions) -> None:
        self.path = path
        self._frame = read_parquet(path).reset_index(drop=True)
        self.names = {position: clean(name) for position, name in enumerate(self._frame.columns)}
        self._options = options
        if not self._frame.size:
            raise DataError(f"{path} has no rows, or no columns")

    def scan(self, wanted: Wanted, notes: list[str]) -> Scanned:
        origin = kinds.Origin(self.path, date_format=self._options.date_format)
        coded = [k for k in wanted.names if holds_codes(self._frame.iloc[:, k], origin.date_format)]
        expected = dict.fromkeys(coded, cast(kinds.Expected, "categories")) | wanted.expected
        as_text = {position for position, kind in expected.items() if kind != "number"}
        frame = self._rows(wanted.keep_empty)
        if len(left_out := self._frame.index.difference(frame.index)):
            notes.append(f"rows without any value, left out ({len(left_out):,}): row {some(left_out)}")
        return Scanned(scan_frame(origin, frame, wanted.names, as_text, self._options.gap_words), origin, expected)

    def _rows(self, keep_empty: bool) -> Any:
        frame = self._frame if keep_empty else self._frame.dropna(how="all")
        if frame.empty:
            raise DataError(f"{self.path} has no row with a value")
        return frame

    def cells(self, position: int, keep_empty: bool) -> NDArray[Any]:
        return np.asarray(self._rows(keep_empty).iloc[:, position].astype("string").fillna(""), object)
