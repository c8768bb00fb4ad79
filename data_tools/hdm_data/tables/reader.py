"""Tables as data sets: CSV and its relatives, workbooks and Parquet files."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdm_data import limits
from hdm_data.dataset import Column, DataError, Dataset, Identifiers, some, text_labels
from hdm_data.rows import Rows, blocks
from hdm_data.tables import kinds, roles
from hdm_data.tables.binary import SEE_SHEET
from hdm_data.tables.cells import Names, narrowed
from hdm_data.tables.frames import TableRows
from hdm_data.tables.opening import TableFile, Wanted, open_table
from hdm_data.tables.options import TableOptions
from hdm_data.tables.roles import Features, Target


def read_table(
    path: Path, target: Target, features: Features, labels_as_text: bool, lazy: bool, options: TableOptions
) -> Dataset:
    if not lazy:
        limits.MEMORY.check(path.stat().st_size, path)
    notes: list[str] = []
    try:
        return _read(path, target, features, labels_as_text, lazy, options, notes)
    except DataError as error:
        if sheets := [note for note in notes if note.endswith(SEE_SHEET)]:  # which is then the likely cause
            raise DataError(f"{error}; {sheets[0]}") from None
        raise


def _read(
    path: Path,
    target: Target,
    features: Features,
    labels_as_text: bool,
    lazy: bool,
    options: TableOptions,
    notes: list[str],
) -> Dataset:
    file = open_table(path, target, features, options, lazy, notes)
    if isinstance(features, Sequence) and features:
        table, chosen, place = _for_model(file, target, features, labels_as_text, options, notes)
    else:
        table, chosen, place = _for_training(file, target, features, options, notes)
    if place is not None and options.skip_unlabelled:
        table.leave_out_gaps(place, notes)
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
        identifiers=table.identifiers,
        spelling=options.spelling,
    )


class _Table:
    """The columns that were read, with their kinds settled.

    `wanted` goes by a column's position in the file, and the methods by its place among those that were read.
    """

    def __init__(self, file: TableFile, wanted: Wanted, notes: list[str]) -> None:
        self.path = file.path
        (self._codes, texts, self.lines), self._origin, expected = file.scan(wanted, notes)
        for column_texts in texts.values():
            kinds.refuse_totals(self._origin, column_texts, self.lines[-1])
        self.columns = [Column(name, "number") for name in wanted.names.values()]
        self.identifiers: Identifiers | None = None
        self._texts = {place: texts[position] for place, position in enumerate(wanted.names) if position in texts}
        self._lookups: dict[int, NDArray[Any]] = {}
        for place, (position, name) in enumerate(wanted.names.items()):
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

    def leave_out_gaps(self, place: int, notes: list[str]) -> None:
        """Leave out the rows that have a gap in this column."""
        missing, name = np.isnan(self.values(place)), self.columns[place].name
        if missing.all():
            raise DataError(f"{self.path}: the target {name!r} is missing in every row")
        if not missing.any():
            return
        notes.append(
            f"rows without a target, left out ({missing.sum():,}): {self._origin.unit} {some(self.lines[missing])}"
        )
        codes, kept = self._codes, np.flatnonzero(~missing)

        def read(start: int, stop: int) -> NDArray[Any]:
            rows = kept[start:stop]
            return codes[rows[0] : rows[-1] + 1][rows - rows[0]] if len(rows) else codes[:0]

        self._codes = Rows((len(kept), codes.shape[1]), codes.dtype, read)
        self.lines = self.lines[kept]
        if self.identifiers:
            self.identifiers = self.identifiers._replace(values=self.identifiers.values[kept])
        self._count_gaps()

    def labels(self, place: int, notes: list[str]) -> NDArray[Any]:
        column = self.columns[place]
        if column.gaps:
            lines = self.lines[np.isnan(self.values(place))]
            raise DataError(
                f"{self.path}, {self._origin.unit}{'s' if len(lines) > 1 else ''} {some(lines)}: "
                f"the target {column.name!r} is missing; fill or remove such rows (--skip-unlabelled leaves them out), "
                "or choose another target"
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


def _for_model(
    file: TableFile,
    target: Target,
    features: Sequence[Column],
    labels_as_text: bool,
    options: TableOptions,
    notes: list[str],
) -> tuple[_Table, list[int], int | None]:
    """Read only a model's features and its target, and return their places."""
    positions, listed = list(file.names), list(file.names.values())
    used = [column for column in features if column.kind != "unused"]
    found = [positions[place] for place in Names(listed).require(file.path, [column.name for column in used])]
    place = roles.find_target(file.path, listed, target, optional=True)
    absent = place is None or positions[place] in found or any(column.name == listed[place] for column in features)
    labelled = [] if place is None or absent else [positions[place]]
    order = {position: place for place, position in enumerate(sorted(found + labelled))}
    expected: dict[int, kinds.Expected] = {k: column.kind for k, column in zip(found, used, strict=True)}
    if labelled and labels_as_text:
        expected[labelled[0]] = "text"
    names = file.names | {position: column.name for position, column in zip(found, used, strict=True)}
    wanted = Wanted({k: names[k] for k in order}, expected, labelled, keep_empty=not labelled, alone=True)
    table = _Table(file, wanted, notes)
    if (identifier := roles.find_identifier(file.path, file.names, found, options.identifier)) is not None:
        name = file.names[identifier]
        table.identifiers = Identifiers(name, file.cells(identifier, wanted.keep_empty))
    filled = labelled and table.columns[order[labelled[0]]].gaps < len(table.lines)
    return table, [order[position] for position in found], order[labelled[0]] if filled else None


def _for_training(
    file: TableFile, target: Target, count: Features, options: TableOptions, notes: list[str]
) -> tuple[_Table, list[int], int | None]:
    """Read all that is not dropped, and return the places of the features and the target.

    With `count` columns, all are features.
    """
    dropped = roles.find_columns(file.path, file.names, options.drop, "to drop")
    categorical = roles.find_columns(file.path, file.names, options.categorical, "to take as categories")
    names = {position: name for position, name in file.names.items() if position not in dropped}
    if not names:
        raise DataError(f"{file.path}: all of its columns are dropped")
    if dropped and target not in (None, ""):  # a position counts the dropped columns too
        (position,) = roles.find_columns(file.path, file.names, [target], "for the target")
        target = file.names[position]
        if position in dropped:
            raise DataError(f"{file.path}: column {target!r} is the target, and cannot be dropped")
    targets = [list(names)[place] for place in roles.possible_targets(list(names.values()), target)]
    expected: dict[int, kinds.Expected] = {position: "text" for position in categorical if position in names}
    table = _Table(file, Wanted(names, expected, targets, keep_empty=target == ""), notes)
    return table, *_features_and_target(table, target, count, notes)


def _features_and_target(
    table: _Table, target: Target, count: Features, notes: list[str]
) -> tuple[list[int], int | None]:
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
