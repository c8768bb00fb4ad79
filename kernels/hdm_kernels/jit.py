"""Compiling with Numba, with a disk cache that can be trusted.

Kernels are serial and release the GIL; `threads` runs them side by side. Numba's own parallel layers do not
survive a fork or calls from two Python threads.
"""

import gc
import hashlib
import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.registry import CPUDispatcher, cpu_target
from numba.extending import register_jitable

from hdm_kernels.compiling import announce

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: it would promise that NaN never occurs, and divergence would go unseen.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first use, and cache on disk where a folder is writable.

    Numba files its cache under the function's name and notices changes to that function's file alone. So the name is
    extended by all else that shapes the code: the constants in the closure, the neighbouring sources and the target.
    Call a kernel with one set of argument types only, since two processes that add different ones to one cache entry
    can store each other's code. Use a closure for each variant.
    """
    constants = [cell.cell_contents for cell in function.__closure__ or ()]
    sources = digest_of_sources(Path(inspect.getfile(function)).parent)
    identity = repr((constants, sources, target(), numba.config.BOUNDSCHECK))
    function.__qualname__ = f"{function.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
    compiled = numba.njit(**_OPTIONS)(function)
    compiled.__class__ = _Recordable
    with suppress(RuntimeError):  # no writable cache folder
        compiled._cache = _ForgivingCache(function)  # in place of the one that cache=True would set
    return cast(Function, compiled)


class _Recorder(threading.local):
    recording: Any = None  # the `replay.recording.Recording` that this thread is making, or a rehearsal


recorder = _Recorder()


class _Recordable(CPUDispatcher):
    """A kernel that leaves its calls to a recording, while one is made."""

    run = CPUDispatcher.__call__

    def __call__(self, *arguments: Any) -> Any:
        return recorder.recording.call(self, arguments) if recorder.recording else self.run(*arguments)


class _ForgivingCache(FunctionCache):
    """Numba's disk cache, except that a damaged entry is compiled again and a full disk is no error."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()  # empties this kernel's index, which may be the damaged file
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):  # a failed write, or a damaged index that could not be replaced
            super().save_overload(signature, result)


def is_missing(compiled: Any) -> bool:
    """Say whether a kernel has yet to be compiled, and can then be handed over through the disk cache."""
    if compiled.signatures or not isinstance(compiled._cache, _ForgivingCache):
        return False
    with suppress(Exception):  # a damaged index, which `load_overload` will mend
        return not compiled._cache._cache_file._load_index()
    return False


def inline(function: Function) -> Function:
    """Mark a helper that is compiled as part of each kernel that calls it, and so sees that kernel's constants."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def subroutine(function: Function) -> Function:
    """Mark a helper that needs no constants. Numba translates it once for all kernels, and LLVM inlines it."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


@cache
def target() -> tuple[str, str, str]:
    """Return the triple, processor and features that Numba compiles for."""
    return cpu_target.target_context.codegen().magic_tuple()


@cache
def digest_of_sources(folder: Path) -> str:
    paths = sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


class _Listener(event.Listener):
    """Passes on the start and the end of the outermost compilation. Numba compiles on one thread at a time.

    The garbage collector rests meanwhile: it would search the compiler's many objects again and again.
    """

    depth = 0
    was_collecting = False

    def on_start(self, _: Any) -> None:
        self.depth += 1
        if self.depth == 1:
            self.was_collecting = gc.isenabled()
            gc.disable()
            announce(True)

    def on_end(self, _: Any) -> None:
        self.depth -= 1
        if self.depth == 0:
            if self.was_collecting:
                gc.enable()
            announce(False)


event.register("numba:compile", _Listener())
