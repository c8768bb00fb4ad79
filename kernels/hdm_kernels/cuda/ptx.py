"""Compiled kernels on disk.

Numba's own cache notices changes to one file alone, and processes that share it can store each other's code. Here a
file is named by all that shapes its code, and appears whole or not at all.
"""

import hashlib
import os
from contextlib import suppress
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from uuid import uuid4

import numba

from hdm_kernels.cuda.language import Kernel
from hdm_kernels.jit import digest_of_sources

_COMPILERS = ("numba", "numba-cuda", "nvidia-nvvm")


def compiled(kernel: Kernel, capability: tuple[int, int]) -> str:
    """Return a kernel's PTX, and keep it where the folder is writable."""
    identity = repr((kernel, capability, digest_of_sources(Path(__file__).parent), _versions()))
    path = _folder() / f"{kernel.function.__name__}-{hashlib.sha256(identity.encode()).hexdigest()[:32]}.ptx"
    with suppress(OSError):
        return path.read_text("utf-8")
    code, draft = kernel.compile(capability), path.with_suffix(f".{uuid4().hex}")
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(code, "utf-8")
        draft.replace(path)
    return code


def _folder() -> Path:
    caches = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(caches, "hdm-cuda")


@cache
def _versions() -> list[str]:
    return [found.version for name in _COMPILERS for found in distributions(name=name)]
