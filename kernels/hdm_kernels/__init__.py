"""The back ends of hdm: one contract (`contract.Ops`), met by `reference`, `cpu` and `cuda`."""

import warnings
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from hdm_kernels.contract import Ops

if TYPE_CHECKING:
    from hdm_kernels.cuda import CudaOps

BACKENDS = ("auto", "cpu", "cuda", "numpy")

WORTH_A_GPU = 2e11
"""Multiplications. A CPU takes some seconds over so many, and so does starting a GPU."""

_warned_of: set[int] = set()  # the GPUs that "auto" has said it cannot use


def get_ops(backend: str = "auto", threads: int = 1, device: int = 0) -> Ops:
    """Return the back end of this name, importing only that one. "auto" is the CPU here; `choose` knows the job.

    `threads` is for the CPU. `device` is for CUDA: the GPU's number, modulo how many there are.
    """
    return _cuda_ops(device) if backend == "cuda" else _host_ops(_known(backend), threads)


def choose(backend: str, multiplications: float, device: int = 0) -> str:
    """Return "cpu", "cuda" or "numpy" for a whole job.

    "auto" looks for a GPU only if the job is worth one and the CUDA packages are installed. If it then cannot use the
    GPU, it warns once with the cause, and takes the CPU.
    """
    if _known(backend) != "auto":
        return backend
    if multiplications < WORTH_A_GPU or not find_spec("numba_cuda"):
        return "cpu"
    try:
        ops = _cuda_ops(device)
        if ops.device.name == "simulator":
            return "cpu"
        _require_memory(ops)
    except (ValueError, RuntimeError) as error:
        if device not in _warned_of:
            _warned_of.add(device)
            warnings.warn(f"backend='auto' is using the CPU, since {error}", RuntimeWarning, stacklevel=2)
        return "cpu"
    return "cuda"


def _require_memory(ops: "CudaOps") -> None:
    free = ops.free_bytes()
    if free < ops.working_bytes:
        raise ValueError(
            f"the {ops.device.name} has {free / 1e9:.2f} GB free, and a job may need {ops.working_bytes / 1e9:.2f} GB; "
            "backend='cuda' would try it all the same"
        )


def _known(backend: str) -> str:
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(map(repr, BACKENDS))}; got {backend!r}")
    return backend


@cache
def _host_ops(backend: str, threads: int) -> Ops:
    if backend == "numpy":
        from hdm_kernels.reference import ReferenceOps

        return ReferenceOps()
    from hdm_kernels.cpu import CpuOps

    return CpuOps(threads)


def _cuda_ops(device: int) -> "CudaOps":
    advice = "install it with pip install 'hdm[cuda]', or 'hdm[cuda12]' for a driver of CUDA 12"
    if not find_spec("numba_cuda"):
        raise ValueError(f"backend='cuda' needs the package numba-cuda; {advice}")
    try:
        from hdm_kernels.cuda import on_device
    except Exception as error:  # a release that does not fit this NumPy or Numba fails in many ways
        raise ValueError(f"backend='cuda' cannot import the package numba-cuda ({error}); {advice}") from error
    return on_device(device)
