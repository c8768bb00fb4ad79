"""Finding near copies: samples that are far closer to each other than ordinary neighbours are.

Each sample is given as a short vector, such as a thumbnail. Its *reach* is the distance within which a twentieth of
all samples lie. Every limit here is a share of that, so the scale of the vectors does not matter.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hdm_kernels.contract import Index

LEAST_SAMPLES = 20
COMMON = 0.05
"""Copies matter if this share of the samples has one."""

_PROBED = 512  # samples that stand for all
_WINDOW = 8192  # samples that each is compared with, in their order along one direction
_AT_ONCE = 128  # samples whose distances are in memory
_NEXT_FRAME = 0.7  # the most that a video moves from one frame to the next
_PIECES = 10, 30  # into which a video is cut if it has a whole class; a score's interval needs several
_PIECE_FRAMES = 60


class Neighbourhood:
    def __init__(self, vectors: NDArray) -> None:
        self.vectors = (vectors - vectors.mean(axis=0)).astype(np.float32, copy=False)
        self.squares = np.einsum("ij,ij->i", self.vectors, self.vectors)
        self.probed = np.random.default_rng(0).permutation(len(vectors))[:_PROBED]

    def _distances(self, rows: Index, others: Index | slice) -> NDArray:
        """Return squared distances. One that is within rounding of 0 is 0."""
        sums = self.squares[rows, None] + self.squares[others]
        sums *= np.float32(1 - 1e-6)
        sums -= 2 * self.vectors[rows] @ self.vectors[others].T
        return np.maximum(sums, 0, out=sums)

    def _reach(self, rows: Index) -> NDArray:
        """Return it squared. Among few scenes the nearest twentieth are copies too, so the median is a floor."""
        ordered = np.sort(self._distances(rows, self.probed), axis=1)  # several times faster than np.quantile
        return np.maximum(ordered[:, len(self.probed) // 20], ordered[:, len(self.probed) // 2] / 5)

    def nearest(self) -> NDArray:
        """Return how far some of the samples are from their nearest neighbours, as a share of their reach."""
        least = np.full(len(self.probed), np.inf)
        for start in range(0, len(self.vectors), _PROBED):
            distances = self._distances(self.probed, slice(start, start + _PROBED))
            distances[self.probed[:, None] == np.arange(start, start + distances.shape[1])] = np.inf
            least = np.minimum(least, distances.min(axis=1))
        return np.sqrt(least / (self._reach(self.probed) + 1e-30))

    def follows(self, rows: Index) -> NDArray:
        """Return whether each of these samples is the frame after the one before it."""
        steps = np.square(self.vectors[rows] - self.vectors[rows - 1]).sum(axis=1)
        return (steps < _NEXT_FRAME**2 * self._reach(rows)) & (rows > 0)

    def groups(self, limit: float, as_video: bool, classes: Index | None) -> Index | None:
        """Return a group for each sample, or None if next to none belong together.

        Samples within `limit` of each other are in one group; and `as_video`, so is a frame with the one before it.
        """
        n = len(self.vectors)
        order = np.argsort(self.vectors @ self.vectors[self.probed[0]], kind="stable")
        links = []
        for start in range(0, n, _AT_ONCE):
            rows = order[start : start + _AT_ONCE]
            others = order[max(0, start - _WINDOW // 2) : start + _AT_ONCE + _WINDOW // 2]
            is_near = self._distances(rows, others) <= limit**2 * self._reach(rows)[:, None]
            is_near |= rows[:, None] == others
            # A link to the first and to the last of its copies joins a sample to them all.
            links += [(rows, others[is_near.argmax(axis=1)]), (rows, others[::-1][is_near[:, ::-1].argmax(axis=1)])]
            if as_video:
                links.append((rows, rows - self.follows(rows)))
        sources, targets = np.hstack(links)
        graph = sparse.coo_array((np.ones(len(sources)), (sources, targets)), (n, n))
        groups = self._without_giants(connected_components(graph, directed=False)[1].astype(np.int64), classes)
        return groups if (np.bincount(groups)[groups] > 1).mean() >= COMMON else None

    def _without_giants(self, groups: Index, classes: Index | None) -> Index:
        """A group with most of the samples, or nearly all of a class, cannot be held out.

        If it is a video, it is cut into pieces. Otherwise it is just what such samples look like, and is no group.
        """
        sizes = np.bincount(groups)
        is_giant = 2 * sizes > len(groups)
        if classes is not None:
            _, firsts, counts = np.unique(groups * (classes.max() + 1) + classes, return_index=True, return_counts=True)
            is_giant[groups[firsts[counts >= 0.9 * np.bincount(classes)[classes[firsts]]]]] = True
        for giant in np.flatnonzero(is_giant & (sizes > 1)):
            members = np.flatnonzero(groups == giant)
            vectors = self.vectors[members]
            is_video = np.square(np.diff(vectors, axis=0)).mean() < vectors.var(axis=0).mean()  # at random, twice that
            places = np.arange(len(members))
            pieces = np.clip(len(members) // _PIECE_FRAMES, *_PIECES)
            groups[members] = groups.max() + 1 + (places * pieces // len(members) if is_video else places)
        return groups


def copies_and_frames(vectors: NDArray, classes: Index | None) -> Index | None:
    """Return the groups of pictures that are near copies or frames of one video, if there are enough to matter.

    In a large set of simple pictures, such as digits, one in ten has a neighbour within 0.3 of its reach by chance.
    """
    if len(vectors) < LEAST_SAMPLES:
        return None
    neighbourhood = Neighbourhood(vectors)
    nearest = neighbourhood.nearest()
    close, loose = np.mean(nearest < 0.15), np.mean(nearest < 0.3)
    is_video = neighbourhood.follows(neighbourhood.probed).mean() > 0.3
    if loose > close + 0.3:
        return neighbourhood.groups(0.3, is_video, classes)
    return neighbourhood.groups(0.15, is_video, classes) if is_video or close >= COMMON else None


def merged(first: Index | None, second: Index | None) -> Index | None:
    """Return the groups in which samples lie together if they do in either grouping."""
    if first is None or second is None:
        return second if first is None else first
    size = first.max() + second.max() + 2
    graph = sparse.coo_array((np.ones(len(first)), (first, first.max() + 1 + second)), (size, size))
    return connected_components(graph, directed=False)[1][first].astype(np.int64)
