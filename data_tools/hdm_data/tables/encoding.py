"""How a model turns a table into numbers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hdm_data import limits
from hdm_data.dataset import Column, DataError, some
from hdm_data.rows import Array, Rows, blocks
from hdm_data.tables.frames import Names, TableRows, table_of

_FEW, _MOST = 32, 256  # past the first, categories must recur to count; only the commonest are kept


class Encoded(NamedTuple):
    matrix: NDArray[Any]
    gaps: dict[str, int]  # how many were filled in each column that has any
    unseen: dict[str, tuple[str, ...]]  # the categories that the encoding lacks, which count as none of its own

    @property
    def notes(self) -> tuple[str, ...]:
        places = some((f"{count:,} in {name!r}" for name, count in self.gaps.items()), 6)
        filled = [f"gaps filled ({sum(self.gaps.values()):,}): {places}"] if self.gaps else []
        unseen = [
            f"column {name!r} has categories that were absent or rare in training: {some(map(repr, own))}"
            for name, own in self.unseen.items()
        ]
        return (*filled, *unseen)


@dataclass(frozen=True)
class TableEncoding:
    """Numbers stay, dates become seconds, and their gaps the training mean. Text is one-hot, and all 0 in a gap.

    A table is a DataFrame, or the samples of a table that was read lazily.
    """

    columns: tuple[Column, ...]
    fills: tuple[float, ...]  # one for each column
    notes: tuple[str, ...] = field(default=(), compare=False)  # on what `fit` left out

    @classmethod
    def fit(cls, table: Any) -> "TableEncoding":
        matrix, columns = (table.matrix, table.columns) if isinstance(table, TableRows) else table_of(table)
        sums, present = np.zeros(len(columns)), np.zeros(len(columns), np.int64)
        counts = {k: np.zeros(len(own.categories), np.int64) for k, own in enumerate(columns) if own.kind == "text"}
        for start, block in blocks(matrix):
            block = np.ascontiguousarray(block, np.float64)  # sums then have one order, whatever the table's form
            known = ~_gaps(block, columns, start)
            sums += np.where(known, block, 0).sum(axis=0)
            present += known.sum(axis=0)
            for k, own in counts.items():
                own += np.bincount(block[known[:, k], k].astype(np.intp), minlength=len(own))
        notes: list[str] = []
        fitted = tuple(_fitted(column, present[k], counts.get(k), notes) for k, column in enumerate(columns))
        if all(column.kind == "unused" for column in fitted):
            raise DataError(f"the table has no column to learn from{': ' * bool(notes)}{some(notes)}")
        means = (sums / np.maximum(present, 1)).tolist()
        fills = (mean if column.kind in ("number", "date") else 0.0 for column, mean in zip(fitted, means, strict=True))
        return cls(fitted, tuple(fills), tuple(notes))

    @property
    def names(self) -> list[str]:
        """The name of each column of the matrix."""
        return [
            f"{column.name}={category}" if column.kind == "text" else column.name
            for column in self._used
            for category in column.categories or [""]
        ]

    @property
    def _used(self) -> list[Column]:
        return [column for column in self.columns if column.kind != "unused"]

    def encode(self, frame: Any, dtype: DTypeLike = np.float64) -> Encoded:
        """Return a DataFrame as a matrix, with what was odd. Columns are found by name, and others are ignored."""
        matrix, columns = table_of(frame, self._used)
        gaps = _gaps(matrix, columns, 0).sum(axis=0).tolist()
        unseen = {
            ours.name: tuple(sorted(new))
            for ours, theirs in zip(self._used, columns, strict=True)
            if (new := set(theirs.categories) - set(ours.categories))
        }
        filled = {column.name: count for column, count in zip(columns, gaps, strict=True) if count}
        return Encoded(self._encoder(columns, dtype)(matrix), filled, unseen)

    def rows(self, table: TableRows, dtype: DTypeLike = np.float64) -> Rows:
        """Return the matrix of a lazy table, itself lazy. No frames are built, so short runs are quick."""
        places = Names([column.name for column in table.columns]).require("the table", [c.name for c in self._used])
        columns, shape = [table.columns[place] for place in places], (len(table), len(self.names))
        if [column.kind for column in columns] != [column.kind for column in self._used]:
            return Rows(shape, dtype, lambda start, stop: self.encode(table[start:stop], dtype).matrix)
        encoder, chosen = self._encoder(columns, dtype), np.array(places)
        return Rows(shape, dtype, lambda start, stop: encoder(table.matrix[start:stop].take(chosen, axis=1)))

    def _encoder(self, columns: Sequence[Column], dtype: DTypeLike) -> Callable[[Array], NDArray[Any]]:
        """Return the function that encodes a matrix whose columns are ours, but for their categories."""
        used = self._used
        starts = np.cumsum([0, *(len(column.categories) or 1 for column in used)])
        plain = np.flatnonzero([column.kind != "text" for column in used])
        fills = np.array(
            [fill for column, fill in zip(self.columns, self.fills, strict=True) if column.kind in ("number", "date")]
        )
        targets = {}
        for k in [k for k, column in enumerate(used) if column.kind == "text"]:
            ours = {category: starts[k] + rank for rank, category in enumerate(used[k].categories)}
            targets[k] = np.array([*(ours.get(category, -1) for category in columns[k].categories), -1])

        def encode(matrix: Any) -> NDArray[Any]:
            numbers = matrix[:, plain] if targets else matrix
            if numbers.dtype.kind == "f":
                numbers = np.where(np.isnan(numbers), fills, numbers)
            if not targets:
                return np.array(numbers, dtype, order="C")
            encoded = np.zeros((len(matrix), starts[-1]), dtype)
            encoded[:, starts[plain]] = numbers
            for k, target in targets.items():
                hot = target[np.nan_to_num(matrix[:, k], nan=-1).astype(np.intp)]
                encoded[hot >= 0, hot[hot >= 0]] = 1
            return encoded

        return encode

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {"name": column.name, "kind": column.kind, "categories": list(column.categories), "fill": fill}
            for column, fill in zip(self.columns, self.fills, strict=True)
        ]

    @classmethod
    def from_json(cls, items: Any) -> "TableEncoding":
        """Return the encoding that `to_json` described, or raise DataError."""
        columns = columns_from_json(items)
        fills = tuple(item.get("fill") for item in items)
        for column, fill in zip(columns, fills, strict=True):
            if not isinstance(fill, float) or not math.isfinite(fill):
                raise DataError(f"column {column.name!r} has no finite number to fill its gaps with")
            if column.kind == "text" and not column.categories:
                raise DataError(f"column {column.name!r} is text without categories")
        if all(column.kind == "unused" for column in columns):
            raise DataError("the table's encoding uses no column")
        return cls(columns, fills)


def columns_from_json(items: Any) -> tuple[Column, ...]:
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise DataError("the table's columns are not a list of objects")
    limits.COLUMNS.check(len(items), "the table")
    columns: dict[str, Column] = {}
    for item in items:
        name, kind, categories, gaps = item.get("name"), item.get("kind"), item.get("categories"), item.get("gaps", 0)
        if not isinstance(name, str) or name in columns:
            raise DataError(f"the table's column {len(columns)} has no name of its own")
        if kind not in ("number", "text", "date", "unused") or not isinstance(gaps, int):
            raise DataError(f"column {name!r} is of an unknown kind")
        texts = isinstance(categories, list) and all(isinstance(category, str) for category in categories)
        if not texts or len({*categories}) < len(categories) or (categories and kind != "text"):
            raise DataError(f"column {name!r} has categories that are not distinct texts")
        columns[name] = Column(name, kind, tuple(categories), gaps)
    return tuple(columns.values())


def _gaps(matrix: NDArray[Any], columns: Sequence[Column], start: int) -> NDArray[np.bool_]:
    if (infinite := np.isinf(matrix)).any():
        row, place = np.argwhere(infinite)[0]
        raise DataError(f"row {start + row}, column {columns[place].name!r}: the number is infinite")
    return np.isnan(matrix)


def _fitted(column: Column, present: int, counts: NDArray[np.int64] | None, notes: list[str]) -> Column:
    """Return a column with the categories that are worth an input each, or as unused."""
    if not present:
        notes.append(f"column {column.name!r} has no values, and is not used")
        return Column(column.name, "unused")
    if counts is None:
        return Column(column.name, column.kind)
    seen = int(np.count_nonzero(counts))
    kept = [k for k in np.argsort(-counts, kind="stable")[:_MOST] if counts[k] > (seen > _FEW)]
    if not kept or seen == present > _FEW // 4:
        notes.append(f"column {column.name!r} has another text in every row, and is not used")
        return Column(column.name, "unused")
    if len(kept) < seen:
        notes.append(f"column {column.name!r} has {seen:,} categories, and only the {len(kept)} commonest are used")
    return Column(column.name, "text", tuple(sorted(column.categories[k] for k in kept)))
