"""What the back end needs of a GPU, or of the simulator."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from hdm_kernels.contract import Host
from hdm_kernels.cuda.language import Kernel


class Sizes(NamedTuple):
    """How work is cut up. These fix the order of every sum, so they are the same for all cards."""

    side: int = 16  # a block has its square of threads; a power of two
    busy: int = 512  # blocks that keep a large GPU busy; a long sum is split to make as many
    most: int = 2048  # blocks of a kernel that loops over elements


class Device(Protocol):
    """Everything happens in the order of the calls, whichever threads make them. Only `read` and `free` wait."""

    name: str
    sizes: Sizes

    def memory(self) -> tuple[int, int]:
        """Return the bytes that are free, and all that there are."""

    def allocate(self, size: int) -> int:
        """Return the address of so many new bytes, or raise MemoryError."""

    def free(self, address: int) -> None: ...

    def write(self, address: int, host: Host) -> None:
        """Copy a contiguous array in. It may be changed as soon as this returns."""

    def read(self, address: int, host: Host) -> None: ...

    def copy(self, target: int, source: int, size: int) -> None: ...

    def fill(self, address: int, byte: int, size: int) -> None: ...

    def launch(self, kernel: Kernel, grid: tuple[int, int, int], threads: int, arguments: Sequence[Any]) -> None: ...
