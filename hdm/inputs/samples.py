"""Samples as a model reads them: in memory or on the disk, together with their scaling."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from hdm.inputs.embedding import Embedding
from hdm.inputs.scaling import Scaling
from hdm.inputs.stream import Stream
from hdm_kernels.contract import Array, Index, Ops


class Source(Protocol):
    """Anything that a model can draw batches from."""

    def __len__(self) -> int: ...

    def __getitem__(self, chosen: Index) -> Self: ...

    def load(self, ops: Ops, samples: Index) -> Array:
        """Return these samples as the input of a model's first layer."""


@dataclass(slots=True)
class Samples:
    """A `Source` of arrays. A table's row is an image of one pixel, with a channel for each column."""

    values: NDArray | Stream  # (n, height, width, channels)
    scaling: Scaling | Embedding
    folds: Index | None = None  # of training rows, for an embedding

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, chosen: Index) -> "Samples":
        return Samples(self.values[chosen], self.scaling, None if self.folds is None else self.folds[chosen])

    @property
    def stream(self) -> Stream | None:
        return self.values if isinstance(self.values, Stream) else None

    def load(self, ops: Ops, samples: Index, moves: Index | None = None) -> Array:
        """Return scaled rows, moved and mirrored as `Ops.load_batch` describes."""
        if isinstance(self.scaling, Embedding):
            values, places = self._located(samples)
            folds = None if self.folds is None else self.folds[samples]
            return ops.asarray(self.scaling.apply(values[places, 0, 0], folds))
        moves = np.zeros((len(samples), 3), np.int64) if moves is None else moves
        return ops.load_batch(*self._located(samples), moves, *self.scaling)

    def load_warped(self, ops: Ops, samples: Index, warps: NDArray, colours: NDArray) -> Array:
        """Return scaled rows, changed as `Ops.load_warped` describes."""
        assert isinstance(self.scaling, Scaling)
        return ops.load_warped(*self._located(samples), warps, colours, *self.scaling)

    def _located(self, samples: Index) -> tuple[NDArray, Index]:
        return self.values.locate(samples) if isinstance(self.values, Stream) else (self.values, samples)
