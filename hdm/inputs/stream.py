"""Samples that stay on the disk. They are read in runs of adjacent rows, and shuffled so that this costs little."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from hdm_data.rows import Rows
from hdm_kernels.contract import Index, Keys, Result, Task

_RUN_ROWS, _RUN = 32, (2**15, 2**18)  # rows that are read together, as far as these least and most bytes allow
_WINDOW = 2**25  # bytes that are shuffled together; two windows are in memory at a time


class Stream:
    """Stands for the array `source[rows]`, of shape (n, height, width, channels). Indexing it reads nothing."""

    def __init__(self, source: Rows, rows: Index | None = None) -> None:
        self.source, self.rows, self.dtype = source, rows, source.dtype
        self.shape = len(source if rows is None else rows), *source.shape[1:]
        self._size = math.prod(self.shape[1:]) * self.dtype.itemsize
        self._run = max(1, _RUN[0] // self._size, min(_RUN_ROWS, _RUN[1] // self._size))
        self._held: tuple[Index, NDArray] | None = None

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, chosen: Index) -> "Stream":
        return Stream(self.source, self._in_source(chosen))

    def _in_source(self, samples: Index) -> Index:
        return samples if self.rows is None else self.rows[samples]

    def read(self, samples: Index, room: NDArray | None = None) -> NDArray:
        """Return these samples, perhaps in the first rows of `room`."""
        rows = self._in_source(samples)
        if len(rows) and (np.diff(rows) == 1).all():
            return self.source[rows[0] : rows[-1] + 1]
        distinct, places = np.unique(rows, return_inverse=True)
        values = self._empty(len(distinct)) if room is None else room[: len(distinct)]
        edges = np.flatnonzero(np.diff(distinct, prepend=-1 - self._run) > self._run).tolist()
        for start, stop in pairwise([*edges, len(distinct)]):
            first = distinct[start]
            run = self.source[first : distinct[stop - 1] + 1]
            values[start:stop] = run if len(run) == stop - start else run[distinct[start:stop] - first]
        return values if np.array_equal(distinct, rows) else values[places]

    def _empty(self, n: int) -> NDArray:
        return np.empty((n, *self.shape[1:]), self.dtype)

    def locate(self, samples: Index) -> tuple[NDArray, Index]:
        """Return an array that has these samples, and their places in it."""
        if self._held:
            held, values = self._held
            places = np.searchsorted(held, samples).clip(max=len(held) - 1)
            if np.array_equal(held[places], samples):
                return values, places
        return self.read(samples), np.arange(len(samples))

    def _window(self, batch_size: int) -> int:
        """Return the batches in a window: at least a run's length, so that no batch has two samples of one run."""
        return max(self._run, _WINDOW // (self._size * batch_size))

    def order(self, keys: Keys, batch_size: int) -> Index:
        """Shuffle the runs, and deal each window of them out to its batches like cards.

        A batch then has one sample from each of many runs, which mixes a sorted file; and one place in the batches
        draws on few runs, so that each MPI process reads only its part.
        """
        runs = self._in_source(np.arange(len(self))) // self._run
        firsts = np.flatnonzero(np.diff(runs, prepend=-1))
        order = np.argsort(np.repeat(keys[firsts], np.diff(firsts, append=len(self))), kind="stable")
        step = self._window(batch_size) * batch_size
        for start in range(0, len(order), step):
            window = order[start : start + min(step, (len(order) - start) // batch_size * batch_size)]
            batches = window.reshape(batch_size, -1).T
            window[:] = batches[np.argsort(keys[batches[:, -1]])].ravel()
        return order

    def ahead(self, batches: Sequence[Index], first: int, batch_size: int) -> Iterator[int]:
        """Yield the number of each batch from `first` on, once it is in memory; a thread reads the next window."""
        step = self._window(batch_size)
        rooms = [self._empty(min(len(self), step * batch_size)) for _ in range(2)]  # new memory would cost page faults

        def fetch(start: int) -> tuple[Index, NDArray] | None:
            samples = np.sort(np.concatenate([np.arange(0), *batches[start : start + step]]))
            return (samples, self.read(samples, rooms[start // step % 2])) if len(samples) else None

        starts = range(first // step * step, len(batches), step)
        try:
            for start, held in zip(starts, _one_ahead(fetch, starts), strict=True):
                self._held = held
                yield from range(max(first, start), min(len(batches), start + step))
        finally:
            self._held = None


def _one_ahead(read: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
    """Yield `read` of each task, while a thread works on the next."""
    with ThreadPoolExecutor(1, "hdm-reader") as reader:
        coming = [reader.submit(read, task) for task in tasks[:1]]
        for number in range(1, len(tasks) + 1):
            result = coming[0].result()
            coming = [reader.submit(read, task) for task in tasks[number : number + 1]]
            yield result


def read_rows(values: NDArray | Stream, chosen: Index | slice) -> NDArray:
    if not isinstance(values, Stream):
        return values[chosen]
    return values.read(np.arange(*chosen.indices(len(values))) if isinstance(chosen, slice) else chosen)


def read_blocks(values: NDArray | Stream, blocks: Sequence[slice]) -> Iterator[NDArray]:
    """Yield each block of rows. From the disk, a thread reads the next meanwhile."""
    read = partial(read_rows, values)
    return _one_ahead(read, blocks) if isinstance(values, Stream) else map(read, blocks)


def in_memory(values: NDArray | Stream) -> NDArray:
    return read_rows(values, slice(None)) if isinstance(values, Stream) else values
