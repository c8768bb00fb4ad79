"""The one form of a table, and how a pandas, polars or Arrow frame is brought to it."""

from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdm_data.dataset import Column, DataError
from hdm_data.rows import Array, Rows, blocks
from hdm_data.tables import kinds
from hdm_data.tables.cells import Names, clean, cleaned, gap_values, seconds_of
from hdm_data.tables.options import TableOptions

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")  # as pandas names what a column holds
_DATES = ("date", "datetime", "datetime64")
_FEW_CODES = 32
_PLAIN = TableOptions()


class TableRows(Rows):
    """A table: its columns, and a matrix of a category's position, a date's seconds since 1970, and NaN for a gap.

    The matrix may be on the disk. Slices of the table are pandas frames.
    """

    def __init__(self, matrix: Array, columns: Sequence[Column], notes: Sequence[str] = ()) -> None:
        super().__init__(matrix.shape, matrix.dtype, partial(_frame, matrix, columns))
        self.matrix = matrix
        self.columns = tuple(columns)
        self.notes = tuple(notes)  # on how a frame was read; a file's are in its Dataset


def in_memory(table: TableRows) -> TableRows:
    return TableRows(table.matrix[:], table.columns, table.notes)


def _frame(matrix: Array, columns: Sequence[Column], start: int, stop: int) -> Any:
    import pandas as pd

    names = [column.name for column in columns]
    frame = pd.DataFrame(matrix[start:stop], pd.RangeIndex(start, stop), names, copy=False)
    for name, kind, categories, _ in columns:
        if kind == "text":
            frame[name] = pd.Categorical.from_codes(frame[name].fillna(-1).to_numpy(np.intp), categories)
        elif kind == "date":
            frame[name] = (frame[name].to_numpy(np.float64) * 1e6).round().astype("M8[us]")
    return frame


def is_table(container: Any) -> bool:
    """Say whether something has columns with names: a frame of any library, a record array, or a file's rows."""
    if isinstance(container, np.ndarray):
        return container.dtype.names is not None
    return isinstance(container, TableRows) or hasattr(type(container), "columns")


def names_of(container: Any) -> list[str]:
    """Return the names of the columns of anything that `is_table`."""
    if isinstance(container, TableRows):
        return [column.name for column in container.columns]
    return [clean(name) for name in _as_pandas(container, None).columns]


def as_table(container: Any, wanted: Sequence[Column] | None = None, options: TableOptions = _PLAIN) -> TableRows:
    """Return anything that `is_table` in the one form.

    With `wanted`, a model's columns, only these are taken, by name, and each is read as its kind. Otherwise each
    column's kind is found as it is in a file, with the same notes. Of `options`, the gap words and date format apply.
    """
    if not isinstance(container, TableRows):
        table = _from_frame(_as_pandas(container, wanted), wanted, options)
    else:
        table = container if wanted is None else _chosen_columns(container, wanted, options)
    return _with_gaps(table, options.gap_words) if options.gap_words else table


def _from_frame(frame: Any, wanted: Sequence[Column] | None, options: TableOptions) -> TableRows:
    names = [clean(name) for name in frame.columns]
    columns = [Column(column.name, column.kind) for column in wanted or (Column(name, "number") for name in names)]
    places = Names(names).require("the table", [column.name for column in columns])
    if places != list(range(len(names))):
        frame = frame.iloc[:, places]
    notes: list[str] = []
    matrix = _matrix(frame, columns, wanted is not None, options, notes)
    if matrix.dtype.kind == "f" and not np.isfinite(matrix).all():
        if np.isinf(matrix).any():
            row, place = np.argwhere(np.isinf(matrix))[0]
            raise kinds.Origin().error(row, columns[place].name, "the number is infinite")
        gaps = np.isnan(matrix).sum(axis=0).tolist()
        columns = [column._replace(gaps=count) for column, count in zip(columns, gaps, strict=True)]
    if wanted is None:
        _leave_out_identifiers(matrix, columns, notes)
    return TableRows(matrix, columns, notes)


def _with_gaps(table: TableRows, gap_words: Sequence[str]) -> TableRows:
    """Return the table with a gap for each number and category that is one of these words."""
    columns, lookups = list(table.columns), {}
    for k, column in enumerate(columns):
        if "" in (cells := cleaned(column.categories, gap_words)):
            kept = np.array(cells) != ""
            lookups[k] = np.where(kept, np.cumsum(kept) - 1.0, np.nan)
            columns[k] = column._replace(categories=tuple(compress(column.categories, kept)))
    numbers, is_number = gap_values(gap_words), np.array([column.kind == "number" for column in columns])

    def read(start: int, stop: int) -> NDArray[np.float64]:
        values = np.array(table.matrix[start:stop], np.float64)
        values[is_number & np.isin(values, numbers)] = np.nan
        for k, lookup in lookups.items():
            values[:, k] = kinds.looked_up(lookup, values[:, k])
        return values

    rows = Rows(table.shape, np.float64, read)
    gaps = sum((np.isnan(block).sum(axis=0) for _, block in blocks(rows)), np.zeros(len(columns), int)).tolist()
    columns = [column._replace(gaps=count) for column, count in zip(columns, gaps, strict=True)]
    if columns == list(table.columns):
        return table
    return TableRows(rows if isinstance(table.matrix, Rows) else rows[:], columns, table.notes)


