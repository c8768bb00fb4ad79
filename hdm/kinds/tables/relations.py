"""Which rows of a table belong together: those of one identifier, copies, and the neighbours in a series.

An identifier or a copy is plain to see, and holding them out together costs nothing. A series is only suspected, and so
is an identifier that the table lacks. Each is taken only if a quick model gains by seeing a row's relatives.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesRegressor

from hdm.inputs.samples import Values
from hdm.inputs.scaling import Summary
from hdm.inputs.stream import read_blocks
from hdm.kinds.tables.features import CALENDAR
from hdm.kinds.tables.format import Format
from hdm.training import blas
from hdm.training.copies import COMMON, LEAST_SAMPLES, Neighbourhood, merged
from hdm.training.holding_out import INDEPENDENT, Relations, cross_validation_splits
from hdm_data import Column, Dataset
from hdm_data.names import words_of
from hdm_data.tables.cells import Names
from hdm_data.tables.frames import as_table, column_of, is_table, names_of
from hdm_kernels.contract import Index

_LEAST_TESTED, _MOST_TESTED = 60, 4000  # rows
_MOST_COLUMNS = 32  # that are compared, or that the quick model reads
_MOST_CANDIDATES = 2
_LEAST_GROUPS = 8
_RECURRING = 10  # times, from which a row is likely to come again
_GAIN, _STANDARD_ERRORS = 1.05, 3.0  # by which relatives must lower the quick model's error
_OF_TIME = {
    "year",
    "yr",
    "date",
    "time",
    "timestamp",
    "datetime",
    "period",
    "quarter",
    "month",
    "week",
    "day",
    "t",
    "ts",
}
_UNIX_TIMES = (6e8, 4e9), (6e11, 4e12)  # in seconds and in milliseconds


@blas.on_one_thread()
def find_relations(X: Any, format: Format, values: Values, targets: NDArray) -> Relations:
    if len(values) < LEAST_SAMPLES:
        return INDEPENDENT
    rows = _rows(format, values)
    name, by_identifier = _identifier_groups(X, format)
    copies = _copies(rows, targets)
    groups = merged(by_identifier, copies)
    if groups is not None and _is_mostly_one(groups):
        groups, copies = by_identifier, None
    reasons = [f"rows with the same {name!r} are held out together"] * (by_identifier is not None)
    reasons += ["copies of a row are held out together"] * (copies is not None)
    if len(values) >= _LEAST_TESTED:
        table = _QuickModel(rows, targets)
        for cause, candidate in islice(_unnamed_identifiers(rows), _MOST_CANDIDATES if by_identifier is None else 0):
            if table.gains_by(Relations(candidate)):
                groups = merged(candidate, copies)
                groups = candidate if groups is None or _is_mostly_one(groups) else groups
                reasons.append(f"rows with the same {cause} are alike, and are held out together")
                break
        for cause, times in islice(_times(rows), _MOST_CANDIDATES):
            if table.gains_by(Relations(groups, times)):
                series = f"the rows are a series in {cause}, so the latest are held out"
                return Relations(groups, times, "; ".join([series, *reasons]))
    return INDEPENDENT if groups is None else Relations(groups, reason="; ".join(reasons))


def _is_mostly_one(groups: Index) -> bool:
    """Say whether most rows are in one group, as when two groupings have chained them together."""
    return bool(2 * np.bincount(groups).max() > len(groups))


Rows = dict[Column, NDArray]
"""Some of a table's columns, without gaps."""


def _rows(format: Format, values: Values) -> Rows:
    """Return the first columns and any of times, each with its median in its gaps."""
    if format.encoding:
        columns = [format.encoding.columns[place] for place, _ in format.encoding.sources]
        columns = [
            column._replace(name=name, categories=())
            for column, name in zip(columns, format.encoding.names, strict=True)
        ]
    else:
        columns = format.used_columns
    chosen = [k for k, column in enumerate(columns) if k < _MOST_COLUMNS or _may_be_time(column)][: 2 * _MOST_COLUMNS]
    blocks = read_blocks(values, Summary.blocks(values))
    matrix = np.concatenate([block[:, 0, 0, chosen] for block in blocks])
    rows = {}
    for k, column in zip(chosen, matrix.T, strict=True):
        known = column[~np.isnan(column)]
        if len(known) and known.min() < known.max():
            rows[columns[k]] = np.nan_to_num(column, nan=np.quantile(known, 0.5, method="lower"))
    return rows


