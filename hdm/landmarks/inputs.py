"""Checking what users pass as images, shapes, boxes and a mirror's order."""

import copy
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdm.inputs.checks import require_finite
from hdm.inputs.notes import warn
from hdm.landmarks.shapes import FACE_MIRROR, FACE_POINTS, Frames, as_complex, as_real, centred, mirrored
from hdm_data.landmarks.annotations import lie_in_box
from hdm_data.photos import Photos
from hdm_kernels.contract import Index

_DIGESTED_ROWS = 32
LARGEST_BOX = 16  # sides of its image


def count_images(images: Any) -> int:
    if isinstance(images, str | bytes) or not (hasattr(images, "__len__") and hasattr(images, "__getitem__")):
        raise TypeError(f"images must be a sequence of arrays, such as [image]; got {type(images).__name__}")
    if isinstance(images, np.ndarray) and images.ndim == 2:
        raise ValueError(f"images has shape {images.shape}; for one image, pass [image]")
    if not len(images):
        raise ValueError("images is empty")
    return len(images)


def _array(name: str, values: Any, n: int, form: str, fits: Callable[[NDArray], bool]) -> NDArray:
    try:
        array = np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers of shape {form}: {error}") from None
    if not fits(array):
        raise ValueError(f"{name} must have shape {form}; got {array.shape}")
    if len(array) != n:
        raise ValueError(f"there are {n:,} images and {len(array):,} {name}; give an image again for each shape on it")
    return array


def read_shapes(name: str, shapes: Any, n: int, points: int | None = None) -> NDArray:
    """Return (n, points) complex numbers, NaN where either coordinate is."""

    def fits(array: NDArray) -> bool:
        return array.ndim == 3 and array.shape[1:] == (points or max(1, array.shape[1]), 2)

    array = _array(name, shapes, n, f"(n, {points or 'points'}, 2)", fits)
    missing = np.isnan(array[..., 0]) | np.isnan(array[..., 1])
    array[missing] = 0
    require_finite(name, array)
    if (empty := missing.all(axis=1)).any():
        raise ValueError(f"{name}[{empty.argmax()}] has no points: all are NaN")
    array[missing] = np.nan
    return as_complex(array)


def read_boxes(boxes: Any, n: int, name: str = "boxes") -> Frames:
    array = _array(name, boxes, n, "(n, 4)", lambda array: array.shape[1:] == (4,))
    require_finite(name, array)
    if (empty := array[:, 2:] <= array[:, :2]).any():
        row = empty.any(axis=1).argmax()
        raise ValueError(
            f"{name}[{row}] is {array[row].tolist()}, which has no area; a box is left, top, right, bottom"
        )
    return Frames.of_boxes(array)


def warn_of_points_outside(shapes: NDArray, boxes: NDArray) -> None:
    strays = [row for row, box in enumerate(boxes) if not lie_in_box(as_real(shapes[row]), box)]
    if strays:
        warn(
            f"most points lie outside {len(strays):,} of the {len(boxes):,} boxes, such as boxes[{strays[0]}]; "
            "a box is left, top, right, bottom, and not x, y, width, height"
        )


def require_area(name: str, frames: Frames) -> Frames:
    if not (sized := np.isfinite(frames.unit[:, 0]) & (np.abs(frames.unit[:, 0]) > 1e-6)).all():
        raise ValueError(f"the points of {name}[{sized.argmin()}] span no area, so they imply no box; give boxes")
    return frames


class PhotoReader:
    """Gives `Canvas.crop` the image of each frame; `first` is the position in `images` of frame 0."""

    def __init__(self, images: Any, frames: Frames, first: int = 0, name: str = "images") -> None:
        self.images, self.frames, self.first = getattr(images, "iloc", images), frames, first
        self.name = name
        self.digests: NDArray | None = None  # if set, it gets a checksum of each image
        self.thread_safe = isinstance(images, list | tuple | np.ndarray | Photos)

    def part(self, start: int, stop: int) -> "PhotoReader":
        """Return a reader of some of the frames, which notes their images' checksums."""
        part = copy.copy(self)
        part.frames, part.first = self.frames.select(slice(start, stop)), self.first + start
        part.digests = np.zeros(stop - start, np.uint32)
        return part

    def read(self, index: int, reach: float) -> tuple[NDArray, complex]:
        number, centre, side = self.first + index, self.frames.centre.item(index), abs(self.frames.unit.item(index))
        given = self.images[number]
        name = str(self.images.paths[number]) if isinstance(self.images, Photos) else f"{self.name}[{number}]"
        if (image := np.asarray(given)).dtype.kind not in "buif":
            raise TypeError(f"{name} must be an array of numbers; got {type(given).__name__}")
        if image.ndim not in (2, 3) or not image.size or image.shape[2:] > (4,):
            raise ValueError(f"{name} has shape {image.shape}; an image is (height, width) or (height, width, 1 to 4)")
        _require_overlap(name, image, centre, side)
        if self.digests is not None:
            self.digests[index] = zlib.crc32(image[:: 1 + len(image) // _DIGESTED_ROWS].tobytes())
        left = top = 0
        if image.dtype != np.uint8 or not image.flags.c_contiguous:  # convert no more than is needed
            left, top = max(0, int(centre.real - reach)), max(0, int(centre.imag - reach))
            image = image[top : int(centre.imag + reach) + 1, left : int(centre.real + reach) + 1]
            image = np.ascontiguousarray(image, np.uint8 if image.dtype == np.uint8 else np.float32)
            if not np.isfinite(image).all():
                raise ValueError(f"{name} contains NaN or infinity")
        return image.reshape(*image.shape[:2], -1), complex(left, top)


def _require_overlap(name: str, image: NDArray, centre: complex, side: float) -> None:
    height, width = image.shape[:2]
    inside = -side / 2 < centre.real < width - 1 + side / 2 and -side / 2 < centre.imag < height - 1 + side / 2
    if not inside or side > LARGEST_BOX * max(height, width):
        raise ValueError(
            f"{name} is {width}x{height}, and its box, of side {side:.0f} at ({centre.real:.0f}, {centre.imag:.0f}), "
            + ("is far larger" if inside else "lies outside it")
        )


def leaves_to_preset(mirror: Any) -> bool:
    return mirror is None or (isinstance(mirror, str) and mirror == "auto")


def read_mirror(mirror: Any, shapes: NDArray) -> Index | None:
    """Return the order of the points in a mirror, or None. "auto" takes iBUG's, if it fits the mean of `shapes`."""
    points = shapes.shape[1]
    if mirror is False:
        return None
    if leaves_to_preset(mirror):
        mean = centred(np.nanmean(shapes, axis=0))
        fits = points == FACE_POINTS and np.abs(mirrored(mean, FACE_MIRROR) - mean).mean() < 0.4 * np.abs(mean).mean()
        return FACE_MIRROR if fits else None
    order = np.asarray(mirror)
    if order.dtype.kind not in "iu" or order.ndim != 1 or sorted(order.tolist()) != list(range(points)):
        raise ValueError(
            f"mirror must be 'auto', False, or the numbers 0 to {points - 1} in a mirror's order; got {mirror!r}"
        )
    if (wrong := order[order] != np.arange(points)).any():
        point = wrong.argmax()
        raise ValueError(f"mirror takes point {point} to {order[point]}, but not {order[point]} back to {point}")
    return order.astype(np.int64)
