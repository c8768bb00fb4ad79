"""Choosing a table's features, from its training rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdm.inputs.ranges import TrainingRange
from hdm.inputs.scaling import Summary
from hdm.inputs.stream import Stream, read_blocks, read_rows
from hdm.kinds.tables.embedding import Embedding
from hdm.kinds.tables.survey import survey
from hdm.program.table_features import Feature, Kind
from hdm_data import Column
from hdm_kernels.contract import Index

FOLDS = 8

_MOST_SAMPLED, _SAMPLED = 20_000, 2**21  # the rows, and the values, from which the features are chosen
_UNLIKE_ROWS = 10  # for a column that is constant or empty in those
_OUTSIDE = 0.05  # the share of new rows beyond a column's range, from which it gets new features
_MOST_SURVEYED = 32  # classes
_MOST_RAMPS, _MEAN_RAMPS, _ALL_RAMPS = 64, 32, 320  # for a column, at most and on average; and for the table
_ROWS_A_RAMP = 10
_SPLIT_SHARE = 0.6  # of the ramps follow the survey's splits, and the others the rows
_RAMP_GAIN = 0.5
_MOST_ONE_HOT = 64  # categories; a column of more gets statistics, and one-hot features for its commonest
_COMMON = 0.01  # the share of the rows that makes one of those common
_MOST_STATISTICS = 8  # classes or outputs
_PRIOR_ROWS = 10  # a category's mean counts so many rows of the overall mean as well
_DAY = 86400.0
CALENDAR = (_DAY, 7 * _DAY, 365.2425 * _DAY)
CYCLES = 1.5  # dates must go round a period so often, or their place in it could not be told from a trend


class Labelled(NamedTuple):
    """The training rows, as an `Embedding` takes them."""

    values: NDArray | Stream  # (n, 1, 1, columns)
    targets: NDArray  # (n,) class numbers, or (n, outputs) scaled values
    folds: Index  # from 0 to `FOLDS` - 1

    def rows(self, chosen: Index) -> NDArray:
        return read_rows(self.values, chosen)[:, 0, 0].astype(np.float64)

    def column(self, number: int) -> NDArray:
        blocks = Summary.blocks(self.values)
        return np.concatenate([rows[:, 0, 0, number].astype(np.float64) for rows in read_blocks(self.values, blocks)])


def extended_embedding(
    embedding: Embedding, data: Labelled, columns: Sequence[Column], chosen: Index, known: TrainingRange, renews: bool
) -> Embedding:
    """Return the embedding for new rows. New features follow the others, which stay as they are.

    They are for new categories and gaps, and for columns that have begun to vary or have left the `known` range.
    Known categories keep their statistics, unless `renews` says that these rows include most of the earlier ones.
    """

    def meaning(feature: Feature) -> tuple[float, ...]:
        return feature.column, feature.kind, feature.period, feature.offset * (feature.kind == Kind.CATEGORY)

    sample = data.rows(chosen)
    has_left = ((sample < known.low) | (sample > known.high)).mean(axis=0) > _OUTSIDE
    has_left &= [column.kind != "text" for column in columns]
    fresh = (
        learn_embedding(data, columns, chosen)
        if has_left.any()
        else _plain_embedding(sample, columns, _outputs(data.targets))
    )
    meanings = set(map(meaning, embedding.features))

    def is_new(feature: Feature) -> bool:
        if feature.kind in (Kind.CLIPPED, Kind.RAMP) and has_left[feature.column] and not feature.period:
            return True
        return feature.kind != Kind.RAMP and meaning(feature) not in meanings

    new = [
        feature._replace(scale=0.0) if feature.kind == Kind.STATISTIC else feature
        for feature in filter(is_new, fresh.features)
    ]
    return with_statistics(replace(embedding, features=(*embedding.features, *new)), data, columns, renews)


def sampled_rows(data: Labelled, evenly: bool = False) -> Index:
    """Return the rows from which features are chosen: random ones, and for each column some that are unlike those.

    So a column that is filled, or varies, in only a few rows is not missed. `evenly` takes evenly spaced rows alone.
    """
    n, width = len(data.values), data.values.shape[-1]
    count = min(n, _MOST_SAMPLED, max(1000, _SAMPLED // width))
    if evenly or count == n:
        return np.linspace(0, n - 1, count, dtype=np.int64)
    chosen = [np.sort(np.random.default_rng(0).permutation(n)[:count])]
    sample = data.rows(chosen[0])
    low, high, has_gaps = np.fmin.reduce(sample), np.fmax.reduce(sample), np.isnan(sample).any(axis=0)
    wanted = np.full(width, _UNLIKE_ROWS)
    blocks = Summary.blocks(data.values)
    for block, rows in zip(blocks, read_blocks(data.values, blocks), strict=True):
        rows = rows[:, 0, 0]
        is_unlike = np.where(np.isnan(rows), ~has_gaps, ~(low < high) & (rows != low))
        is_taken = is_unlike & (np.cumsum(is_unlike, axis=0) <= wanted)
        wanted -= is_taken.sum(axis=0)
        chosen.append(block.start + np.flatnonzero(is_taken.any(axis=1)))
    return np.unique(np.concatenate(chosen))


def learn_embedding(
    data: Labelled, columns: Sequence[Column], chosen: Index, cycles: float = CYCLES, threads: int = 1
) -> Embedding:
    """Start with plain features. A survey of those then says how many ramps each number gets, and where."""
    n = len(data.values)
    sample, targets = data.rows(chosen), data.targets[chosen]
    plain = with_statistics(_plain_embedding(sample, columns, _outputs(data.targets), cycles), data, columns)
    inputs = plain.apply(sample, data.folds[chosen])
    outputs = targets if targets.ndim > 1 else 1.0 * (targets[:, None] == _outputs(targets, _MOST_SURVEYED))
    splits = survey(inputs, outputs, threads)

    numbers = [place for place, feature in enumerate(plain.features) if feature.kind == Kind.CLIPPED]
    claims = np.bincount(splits.input, splits.worth, len(plain))[numbers] ** 0.5
    counts = min(_ALL_RAMPS, _MEAN_RAMPS * len(numbers), n // _ROWS_A_RAMP) * claims / (claims.sum() or 1)
    features = list(plain.features)
    for place, count in zip(numbers, np.minimum(counts, _MOST_RAMPS).round().astype(int).tolist(), strict=True):
        own = splits.input == place
        features += _ramps(features[place], sample, inputs[:, place], splits.threshold[own], splits.worth[own], count)
    return replace(plain, features=tuple(features))


def _plain_embedding(
    sample: NDArray, columns: Sequence[Column], outputs: list[int], cycles: float = CYCLES
) -> Embedding:
    features: list[Feature] = []
    typical = np.zeros(len(columns))
    for number, column in enumerate(columns):
        known = sample[~np.isnan(sample[:, number]), number]
        if column.kind == "text":
            counts = np.bincount(known.astype(np.intp), minlength=len(column.categories))
            typical[number] = counts.argmax()
            features += _of_categories(number, counts, outputs)
        elif len(known):
            typical[number] = np.quantile(known, 0.5, method="lower")
            features += _of_numbers(number, known)
            for period in CALENDAR if column.kind == "date" else ():
                if np.ptp(known) > cycles * period:
                    features += _of_numbers(number, known % period, period)
        if 0 < len(known) < len(sample):
            features.append(Feature(number, Kind.GAP))
    nothing = Feature(0, Kind.GAP, gain=0.0)  # where no column varies, a network still needs an input
    return Embedding(tuple(features or [nothing]), np.zeros((1, 0), np.float32), typical)


def _outputs(targets: NDArray, most: int = _MOST_STATISTICS) -> list[int]:
    """Return the classes or outputs that large categories are described by. Of two classes, one says all."""
    if targets.ndim > 1:
        return list(range(min(targets.shape[1], most)))
    commonest = np.argsort(-np.bincount(targets), kind="stable").tolist()
    return commonest[:1] if len(commonest) == 2 else commonest[:most]


def _of_categories(column: int, counts: Index, outputs: list[int]) -> Iterator[Feature]:
    is_large = len(counts) > _MOST_ONE_HOT
    for category in np.flatnonzero(counts >= is_large * _COMMON * counts.sum()).tolist():
        yield Feature(column, Kind.CATEGORY, category)
    for output in [-1, *outputs] if is_large else []:
        yield Feature(column, Kind.STATISTIC, scale=0.0, output=output)


def _of_numbers(column: int, values: NDArray, period: float = 0.0) -> Iterator[Feature]:
    if Summary.whole(values[:, None]).varies[0]:
        halves = values / 2  # whose differences cannot overflow
        low, lower, median, upper, high = np.quantile(halves, [0, 0.25, 0.5, 0.75, 1]).tolist()
        yield Feature(column, Kind.CLIPPED, 2 * median, 0.5 / (upper - lower or (high - low) / 2), period=period)


def _ramps(
    clipped: Feature, sample: NDArray, inputs: NDArray, thresholds: NDArray, worth: NDArray, count: int
) -> Iterator[Feature]:
    """Return ramps that lie closest where the column has the most rows, and where the survey split it."""
    if count < 2:
        return
    values = sample[:, clipped.column]
    known = ~np.isnan(values)
    distinct, first, rows = np.unique(
        values[known] % clipped.period if clipped.period else values[known], return_index=True, return_counts=True
    )
    above = np.clip(np.searchsorted(inputs[known][first], thresholds), 1, len(distinct) - 1)
    split_mass = np.bincount(np.r_[above - 1, above], np.tile(np.sqrt(worth), 2), len(distinct))
    mass = (1 - _SPLIT_SHARE) * rows / rows.sum() + _SPLIT_SHARE * split_mass / split_mass.sum()
    edges = np.quantile(distinct / 2, np.linspace(0, 1, count + 1), weights=mass, method="inverted_cdf")
    edges = np.unique(edges).tolist()
    for start, end in pairwise(edges) if len(edges) > 2 else ():
        yield Feature(clipped.column, Kind.RAMP, start + end, 1 / (end - start), _RAMP_GAIN, clipped.period)


def with_statistics(embedding: Embedding, data: Labelled, columns: Sequence[Column], renews: bool = True) -> Embedding:
    """Return the embedding with these rows' statistics. A category keeps any that it had, unless they renew it."""
    features, tables, start = list(embedding.features), [np.zeros((1 + FOLDS, 0))], 0
    codes_of = lru_cache(1)(data.column)  # a column's statistics are adjacent
    for place, feature in enumerate(features):
        if feature.kind == Kind.STATISTIC:
            size = len(columns[feature.column].categories)
            table, is_present = _statistic(data, codes_of(feature.column), feature, size)
            kept = np.flatnonzero(~(is_present & renews)[: int(feature.scale)])
            table[:, kept] = embedding.statistics[0, int(feature.offset) + kept]
            features[place] = feature._replace(offset=start, scale=size)
            tables.append(table)
            start += size
    return Embedding(tuple(features), np.hstack(tables).astype(np.float32), embedding.typical)


def _statistic(data: Labelled, codes: NDArray, feature: Feature, size: int) -> tuple[NDArray, NDArray]:
    """Return (1 + folds, categories), from all rows and then from all but each fold's; and which categories occur."""
    known = ~np.isnan(codes)
    cells = data.folds[known] * size + codes[known].astype(np.int64)

    def sums(terms: NDArray) -> NDArray:
        by_fold = np.bincount(cells, terms[known], FOLDS * size).reshape(FOLDS, size)
        return by_fold.sum(axis=0) - np.vstack([np.zeros(size), by_fold])

    counts = sums(np.ones(len(codes)))
    if feature.output < 0:
        return np.log1p(counts) / np.log1p(max(1, counts.max())), counts[0] > 0
    target = data.targets[:, feature.output] if data.targets.ndim > 1 else 1.0 * (data.targets == feature.output)
    standard = (target - target.mean()) / (target.std() or 1)
    return 2 * sums(standard) / (counts + _PRIOR_ROWS), counts[0] > 0
