"""A table's embedding: the features that the default for tables makes of each column.

A network learns a step in a column slowly, and an outlier can swamp it. So a number becomes a softly clipped value and
a row of ramps between its quantiles. A date also has its hour, weekday and season. A small set of categories is
one-hot, and a large one is described by what its categories say about the target.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdm.inputs.stream import Stream
from hdm_data import Rows
from hdm_kernels.contract import Index
from hdm_kernels.jit import kernel

CLIP = 3.0
"""What a softly clipped value tends to."""


class Kind(IntEnum):
    """What a feature makes of a value v, where z is (v - offset) * scale. A gap gives 0, unless the kind is GAP."""

    CLIPPED = 0  # z / sqrt(1 + (z / CLIP)^2)
    RAMP = 1  # z, held between -1 and 1
    CATEGORY = 2  # 1 if v is `offset`
    GAP = 3  # 1 if v is NaN
    STATISTIC = 4  # entry `offset + v` of the statistics, for the `scale` categories that have one


class Feature(NamedTuple):
    column: int
    kind: Kind
    offset: float = 0.0
    scale: float = 1.0
    gain: float = 1.0  # a factor on the result
    period: float = 0.0  # if it is 1 or more, v is first taken modulo this
    output: int = -1  # the class or output whose mean a statistic is; -1 for the category's frequency


@dataclass(frozen=True, eq=False)
class Embedding:
    """It takes a row with each category as its position, and each gap as NaN.

    Only the first row of `statistics` is saved. Training adds a row for each fold, which leaves that fold's targets
    out, so that no sample's features give its own target away.
    """

    features: tuple[Feature, ...]
    statistics: NDArray  # (1 + folds, entries)
    typical: NDArray  # a row of each column's median, or commonest category

    def __len__(self) -> int:
        return len(self.features)

    @cached_property
    def fields(self) -> NDArray:
        """The features as a matrix, with a row for each field of `Feature`."""
        return np.ascontiguousarray(np.array(self.features, np.float64).T)

    def apply(self, rows: NDArray, folds: Index | None = None) -> NDArray:
        versions = np.zeros(len(rows), np.int64) if folds is None or len(self.statistics) == 1 else 1 + folds
        return _embed(np.array(rows, np.float64, order="C"), versions, self.fields, self.statistics)

    def filled(self, values: NDArray | Stream) -> Stream:
        """Return samples with the typical value in each gap."""

        def read(start: int, stop: int) -> NDArray:
            block = values.read(np.arange(start, stop)) if isinstance(values, Stream) else values[start:stop]
            return np.where(np.isnan(block), self.typical, block)

        return Stream(Rows(values.shape, np.float64, read))

    def for_prediction(self) -> "Embedding":
        return replace(self, statistics=self.statistics[:1].copy())

    def to_arrays(self) -> dict[str, NDArray]:
        return {"features": self.fields, "statistics": self.statistics[0], "typical": self.typical}

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray], n_columns: int) -> "Embedding":
        """Refuse what would make the kernel read out of bounds."""
        features = tuple(
            Feature(int(column), Kind(int(kind)), offset, scale, gain, period, int(output))
            for column, kind, offset, scale, gain, period, output in arrays["features"].T.tolist()
        )
        statistics = arrays["statistics"].astype(np.float32).reshape(1, -1)
        for column, kind, offset, scale, *_ in features:
            fits = kind != Kind.STATISTIC or 0 <= offset < offset + scale <= statistics.size
            if not (fits and 0 <= column < n_columns):
                raise ValueError("its embedding does not fit its columns")
        return cls(features, statistics, arrays["typical"].astype(np.float64).reshape(n_columns))


@kernel
def _embed(rows: NDArray, versions: Index, fields: NDArray, statistics: NDArray) -> NDArray:
    """Rows are the inner loop, so that a feature's kind is looked at once."""
    embedded = np.empty((len(rows), fields.shape[1]), np.float32)
    values = np.empty(len(rows))
    for i in range(fields.shape[1]):
        column, kind, offset, scale, gain, period, _ = fields[:, i]
        if i == 0 or column != fields[0, i - 1] or period != fields[5, i - 1]:
            for row in range(len(rows)):
                value = rows[row, int(column)]
                values[row] = value - period * np.floor(value / period) if period else value
        for row in range(len(rows)):
            value = values[row]
            z = min(max((value - offset) * scale, -1e9), 1e9)
            if np.isnan(value):
                result = 1.0 if kind == Kind.GAP.value else 0.0
            elif kind == Kind.RAMP.value:
                result = min(max(z, -1.0), 1.0)
            elif kind == Kind.CATEGORY.value:
                result = 1.0 if value == offset else 0.0
            elif kind == Kind.CLIPPED.value:
                result = z / np.sqrt(1 + (z / CLIP) ** 2)
            elif kind == Kind.STATISTIC.value and 0 <= value < scale:
                result = statistics[versions[row], int(offset + value)]
            else:
                result = 0.0
            embedded[row, i] = gain * result
    return embedded
