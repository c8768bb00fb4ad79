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
    """Memory on the device, which is filled from its start. Each byte is sent once, so kernels may change it.

    The bytes that wait lie at the start of `host`, which therefore stays in the processor's cache.
    """

    def __init__(self, queue: Queue, memory: DeviceArray) -> None:
        self.queue = queue
        self.lease = memory.lease
        self.host = np.empty(memory.size, np.uint8)
        self.ints = self.host.view(_INT)
        self.address = memory.address  # where the waiting bytes will go
        self.waiting = 0
        self.end = memory.address + memory.size

    def claim(self, size: int) -> int:
        """Have the next `size` bytes sent, which are written by now, and return their address on the device."""
        if not self.waiting:
            self.queue.put(self.send)
        address = self.address + self.waiting
        self.waiting += size + -size % _ALIGNMENT
        return address

    def send(self) -> None:
        if self.waiting:
            self.queue.device.write(self.address, self.host[: self.waiting])
            self.address, self.waiting = self.address + self.waiting, 0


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
        buffer = self._buffer
        if buffer is None or buffer.address + buffer.waiting + size > buffer.end:
            capacity = max(self._size, size + -size % _ALIGNMENT)
            buffer = self._buffer = _Buffer(self._queue, self._pool.empty((capacity,), np.dtype(np.uint8)))
        return buffer

    def add(self, host: NDArray, dtype: np.dtype) -> DeviceArray:
        size = host.size * dtype.itemsize
        with self._queue.lock:
            buffer = self._with_room(size)
            np.ndarray(host.shape, dtype, buffer.host, buffer.waiting)[...] = host
            return DeviceArray(buffer.lease, buffer.claim(size), host.shape, dtype)

    def jobs(self, slots: Index, longest: int, rows: Index) -> tuple[DeviceArray, DeviceArray]:
        """Return two tables: the jobs (count, 3) of some pairs, as `write_jobs` cuts them, and the pairs' `rows`."""
        n = len(slots)
        with self._queue.lock:
            buffer = self._with_room(MOST_INTS * n * _INT_BYTES)
            count = write_jobs(slots, longest, rows, buffer.ints, buffer.waiting // _INT_BYTES)
            address, lease = buffer.claim((n + 3 * count) * _INT_BYTES), buffer.lease
        return DeviceArray(lease, address + n * _INT_BYTES, (count, 3), _INT), DeviceArray(lease, address, (n,), _INT)
