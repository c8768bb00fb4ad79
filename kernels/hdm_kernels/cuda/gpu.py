"""One GPU as the operations see it: arrays, copies, launches, and the data that stay on it during training."""

import math
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from hdm_kernels.contract import Array, Host, Result, Task
from hdm_kernels.cuda.device import Device
from hdm_kernels.cuda.language import Kernel
from hdm_kernels.cuda.memory import DeviceArray, Pool

Copy = TypeVar("Copy")

MOST_ELEMENTS = 2**31 - 1  # that one launch loops over, and blocks along its first axis
MOST_BLOCKS = 65_535  # along the second and third


class _Held(threading.local):
    copies: dict[Hashable, tuple[Any, Any]] | None = None  # a weak reference to each original, and its copy or None


class Gpu:
    on_host = False

    def __init__(self, device: Device) -> None:
        self.device, self.sizes, self.threads = device, device.sizes, device.sizes.side**2
        self.pool, self._held = Pool(device), _Held()
        # A local binary block's backward pass takes about 20 times the activations that are counted for it.
        self.budget = math.inf, float(min(2**26, device.memory()[1] // 256)), math.inf

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """In turn: one micro-batch fills the GPU, and several at once would only take more of its memory."""
        return [function(task) for task in tasks]

    def empty(self, *shape: int, dtype: type = np.float32) -> DeviceArray:
        return self.pool.empty(shape, np.dtype(dtype))

    def zeros(self, *shape: int) -> Array:
        array = self.empty(*shape)
        if array.size:
            self.device.fill(array.address, 0, array.nbytes)
        return array

    def asarray(self, host: Host, dtype: type = np.float32) -> Array:
        array = self.empty(*np.shape(host), dtype=dtype)
        self.write(array, host)
        return array

    def write(self, array: DeviceArray, host: Host) -> None:
        """The copy is one that nobody else changes or has pinned."""
        if array.size:
            self.device.write(array.address, np.array(host, array.dtype, order="C").reshape(array.size))

    def tables(self, *tables: Host) -> list[DeviceArray]:
        """Send arrays of indices in one copy, and return each as a flat one of int32."""
        whole, parts, start = self.asarray(np.concatenate(tables, axis=None), np.int32), [], 0
        for table in tables:
            parts.append(whole[start : start + table.size])
            start += table.size
        return parts

    def to_host(self, array: Array, dtype: type = np.float64) -> Host:
        host = np.empty(array.shape, array.dtype)
        if array.size:
            self.device.read(array.address, host)
        return host.astype(dtype, copy=False)

    def launch(self, kernel: Kernel, grid: tuple[int, int, int], *arguments: Any) -> None:
        if grid[0] > MOST_ELEMENTS or max(grid[1:]) > MOST_BLOCKS:
            raise ValueError(f"a layer is too large for backend='cuda': it would take a grid of {grid} blocks")
        if 0 not in grid:
            self.device.launch(kernel, grid, self.threads, arguments)

    def blocks_for(self, count: int) -> int:
        """Return how many blocks share a loop over `count` elements."""
        if count > MOST_ELEMENTS:
            raise ValueError(f"an array of {count:,} values is too large for backend='cuda'")
        return min(self.sizes.most, pieces(count, self.threads))

    def each(self, kernel: Kernel, count: int, *arguments: Any) -> None:
        """Launch a kernel whose threads share a loop over `count` elements, which is its first argument."""
        self.launch(kernel, (self.blocks_for(count), 1, 1), count, *arguments)

    @contextmanager
    def holding(self) -> Iterator[None]:
        outer = self._held.copies
        self._held.copies = copies = {} if outer is None else outer
        try:
            yield
        finally:
            self._held.copies = outer
            if outer is None:
                copies.clear()
                self.pool.release()

    def held(self, data: Host, form: Hashable, size: int, send: Callable[[], Copy]) -> Copy | None:
        """Return what `send` made of `data` at the first call with this `form`, while the thread is `holding`.

        Return None if it is not, or if `size` bytes would take over half of the free memory.
        """
        copies, key = self._held.copies, (id(data), form)
        if copies is None:
            return None
        if key not in copies:
            copy = send() if 2 * size <= self.device.memory()[0] else None
            copies[key] = weakref.ref(data, lambda _: copies.pop(key, None)), copy
        return copies[key][1]


def pieces(total: int, size: int) -> int:
    return -(-total // size)
