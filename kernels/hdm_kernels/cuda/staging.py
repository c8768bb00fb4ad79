"""Uploading many small arrays in one copy.

Small arrays, above all the index tables of launches, are laid side by side in a buffer on the host. The first puts an
upload in the queue. When the queue comes to that upload, it takes all the arrays that have been added since.
"""

import numpy as np

from hdm_kernels.contract import Host
from hdm_kernels.cuda.memory import DeviceArray, Pool
from hdm_kernels.cuda.queue import Queue

_ALIGNMENT = 16  # bytes


class _Buffer:
    """Bytes on the host, and their twin on the device. Each byte is sent once, so kernels may change the twin."""

    def __init__(self, queue: Queue, twin: DeviceArray) -> None:
        self.queue = queue
        self.twin = twin
        self.host = np.empty(twin.size, np.uint8)
        self.used = self.sent = 0

    def add(self, host: Host, dtype: np.dtype) -> DeviceArray:
        start = self.used
        np.ndarray(host.shape, dtype, self.host, start)[...] = host
        if start == self.sent:  # no upload is waiting
            self.queue.put(self.send)
        self.used += -(-host.size * dtype.itemsize // _ALIGNMENT) * _ALIGNMENT
        return DeviceArray(self.twin.lease, self.twin.address + start, host.shape, dtype)

    def send(self) -> None:
        if self.used > self.sent:
            self.queue.device.write(self.twin.address + self.sent, self.host[self.sent : self.used])
            self.sent = self.used


class Staging:
    """Makes arrays of at most `largest` bytes on the device. A buffer goes back to the pool with its last array."""

    def __init__(self, queue: Queue, pool: Pool) -> None:
        self._queue = queue
        self._pool = pool
        self._size = queue.device.sizes.staging
        self._buffer: _Buffer | None = None
        self.largest = self._size // 4

    def add(self, host: Host, dtype: np.dtype) -> DeviceArray:
        with self._queue.lock:
            if self._buffer is None or self._buffer.used + self.largest > self._size:
                self._buffer = _Buffer(self._queue, self._pool.empty((self._size,), np.dtype(np.uint8)))
            return self._buffer.add(host, dtype)
