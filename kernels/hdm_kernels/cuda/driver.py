"""A real GPU, through NVIDIA's bindings of its driver.

A step of training is some hundred short launches, so their cost in Python counts. Numba's dispatcher builds a launch
configuration and an object for each argument every time; here a launch is one `struct.pack_into` and one driver call.
"""

import re
import struct
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from cuda.bindings import driver

from hdm_kernels.contract import Host
from hdm_kernels.cuda import ptx
from hdm_kernels.cuda.device import Sizes
from hdm_kernels.cuda.language import Kernel, Pointer
from hdm_kernels.cuda.memory import DeviceArray

_OLDEST, _NEWEST = (7, 5), (9, 0)  # compute capabilities; the driver translates PTX for any later GPU


def _checked(result: tuple[Any, ...]) -> Any:
    """Return the last of a call's results. The first is its status, which may be that of an earlier launch."""
    if result[0] == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError("the GPU is out of memory; try a smaller model or batch_size, or backend='cpu'")
    if result[0] != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"the CUDA driver reports {result[0].name}")
    return result[-1]


def count_devices() -> int:
    """Start the driver. Raise a ValueError that says what is missing, unless it has a GPU."""
    try:
        (status,) = driver.cuInit(0)
    except (RuntimeError, OSError) as error:
        raise ValueError("backend='cuda' needs NVIDIA's driver, and its library was not found") from error
    if status not in (driver.CUresult.CUDA_SUCCESS, driver.CUresult.CUDA_ERROR_NO_DEVICE):
        raise ValueError(f"backend='cuda' needs a working NVIDIA driver, and this one reports {status.name}")
    if status == driver.CUresult.CUDA_ERROR_NO_DEVICE or not (count := _checked(driver.cuDeviceGetCount())):
        raise ValueError("backend='cuda' needs a GPU, and the driver finds no device; see CUDA_VISIBLE_DEVICES")
    return count


class Arguments:
    """A kernel's arguments as the driver takes them: `address` is that of a list of each one's address."""

    def __init__(self, kernel: Kernel) -> None:
        self.codes = "".join(map(self._codes, kernel.parameters))
        self._layout = struct.Struct(self.codes)
        self._values = np.zeros(self._layout.size, np.uint8)
        starts = [struct.calcsize(f"{self.codes[:place]}0{code}") for place, code in enumerate(self.codes)]
        self._addresses = np.array([self._values.ctypes.data + start for start in starts], np.uint64)
        self.address = self._addresses.ctypes.data

    @staticmethod
    def _codes(parameter: Any) -> str:
        if isinstance(parameter, Pointer):
            return "Q"
        return {np.int32: "i", np.uint32: "I", np.float32: "f"}.get(parameter) or "i" * len(parameter._fields)

    def set(self, arguments: Sequence[Any]) -> None:
        values: list[Any] = []
        for argument in arguments:
            if isinstance(argument, tuple):
                values += argument
            else:
                values.append(argument.address if isinstance(argument, DeviceArray) else argument)
        self._layout.pack_into(self._values.data, 0, *values)


class Driver:
    """See `device.Device`. All work goes to one stream, in the primary context that other libraries share."""

    sizes = Sizes()

    def __init__(self, number: int) -> None:
        device, attributes = _checked(driver.cuDeviceGet(number)), driver.CUdevice_attribute
        self.name: str = _checked(driver.cuDeviceGetName(256, device)).split(b"\0")[0].decode()
        major = _checked(driver.cuDeviceGetAttribute(attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device))
        minor = _checked(driver.cuDeviceGetAttribute(attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device))
        if (major, minor) < _OLDEST:
            raise RuntimeError(f"the {self.name} has compute capability {major}.{minor}, and the least is 7.5")
        self._capability = min((major, minor), _NEWEST)
        self._context = _checked(driver.cuDevicePrimaryCtxRetain(device))
        self._stream = self._call(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value)
        self._loaded: dict[Kernel, tuple[Any, Arguments]] = {}
        self._launching = threading.Lock()

    def _call(self, function: Any, *arguments: Any) -> Any:
        """Each thread has a current context of its own, which another library may have changed."""
        driver.cuCtxSetCurrent(self._context)
        return _checked(function(*arguments))

    def memory(self) -> tuple[int, int]:
        driver.cuCtxSetCurrent(self._context)
        total = _checked(result := driver.cuMemGetInfo())
        return result[1], total

    def allocate(self, size: int) -> int:
        return int(self._call(driver.cuMemAlloc, size))

    def free(self, address: int) -> None:
        self._call(driver.cuStreamSynchronize, self._stream)
        self._call(driver.cuMemFree, address)

    def write(self, address: int, host: Host) -> None:
        """From memory that is not pinned, the driver takes its own copy before it returns."""
        self._call(driver.cuMemcpyHtoDAsync, address, host.ctypes.data, host.nbytes, self._stream)

    def read(self, address: int, host: Host) -> None:
        self._call(driver.cuMemcpyDtoHAsync, host.ctypes.data, address, host.nbytes, self._stream)
        self._call(driver.cuStreamSynchronize, self._stream)

    def copy(self, target: int, source: int, size: int) -> None:
        self._call(driver.cuMemcpyDtoDAsync, target, source, size, self._stream)

    def fill(self, address: int, byte: int, size: int) -> None:
        self._call(driver.cuMemsetD8Async, address, byte, size, self._stream)

    def launch(self, kernel: Kernel, grid: tuple[int, int, int], threads: int, arguments: Sequence[Any]) -> None:
        with self._launching:
            function, packed = self._loaded.get(kernel) or self._load(kernel)
            packed.set(arguments)
            self._call(driver.cuLaunchKernel, function, *grid, threads, 1, 1, 0, self._stream, packed.address, 0)

    def _load(self, kernel: Kernel) -> tuple[Any, Arguments]:
        code = ptx.compiled(kernel, self._capability)
        (entry,) = re.findall(r"\.entry\s+([\w$]+)", code)
        image = np.frombuffer(code.encode() + b"\0", np.uint8)
        module = self._call(driver.cuModuleLoadData, image.ctypes.data)
        self._loaded[kernel] = self._call(driver.cuModuleGetFunction, module, entry.encode()), Arguments(kernel)
        return self._loaded[kernel]