def _may_be_time(column: Column) -> bool:
    return column.kind == "date" or (column.kind == "number" and bool(_OF_TIME & set(words_of(column.name))))


def _identifier_groups(X: Any, format: Format) -> tuple[str, Index | None]:
    """Return the identifier that has the fewest values, and so joins the most rows; and its groups."""
    X = X.samples if isinstance(X, Dataset) else X
    present = Names(names_of(X) if is_table(X) else [])
    found = []
    for column in format.columns or ():
        if column.identifies and present.find(column.name) is not None:
            codes = column_of(as_table(X, [Column(column.name, "text")]), 0)
            known, counts = np.unique(codes, return_counts=True)
            codes[np.isin(codes, known[2 * counts > len(codes)])] = np.nan  # such as "guest", which names nobody
            groups = np.unique(codes, return_inverse=True, equal_nan=False)[1]
            sizes = np.bincount(groups)
            if (sizes[groups] > 1).mean() >= COMMON and len(sizes) >= _LEAST_GROUPS // 2:
                found.append((len(sizes), column.name, groups))
    return min(found, key=lambda entry: entry[0])[1:] if found else ("", None)


def _ranked(column: NDArray) -> NDArray:
    """Return the share of the values that lie below each, which no outlier or unit can upset."""
    _, places, counts = np.unique(column, return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - counts / 2) / len(column)).astype(np.float32)[places]


def _copies(rows: Rows, targets: NDArray) -> Index | None:
    """Copies share their inputs and their target. Rows that recur at random, as one product's sales do, are none."""
    if not rows:
        return None
    vectors = np.column_stack(list(map(_ranked, rows.values())))
    limit = _distance_of_copies(vectors)
    if limit is not None and targets.ndim > 1:
        vectors = np.column_stack([vectors, _ranked(targets[:, 0])])
        limit = _distance_of_copies(vectors)
    classes = targets if targets.ndim == 1 else None
    if limit is None or (groups := Neighbourhood(vectors).groups(limit, False, classes)) is None:
        return None
    _, firsts, group, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    disagree = classes is not None and np.mean(classes[firsts][group] != classes) > COMMON
    recur = np.median(sizes) >= _RECURRING and sizes.var() > sizes.mean() / 2
    return None if disagree or recur else groups


def _distance_of_copies(vectors: NDArray) -> float | None:
    """Few or coarse columns repeat by chance. So copies must be far commoner than with each column shuffled."""
    nearest = Neighbourhood(vectors).nearest()
    if np.mean(nearest <= 0.1) < COMMON:
        return None
    by_chance = Neighbourhood(np.random.default_rng(0).permuted(vectors, axis=0)).nearest()
    for limit in 0.1, 0.0:
        if np.mean(nearest <= limit) >= max(COMMON, 10 * np.mean(by_chance <= limit)):
            return limit
    return None


def _unnamed_identifiers(rows: Rows) -> Iterator[tuple[str, Index]]:
    """Yield groupings by what stays the same for one customer or patient, such as a year of birth and a height."""
    codes = {
        column.name: np.unique(values, return_inverse=True)[1]
        for column, values in rows.items()
        if column.kind == "number" and not _may_be_time(column)
    }
    fine = {name: code for name, code in codes.items() if 10 <= code.max() < len(code) / 2}
    lasting = [name for name, code in fine.items() if np.mean(np.diff(code) == 0) > 0.45]
    if len(lasting) > 1:
        changes = np.any([np.diff(fine[name]) != 0 for name in lasting], axis=0)
        if changes.mean() < 0.6:
            yield " and ".join(map(repr, lasting[:3])), np.r_[0, np.cumsum(changes)]
    for name, code in sorted(fine.items(), key=lambda item: -item[1].max())[:3]:
        one_of_each = np.unique(code, return_index=True)[1][code]
        for other, other_code in fine.items():
            is_a_copy = abs(np.corrcoef(code, other_code)[0, 1]) > 0.9
            if 30 * code.max() > len(code) and not is_a_copy and np.array_equal(other_code[one_of_each], other_code):
                yield f"{name!r} and {other!r}", code
                break


