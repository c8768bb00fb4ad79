"""Compiled kernels on disk.

Numba's own cache notices changes to one file alone, and processes that share it can store each other's code. Here a
file is named by all that shapes its code, appears whole or not at all, and opens with a checksum.
"""

import hashlib
import os
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from uuid import uuid4

import numba
from cuda.bindings import driver

from cuda import pathfinder
from hdm_kernels.cuda.device import Sizes
from hdm_kernels.cuda.language import Kernel
from hdm_kernels.jit import digest_of_sources

CUDA_RELEASE: int = driver.CUDA_VERSION // 1000
CAPABILITY = (7, 0) if CUDA_RELEASE < 13 else (7, 5)
"""All PTX is for the oldest GPU that this release of CUDA serves. The driver translates it for the GPU at hand."""


def compiled(kernel: Kernel) -> str:
    """Return a kernel's PTX, and keep it where the folder is writable. A damaged file is replaced."""
    identity = repr((kernel, CAPABILITY, digest_of_sources(Path(__file__).parent), _compilers()))
    path = _folder() / f"{kernel.function.__name__}-{hashlib.sha256(identity.encode()).hexdigest()[:32]}.ptx"
    with suppress(OSError):
        heading, _, stored = path.read_bytes().partition(b"\n")
        if heading == _checksum(stored):
            return stored.decode()
    code = kernel.compile(CAPABILITY, Sizes().side ** 2)
    draft = path.with_suffix(f".{uuid4().hex}")
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(_checksum(code.encode()) + b"\n" + code.encode())
        draft.replace(path)
    return code


def _checksum(code: bytes) -> bytes:
    return f"// SHA-256 {hashlib.sha256(code).hexdigest()}".encode()


def _folder() -> Path:
    caches = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(caches, "hdm-cuda")


@cache
def _compilers() -> tuple[object, ...]:
    """Return what tells compilers apart. NVVM is known by its file, since it may come from outside any package."""
    nvvm = Path(pathfinder.load_nvidia_dynamic_lib("nvvm").abs_path).resolve()
    return version("numba"), version("numba-cuda"), nvvm, nvvm.stat().st_size, nvvm.stat().st_mtime_ns
