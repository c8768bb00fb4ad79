"""The IDX format of MNIST and its relatives, plain or gzipped.

A file is two zero bytes, a type byte, a rank byte, one uint32 for each size, and then the values; all big-endian.
"""

import gzip
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hdm_data.dataset import DataError
from hdm_data.rows import Array, Header, packed_array, plain_array

_TYPES = {0x08: ">u1", 0x09: ">i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_MAX_RANK = 4
_MAX_LAYERS = 2  # some servers compress a .gz file again


@contextmanager
def _unpacked(path: Path) -> Iterator[Any]:
    """Open a file by its content, since unzipping tools leave and remove the ending .gz at random."""
    with ExitStack() as stack:
        try:
            stream: Any = stack.enter_context(path.open("rb"))
            for _ in range(_MAX_LAYERS):
                if stream.peek(2)[:2] == b"\x1f\x8b":
                    stream = stack.enter_context(gzip.GzipFile(mode="rb", fileobj=stream))
            yield stream
        except EOFError:
            raise DataError(
                f"{path} is cut off: its gzip data end early, after {path.stat().st_size:,} bytes"
            ) from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise DataError(f"{path} is a damaged gzip file: {error}") from None


def _read_header(path: Path, stream: Any) -> Header:
    magic = stream.read(4)
    if not magic:
        raise DataError(f"{path} is empty: it has 0 bytes, and an IDX file has at least 8")
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _TYPES:
        raise DataError(f"{path} is not an IDX file: it begins with {magic!r}")
    if not 1 <= magic[3] <= _MAX_RANK:
        raise DataError(f"{path} has {magic[3]} axes; labels have 1, and samples 2 to {_MAX_RANK}")
    sizes = stream.read(4 * magic[3])
    if len(sizes) < 4 * magic[3]:
        raise DataError(
            f"{path} is cut off: it has {4 + len(sizes)} bytes, and its header alone needs {4 + 4 * magic[3]}"
        )
    return Header(np.dtype(_TYPES[magic[2]]), struct.unpack(f">{magic[3]}I", sizes), 4 + len(sizes))


def read_header(path: Path) -> Header:
    with _unpacked(path) as stream:
        return _read_header(path, stream)


def open_idx(path: Path, lazy: bool = False) -> Array:
    with _unpacked(path) as stream:
        header = _read_header(path, stream)
        if isinstance(stream, gzip.GzipFile):
            return packed_array(path, stream, header, lazy)
    return plain_array(path, header)


def is_idx(file: Path) -> bool:
    """A file that is named like one counts even if it is broken, so that the user hears what is wrong with it."""
    if re.search(r"idx\d?(.ubyte)?(\.gz)*$", file.name.lower()):
        return True
    try:
        with _unpacked(file) as stream:
            magic = stream.read(4)
    except (DataError, OSError):
        return False
    return len(magic) == 4 and magic[:2] == b"\0\0" and magic[2] in _TYPES and 1 <= magic[3] <= _MAX_RANK
