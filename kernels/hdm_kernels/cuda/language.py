"""What kernels are written with. This is the one module that imports `numba.cuda`, which touches no driver.

A kernel's annotations are its signature. It takes bare pointers and 32-bit scalars, so a launch has little to pack. In
Numba a float32 that meets an integer or a bare `1.0` becomes a float64, so kernels cast, and use the constants here.
The hottest loops use `while` and unsigned indices: a `range` of unknown length is never unrolled, and a signed index
into an array is first tested for being negative.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar, cast, get_args

import numpy as np
from numba import cuda
from numba.core.compiler_lock import global_compiler_lock

Function = TypeVar("Function", bound=Callable[..., Any])

SIMULATED = bool(cuda.config.ENABLE_CUDASIM)
ALIGNED = None if SIMULATED else 16  # bytes, so that one load takes four floats; the simulator refuses any
ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)

Floats: TypeAlias = Annotated[Any, np.float32]
Ints: TypeAlias = Annotated[Any, np.int32]
Longs: TypeAlias = Annotated[Any, np.int64]
Bytes: TypeAlias = Annotated[Any, np.uint8]
Pixels: TypeAlias = Annotated[Any, None]
"""A pointer to bytes or to floats, as `Kernel.on` chooses."""

Shared: TypeAlias = Any
Registers: TypeAlias = Any
"""A local array. It stays in registers only while every loop that indexes it has constant bounds."""


class Pointer(NamedTuple):
    element: type


class Kernel:
    """A function for the device. Each of `parameters` is a `Pointer`, a NumPy scalar type or a named tuple of ints."""

    def __init__(self, function: Callable[..., None], pixels: type = np.uint8) -> None:
        self.function = function
        self.parameters: list[Any] = [
            Pointer(get_args(hint)[1] or pixels) if get_args(hint) else np.int32 if hint is int else hint
            for hint in (parameter.annotation for parameter in inspect.signature(function).parameters.values())
        ]
        self.pointers = [place for place, parameter in enumerate(self.parameters) if isinstance(parameter, Pointer)]

    def __repr__(self) -> str:
        constants = [cell.cell_contents for cell in self.function.__closure__ or ()]
        return f"{self.function.__module__}.{self.function.__name__}{constants}{self.parameters}"

    @cache  # noqa: B019 (kernels last as long as the process)
    def on(self, pixels: type) -> "Kernel":
        return Kernel(self.function, pixels)

    def compile(self, capability: tuple[int, int], threads: int) -> str:
        """Return PTX whose registers leave room for two blocks of so many threads. That needs no GPU."""
        signature = cuda.types.void(*map(_numba_type, self.parameters))
        with global_compiler_lock, _row_stack_supplied():
            code, _ = cuda.compile_ptx(
                self.function, signature, cc=capability, debug=False, opt=True, launch_bounds=(threads, 2)
            )
        return code


@contextmanager
def _row_stack_supplied() -> Iterator[None]:
    """Put `np.row_stack` back for a while. NumPy 2.5 removed it, and numba-cuda 0.30 reads it when it compiles."""
    if hasattr(np, "row_stack"):
        yield
        return
    vars(np)["row_stack"] = lambda arrays: np.vstack(arrays)
    try:
        yield
    finally:
        del vars(np)["row_stack"]


def _numba_type(parameter: Any) -> Any:
    if isinstance(parameter, Pointer):
        return cuda.types.CPointer(_numba_type(parameter.element))
    if issubclass(parameter, np.generic):
        return getattr(cuda.types, parameter.__name__)
    return cuda.types.NamedUniTuple(cuda.types.int32, len(parameter._fields), parameter)


def inline(function: Function) -> Function:
    """Mark a helper that is compiled as part of each kernel that calls it, and so sees that kernel's constants."""
    if SIMULATED and "cuda" not in function.__code__.co_names:
        return function  # the simulator's wrapper only supplies `cuda`, and is slow
    return cast(Function, cuda.jit(device=True, inline="always")(function))


@inline
def divide(index: int, length: int) -> tuple[Any, Any]:
    """Return `divmod` of numbers from 0 to 2^31. Python's signed, 64-bit one takes a GPU several times as long."""
    quotient = np.int32(np.uint32(index) // np.uint32(length))
    return quotient, np.int32(index - quotient * length)


@inline
def unravel(index: int, columns: int, depth: int) -> tuple[Any, Any, Any]:
    """Return the row, column and layer of an element of a box."""
    pixel, layer = divide(index, depth)
    row, column = divide(pixel, columns)
    return row, column, layer


@inline
def lane_sum(scratch: Shared, value: Any, lanes: int) -> Any:
    """Return the sum, in a fixed order, of the values of all threads whose numbers are equal modulo `lanes`.

    `lanes` is a power of two. All of a block's threads must call this, and each has a place in `scratch`.
    """
    thread, half = cuda.threadIdx.x, len(scratch) // 2
    scratch[thread] = value
    cuda.syncthreads()
    while half >= lanes:
        if thread < half:
            scratch[thread] += scratch[thread + half]
        cuda.syncthreads()
        half //= 2
    total = scratch[thread & (lanes - 1)]
    cuda.syncthreads()
    return total


@inline
def block_sum(scratch: Shared, value: Any) -> Any:
    """Return the sum of all threads' values."""
    return lane_sum(scratch, value, 1)
