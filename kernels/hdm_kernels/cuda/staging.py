"""Uploading many small arrays in one copy.

Small arrays, above all the index tables of launches, are laid side by side in a buffer on the host. The first puts an
upload in the queue. When the queue comes to that upload, it takes all the arrays that have been added since.
"""

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Index
from hdm_kernels.cuda.memory import DeviceArray, Pool
from hdm_kernels.cuda.queue import Queue
from hdm_kernels.cuda.runs import MOST_INTS, write_jobs

_ALIGNMENT = 16  # bytes
_INT = np.dtype(np.int32)
_INT_BYTES = _INT.itemsize


class _Buffer:
    """Bytes on the host, and their twin on the device. Each byte is sent once, so kernels may change the twin."""

    def __init__(self, queue: Queue, twin: DeviceArray) -> None:
        self.queue = queue
        self.twin = twin
        self.host = np.empty(twin.size, np.uint8)
        self.ints = self.host.view(_INT)
        self.used = self.sent = 0

    def claim(self, size: int) -> int:
        """Have the next `size` bytes sent, which are written by now, and return their address on the device."""
        start = self.used
        if start == self.sent:  # no upload is waiting
            self.queue.put(self.send)
        self.used += size + -size % _ALIGNMENT
        return self.twin.address + start

    def send(self) -> None:
        if self.used > self.sent:
            self.queue.device.write(self.twin.address + self.sent, self.host[self.sent : self.used])
            self.sent = self.used


class Staging:
    """Makes arrays on the device. A buffer goes back to the pool with its last array.

    An array above `largest` bytes is better sent by itself.
    """

    def __init__(self, queue: Queue, pool: Pool) -> None:
        self._queue = queue
        self._pool = pool
        self._size = queue.device.sizes.staging
        self._buffer: _Buffer | None = None
        self.largest = self._size // 4

    def _with_room(self, size: int) -> _Buffer:
        if self._buffer is None or self._buffer.used + size > self._buffer.twin.size:
            capacity = max(self._size, size + -size % _ALIGNMENT)
            self._buffer = _Buffer(self._queue, self._pool.empty((capacity,), np.dtype(np.uint8)))
        return self._buffer

    def add(self, host: NDArray, dtype: np.dtype) -> DeviceArray:
        size = host.size * dtype.itemsize
        with self._queue.lock:
            buffer = self._with_room(size)
            np.ndarray(host.shape, dtype, buffer.host, buffer.used)[...] = host
            return DeviceArray(buffer.twin.lease, buffer.claim(size), host.shape, dtype)

    def jobs(self, slots: Index, longest: int, rows: Index) -> tuple[DeviceArray, DeviceArray]:
        """Return two tables: the jobs (count, 3) of some pairs, as `write_jobs` cuts them, and the pairs' `rows`."""
        n = len(slots)
        with self._queue.lock:
            buffer = self._with_room(MOST_INTS * n * _INT_BYTES)
            count = write_jobs(slots, longest, rows, buffer.ints, buffer.used // _INT_BYTES)
            address, lease = buffer.claim((n + 3 * count) * _INT_BYTES), buffer.twin.lease
        return DeviceArray(lease, address + n * _INT_BYTES, (count, 3), _INT), DeviceArray(lease, address, (n,), _INT)
