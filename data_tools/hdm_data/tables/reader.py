"""CSV, TSV and their relatives as data sets."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdm_data import limits
from hdm_data.dataset import Column, DataError, Dataset, some
from hdm_data.rows import Rows, blocks
from hdm_data.tables import kinds, roles
from hdm_data.tables.frames import Names, TableRows, narrowed
from hdm_data.tables.layout import Layout, find_layout
from hdm_data.tables.roles import Features, Target
from hdm_data.tables.scan import scan


def read_table(path: Path, target: Target, features: Features, lazy: bool) -> Dataset:
    if not lazy:
        limits.MEMORY.check(path.stat().st_size, path)
    taken = features if isinstance(features, Sequence) else ()
    known = [name for name in (target, *(column.name for column in taken)) if isinstance(name, str)]
    layout = find_layout(path, [name for name in known if name.lstrip("-0123456789")])
    notes = list(layout.notes)
    names = roles.column_names(layout, target, features, notes)
    if taken:
        table, chosen, place = _for_model(layout, names, target, taken, lazy, notes)
    else:
        table = _Table(layout, names, {}, lazy, notes)
        chosen, place = _for_training(table, target, features, notes)
    columns = tuple(table.columns[k] for k in chosen)
    return Dataset(
        TableRows(table.matrix(chosen), columns),
        None if place is None else table.labels(place),
        (path,),
        format="table",
        columns=columns,
        target=None if place is None else table.columns[place].name,
        notes=tuple(notes),
    )


class _Table:
    """The columns that were read, with their kinds settled."""

    def __init__(
        self, layout: Layout, names: dict[int, str], expected: dict[int, str], lazy: bool, notes: list[str]
    ) -> None:
        self.path = layout.sheet.path
        text = [position for position, kind in expected.items() if kind != "number"]
        self._codes, texts, self.lines = scan(layout, names, text, lazy)
        for own in texts.values():
            kinds.refuse_totals(layout.sheet, own, self.lines[-1])
        self.columns = [Column(name, "number") for name in names.values()]
        self._lookups: dict[int, NDArray[Any]] = {}
        for place, (position, name) in enumerate(names.items()):
            if position in texts:
                self.columns[place], lookup = kinds.judge(
                    layout.sheet, name, texts[position], expected.get(position), notes
                )
                self._lookups[place] = np.append(lookup, np.nan)
        if self._codes.dtype.kind == "f":
            gaps = np.sum([np.isnan(block).sum(axis=0) for _, block in blocks(self._codes)], axis=0)
            self.columns = [column._replace(gaps=int(own)) for column, own in zip(self.columns, gaps, strict=True)]

    def matrix(self, places: list[int]) -> Rows:
        """Return some columns, with each text as the position of its category and each date in seconds."""
        codes = self._codes
        lookups = {k: self._lookups[place] for k, place in enumerate(places) if place in self._lookups}
        dtype = np.result_type(codes.dtype, *{narrowed(lookup[:-1]).dtype for lookup in lookups.values()})

        def read(start: int, stop: int) -> NDArray[Any]:
            values = codes[start:stop].take(places, axis=1).astype(dtype, copy=False)
            for k, lookup in lookups.items():
                values[:, k] = lookup[np.nan_to_num(values[:, k], nan=-1).astype(np.intp)]
            return values

        return Rows((len(codes), len(places)), dtype, read)

    def values(self, place: int) -> NDArray[np.float64]:
        own = np.concatenate([block[:, place].astype(np.float64) for _, block in blocks(self._codes)])
        return self._lookups[place][np.nan_to_num(own, nan=-1).astype(np.intp)] if place in self._lookups else own

    def labels(self, place: int) -> NDArray[Any]:
        column, values = self.columns[place], self.values(place)
        if column.gaps:
            lines = self.lines[np.isnan(values)]
            raise DataError(
                f"{self.path}, line{'s' * (len(lines) > 1)} {some(lines)}: the target {column.name!r} is missing; "
                "fill or remove such rows, or choose another target"
            )
        if column.kind == "date":
            raise DataError(f"{self.path}: the target {column.name!r} holds dates; choose another target")
        if column.kind == "text":
            return np.array(column.categories)[values.astype(np.intp)]
        return values if (values % 1).any() or np.abs(values).max() >= 2**53 else values.astype(np.int64)


def _for_model(
    layout: Layout, names: dict[int, str], target: Target, features: Sequence[Column], lazy: bool, notes: list[str]
) -> tuple[_Table, list[int], int | None]:
    """Read only a model's features and its target, and return their places."""
    path, positions, listed = layout.sheet.path, list(names), list(names.values())
    wanted = [column for column in features if column.kind != "unused"]
    found = [positions[place] for place in Names(listed).require(path, [column.name for column in wanted])]
    place = roles.find_target(path, listed, target, optional=True)
    absent = place is None or positions[place] in found or any(column.name == listed[place] for column in features)
    labelled = [] if place is None or absent else [positions[place]]
    order = {position: place for place, position in enumerate(sorted(found + labelled))}
    expected: dict[int, str] = {position: column.kind for position, column in zip(found, wanted, strict=True)}
    names = names | {position: column.name for position, column in zip(found, wanted, strict=True)}
    table = _Table(layout, {position: names[position] for position in order}, expected, lazy, notes)
    filled = labelled and table.columns[order[labelled[0]]].gaps < len(table.lines)
    return table, [order[position] for position in found], order[labelled[0]] if filled else None


def _for_training(table: _Table, target: Target, count: Features, notes: list[str]) -> tuple[list[int], int | None]:
    """Return the places of the features and the target. With `count` columns, all are features."""
    columns = table.columns
    kept = list(range(len(columns)))
    while len(kept) > 1 and columns[kept[-1]].gaps == len(table.lines) and columns[kept[-1]].name == str(kept[-1]):
        kept.pop()  # a separator at the end of each row
    place = roles.find_target(table.path, [columns[k].name for k in kept], target, optional=count is not None)
    for k in [k for k in kept if k != place and roles.is_identifier(columns[k], partial(table.values, k))]:
        notes.append(f"column {columns[k].name!r} is an identifier, and is left out")
        kept.remove(k)
    if len(kept) == count:
        return kept, None
    if (
        target is None
        and (guess := roles.guess_target([columns[k] for k in kept], lambda k: table.values(kept[k]))) is not None
    ):
        place = kept[guess]
        notes.append(f"the target is taken to be column {columns[place].name!r}")
    if not (chosen := [k for k in kept if k != place]):
        raise DataError(f"{table.path} has no column of features; it has only {some(c.name for c in columns)}")
    first = columns[chosen[0]]
    if first.kind == "number" and len(table.lines) > 9 and (np.diff(table.values(chosen[0])) == 1).all():
        notes.append(f"column {first.name!r} counts the rows, like an index; remove it unless it is a feature")
    if empty := [repr(columns[k].name) for k in chosen if columns[k].gaps == len(table.lines)]:
        notes.append(f"columns without any value: {some(empty)}")
    return chosen, place
