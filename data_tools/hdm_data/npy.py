"""NumPy's .npy, and .npz, which is a zip archive of them. Arrays of Python objects are refused, not unpickled."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hdm_data.dataset import DataError
from hdm_data.rows import Array, Header, packed_array, plain_array

MAGIC, ZIP_MAGIC = b"\x93NUMPY", b"PK\x03\x04"
_LONGEST_HEADER = 2**14


def members(path: Path) -> list[str]:
    """Return the names of the arrays in a .npz file."""
    with _archive(path) as archive:
        names = archive.namelist()
    if found := [name.removesuffix(".npy") for name in names if name.endswith(".npy") and "__MACOSX" not in name]:
        return found
    if "[Content_Types].xml" in names or "content.xml" in names:
        raise DataError(f"{path} is a workbook or another office document that is not read; save it as .xlsx or CSV")
    raise DataError(f"{path} is a zip archive without NumPy arrays, or just one table; unpack it")


def read_header(path: Path, member: str = "") -> Header:
    with _stream(path, member) as (source, stream):
        return _read_header(source, stream)


def open_npy(path: Path, member: str = "", lazy: bool = False) -> Array:
    with _stream(path, member) as (source, stream):
        header = _read_header(source, stream)
        if header.dtype.hasobject:
            raise DataError(f"{source} holds Python objects, which are never unpickled; save it as numbers or as str")
        if header.dtype.kind not in "biufSU" or not header.shape:
            raise DataError(f"{source} is not an array of real numbers or text: it has {header.shape} {header.dtype}")
        stream.seek(header.size)
        return packed_array(source, stream, header, lazy) if member else plain_array(path, header)


@contextmanager
def _archive(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError) as error:
        raise DataError(f"{path} is a cut off or damaged zip file, at {path.stat().st_size:,} bytes: {error}") from None


@contextmanager
def _stream(path: Path, member: str) -> Iterator[tuple[str, Any]]:
    """Yield an array's name for messages, and its bytes."""
    if not member:
        with path.open("rb") as file:
            yield str(path), file
        return
    with _archive(path) as archive:
        entry = archive.getinfo(f"{member}.npy")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack without bound
            raise DataError(f"{path}: {member} is not compressed as NumPy does it; unpack the file")
        with archive.open(entry) as stream:
            yield f"{path}: {member}", stream


def _read_header(source: str, stream: Any) -> Header:
    head, parser = io.BytesIO(stream.read(_LONGEST_HEADER)), np.lib.format
    try:
        parse = parser.read_array_header_1_0 if parser.read_magic(head) == (1, 0) else parser.read_array_header_2_0
        shape, fortran, dtype = parse(head)
    except Exception as error:  # NumPy passes on whatever Python's own parser raises
        raise DataError(f"{source} has a cut off or damaged header: {str(error)[:80]}") from None
    if min(shape, default=0) < 0:
        raise DataError(f"{source} has a damaged header: its shape is {shape}")
    return Header(dtype, tuple(map(int, shape)), head.tell(), fortran)