def _times(rows: Rows) -> Iterator[tuple[str, NDArray]]:
    """Yield what may order the rows in time: dates; then numbers that rise and are named so; then the rows' order."""
    rising = {column: np.mean(values[1:] >= values[:-1]) for column, values in rows.items()}
    found = []
    for column, values in rows.items():
        is_unix = any(low < values.min() and values.max() < high for low, high in _UNIX_TIMES)
        is_sorted = max(rising[column], np.mean(values[1:] <= values[:-1])) > 0.75
        is_time = column.kind == "date" or (
            _may_be_time(column) and (is_unix or is_sorted or column.name.lower() == "year")
        )
        if is_time and len(np.unique(values)) >= 5:
            found.append(column)
    for column in sorted(found, key=lambda column: (column.kind != "date", -len(np.unique(rows[column])))):
        yield repr(column.name), rows[column]
    drifting = 0  # columns that move little from row to row, as a sensor's do, though they are not sorted
    for column, values in rows.items():
        ranks = _ranked(values)
        near, far = (np.abs(ranks[lag:] - ranks[:-lag]).mean() for lag in (1, 20))
        drifting += bool(near < far / 2 and 0.1 < rising[column] < 0.9)
    if drifting > 1 and not found:
        yield "their order", np.arange(len(ranks))


class _QuickModel:
    """A small forest of ordinary trees, which learns from a table in a moment."""

    def __init__(self, rows: Rows, targets: NDArray) -> None:
        calendar = [values % period for column, values in rows.items() if column.kind == "date" for period in CALENDAR]
        self.inputs = [*rows.values(), *calendar]
        self.targets = targets

    def gains_by(self, relations: Relations) -> bool:
        """Say whether held-out rows are predicted better once half of their relatives join the training rows."""
        rng = np.random.default_rng(0)
        order = relations.groups if relations.times is None else relations.times
        assert order is not None
        chosen = np.sort(np.argsort(order, kind="stable")[-_MOST_TESTED:])
        relations = relations[chosen]
        inputs = np.column_stack([_ranked(column[chosen]) for column in self.inputs])
        targets = self.targets[chosen]
        targets = (
            targets[:, :8] if targets.ndim > 1 else 1.0 * (targets[:, None] == np.argsort(-np.bincount(targets))[:8])
        )
        # In time, rows of one group join together, so that only what the time gives away counts.
        sides = np.arange(len(chosen)) if relations.times is None or relations.groups is None else relations.groups
        joins = rng.random(sides.max() + 1)[sides] < 0.5
        by_itself = replace(relations, groups=None) if relations.times is not None else relations
        if len(np.unique(order[chosen])) < 3:
            return False

        def errors(training: Index, scored: Index) -> NDArray:
            forest = ExtraTreesRegressor(16, min_samples_leaf=2, max_features=0.7, random_state=0)
            predicted = forest.fit(inputs[training], targets[training].squeeze()).predict(inputs[scored])
            return np.square(predicted.reshape(len(scored), -1) - targets[scored]).sum(axis=1)

        apart, together = [], []
        for kept, held in cross_validation_splits(len(chosen), 3, rng, None, by_itself):
            joining, scored = held[joins[held]], held[~joins[held]]
            if len(scored) and len(kept) > len(joining) + 1:
                apart.append(errors(kept, scored))
                together.append(errors(np.r_[rng.permutation(kept)[len(joining) :], joining], scored))
        if not apart:
            return False
        gains = np.concatenate(apart) - np.concatenate(together)
        is_clear = gains.mean() > _STANDARD_ERRORS * gains.std() / len(gains) ** 0.5
        return bool(is_clear and np.concatenate(apart).sum() > _GAIN * np.concatenate(together).sum())
