"""Matrices of numbers in MATLAB's level 5 files (-v6 and -v7).

`scipy.io.loadmat` is not used because a damaged file can end the process: in SciPy 1.17 one wrong type code in a
variable is a segmentation fault, which no caller can turn into an error that names the file.

A file is a header of 128 bytes and then elements: a type, a size and the data. A variable is an element, perhaps
compressed, that holds elements for its flags, its sizes, its name and its values, column by column.
"""

import struct
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hdm_data import limits
from hdm_data.dataset import DataError
from hdm_data.files import read_bytes

_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_MATRIX, _COMPRESSED = 14, 15
_NUMERIC_CLASSES, _COMPLEX = range(6, 16), 0x800
_ORDERS = {b"\0\1IM": "<", b"\1\0MI": ">"}
_HEADER, _OPENING = 128, 512  # the bytes before the first variable, and those that hold a variable's name


def read_matrices(path: Path, names: Collection[str]) -> dict[str, Any]:
    """Return those of the named variables that the file has; None for one that is not real numbers."""
    data = memoryview(read_bytes(path))
    if (mark := bytes(data[_HEADER - 4 : _HEADER])) not in _ORDERS:
        cause = "a MATLAB 7.3 file" if mark == b"\0\2IM" else "not a readable MATLAB file"
        raise DataError(f"{path} is {cause}; save it with -v7")
    order = _ORDERS[mark]
    found = {}
    try:
        for kind, body in _elements(data[_HEADER:], order):
            opening = memoryview(zlib.decompressobj().decompress(body, _OPENING))[8:] if kind == _COMPRESSED else body
            if kind in (_MATRIX, _COMPRESSED) and (name := _name(opening, order)) in names:
                found[name] = _matrix(_unpacked(path, body, order) if kind == _COMPRESSED else body, order)
    except (ValueError, LookupError, StopIteration, struct.error, zlib.error) as error:
        if isinstance(error, DataError):
            raise
        raise DataError(f"{path} is not a readable MATLAB file: it is cut off or damaged ({error})") from None
    return found


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    while data:
        kind, size = struct.unpack_from(f"{order}II", data)
        if kind >> 16:  # up to four bytes are packed into the tag
            yield kind & 0xFFFF, data[4 : 4 + min(4, kind >> 16)]
            data = data[8:]
            continue
        if 8 + size > len(data):
            raise ValueError(f"an element needs {size:,} bytes, and {len(data) - 8:,} are left")
        yield kind, data[8 : 8 + size]
        data = data[8 + size + (0 if kind == _COMPRESSED else -size % 8) :]


def _name(variable: memoryview, order: str) -> str:
    parts = _elements(variable, order)
    kind = struct.unpack_from(f"{order}I", next(parts)[1])[0] & 0xFF
    if kind > max(_NUMERIC_CLASSES):  # an object, which has another layout
        return ""
    next(parts)
    return bytes(next(parts)[1]).decode("latin-1")


def _unpacked(path: Path, body: memoryview, order: str) -> memoryview:
    _, size = struct.unpack(f"{order}II", zlib.decompressobj().decompress(body, 8))
    limits.FILE.check(size, f"{path}, unpacked,")
    stream = zlib.decompressobj()
    data = stream.decompress(body, 8 + size + 1)
    if not stream.eof:
        raise ValueError("a compressed variable does not end where it should")
    return memoryview(data)[8:]


def _matrix(variable: memoryview, order: str) -> Any:
    parts = _elements(variable, order)
    (flags,) = struct.unpack_from(f"{order}I", next(parts)[1])
    if flags & 0xFF not in _NUMERIC_CLASSES or flags & _COMPLEX:
        return None
    _, sizes = next(parts)
    next(parts)  # the name
    kind, values = next(parts)
    return np.frombuffer(values, order + _TYPES[kind]).reshape(np.frombuffer(sizes, f"{order}u4").tolist(), order="F")
