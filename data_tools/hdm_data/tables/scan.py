"""A table's cells as numbers, a block at a time. A cell in a column that has text becomes that text's code."""

import csv
import io
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdm_data.dataset import DataError
from hdm_data.rows import Array, Disk, Header, Rows, joined
from hdm_data.tables.frames import TEXT_GAPS, clean, narrowed
from hdm_data.tables.layout import SEPARATOR, Layout, records

_BLOCK = 2**23  # characters


@dataclass
class Texts:
    """The distinct texts of a column, in the order of their codes."""

    codes: dict[str, int] = field(default_factory=dict)
    counts: list[int] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)  # where each is first seen

    def add(self, text: str, count: int, line: int) -> float:
        if text in TEXT_GAPS:
            return np.nan
        if (code := self.codes.setdefault(text, len(self.codes))) == len(self.counts):
            self.counts.append(0)
            self.lines.append(line)
        self.counts[code] += count
        return code


class Scan(NamedTuple):
    matrix: Rows  # (n, columns read), with NaN for gaps
    texts: dict[int, Texts]  # by the column's position in the file
    lines: NDArray[np.int64]


def scan(layout: Layout, names: dict[int, str], text: Collection[int], lazy: bool) -> Scan:
    """Read the columns at the positions that `names` has. If lazy, the numbers go to a temporary file."""
    while True:
        texts, disk = {position: Texts() for position in text}, Disk() if lazy else None
        parts: list[Array] = []
        lines: list[NDArray[np.int64]] = []
        for numbers, block in _blocks(layout):
            known = len(texts)
            part = narrowed(_matrix(layout, names, _parse(layout, block, names, texts), numbers, texts))
            if parts and len(texts) > known:  # a column that began with numbers has text, so its numbers are text too
                text = set(texts)
                break
            parts.append(disk.rows(Header(part.dtype, part.shape, disk.append(part.data))) if disk else part)
            lines.append(numbers)
        else:
            if not parts:
                raise DataError(f"{layout.sheet.path} has a header and no rows")
            return Scan(joined(parts), texts, np.concatenate(lines))


def _blocks(layout: Layout) -> Iterator[tuple[NDArray[np.int64], bytes]]:
    numbers, rows, size = [], [], 0
    for number, row in records(layout):
        numbers.append(number)
        rows.append(row)
        if (size := size + len(row) + 50) > _BLOCK:  # a short row takes more room than its text
            yield np.array(numbers), "\n".join([*rows, ""]).encode()
            numbers, rows, size = [], [], 0
    if rows:
        yield np.array(numbers), "\n".join([*rows, ""]).encode()


def _parse(layout: Layout, block: bytes, positions: Collection[int], text: Collection[int]) -> Any:
    import pandas as pd

    exact = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)  # earlier ones may miss the last bit
    return pd.read_csv(
        io.BytesIO(block),
        sep=SEPARATOR,
        header=None,
        names=range(layout.width),
        usecols=None if len(positions) == layout.width else list(positions),
        dtype=dict.fromkeys(text, object) or None,
        decimal="," if layout.sheet.decimal_comma else ".",
        na_values=TEXT_GAPS,
        keep_default_na=False,
        quoting=csv.QUOTE_NONE,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
        **({} if exact else {"float_precision": "round_trip"}),
    )


def _matrix(
    layout: Layout, names: dict[int, str], frame: Any, lines: NDArray[np.int64], texts: dict[int, Texts]
) -> NDArray[Any]:
    for position, dtype in frame.dtypes.items():
        if dtype.kind not in "iuf":
            frame[position] = _coded(layout, frame[position], lines, texts)
    matrix = frame.to_numpy()
    if matrix.dtype.kind == "f" and (infinite := np.isinf(matrix)).any():
        row, column = np.argwhere(infinite)[0]
        name = names[frame.columns[column]]
        raise DataError(f"{layout.sheet.path}, line {lines[row]}, column {name!r}: the number is infinite")
    return matrix


def _coded(layout: Layout, column: Any, lines: NDArray[np.int64], texts: dict[int, Texts]) -> NDArray[np.float64]:
    """Return the numbers in a column that pandas could not read as such, or else the codes of its texts."""
    codes, distinct = column.factorize()
    cells = [clean(cell) for cell in distinct]
    if column.name not in texts:
        values = [layout.sheet.value(cell) for cell in cells]
        if None not in values:
            return np.array([*values, np.nan])[codes]
    own, present = texts.setdefault(column.name, Texts()), codes >= 0
    _, firsts, counts = np.unique(codes[present], return_index=True, return_counts=True)
    return np.array([*map(own.add, cells, counts.tolist(), lines[present][firsts].tolist()), np.nan])[codes]