def _chosen_columns(table: TableRows, wanted: Sequence[Column], options: TableOptions) -> TableRows:
    places = Names([column.name for column in table.columns]).require("the table", [column.name for column in wanted])
    columns = [table.columns[place]._replace(name=column.name) for place, column in zip(places, wanted, strict=True)]
    if [column.kind for column in columns] != [column.kind for column in wanted]:
        return _from_frame(table[:], wanted, options)
    if places == list(range(len(table.columns))):
        return TableRows(table.matrix, columns)
    if not isinstance(table.matrix, Rows):
        return TableRows(table.matrix[:, places], columns)
    shape = len(table), len(places)
    return TableRows(Rows(shape, table.dtype, lambda start, stop: table.matrix[start:stop][:, places]), columns)


def _as_pandas(container: Any, wanted: Sequence[Column] | None) -> Any:
    """Return a pandas frame with at least the wanted columns."""
    import pandas as pd

    if isinstance(container, pd.DataFrame):
        return container
    if isinstance(container, np.ndarray):
        return pd.DataFrame({name: container[name] for name in container.dtype.names or ()})
    import narwhals as nw

    frame = nw.from_native(container)
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    names = frame.columns
    if wanted is not None:
        places = Names([clean(name) for name in names]).require("the table", [column.name for column in wanted])
        names = [names[place] for place in places]
    columns = {}
    for name in names:  # one by one, since polars would need pyarrow to convert a whole frame
        series = frame.get_column(name)
        if series.dtype in (nw.Categorical, nw.Enum):
            columns[name] = pd.Categorical(series.to_list())
        elif series.dtype.is_numeric() or series.dtype in (nw.Datetime, nw.Date, nw.Duration):
            columns[name] = series.to_numpy()
        else:
            columns[name] = pd.Series(series.to_list(), dtype=object)
    return pd.DataFrame(columns)


def _matrix(
    frame: Any, columns: list[Column], kinds_known: bool, options: TableOptions, notes: list[str]
) -> NDArray[Any]:
    """Return a frame's values, and complete `columns` with their kinds and categories."""
    dtypes = list(frame.dtypes)
    numeric = [k for k, dtype in enumerate(dtypes) if dtype.kind in "iuf" and columns[k].kind == "number"]
    if len(numeric) == len(columns) and all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return np.asarray(frame.to_numpy())
    matrix = np.empty(frame.shape)
    matrix[:, numeric] = frame.iloc[:, numeric].astype(np.float64).to_numpy()
    for k in sorted(set(range(len(columns))) - set(numeric)):
        name, kind = columns[k][:2]
        columns[k], matrix[:, k] = _column(frame.iloc[:, k], name, kind if kinds_known else None, options, notes)
    return matrix


def _column(
    series: Any, name: str, expected: kinds.Expected, options: TableOptions, notes: list[str]
) -> tuple[Column, NDArray[np.float64]]:
    """Return a column that is not plain numbers, and its values."""
    from pandas import to_timedelta
    from pandas.api.types import infer_dtype

    if series.dtype.kind == "c":
        raise DataError(f"column {name!r} has complex numbers")
    held = infer_dtype(series)
    if held in ("timedelta", "timedelta64"):
        series = to_timedelta(series).dt.total_seconds()
        held = "floating"
    if held in _DATES and expected in (None, "date") and not options.gap_words:
        return Column(name, "date"), seconds_of(series)
    if held in _NUMBERS and expected in (None, "number"):
        return Column(name, "number"), series.to_numpy(np.float64, na_value=np.nan)
    try:
        positions, distinct = series.factorize()
    except TypeError:
        raise DataError(f"column {name!r} holds lists or other objects, not numbers, text or dates") from None
    cells = cleaned(distinct, options.gap_words)
    if expected is None and holds_codes(series, options.date_format):
        expected = "categories"
        if held == "string" and len(cells) > _FEW_CODES:
            notes.append(f"column {name!r} has whole numbers as text, which are categories; convert any quantity")
    texts = kinds.Texts()
    codes = texts.add(cells, positions, np.arange(len(series)))
    column, lookup = kinds.settle_kind(kinds.Origin(date_format=options.date_format), name, texts, expected, notes)
    return column, kinds.looked_up(lookup, codes)


def holds_codes(series: Any, date_format: str | None = None) -> bool:
    """Whether a column's type says that it has categories, or it has digits that were made text on purpose."""
    from pandas.api.types import infer_dtype

    held = infer_dtype(series)
    if held != "string":
        return bool(held == "categorical")
    cells = series.dropna().unique()
    are_dates = date_format and np.isfinite(seconds_of(cells, date_format)).all()
    return not are_dates and all(clean(cell).isdecimal() for cell in cells)


def _leave_out_identifiers(matrix: NDArray[Any], columns: list[Column], notes: list[str]) -> None:
    for k, column in enumerate(columns):
        if len(columns) > 1 and kinds.is_identifier(column, matrix[:, k].copy, notes):
            columns[k] = Column(column.name, "unused")
    first = next((k for k, column in enumerate(columns) if column.kind != "unused"), None)
    if first is not None:
        notes += kinds.notes_on_first_feature(columns[first], matrix[:, first].astype(np.float64))
