"""Model files: HDF5 that holds JSON and arrays of numbers, and never code. docs/formats.md describes them."""

import io
import json
import os
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np

from hdm.errors import ModelFileError
from hdm_kernels.contract import Host

FORMAT_VERSION = 1
_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_CHUNK = 2**18  # values under one checksum


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise the error that saving to `path` would, so that it comes before the work and not after."""
    with _beside(path):
        pass


@contextmanager
def _beside(path: str | os.PathLike[str]) -> Iterator[tuple[Path, Path]]:
    """Yield the real target and a new file next to it, which is removed at the end. Errors name the target."""
    target = Path(path).resolve()
    draft = target.with_name(f".hdm-{secrets.token_hex(6)}.tmp")
    try:
        if target.exists() and not target.is_file():
            raise OSError(None, "it is a folder" if target.is_dir() else "it is not a regular file")
        draft.touch(exist_ok=False)
        try:
            yield target, draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        cause = "its folder does not exist" if isinstance(error, FileNotFoundError) else error.strerror or error
        raise type(error)(f"cannot write {path}: {cause}") from error


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is whole and on the disk."""
    with _beside(path) as (target, draft):
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)


def write(path: str | os.PathLike[str], description: Mapping[str, Any], arrays: Mapping[str, Host]) -> None:
    text = np.frombuffer(json.dumps(description).encode(), np.uint8)
    image = io.BytesIO()  # HDF5 cannot recover from a full disk, so it writes to memory
    with h5py.File(image, "w", libver=("v110", "v110")) as file:
        file.attrs["hdm_format"] = FORMAT_VERSION
        for name, array in {"description": text, **arrays}.items():
            rows = max(1, _CHUNK * len(array) // max(1, array.size))
            chunks = {"chunks": (min(rows, len(array)), *array.shape[1:]), "fletcher32": True} if array.size else {}
            file.create_dataset(name, data=array, **chunks)
    with replacing(path) as output:
        output.write(image.getbuffer())


def is_model_file(path: str | os.PathLike[str]) -> bool:
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return file.read(len(_SIGNATURE)) == _SIGNATURE


def read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Host]]:
    """Return a file's description and arrays."""
    size = Path(path).stat().st_size
    if not is_model_file(path):
        cause = "it is a folder" if Path(path).is_dir() else "it does not begin as HDF5 does" if size else "it is empty"
        raise ModelFileError(f"{path} is not an hdm model: {cause}")
    try:
        with h5py.File(path, "r", locking=False) as file:
            _check_version(path, file.attrs.get("hdm_format"))
            arrays = {}
            for name in file:
                arrays[name] = _read_array(file, name, size)
                size -= arrays[name].nbytes
        return json.loads(arrays.pop("description").tobytes()), arrays
    except ModelFileError:
        raise
    except (OSError, KeyError, ValueError, RuntimeError, TypeError) as error:
        raise ModelFileError(f"{path} is {_damage(error)}") from error


def _check_version(path: str | os.PathLike[str], version: object) -> None:
    if not isinstance(version, np.integer) or version < 1:
        raise ModelFileError(f"{path} is an HDF5 file, but not an hdm model")
    if version > FORMAT_VERSION:
        raise ModelFileError(f"{path} has format {version}, and this hdm reads up to {FORMAT_VERSION}; upgrade hdm")


def _read_array(file: h5py.File, name: str, room: int) -> Host:
    """Read a dataset, unless that would reach into another file, load a filter or need more bytes than are stored."""
    if not isinstance(file.get(name, getlink=True), h5py.HardLink) or not isinstance(file[name], h5py.Dataset):
        raise ValueError(f"{name} is a link or a group")
    dataset = file[name]
    settings = dataset.id.get_create_plist()
    filters = {settings.get_filter(index)[0] for index in range(settings.get_nfilters())}
    if dataset.is_virtual or dataset.external or filters - {h5py.h5z.FILTER_FLETCHER32}:
        raise ValueError(f"{name} is filtered, or stored in another file")
    if dataset.dtype.kind not in "fiu" or not dataset.shape or dataset.nbytes > room:
        raise ValueError(f"{name} is not an array of numbers that the file holds")
    try:
        return dataset[()].astype(dataset.dtype.newbyteorder("="))
    except OSError as error:
        raise ValueError(f"the array {name} fails its checksum") from error


def _damage(error: Exception) -> str:
    if sizes := re.search(r"truncated file: eof = (\d+).*stored_eof = (\d+)", str(error)):
        return f"cut off: it has {int(sizes[1]):,} bytes, and should have {int(sizes[2]):,}"
    return f"damaged or cut off: {error}"
