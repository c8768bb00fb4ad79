"""A table's cells as numbers, a block at a time. A cell in a column that has text becomes that text's code."""

import io
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdm_data.dataset import DataError
from hdm_data.rows import Array, Disk, Header, Rows, joined
from hdm_data.tables.cells import TEXT_GAPS, cleaned, gap_values, narrowed
from hdm_data.tables.kinds import Origin, Texts
from hdm_data.tables.records import Records
from hdm_data.text import Sheet, cell_value

_BLOCK = 2**23  # characters


class Scan(NamedTuple):
    matrix: Rows  # (n, columns read), with NaN for gaps
    texts: dict[int, Texts]  # by the column's position in the file
    lines: NDArray[np.int64]


def scan_text(
    records: Records, names: dict[int, str], as_text: Collection[int], gap_words: Collection[str], lazy: bool
) -> Scan:
    """Read the columns at the positions that `names` has. If lazy, the numbers go to a temporary file."""
    sheet = records.layout.sheet
    origin = Origin(sheet.path, sheet.decimal_comma, unit="line")
    while True:
        texts = {position: Texts() for position in as_text}
        disk = Disk() if lazy else None
        parts: list[Array] = []
        lines: list[NDArray[np.int64]] = []
        for numbers, block in _blocks(records):
            known = len(texts)
            frame = _parse(sheet, block, names, texts, TEXT_GAPS)
            part = narrowed(_matrix(origin, names, frame, numbers, texts, gap_words))
            if parts and len(texts) > known:  # a column that began with numbers has text, so its numbers are text too
                as_text = set(texts)
                break
            parts.append(disk.rows(Header(part.dtype, part.shape, disk.append(part.data))) if disk else part)
            lines.append(numbers)
        else:
            if not parts:
                raise DataError(f"{sheet.path} has a header and no rows")
            return Scan(joined(parts), texts, np.concatenate(lines))


def scan_frame(
    origin: Origin, frame: Any, names: dict[int, str], as_text: Collection[int], gap_words: Collection[str]
) -> Scan:
    """Do the same for a pandas frame, whose columns have types and whose index numbers its rows."""
    import pandas as pd

    columns = {}
    for position, name in names.items():
        column = frame.iloc[:, position]
        column = column.dt.total_seconds() if column.dtype.kind == "m" else column
        if column.dtype == object and not all(map(pd.api.types.is_scalar, column)):
            raise DataError(f"{origin.path}: column {name!r} holds lists or other objects; drop it")
        is_plain = column.dtype.kind in "iuf" and position not in as_text
        columns[position] = column.astype(np.float64 if is_plain else object)
    texts = {position: Texts() for position in as_text}
    rows = frame.index.to_numpy(np.int64)
    matrix = narrowed(_matrix(origin, names, pd.DataFrame(columns), rows, texts, gap_words))
    return Scan(joined([matrix]), texts, rows)


def cells_as_typed(records: Records, position: int) -> NDArray[Any]:
    frames = (_parse(records.layout.sheet, block, [position], [position], ()) for _, block in _blocks(records))
    return np.concatenate([frame[position].fillna("").str.strip().to_numpy(object) for frame in frames])


def _blocks(records: Records) -> Iterator[tuple[NDArray[np.int64], bytes]]:
    """Yield the line numbers and the text of a few megabytes of rows."""
    numbers, rows = [], []
    size = 0
    for number, row in records:
        numbers.append(number)
        rows.append(row)
        size += len(row) + 50  # a short row takes more room than its text
        if size > _BLOCK:
            yield np.array(numbers), "".join(rows).encode()
            numbers, rows = [], []
            size = 0
    if rows:
        yield np.array(numbers), "".join(rows).encode()


def _parse(
    sheet: Sheet, block: bytes, positions: Collection[int], as_text: Collection[int], gaps: Collection[str]
) -> Any:
    import pandas as pd

    exact = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)  # earlier ones may miss the last bit
    return pd.read_csv(
        io.BytesIO(block),
        sep=sheet.delimiter,
        decimal="," if sheet.decimal_comma else ".",
        header=None,
        usecols=list(positions),
        dtype=dict.fromkeys(as_text, object) or None,
        na_values=gaps,
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
        **({} if exact else {"float_precision": "round_trip"}),
    )


def _matrix(
    origin: Origin,
    names: dict[int, str],
    frame: Any,
    lines: NDArray[np.int64],
    texts: dict[int, Texts],
    gap_words: Collection[str],
) -> NDArray[Any]:
    numbers = gap_values(gap_words)
    for position, dtype in frame.dtypes.items():
        if dtype.kind not in "iuf":
            frame[position] = _coded(origin, frame[position], lines, texts, gap_words)
        elif numbers:
            frame[position] = frame[position].mask(frame[position].isin(numbers))
    matrix = frame.to_numpy()
    if matrix.dtype.kind == "f" and np.isinf(matrix).any():
        row, column = np.argwhere(np.isinf(matrix))[0]
        raise origin.error(lines[row], names[frame.columns[column]], "the number is infinite")
    return matrix


def _coded(
    origin: Origin, column: Any, lines: NDArray[np.int64], texts: dict[int, Texts], gap_words: Collection[str]
) -> NDArray[np.float64]:
    """Return the numbers in a column that pandas could not read as such, or else the codes of its texts."""
    positions, distinct = column.factorize()
    cells = cleaned(distinct.tolist(), gap_words, origin.decimal_comma)
    if column.name not in texts:
        values = [cell_value(cell, origin.decimal_comma) for cell in cells]
        if None not in values:
            return np.array([*values, np.nan])[positions]
    return texts.setdefault(column.name, Texts()).add(cells, positions, lines)
