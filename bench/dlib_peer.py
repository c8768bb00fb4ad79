"""dlib's shape predictor, as a peer: its defaults, with the mirrored faces and jittered boxes that it needs."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dlib
import numpy as np
from numpy.typing import NDArray

from hdm.landmarks.shapes import FACE_MIRROR

_ABSENT = 0x7FFFFFFF  # both coordinates of a point that dlib is to leave out


def rectangles(boxes: NDArray) -> list[Any]:
    return [dlib.rectangle(*box) for box in np.rint(boxes).astype(int).tolist()]


def train(
    photos: Sequence[NDArray],
    shapes: NDArray,
    boxes: NDArray,
    threads: int,
    path: Path,
    mirror: NDArray | None = FACE_MIRROR,
    **settings: float,
) -> dict[str, float]:
    """Save a predictor. dlib wants every photo and its mirror in memory, which takes 25 GB on the whole of 300W-LP."""
    images = [np.array(photo) for photo in photos]
    if mirror is not None:
        last = np.array([[image.shape[1] - 1, 0] for image in images])
        images += [np.ascontiguousarray(image[:, ::-1]) for image in images]
        shapes = np.concatenate([shapes, last[:, None] + shapes[:, mirror] * [-1, 1]])
        boxes = np.concatenate([boxes, np.tile(last, 2) + boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1]])
    objects = [
        [dlib.full_object_detection(box, [dlib.point(*point) for point in shape])]
        for box, shape in zip(
            rectangles(boxes), np.rint(np.nan_to_num(shapes, nan=_ABSENT)).astype(int).tolist(), strict=True
        )
    ]
    options = dlib.shape_predictor_training_options()
    options.oversampling_translation_jitter, options.num_threads = 0.1, threads
    for name, value in settings.items():
        setattr(options, name, value)
    start = time.perf_counter()
    predictor = dlib.train_shape_predictor(images, objects, options)
    seconds = time.perf_counter() - start
    predictor.save(str(path))
    return {"seconds": seconds}


def load(path: Path) -> Any:
    return dlib.shape_predictor(str(path))


def predict(predictor: Any, photos: Sequence[NDArray], boxes: NDArray) -> NDArray:
    found = (predictor(np.array(photo), box) for photo, box in zip(photos, rectangles(boxes), strict=True))
    return np.array([[(point.x, point.y) for point in face.parts()] for face in found], float)
