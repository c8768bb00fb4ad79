"""Reading a large converted array straight from its file.

The HDF5 library asks the system for each chunk apart and checks it a word at a time, which takes several times as long:
an epoch on float64 images costs 15% more processor time through it, though one on bytes costs the same.
It still has the last word: rows that fail our check are read by it.
"""

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdm_data.dataset import DataError
from hdm_data.rows import Disk, native

_CHECKSUM_BYTES, _MODULUS = 4, 65535
_LARGEST = 2**24  # bytes in a chunk, whose sums then fit 64 bits
_AT_ONCE = 2**20  # bytes

Read = Callable[[int, int], NDArray[Any]]


def direct(dataset: Any, by_library: Read) -> Read:
    """Return the fastest way to read rows of a dataset whose one filter is Fletcher's checksum."""
    import h5py

    rows = dataset.chunks[0]  # in a chunk
    sides = dataset.shape[1:]
    dtype = dataset.dtype
    size = math.prod(dataset.chunks) * dtype.itemsize
    plain = dataset.chunks[1:] == sides and dataset.id.get_type() == h5py.h5t.py_create(dtype)
    if not plain or size > _LARGEST or not hasattr(dataset.id, "chunk_iter"):
        return by_library
    disk = Disk(Path(dataset.file.filename))
    stored = size + _CHECKSUM_BYTES
    offsets = np.full(-(-len(dataset) // rows), -1)

    def note(chunk: Any) -> None:
        if chunk.size == stored and not chunk.filter_mask and 0 <= chunk.byte_offset < 2**62:
            offsets[chunk.chunk_offset[0] // rows :][:1] = chunk.byte_offset

    def read(start: int, stop: int) -> NDArray[Any]:
        first, last = start // rows, -(-stop // rows)
        values = np.empty((last - first, size), np.uint8)
        done = 0
        while done < len(values):
            some = offsets[first + done : last][: 1 + _AT_ONCE // stored].tolist()
            count = next((k for k, offset in enumerate(some) if offset != some[0] + k * stored), len(some))
            raw = np.empty((count, stored), np.uint8)
            try:
                disk.fill(raw.reshape(-1).data, some[0])
            except DataError:
                return by_library(start, stop)
            if not _compiled()(raw, values[done:]):
                return by_library(start, stop)
            done += count
        return native(values.view(dtype).reshape(-1, *sides)[start - first * rows : stop - first * rows])

    dataset.id.chunk_iter(note)
    return read if offsets.min() >= 0 else by_library


@cache
def _compiled() -> Callable[[NDArray[np.uint8], NDArray[np.uint8]], bool]:
    import numba  # which is slow to import

    return numba.njit(nogil=True)(_unpack)


def _unpack(chunks: NDArray[np.uint8], values: NDArray[np.uint8]) -> bool:
    """Copy each row, and return whether each ends in Fletcher's two sums of its big-endian 16-bit words."""
    size = chunks.shape[1] - _CHECKSUM_BYTES
    words = (size + 1) // 2
    for row in range(len(chunks)):
        chunk = chunks[row]
        for i in range(size):
            values[row, i] = chunk[i]
        plain = weighted = 256 * np.int64(chunk[size - 1]) * (size % 2)
        for i in range(size // 2):
            word = 256 * np.int64(chunk[2 * i]) + np.int64(chunk[2 * i + 1])
            plain += word
            weighted += np.int64(np.uint32(words - i)) * word
        for total, at in (plain, size), (weighted, size + 2):
            if (total - np.int64(chunk[at]) - 256 * np.int64(chunk[at + 1])) % _MODULUS:
                return False
    return True
