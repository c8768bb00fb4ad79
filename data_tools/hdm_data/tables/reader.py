"""CSV, TSV and their relatives as data sets."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdm_data import limits
from hdm_data.dataset import Column, DataError, Dataset, some, text_labels
from hdm_data.rows import Rows, blocks
from hdm_data.tables import kinds, roles
from hdm_data.tables.cells import Names, narrowed
from hdm_data.tables.frames import TableRows
from hdm_data.tables.layout import Layout, find_layout
from hdm_data.tables.records import Records
from hdm_data.tables.roles import Features, Target
from hdm_data.tables.scan import scan

_MANY_VALUES = 200  # a column that begins with more distinct numbers holds a quantity, not classes


def read_table(path: Path, target: Target, features: Features, labels_as_text: bool, lazy: bool) -> Dataset:
    if not lazy:
        limits.MEMORY.check(path.stat().st_size, path)
    taken = features if isinstance(features, Sequence) else ()
    known = [name for name in (target, *(column.name for column in taken)) if isinstance(name, str)]
    layout = find_layout(path, [name for name in known if name.lstrip("-0123456789")])
    notes = list(layout.notes)
    names = roles.column_names(layout, target, features, notes)
    if taken:
        table, chosen, place = _for_model(layout, names, target, taken, labels_as_text, lazy, notes)
    else:
        targets = [list(names)[place] for place in roles.possible_targets(list(names.values()), target)]
        table = _Table(Records(layout, keep_empty=target == ""), names, {}, targets, lazy, notes)
        chosen, place = _for_training(table, target, features, notes)
    labels = None if place is None else table.labels(place, notes)
    columns = tuple(table.columns[k] for k in chosen)
    return Dataset(
        TableRows(table.matrix(chosen), columns),
        labels,
        (path,),
        format="table",
        columns=columns,
        target=None if place is None else table.columns[place].name,
        notes=tuple(notes),
    )


class _Table:
    """The columns that were read, with their kinds settled.

    `names`, `expected` and `targets` go by a column's position in the file, and the methods by its place among those
    that were read. `targets` are the columns that may hold the labels.
    """

    def __init__(
        self,
        records: Records,
        names: dict[int, str],
        expected: dict[int, kinds.Expected],
        targets: list[int],
        lazy: bool,
        notes: list[str],
    ) -> None:
        sheet = records.layout.sheet
        as_text = {position for position, kind in expected.items() if kind != "number"}
        as_text |= _spelling_may_matter(records.layout, names.keys() - expected.keys(), targets)
        self.path = sheet.path
        self._origin = kinds.Origin(sheet.path, sheet.decimal_comma)
        self._codes, texts, self.lines = scan(records, names, as_text, lazy)
        notes += sheet.doubts() + records.notes
        for column_texts in texts.values():
            kinds.refuse_totals(self.path, column_texts, self.lines[-1])
        self.columns = [Column(name, "number") for name in names.values()]
        self._texts = {place: texts[position] for place, position in enumerate(names) if position in texts}
        self._lookups: dict[int, NDArray[Any]] = {}
        for place, (position, name) in enumerate(names.items()):
            if position in texts:
                settled = kinds.settle_kind(self._origin, name, texts[position], expected.get(position), notes)
                self.columns[place], self._lookups[place] = settled
        self._count_gaps()

    def _count_gaps(self) -> None:
        matrix = self.matrix(list(range(len(self.columns))))
        if matrix.dtype.kind == "f":
            gaps = np.sum([np.isnan(block).sum(axis=0) for _, block in blocks(matrix)], axis=0).tolist()
            self.columns = [column._replace(gaps=count) for column, count in zip(self.columns, gaps, strict=True)]

    def matrix(self, places: list[int]) -> Rows:
        """Return some columns, with each text as the position of its category and each date in seconds."""
        codes = self._codes
        lookups = {k: self._lookups[place] for k, place in enumerate(places) if place in self._lookups}
        dtype = np.result_type(codes.dtype, *{narrowed(lookup).dtype for lookup in lookups.values()})

        def read(start: int, stop: int) -> NDArray[Any]:
            values = codes[start:stop].take(places, axis=1).astype(dtype, copy=False)
            for k, lookup in lookups.items():
                values[:, k] = kinds.looked_up(lookup, values[:, k])
            return values

        return Rows((len(codes), len(places)), dtype, read)

    def values(self, place: int) -> NDArray[np.float64]:
        codes = np.concatenate([block[:, place].astype(np.float64) for _, block in blocks(self._codes)])
        return kinds.looked_up(self._lookups[place], codes) if place in self._lookups else codes

    def labels(self, place: int, notes: list[str]) -> NDArray[Any]:
        column = self.columns[place]
        if column.gaps:
            lines = self.lines[np.isnan(self.values(place))]
            raise DataError(
                f"{self.path}, {'lines' if len(lines) > 1 else 'line'} {some(lines)}: "
                f"the target {column.name!r} is missing; fill or remove such rows, or choose another target"
            )
        if column.kind == "date":
            raise DataError(f"{self.path}: the target {column.name!r} holds dates; choose another target")
        texts = self._texts.get(place)
        if column.kind == "number" and texts and kinds.are_class_codes(self._origin, column.name, texts, notes):
            column, self._lookups[place] = kinds.as_categories(column.name, texts)
        values = self.values(place)
        if column.kind == "text":
            return text_labels(column.categories, values.astype(np.intp))
        return values if (values % 1).any() or np.abs(values).max() >= 2**53 else values.astype(np.int64)


def _spelling_may_matter(layout: Layout, positions: set[int], targets: list[int]) -> set[int]:
    """Return the columns to read as text even if they have only numbers: codes such as 007, and possible classes."""
    rows = [row.cells for row in layout.sheet.rows if row.line > layout.skipped]
    coded = {k for cells in rows for k, cell in enumerate(cells) if len(cell) > 1 and kinds.CODE.fullmatch(cell)}
    classes = {position for position in targets if len(set(layout.first_cells(position))) <= _MANY_VALUES}
    return (coded | classes) & positions


def _for_model(
    layout: Layout,
    names: dict[int, str],
    target: Target,
    features: Sequence[Column],
    labels_as_text: bool,
    lazy: bool,
    notes: list[str],
) -> tuple[_Table, list[int], int | None]:
    """Read only a model's features and its target, and return their places."""
    path, positions, listed = layout.sheet.path, list(names), list(names.values())
    wanted = [column for column in features if column.kind != "unused"]
    found = [positions[place] for place in Names(listed).require(path, [column.name for column in wanted])]
    place = roles.find_target(path, listed, target, optional=True)
    absent = place is None or positions[place] in found or any(column.name == listed[place] for column in features)
    labelled = [] if place is None or absent else [positions[place]]
    order = {position: place for place, position in enumerate(sorted(found + labelled))}
    expected: dict[int, kinds.Expected] = {k: column.kind for k, column in zip(found, wanted, strict=True)}
    if labelled and labels_as_text:
        expected[labelled[0]] = "text"
    names = names | {position: column.name for position, column in zip(found, wanted, strict=True)}
    numeric = [position for position in order if expected.get(position, "number") == "number"]
    records = Records(layout._replace(sheet=layout.sheet.with_columns(set(numeric))), keep_empty=not labelled)
    table = _Table(records, {position: names[position] for position in order}, expected, labelled, lazy, notes)
    filled = labelled and table.columns[order[labelled[0]]].gaps < len(table.lines)
    return table, [order[position] for position in found], order[labelled[0]] if filled else None


def _for_training(table: _Table, target: Target, count: Features, notes: list[str]) -> tuple[list[int], int | None]:
    """Return the places of the features and the target. With `count` columns, all are features."""
    columns = table.columns
    kept = list(range(len(columns)))
    while len(kept) > 1 and columns[kept[-1]].gaps == len(table.lines) and columns[kept[-1]].name == str(kept[-1]):
        kept.pop()  # a separator at the end of each row
    place = roles.find_target(table.path, [columns[k].name for k in kept], target, optional=count is not None)
    kept = [k for k in kept if k == place or not kinds.is_identifier(columns[k], partial(table.values, k), notes)]
    if len(kept) == count:
        return kept, None
    if target is None:
        guess = roles.guess_target([columns[k] for k in kept], lambda k: table.values(kept[k]))
        if guess is not None:
            place = kept[guess]
            notes.append(f"the target is taken to be column {columns[place].name!r}")
    chosen = [k for k in kept if k != place]
    if not chosen:
        raise DataError(f"{table.path} has no column of features; it has only {some(c.name for c in columns)}")
    notes += kinds.notes_on_first_feature(columns[chosen[0]], table.values(chosen[0]))
    return chosen, place
