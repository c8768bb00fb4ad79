"""The frames of a video, of a GIF or a TIFF stack, or of numbered photos, one at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageSequence

from hdm_data import limits
from hdm_data.dataset import DataError, some
from hdm_data.files import AnyPath, Paths, existing, files_below
from hdm_data.landmarks.annotations import natural_order
from hdm_data.photos import SUFFIXES, photo_header, read_photo

_VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".mts", ".flv", ".ogv")
_STACK_SUFFIXES = (".gif", ".tif", ".tiff", ".webp")
# FFmpeg's names for those containers. It would also follow a playlist to other files, whatever the file is called.
_CONTAINERS = "mov,avi,matroska,mpeg,mpegts,mpegvideo,m4v,h264,asf,flv,ogg"
_DAMAGE = (OSError, ValueError, EOFError, SyntaxError, TypeError, IndexError)


def is_video(path: Path) -> bool:
    return path.suffix.lower() in _VIDEO_SUFFIXES and path.is_file()


def is_animated(path: Path) -> bool:
    """Say whether a file is a picture of several frames. A damaged one is left for its reader to name."""
    if path.suffix.lower() not in _STACK_SUFFIXES:
        return False
    try:
        with Image.open(path) as image:
            size = image.size
            image.seek(1)
            return image.size == size  # a smaller one is a TIFF's preview
    except (*_DAMAGE, Image.DecompressionBombError):
        return False


def numbered_photos(paths: Paths | AnyPath) -> list[Path]:
    """Return the files that are named and the photos in the folders, with frame2 before frame10."""
    files = []
    for path in existing(paths):
        files += [file for file in files_below(path) if file.suffix.lower() in SUFFIXES] if path.is_dir() else [path]
    if not files:
        raise DataError(f"{some(existing(paths))} has no photos; for a video, name its file")
    return sorted(files, key=lambda file: natural_order(file.as_posix()))


def read_frames(paths: Paths | AnyPath) -> Iterator[NDArray[Any]]:
    """Yield the frames of a video in grey, upright, and one at a time.

    Parameters
    ----------
    paths : path or list of paths
        A video, a GIF or a TIFF stack; or photos, or a folder of them, which are taken in the order of their numbers.
        A video needs the `video` extra.

    Yields
    ------
    ndarray of shape (height, width)

    Examples
    --------
    >>> from PIL import Image
    >>> first, *others = (Image.new("L", (64, 48), level) for level in (0, 100, 200))
    >>> first.save("film.gif", save_all=True, append_images=others)
    >>> [int(frame.max()) for frame in hdm.read_frames("film.gif")]
    [0, 100, 200]
    """
    for file in numbered_photos(paths):
        if is_video(file):
            yield from _video_frames(file)
        elif is_animated(file):
            yield from _stack_frames(file)
        else:
            yield read_photo(file)


def _stack_frames(path: Path) -> Iterator[NDArray[Any]]:
    photo_header(path)  # checks the limits
    done = 0
    try:
        with Image.open(path) as image:
            for frame in ImageSequence.Iterator(image):
                limits.PIXELS.check(frame.width * frame.height, path)
                is_deep = frame.mode.startswith(("I", "F"))  # a conversion to bytes would clip these
                yield np.array(frame if is_deep else frame.convert("L"))
                done += 1
    except DataError:
        raise
    except _DAMAGE as error:
        raise DataError(f"{path} is cut off or damaged, after {done:,} frames: {error}") from None


def _video_frames(path: Path) -> Iterator[NDArray[np.uint8]]:
    try:
        import av
    except ImportError:
        raise DataError(f"{path} is a video, and reading one needs the video extra: pip install av") from None

    done = 0
    try:
        with path.open("rb") as file, av.open(file, "r", options={"format_whitelist": _CONTAINERS}) as container:
            if not container.streams.video:
                raise DataError(f"{path} has no picture")
            for frame in container.decode(video=0):
                limits.PIXELS.check(frame.width * frame.height, path)
                pixels = frame.to_ndarray(format="gray")
                yield np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)), np.uint8)  # as phones film
                done += 1
    except DataError:
        raise
    except (av.FFmpegError, OSError) as error:
        raise DataError(f"{path} is cut off or is not a video, after {done:,} frames: {error.strerror}") from None
    if not done:
        raise DataError(f"{path} has no frames")
