"""The back ends of hdm: one contract (`contract.Ops`), met by `reference` and `cpu`."""

from functools import cache

from hdm_kernels.contract import Ops

BACKENDS = ("auto", "cpu", "numpy")


@cache
def get_ops(backend: str = "auto", threads: int = 1) -> Ops:
    """Return the back end of this name, importing only that one."""
    if backend == "numpy":
        from hdm_kernels.reference import ReferenceOps

        return ReferenceOps()
    if backend in ("auto", "cpu"):
        from hdm_kernels.cpu import CpuOps

        return CpuOps(threads)
    raise ValueError(f"backend must be one of {', '.join(map(repr, BACKENDS))}; got {backend!r}")
