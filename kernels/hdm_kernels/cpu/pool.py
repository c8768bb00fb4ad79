"""Max-pooling on its own, for the pools that a block cannot absorb."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Array, Backward, Index
from hdm_kernels.cpu.processor import Processor
from hdm_kernels.cpu.tiles import full, load, store, where_greater
from hdm_kernels.cpu.windows import crop, lattice, pad
from hdm_kernels.geometry import Window
from hdm_kernels.jit import kernel


def max_pool(cpu: Processor, window: Window, x: Array) -> tuple[Array, Backward]:
    places, candidates = _tables(window)
    x = pad(cpu, window, x, fill=-np.inf)
    y = cpu.empty(len(x), len(places) * window.image[2])
    winners = cpu.empty(*y.shape, dtype=np.int32)
    _forward_kernel(cpu.lanes)(x, places, candidates, y, winners)

    def backward(dy: Array, live: Index) -> Array:
        dx = cpu.zeros(len(live), x.shape[1])
        _pool_backward(dy, live, places, candidates, winners, dx)
        return crop(cpu, window, dx)

    return y, backward


@cache
def _tables(window: Window) -> tuple[Index, Index]:
    """Return where each window lies in the padded image, and where each pixel lies in a window."""
    return lattice(window, window.grid, window.stride), lattice(window, window.size, (1, 1))


@cache
def _forward_kernel(lanes: int) -> Callable[..., None]:
    @kernel
    def pool_forward(x: NDArray, places: Index, candidates: Index, y: NDArray, winners: NDArray) -> None:
        # Lanes run over channels. Outputs are stored in order, so each overwrites what the last one spilled.
        channels = y.shape[1] // len(places)
        for row in range(len(x)):
            for place in range(len(places)):
                for channel in range(0, channels, lanes):
                    corner = row * x.shape[1] + places[place] + channel
                    best, winner = full(-np.inf, 1, 1, lanes), full(0, 1, 1, lanes)
                    for candidate in range(len(candidates)):
                        value = load(x, corner, candidates[candidate], lanes)
                        winner = where_greater(value, best, candidate, winner)
                        best = where_greater(best, value, best, value)
                    store(y, row * y.shape[1], place * channels + channel, best)
                    store(winners, row * y.shape[1], place * channels + channel, winner)

    return pool_forward


@kernel
def _pool_backward(dy: NDArray, live: Index, places: Index, candidates: Index, winners: NDArray, dx: NDArray) -> None:
    channels = dy.shape[1] // len(places)
    for pair in range(len(live)):
        for place in range(len(places)):
            for channel in range(channels):
                cell = place * channels + channel
                dx[pair, places[place] + candidates[winners[live[pair], cell]] + channel] += dy[pair, cell]
