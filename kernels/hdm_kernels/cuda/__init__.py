"""The CUDA back end: Numba kernels in float32. Each launch serves a whole level, and no sum uses atomics."""

import os
from functools import cache

import numpy as np

from hdm_kernels.cpu import CpuOps
from hdm_kernels.cuda import conv, fitting, optimizers, pointwise, pool, rows, sampling, ternary
from hdm_kernels.cuda.driver import Driver, count_devices
from hdm_kernels.cuda.gpu import Gpu
from hdm_kernels.cuda.language import SIMULATED
from hdm_kernels.cuda.simulator import Simulator


class CudaOps(Gpu):
    name = "cuda"
    dtype: type = np.float32

    take = rows.take
    add_rows = rows.add_rows
    append = rows.append
    load_batch = rows.load_batch
    crop = staticmethod(CpuOps().crop)  # the photo and the canvas are both on the host
    patches = sampling.patches
    pack_conv = staticmethod(conv.pack_conv)
    repack_conv = staticmethod(conv.repack_conv)
    conv = conv.conv
    pack_ternary = ternary.pack_ternary
    local_binary = ternary.local_binary
    ternary = ternary.ternary
    max_pool = pool.max_pool
    activate = pointwise.activate
    dropout = pointwise.dropout
    residual = fitting.residual
    penalize = fitting.penalize
    tie = fitting.tie
    fold = optimizers.fold
    adam = optimizers.adam
    sgd = optimizers.sgd


def on_device(number: int) -> CudaOps:
    """Return the one back end of the GPU with this number, modulo how many there are."""
    return _opened(0 if SIMULATED else number % count_devices(), os.getpid())


@cache
def _opened(number: int, process: int) -> CudaOps:
    """A GPU counts as working once it has run a kernel. A forked child cannot use its parent's."""
    if SIMULATED:
        return CudaOps(Simulator())
    try:
        ops = CudaOps(Driver(number))
        ops.to_host(ops.activate("relu", ops.zeros(1, 1))[0])
    except Exception as error:  # the compiler and the driver have many kinds
        raise ValueError(
            f"backend='cuda' cannot run a kernel on GPU {number}: {error}. It needs a driver for CUDA 13, and the "
            "packages of: pip install 'hdm[cuda]'"
        ) from error
    return ops
