"""Arrays on the device, in memory that is reused.

Memory goes back to the pool as soon as Python drops its last array, even if a kernel has yet to read it. That is safe
because the device keeps the order of the calls, so the next user's work comes later.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from math import prod
from typing import Any, Protocol

import numpy as np

from hdm_kernels.cuda.queue import Queue

_SMALLEST, _FINE = 2**9, 2**26  # bytes; sizes are powers of two between these, and above go in quarters of one


class Pending(Protocol):
    """A change to an allocation that has been put off until its next use."""

    def admits(self, total: "DeviceArray", size: int) -> bool: ...

    def finish(self, lease: "Lease") -> None: ...


class Lease:
    """An allocation that is in use."""

    __slots__ = "address", "idle", "pending", "queue"

    def __init__(self, queue: Queue, address: int, idle: list[int]) -> None:
        self.queue = queue
        self.address = address
        self.idle = idle
        self.pending: Pending | None = None

    def __del__(self) -> None:
        self.idle.append(self.address)


class DeviceArray:
    """A contiguous array. It can be indexed and sliced along its first axis, reshaped, and assigned to."""

    __slots__ = "address", "dtype", "lease", "shape", "size"

    def __init__(self, lease: Lease, address: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.lease = lease
        self.address = address
        self.shape = shape
        self.dtype = dtype
        self.size = prod(shape)

    def settle(self) -> None:
        """Make any change that has been put off. Whatever reads or writes the values calls this first."""
        pending = self.lease.pending
        if pending:
            self.lease.pending = None
            pending.finish(self.lease)

    def __repr__(self) -> str:
        return f"DeviceArray({self.shape}, {self.dtype})"

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def reshape(self, *sizes: Any) -> "DeviceArray":
        shape = sizes[0] if isinstance(sizes[0], tuple) else sizes
        if -1 in shape and (others := -prod(shape)):
            shape = tuple(self.size // others if size == -1 else size for size in shape)
        if prod(shape) != self.size or -1 in shape:
            raise ValueError(f"an array of shape {self.shape} cannot take the shape {shape}")
        return DeviceArray(self.lease, self.address, shape, self.dtype)

    def __getitem__(self, index: int | slice) -> "DeviceArray":
        chosen, shape = range(len(self))[index], self.shape[1:]
        row = prod(shape) * self.dtype.itemsize
        if isinstance(chosen, int):
            return DeviceArray(self.lease, self.address + chosen * row, shape, self.dtype)
        if chosen.step != 1:
            raise IndexError("a slice of an array on the GPU cannot have a step")
        return DeviceArray(self.lease, self.address + chosen.start * row, (len(chosen), *shape), self.dtype)

    def __setitem__(self, index: int | slice, source: "DeviceArray") -> None:
        target = self[index]
        if (source.shape, source.dtype) != (target.shape, target.dtype):
            raise ValueError(f"{source} cannot be assigned to {target}")
        if target.size:
            source.settle()
            target.settle()
            self.lease.queue.copy(target.address, source.address, target.nbytes)


class Pool:
    """Lists of idle memory by size. Threads share it with no lock, since a list's `append` and `pop` are atomic."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._idle: dict[int, list[int]] = defaultdict(list)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceArray:
        wanted = max(_SMALLEST, int(prod(shape)) * dtype.itemsize)
        size = 1 << (wanted - 1).bit_length()
        if size > _FINE:
            size = wanted + -wanted % (size // 8)
        idle = self._idle[size]
        try:
            address = idle.pop()
        except IndexError:
            address = self._allocate(size)
        return DeviceArray(Lease(self._queue, address, idle), address, shape, dtype)

    def _allocate(self, size: int) -> int:
        with suppress(MemoryError):
            return self._queue.device.allocate(size)
        self.release()
        return self._queue.device.allocate(size)

    def idle_bytes(self) -> int:
        return sum(size * len(idle) for size, idle in list(self._idle.items()))

    def release(self) -> None:
        """Hand all idle memory back to the driver."""
        for idle in list(self._idle.values()):
            for address in _drained(idle):
                self._queue.free(address)


def _drained(idle: list[int]) -> Iterator[int]:
    with suppress(IndexError):
        while True:
            yield idle.pop()
