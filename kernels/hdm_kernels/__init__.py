"""The back ends of hdm: one contract (`contract.Ops`), met by `reference`, `cpu` and `cuda`."""

from functools import cache
from importlib.util import find_spec

from hdm_kernels.contract import Ops

BACKENDS = ("auto", "cpu", "cuda", "numpy")

WORTH_A_GPU = 2e11
"""Multiplications. A CPU takes some seconds over so many, and so does starting a GPU."""


def get_ops(backend: str = "auto", threads: int = 1, device: int = 0) -> Ops:
    """Return the back end of this name, importing only that one. "auto" is the CPU here; `choose` knows the job.

    `threads` is for the CPU. `device` is for CUDA: the GPU's number, modulo how many there are.
    """
    return _cuda_ops(device) if backend == "cuda" else _host_ops(_known(backend), threads)


def choose(backend: str, multiplications: float, device: int = 0) -> str:
    """Return "cpu", "cuda" or "numpy" for a whole job. "auto" looks for a GPU only if the job is worth one."""
    if _known(backend) != "auto":
        return backend
    if multiplications < WORTH_A_GPU:
        return "cpu"
    try:
        _cuda_ops(device)
    except ValueError:
        return "cpu"
    from hdm_kernels.cuda.language import SIMULATED

    return "cpu" if SIMULATED else "cuda"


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


def _cuda_ops(device: int) -> Ops:
    advice = "install it with: pip install 'hdm[cuda]'"
    if not find_spec("numba_cuda"):
        raise ValueError(f"backend='cuda' needs the package numba-cuda; {advice}")
    try:
        from hdm_kernels.cuda import on_device
    except Exception as error:  # a release that does not fit this NumPy or Numba fails in many ways
        raise ValueError(f"backend='cuda' cannot import the package numba-cuda ({error}); {advice}") from error
    return on_device(device)
