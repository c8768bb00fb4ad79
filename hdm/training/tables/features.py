"""Choosing a table's features, from its training rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hdm.inputs.embedding import Embedding, Feature, Kind
from hdm.inputs.scaling import Summary
from hdm.inputs.stream import Stream
from hdm_data import Column
from hdm_kernels.contract import Host, Index

FOLDS = 8

_SAMPLED = 2**21  # values, from which quantiles are taken
_MOST_RAMPS, _ALL_RAMPS = 16, 384  # for a column, and for the table
_ROWS_A_RAMP = 100
_RAMP_GAIN = 0.5
_MOST_ONE_HOT = 64  # categories; a column of more gets statistics, and one-hot features for its commonest
_COMMON = 0.01  # the share of the rows that makes one of those common
_MOST_STATISTICS = 8  # classes or outputs
_PRIOR_ROWS = 10  # a category's mean counts so many rows of the overall mean as well
_DAY = 86400.0
_CALENDAR = (_DAY, 7 * _DAY, 365.2425 * _DAY)


class Labelled(NamedTuple):
    """The training rows, as an `Embedding` takes them."""

    values: Host | Stream  # (n, 1, 1, columns)
    targets: Host  # (n,) class numbers, or (n, outputs) scaled values
    folds: Index  # from 0 to `FOLDS` - 1

    def rows(self, chosen: Index) -> Host:
        values = self.values.read(chosen) if isinstance(self.values, Stream) else self.values[chosen]
        return values[:, 0, 0].astype(np.float64)

    def column(self, number: int) -> Host:
        blocks = [block for part in Summary.parts(self.values) for block in part]
        return np.concatenate([self.rows(np.arange(block.start, block.stop))[:, number] for block in blocks])


def deal_folds(targets: Host, rng: np.random.Generator) -> Index:
    """Return a random fold for each row, with each class spread evenly."""
    order = rng.permutation(len(targets))
    if targets.ndim == 1:
        order = order[np.argsort(targets[order], kind="stable")]
    return np.argsort(order) % FOLDS


def extended_embedding(
    embedding: Embedding, data: Labelled, before: Sequence[Column], columns: Sequence[Column]
) -> Embedding:
    """Return the embedding for new rows. The features of new categories come after all the others."""
    features = list(embedding.features)
    large = {feature.column for feature in features if feature.kind == Kind.STATISTIC}
    for number, (then, now) in enumerate(zip(before, columns, strict=True)):
        new = range(len(then.categories), 0 if number in large else min(len(now.categories), 2 * _MOST_ONE_HOT))
        features += [Feature(number, Kind.CATEGORY, category) for category in new]
    return with_statistics(replace(embedding, features=tuple(features)), data, columns)


def learn_embedding(data: Labelled, columns: Sequence[Column]) -> Embedding:
    n = len(data.values)
    sample = data.rows(np.linspace(0, n - 1, min(n, max(1000, _SAMPLED // len(columns))), dtype=np.int64))
    n_numbers = sum(column.kind != "text" for column in columns)
    ramps = min(_MOST_RAMPS, _ALL_RAMPS // max(1, n_numbers), n // _ROWS_A_RAMP)

    features: list[Feature] = []
    typical = np.zeros(len(columns))
    for number, column in enumerate(columns):
        known = sample[~np.isnan(sample[:, number]), number]
        if column.kind == "text":
            counts = np.bincount(known.astype(np.intp), minlength=len(column.categories))
            typical[number] = counts.argmax()
            features += _of_categories(number, counts, _outputs(data.targets))
        elif len(known):
            typical[number] = np.quantile(known, 0.5, method="lower")
            features += _of_numbers(number, known, ramps)
            if column.kind == "date":
                features += _of_calendar(number, known, ramps)
        if 0 < len(known) < len(sample):
            features.append(Feature(number, Kind.GAP))
    nothing = Feature(0, Kind.GAP, gain=0.0)  # where no column varies, a network still needs an input
    return with_statistics(
        Embedding(tuple(features or [nothing]), np.zeros((1, 0), np.float32), typical), data, columns
    )


def _outputs(targets: Host) -> list[int]:
    """Return the classes or outputs that large categories are described by. Of two classes, one says all."""
    if targets.ndim > 1:
        return list(range(min(targets.shape[1], _MOST_STATISTICS)))
    commonest = np.argsort(-np.bincount(targets), kind="stable").tolist()
    return commonest[:1] if len(commonest) == 2 else commonest[:_MOST_STATISTICS]


def _of_categories(column: int, counts: Index, outputs: list[int]) -> Iterator[Feature]:
    is_large = len(counts) > _MOST_ONE_HOT
    for category in np.flatnonzero(counts >= is_large * _COMMON * counts.sum()).tolist():
        yield Feature(column, Kind.CATEGORY, category)
    for output in [-1, *outputs] if is_large else []:
        yield Feature(column, Kind.STATISTIC, scale=0.0, output=output)


def _of_numbers(column: int, values: Host, ramps: int, period: float = 0.0) -> Iterator[Feature]:
    if not Summary.whole(values[:, None]).varies[0]:
        return
    low, lower, median, upper, high = np.quantile(
        values / 2, [0, 0.25, 0.5, 0.75, 1]
    ).tolist()  # halves cannot overflow
    half_spread = upper - lower or (high - low) / 2
    yield Feature(column, Kind.CLIPPED, 2 * median, 0.5 / half_spread, period=period)
    edges = np.unique(np.quantile(values / 2, np.linspace(0, 1, ramps + 1), method="nearest")).tolist()
    for start, end in pairwise(edges) if len(edges) > 2 else ():
        yield Feature(column, Kind.RAMP, start + end, 1 / (end - start), _RAMP_GAIN, period)


def _of_calendar(column: int, seconds: Host, ramps: int) -> Iterator[Feature]:
    """The place within the day, the week and the year, where the dates go round more than once."""
    for period in _CALENDAR:
        if np.ptp(seconds) > period:
            yield from _of_numbers(column, seconds % period, max(7, ramps), period)


def with_statistics(embedding: Embedding, data: Labelled, columns: Sequence[Column]) -> Embedding:
    """Return the embedding with the statistics of these rows. A category that they lack keeps any that it had."""
    features, tables, start = list(embedding.features), [np.zeros((1 + FOLDS, 0))], 0
    for place, feature in enumerate(features):
        if feature.kind == Kind.STATISTIC:
            size = len(columns[feature.column].categories)
            table, is_present = _statistic(data, feature, size)
            absent = np.flatnonzero(~is_present[: int(feature.scale)])
            table[:, absent] = embedding.statistics[0, int(feature.offset) + absent]
            features[place] = feature._replace(offset=start, scale=size)
            tables.append(table)
            start += size
    return Embedding(tuple(features), np.hstack(tables).astype(np.float32), embedding.typical)


def _statistic(data: Labelled, feature: Feature, size: int) -> tuple[Host, Host]:
    """Return (1 + folds, categories), from all rows and then from all but each fold's; and which categories occur."""
    codes = data.column(feature.column)
    known = ~np.isnan(codes)
    cells = data.folds[known] * size + codes[known].astype(np.int64)

    def sums(terms: Host) -> Host:
        by_fold = np.bincount(cells, terms[known], FOLDS * size).reshape(FOLDS, size)
        return by_fold.sum(axis=0) - np.vstack([np.zeros(size), by_fold])

    counts = sums(np.ones(len(codes)))
    if feature.output < 0:
        return np.log1p(counts) / np.log1p(max(1, counts.max())), counts[0] > 0
    target = data.targets[:, feature.output] if data.targets.ndim > 1 else 1.0 * (data.targets == feature.output)
    standard = (target - target.mean()) / (target.std() or 1)
    return 2 * sums(standard) / (counts + _PRIOR_ROWS), counts[0] > 0
