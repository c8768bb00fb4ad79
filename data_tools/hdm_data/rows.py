"""Arrays that stay on the disk, and are read a run of rows at a time."""

import math
import os
import tempfile
import threading
import weakref
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hdm_data import limits
from hdm_data.dataset import DataError

_BLOCK = 2**20  # values, or bytes of a stream


class Rows:
    """Samples that are read when they are sliced. Any number of threads may slice at once."""

    def __init__(self, shape: Sequence[int], dtype: DTypeLike, read: Callable[[int, int], Any]) -> None:
        self.shape, self.dtype, self.ndim, self._read = tuple(shape), np.dtype(dtype), len(shape), read

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: slice) -> Any:
        if not isinstance(index, slice) or index.step not in (None, 1):
            raise TypeError(f"rows on the disk are read in runs, such as [10:20], and not as [{index!r}]")
        start, stop, _ = index.indices(len(self))
        return self._read(start, max(start, stop))

    def __repr__(self) -> str:
        return f"<rows of shape {self.shape} and type {self.dtype}>"


Array = NDArray[Any] | Rows


def blocks(array: Array, multiple: int = 1) -> Iterator[tuple[int, Any]]:
    """Yield runs of a few megabytes, and of a multiple of so many rows, each with the position of its first row."""
    step = multiple * max(1, _BLOCK // max(1, multiple * math.prod(array.shape[1:])))
    return ((start, array[start : start + step]) for start in range(0, len(array), step))


def loaded(array: Array, source: object) -> Any:
    limits.MEMORY.check(math.prod(array.shape) * array.dtype.itemsize, source)
    return array[:]


def reshaped(array: Array, sides: Sequence[int]) -> Array:
    """Give each sample another shape. What is on the disk stays there."""
    rows = Rows((len(array), *sides), array.dtype, lambda start, stop: array[start:stop].reshape(-1, *sides))
    return rows if isinstance(array, Rows) else rows[:]


def joined(parts: Sequence[Array]) -> Rows:
    starts, dtype = [0, *accumulate(map(len, parts))], np.result_type(*{part.dtype for part in parts})

    def read(start: int, stop: int) -> NDArray[Any]:
        first = min(bisect_right(starts, start), len(parts)) - 1
        touched = range(first, max(first + 1, bisect_right(starts, stop - 1)))
        return np.concatenate([parts[k][max(0, start - starts[k]) : stop - starts[k]] for k in touched], dtype=dtype)

    return Rows((starts[-1], *parts[0].shape[1:]), dtype, read)


class Header(NamedTuple):
    """How an array is laid out in a file."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    size: int  # the bytes before the values
    fortran: bool = False

    @property
    def body(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def check(self, source: object, body: int, packed: bool = False) -> None:
        """Refuse a file whose values take another number of bytes than they should."""
        shape = " x ".join(f"{side:,}" for side in self.shape)
        note = " unpacked" if packed else ""
        if body < self.body:
            raise DataError(
                f"{source} is cut off: it has {self.size + body:,} bytes{note}, "
                f"and {shape} values need {self.size + self.body:,}"
            )
        if body > self.body:
            raise DataError(
                f"{source} goes on after byte {self.size + self.body:,}{note}, where its {shape} values end"
            )
        if not body:
            raise DataError(f"{source} holds no values: its shape is {shape}")


class Disk:
    """A file that is read at any offset, without being mapped. With no path, it is a new temporary file."""

    def __init__(self, path: Path | None = None) -> None:
        self._name, self._lock = path or "a temporary file", threading.Lock()
        self._file = path.open("rb") if path else tempfile.TemporaryFile()  # noqa: SIM115, since it lives as long as we do
        weakref.finalize(self, _close, self._file)

    def append(self, data: Any) -> int:
        """Return the offset at which the data were written."""
        offset = self._file.tell()
        try:
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise DataError(f"cannot unpack into {tempfile.gettempdir()}: {error.strerror}; set TMPDIR") from None
        return offset

    def rows(self, header: Header) -> Rows:
        (count, *sides), size = header.shape, header.dtype.itemsize

        def read(start: int, stop: int) -> NDArray[Any]:
            values = np.empty((stop - start, *sides), header.dtype, "F" if header.fortran else "C")
            raw = values.ravel("K").view(np.uint8)
            if header.fortran and 0 < len(values) < count:
                for column, run in enumerate(raw.reshape(-1, len(values) * size)):
                    self.fill(run.data, header.size + (column * count + start) * size)
            else:
                self.fill(raw.data, header.size + start * math.prod(sides) * size)
            return native(values)

        return Rows(header.shape, header.dtype.newbyteorder("="), read)

    def fill(self, buffer: memoryview, offset: int) -> None:
        while len(buffer):
            if hasattr(os, "preadv"):  # which shares no position with a forked process
                count = os.preadv(self._file.fileno(), [buffer[: 2**30]], offset)
            else:
                with self._lock:
                    self._file.seek(offset)
                    count = self._file.readinto(buffer)
            if not count:
                raise DataError(f"{self._name} was cut off while it was being read")
            buffer, offset = buffer[count:], offset + count


def _close(file: Any) -> None:
    with suppress(OSError):  # closing tries a failed write again, and `append` has reported that
        file.close()


def native(values: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(values, values.dtype.newbyteorder("="))


def plain_array(path: Path, header: Header) -> Rows:
    header.check(path, path.stat().st_size - header.size)
    return Disk(path).rows(header)


def packed_array(source: object, stream: Any, header: Header, lazy: bool) -> Array:
    """Unpack the values that follow in a compressed stream, into memory or, if lazy, into a temporary file."""
    limits.UNPACKED.check(header.body, source)
    if not lazy:
        limits.MEMORY.check(header.body, source)
    disk, body, count = Disk() if lazy else None, bytearray(), 0
    try:
        while count <= header.body and (chunk := stream.read1(_BLOCK)):  # memory follows the file, not its claims
            (disk.append if disk else body.extend)(chunk)
            count += len(chunk)
    except EOFError:
        if count == header.body:
            raise
    header.check(source, count, packed=True)
    if disk:
        return disk.rows(header._replace(size=0))
    return native(np.frombuffer(body, header.dtype).reshape(header.shape, order="F" if header.fortran else "C"))
