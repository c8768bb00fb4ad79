"""The shift and scale that bring data to mean 0 and deviation 1."""

from typing import NamedTuple

import numpy as np

from hdm_kernels.contract import Array, Host, Index, Ops

_CHUNK = 2**20  # values turned into float64 at a time


class Scaling(NamedTuple):
    """Scaled data are `(data - offset) * scale`, along the last axis: an image's channels, or a table's columns."""

    offset: Host
    scale: Host

    @classmethod
    def identity(cls, size: int) -> "Scaling":
        return cls(np.zeros(size), np.ones(size))

    @classmethod
    def fit(cls, data: Host) -> "Scaling":
        """A column that never varies gets the scale 0: the model has learned nothing about its other values."""
        rows = data.reshape(-1, data.shape[-1])
        low, high = rows.min(axis=0).astype(np.float64), rows.max(axis=0).astype(np.float64)
        middle, reach = low / 2 + high / 2, high / 2 - low / 2
        varies = reach > 1e-300
        reach[~varies] = 1
        sums, step = np.zeros((2, len(middle))), max(1, _CHUNK // len(middle))
        for start in range(0, len(rows), step):  # within [-1, 1], so that no square overflows and little cancels
            chunk = (rows[start : start + step] - middle) / reach
            sums += chunk.sum(axis=0), np.einsum("ij,ij->j", chunk, chunk)
        mean, square = sums / len(rows)
        deviation = reach * np.sqrt(np.where(varies, square - mean**2, 1))
        return cls(middle + reach * mean, varies / deviation)

    @classmethod
    def onto(cls, data: Host, start: float, end: float) -> "Scaling":
        """Return the scaling that takes each column's least value to `start` and its greatest to `end`."""
        rows = data.reshape(-1, data.shape[-1])
        low, high = rows.min(axis=0).astype(np.float64), rows.max(axis=0).astype(np.float64)
        step = (high / 2 - low / 2) / (end - start) * 2
        return cls(low - start * step, np.divide(1, step, out=np.zeros_like(step), where=step > 1e-300))

    def load(self, ops: Ops, data: Host, samples: Index, moves: Index | None = None) -> Array:
        """Return scaled rows of `data`, as `Ops.load_batch` does."""
        return ops.load_batch(data, samples, np.zeros((len(samples), 3), np.int64) if moves is None else moves, *self)

    def apply(self, data: Host) -> Host:
        return (data - self.offset) * self.scale

    def undo(self, scaled: Host) -> Host:
        return self.offset + np.divide(scaled, self.scale, out=np.zeros_like(scaled), where=self.scale > 0)
