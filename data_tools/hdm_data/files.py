"""The file system: walking folders, and writing a file whole or not at all."""

import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from hdm_data import limits
from hdm_data.dataset import DataError

AnyPath = str | os.PathLike[str]
Paths = Sequence[AnyPath]


def existing(paths: Paths | AnyPath) -> list[Path]:
    found = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
    if not found:
        raise DataError("no files or folders were given")
    for path in found:
        if not path.is_dir() and not path.is_file():
            raise DataError(f"{path} is not a regular file" if path.exists() else f"{path} does not exist")
    return found


def files_below(folder: Path) -> Iterator[Path]:
    """Yield the files at any depth, through links, but for hidden ones and the tools of 300W-LP and AFLW2000."""
    seen = set()

    def refuse(error: OSError) -> None:
        raise DataError(f"{error.filename} cannot be read: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        limits.NESTING.check(len(Path(parent).parts) - len(folder.parts), folder)
        seen.add(Path(parent).resolve())
        has_tools = "landmarks" in folders or any(name.endswith(".mat") for name in names)
        skipped = {"__MACOSX", "Code"} if has_tools else {"__MACOSX"}
        folders[:] = sorted(
            name for name in set(folders) - skipped if name[0] != "." and Path(parent, name).resolve() not in seen
        )
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith((".", "~$")))


def read_bytes(path: Path, count: int = -1) -> bytes:
    """Return a file's first bytes, or all of them if they are within the limit."""
    with reported(path), path.open("rb") as stream:
        if count < 0:
            limits.FILE.check(path.stat().st_size, path)
        return stream.read(count)


@contextmanager
def reported(source: object) -> Iterator[None]:
    """Report what the system refuses as our own error."""
    try:
        yield
    except MemoryError:
        raise DataError(f"{source} does not fit in memory; convert it to HDF5, or read it lazily") from None
    except OSError as error:
        raise DataError(f"{error.filename or source} cannot be read: {error.strerror or error}") from None


def refuse_overwriting(out: AnyPath, inputs: Iterable[AnyPath]) -> None:
    """Raise if `out` is one of these files, by whatever name or link."""
    if Path(out).is_file() and any(Path(path).is_file() and Path(path).samefile(out) for path in inputs):
        raise DataError(f"{out} is one of the inputs; choose another name")


def check_writable(path: AnyPath) -> None:
    """Raise the error that saving to `path` would, so that it comes before the work and not after."""
    with _beside(path):
        pass


@contextmanager
def _beside(path: AnyPath) -> Iterator[tuple[Path, Path]]:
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
def replacing(path: AnyPath) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is whole and on the disk."""
    with _beside(path) as (target, draft):
        with draft.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
