"""What a benchmark ran on, and how much memory it took."""

import ctypes
import platform
import resource
import sys
from importlib.metadata import version
from pathlib import Path

from hdm_kernels.cpu.processor import vector_unit
from hdm_kernels.jit import target


def describe(threads: int, *packages: str) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines() if Path("/proc/cpuinfo").exists() else []
    name = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.processor())
    versions = ", ".join(f"{package} {version(package)}" for package in ("numba", "numpy", *packages))
    return f"{name} ({target()[1]}, {vector_unit()[0]} lanes), {threads} threads; {versions}"


def peak_megabytes() -> float:
    """Return this process's peak resident memory. Linux's `ru_maxrss` would include its parent's."""
    status = Path("/proc/self/status")
    if status.exists():
        (peak,) = (line for line in status.read_text().splitlines() if line.startswith("VmHWM"))
        return int(peak.split()[1]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def keep_freed_memory() -> None:
    """Stop glibc from handing memory back between calls, which would cost PyTorch a page fault for every 4 kB."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)
