"""One GPU as the operations see it: arrays, copies, launches, and the data that stay on it during training."""

import math
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Array, Index, Result, Task
from hdm_kernels.cuda.device import Device
from hdm_kernels.cuda.language import Kernel
from hdm_kernels.cuda.memory import DeviceArray, Pool
from hdm_kernels.cuda.queue import Queue
from hdm_kernels.cuda.staging import Staging

Copy = TypeVar("Copy")

MOST_ELEMENTS = 2**31 - 1  # that one launch loops over, and blocks along its first axis
MOST_BLOCKS = 65_535  # along the second and third
_BYTES_FOR_AN_ACTIVATION = 80  # a local binary block's backward pass takes about 20 floats for each that is counted


class _Scope(threading.local):
    """What the calling thread is in the middle of."""

    depth = 0  # of calls to `map` and `holding`
    copies: dict[Hashable, tuple[Any, Any]] | None = None  # a weak reference to each original, and its copy or None


class Gpu:
    on_host = False
    scratch = workspace = staticmethod(nullcontext)  # the pool takes an array back when Python drops it

    def __init__(self, device: Device) -> None:
        self.device = device
        self.sizes = device.sizes
        self.threads = device.sizes.side**2
        self.queue = Queue(device)
        self.pool = Pool(self.queue)
        self._staging = Staging(self.queue, self.pool)
        self.jobs = self._staging.jobs
        self._scope = _Scope()
        activations = min(2**26, device.memory()[1] // 256)
        self.budget = math.inf, float(activations), math.inf
        self.working_bytes = activations * _BYTES_FOR_AN_ACTIVATION  # the most that a micro-batch should take

    def free_bytes(self) -> int:
        """Return how much memory new arrays could take."""
        return self.device.memory()[0] + self.pool.idle_bytes()

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """In turn: one micro-batch fills the GPU, and several at once would only take more of its memory."""
        with self._working():
            return [function(task) for task in tasks]

    @contextmanager
    def _working(self) -> Iterator[None]:
        """Keep idle memory for reuse, and hand it back to the driver when the outermost job ends, if there is much."""
        self._scope.depth += 1
        try:
            yield
        finally:
            self._scope.depth -= 1
            if not self._scope.depth and self.pool.idle_bytes() > self.sizes.kept:
                self.pool.release()

    def empty(self, *shape: int, dtype: type = np.float32) -> DeviceArray:
        return self.pool.empty(shape, np.dtype(dtype))

    def zeros(self, *shape: int) -> Array:
        array = self.empty(*shape)
        if array.size:
            self.queue.fill(array.address, 0, array.nbytes)
        return array

    def asarray(self, host: NDArray, dtype: type = np.float32) -> Array:
        host, element = np.asarray(host), np.dtype(dtype)
        if host.size * element.itemsize <= self._staging.largest:
            return self._staging.add(host, element)
        array = self.empty(*host.shape, dtype=dtype)
        self.write(array, host)
        return array

    def table(self, indices: Index) -> DeviceArray:
        """Return indices on the device, for a kernel's `Ints`."""
        return self.asarray(indices, np.int32)

    def write(self, array: DeviceArray, host: NDArray) -> None:
        if array.size:
            array.settle()
            values = np.ascontiguousarray(host, array.dtype).reshape(array.size)
            self.queue.write(array.address, values.view(np.uint8))

    def to_host(self, array: Array, dtype: type = np.float64) -> NDArray:
        host = np.empty(array.shape, array.dtype)
        if array.size:
            array.settle()
            self.queue.read(array.address, host)
        return host.astype(dtype, copy=False)

    def launch(self, kernel: Kernel, grid: tuple[int, int, int], *arguments: Any) -> None:
        if grid[0] > MOST_ELEMENTS or grid[1] > MOST_BLOCKS or grid[2] > MOST_BLOCKS:
            raise ValueError(f"a layer is too large for backend='cuda': it would take a grid of {grid} blocks")
        if 0 in grid:
            return
        for place in kernel.pointers:
            if arguments[place].lease.pending:
                arguments[place].settle()
        self.queue.put(self.device.prepare(kernel, grid, self.threads, arguments))

    def lanes_for(self, columns: int) -> int:
        """Return how many columns a block should sum side by side, with `lane_sum`."""
        return min(2 * self.sizes.side, 1 << (columns - 1).bit_length())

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
        outer = self._scope.copies
        self._scope.copies = copies = {} if outer is None else outer
        with self._working():
            try:
                yield
            finally:
                self._scope.copies = outer
                if outer is None:
                    copies.clear()

    def held(self, data: NDArray, form: Hashable, size: int, send: Callable[[], Copy]) -> Copy | None:
        """Return what `send` made of `data` at the first call with this `form`, while the thread is `holding`.

        Return None if it is not, or if `size` bytes would take over half of the free memory.
        """
        copies, key = self._scope.copies, (id(data), form)
        if copies is None:
            return None
        if key not in copies:
            copy = send() if 2 * size <= self.free_bytes() else None
            copies[key] = weakref.ref(data, lambda _: copies.pop(key, None)), copy
        return copies[key][1]


def pieces(total: int, size: int) -> int:
    return -(-total // size)
