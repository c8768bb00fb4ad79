"""Photos as 8-bit arrays, turned upright as viewers show them. Points always refer to the upright photo."""

import io
import os
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from hdm_data import limits
from hdm_data.dataset import DataError

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".ppm", ".pgm", ".pnm", ".tif", ".tiff", ".webp")
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError, TypeError, OverflowError, struct.error)
_TINT = 3  # what JPEG may add to one channel of a grey photo
_ORIENTATION_TAG = 0x0112
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class PhotoHeader(NamedTuple):
    width: int  # of the upright photo
    height: int
    orientation: int  # EXIF's code; 1 if the photo is stored upright


@contextmanager
def _opened(path: str | os.PathLike[str], content: bytes | None = None) -> Iterator[Image.Image]:
    """Open the photo at a path, or one whose file's content is given."""
    size = 0
    if Image.MAX_IMAGE_PIXELS and limits.PIXELS.value > 2 * Image.MAX_IMAGE_PIXELS:  # where Pillow would refuse first
        Image.MAX_IMAGE_PIXELS = limits.PIXELS.value
    try:
        # Given a path, Pillow maps a plain TIFF into memory, and scrambles it if it is stored on its side.
        with Path(path).open("rb") if content is None else io.BytesIO(content) as stream:
            limits.FILE.check(size := stream.seek(0, os.SEEK_END), path)
            with Image.open(stream, formats=_FORMATS) as image:
                limits.PIXELS.check(image.width * image.height, path)
                yield image
    except DataError:
        raise
    except UnidentifiedImageError:
        if not size:
            raise DataError(f"{path} is empty: it has 0 bytes") from None
        raise DataError(f"{path} is not a readable image; the formats are {', '.join(_FORMATS)}") from None
    except Image.DecompressionBombError:
        raise limits.PIXELS.error(path) from None
    except MemoryError:
        raise DataError(f"{path} does not fit in memory") from None
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.strerror:
            raise DataError(f"{path} cannot be read: {error.strerror}") from None
        raise DataError(f"{path} is cut off or damaged, at {size:,} bytes: {error}") from None


def _orientation(image: Image.Image) -> int:
    code = Image.Image.getexif(image).get(_ORIENTATION_TAG)  # the PNG class's own method decodes the whole image
    return int(code) if code in _TURNS else 1


def photo_header(path: str | os.PathLike[str]) -> PhotoHeader:
    with _opened(path) as image:
        (width, height), orientation = image.size, _orientation(image)
        if orientation >= 5 and image.format != "TIFF":  # Pillow turns a TIFF itself
            width, height = height, width
        return PhotoHeader(width, height, orientation)


def photo_size(path: str | os.PathLike[str]) -> tuple[int, int]:
    """Return the width and height of the upright photo, without decoding it."""
    return photo_header(path)[:2]


def read_photo(path: str | os.PathLike[str], content: bytes | None = None) -> NDArray[np.uint8]:
    """Return the upright photo in grey, `(height, width)`. What is transparent becomes white."""
    with _opened(path, content) as image:
        return np.array(_upright(image, "L"))


def read_resized(path: Path, shape: Sequence[int]) -> NDArray[np.uint8]:
    """Return the upright photo, stretched to `(height, width)` or `(height, width, 1 or 3)`."""
    with _opened(path) as image:
        upright = _upright(image, "RGB" if tuple(shape[2:]) == (3,) else "L", 2 * max(shape[:2]))
        return np.asarray(upright.resize((shape[1], shape[0]), Image.Resampling.BILINEAR)).reshape(shape)


def has_colour(path: Path) -> bool:
    """Go by the pixels, since grey pictures are often saved with a palette or three channels."""
    with _opened(path) as image:
        if image.mode in ("1", "L"):
            return False
        return bool(np.ptp(np.asarray(_upright(image, "RGB", 64)), axis=2).max() > _TINT)


def _upright(image: Image.Image, mode: str, enough: int | None = None) -> Image.Image:
    turn = None if image.format == "TIFF" else _TURNS.get(_orientation(image))
    image.draft(mode, (enough, enough) if enough else None)  # a JPEG then skips the planes and detail not needed
    image = _opaque_bytes(image).convert(mode)
    return image if turn is None else image.transpose(turn)


def _opaque_bytes(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's conversion would clip these at 255
        values = np.nan_to_num(np.asarray(image, np.float32))
        white = 65535 if image.mode.startswith("I;16") or values.max() > 255 else 255 if values.max() > 1 else 1
        return Image.fromarray(np.rint(values * (255 / white)).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


def is_photo(path: Path) -> bool:
    """A file that is named like one counts even if it is broken, so that the user hears what is wrong with it."""
    if path.suffix.lower() in SUFFIXES:
        return True
    try:
        photo_header(path)
    except DataError:
        return False
    return True


class Photos(Sequence[NDArray[np.uint8]]):
    """Photos that are decoded when asked for. Only the last is kept, for the next face on it, and it is read-only."""

    def __init__(self, paths: Iterable[str | os.PathLike[str]], stored: Callable[[Path], bytes] | None = None) -> None:
        self.paths = tuple(map(Path, paths))
        self.stored = stored  # gives each file's content, where the paths are only names
        self._last: tuple[Path, NDArray[np.uint8]] | None = None

    def __len__(self) -> int:
        return len(self.paths)

    @overload
    def __getitem__(self, index: int) -> NDArray[np.uint8]: ...
    @overload
    def __getitem__(self, index: slice) -> "Photos": ...
    def __getitem__(self, index: int | slice) -> "NDArray[np.uint8] | Photos":
        if isinstance(index, slice):
            return Photos(self.paths[index], self.stored)
        path, last = self.paths[index], self._last  # the pair is read and replaced whole, so threads need no lock
        if last is None or last[0] != path:
            photo = read_photo(path, self.stored(path) if self.stored else None)
            photo.flags.writeable = False
            last = self._last = path, photo
        return last[1]

    def __repr__(self) -> str:
        return f"<{len(self):,} photos>"
