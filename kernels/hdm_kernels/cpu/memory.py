"""Memory for kernels: aligned, with slack at the end, and reused from task to task."""

import threading
from math import prod

import numpy as np
from numpy.typing import NDArray

SLACK = 32
"""Kernels load and store whole vectors, so they may reach this many elements past the end of an array."""

LINE_BYTES, LINE_FLOATS = 64, 16
"""The size of a cache line."""


def _aligned(size: int) -> NDArray:
    buffer = np.zeros(size + LINE_BYTES, np.uint8)
    return buffer[-buffer.ctypes.data % LINE_BYTES :][:size]


class Arena(threading.local):
    """Each thread's own store of arrays. Inside `with arena:` they are cut from one buffer, and all end together.

    Fresh memory from the system costs a page fault every 4 kB, which is about as much as the arithmetic on it.
    """

    def __init__(self) -> None:
        self.buffer = _aligned(0)
        self.used = 0
        self.peak = 0
        self.marks: list[int] = []

    def __enter__(self) -> None:
        self.marks.append(self.used)

    def __exit__(self, *_: object) -> None:
        self.peak = max(self.peak, self.used)
        self.used = self.marks.pop()
        if not self.used and self.peak > len(self.buffer):
            self.buffer = _aligned(self.peak * 5 // 4)

    def empty(self, shape: tuple[int, ...], dtype: type) -> NDArray:
        size = (prod(shape) + SLACK) * np.dtype(dtype).itemsize
        if self.marks:
            start = self.used
            self.used = end = start + size + -size % LINE_BYTES
            if end <= len(self.buffer):
                return np.ndarray(shape, dtype, self.buffer, start)
        return np.ndarray(shape, dtype, _aligned(size))


arena = Arena()


class Workspace:
    """An arena whose arrays outlive `with workspace:`. They end when it is entered again, by any thread."""

    def __init__(self) -> None:
        self._buffer = _aligned(0)
        self._needed = 0

    def __enter__(self) -> None:
        if self._needed > len(self._buffer):
            self._buffer = _aligned(self._needed * 5 // 4)
        self._outer = dict(vars(arena))
        # One line stays in use, so that no inner `with arena:` takes itself for the outermost.
        arena.buffer, arena.used, arena.peak, arena.marks = self._buffer, LINE_BYTES, 0, [0]

    def __exit__(self, *_: object) -> None:
        self._needed = max(arena.peak, arena.used)
        vars(arena).update(self._outer)
