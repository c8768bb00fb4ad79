"""The CUDA back end for tests: on the simulator under NUMBA_ENABLE_CUDASIM=1, or else on a GPU if there is one."""

import os
import queue
import sys
import threading
from contextlib import contextmanager
from importlib.util import find_spec

import numpy as np
import pytest

from hdm_kernels import get_ops

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"

needs_package = pytest.mark.skipif(not find_spec("numba_cuda"), reason="numba-cuda is not installed")
needs_compiler = pytest.mark.skipif(SIMULATED, reason="the simulator has no compiler")
needs_simulator = pytest.mark.skipif(not SIMULATED, reason="NUMBA_ENABLE_CUDASIM is not 1")


@contextmanager
def cuda_ops():
    """Yield what `get_ops` gives, with every new array full of NaN. Skip if there is no device, not if it fails."""
    pytest.importorskip("numba_cuda")
    from hdm_kernels.cuda.driver import count_devices
    from hdm_kernels.cuda.memory import Pool

    try:
        SIMULATED or count_devices()
    except ValueError as error:
        pytest.skip(str(error))
    empty = Pool.empty

    def spoilt(pool, shape, dtype):
        array = empty(pool, shape, dtype)
        if array.size:
            pool._queue.fill(array.address, 255, array.nbytes)
        return array

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Pool, "empty", spoilt)
        if SIMULATED:
            patch.setattr("numba.cuda.simulator.kernel.BlockManager.run", _run_block)
            patch.setattr("numba.cuda.simulator.kernelapi.FakeCUDAShared.array", _shared_array)
        yield get_ops("cuda")


def _run_block(manager, block, *arguments):
    """The simulator polls at its barriers, which takes most of its time. Here threads run in turn from one barrier to
    the next: in order in even blocks and in reverse in odd ones, so that a missing barrier shows.
    """
    from numba.cuda.simulator.kernel import BlockThread

    paused, order = queue.SimpleQueue(), list(np.ndindex(manager._block_dim))[:: (-1) ** sum(block)]

    class Thread(BlockThread):
        def run(self):
            super().run()
            paused.put("ended")

        def syncthreads(self):
            paused.put("waiting")
            self.turn.get()

    threads, states = [Thread(lambda: manager._f(*arguments), manager, block, place, False) for place in order], set()
    while states != {"ended"}:
        states = set()
        for thread in threads:
            if thread.ident:
                thread.turn.put(None)
            else:
                thread.turn = queue.SimpleQueue()
                thread.start()
            states.add(paused.get())
            if thread.exception:
                raise thread.exception[0].with_traceback(thread.exception[1])
        assert len(states) == 1, "some threads did not come to a barrier"


def _shared_array(shared, shape, dtype, alignment=None):
    """Each block gets new arrays, full of values that spoil any result."""
    key = sys._getframe(1).f_lineno, *threading.current_thread().blockIdx
    if key not in shared._allocations:
        shared._allocations[key] = np.full(shape, np.nan if dtype is np.float32 else 2**30, dtype)
    return shared._allocations[key]
