"""Landmarks on a photo that has no boxes, from scikit-image's face detector."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hdm.landmarks.estimators import LandmarkEstimator
from hdm.landmarks.shapes import Frames, as_complex, as_real

_SEARCHED_SIDE = 800  # larger photos are reduced for the detector
_WHOLE_FACE = 49  # points; the tight box of so many is a measure of the face
_CENTRE, _SIDE = 0.04 + 0.16j, 0.92  # of a face's tight square, in the detector's box; medians on 300-W training faces
# The detector varies by more than training's jitter, and at times finds half a face, so several starts compete.
_MOVES, _SCALES = 0.13 * np.array([0, 1, -1, 1j, -1j, 1j, 2j]), np.array([1, 1, 1, 1, 1, 1.4, 1.9])
_CREDIBLE = 0.5  # the confidence below which a detection is taken for a false one


def faces(model: LandmarkEstimator, photo: NDArray) -> list[tuple[NDArray, float]]:
    """Return the shape and the confidence of each face, the surest first. One face that is found twice counts once."""
    if not len(boxes := detect(photo)):
        return []
    found = Frames.of_boxes(boxes)
    frames = Frames(found.outward(_CENTRE + _MOVES).reshape(-1, 1), (found.unit * _SIDE * _SCALES).reshape(-1, 1))
    photos = [photo] * len(frames.unit)
    if model.n_points_ >= _WHOLE_FACE:  # whatever kind of box the model was trained on
        first = model.predict(photos, initial=as_real(frames.outward(model.predictor_.cascade.typical())))
    else:
        first = model.predict(photos, frames.boxes())
    shapes, confidence = model.predict(photos, initial=first, return_confidence=True)
    centres, kept = as_complex(shapes).mean(axis=1), list[int]()
    for face in np.argsort(-confidence):
        apart = np.abs(centres[kept] - centres[face]) > 0.4 * np.abs(frames.unit[kept, 0])
        if apart.all() and (confidence[face] >= _CREDIBLE or not kept):
            kept.append(face)
    return [(shapes[face], float(confidence[face])) for face in kept]


def detect(photo: NDArray) -> NDArray:
    """Return the boxes (n, 4) of scikit-image's frontal face detector."""
    factor = -(-max(photo.shape) // _SEARCHED_SIDE)
    small = np.asarray(Image.fromarray(photo).reduce(factor))
    least, most = max(24, min(small.shape) // 16), min(small.shape)
    hits = _detector().detect_multi_scale(small, 1.15, 1, (least, least), (most, most)) if most >= least else []
    corners = [(hit["c"], hit["r"], hit["c"] + hit["width"], hit["r"] + hit["height"]) for hit in hits]
    return np.reshape(corners, (-1, 4)) * factor - 0.5


@cache
def _detector() -> Any:
    from skimage import data, feature

    return feature.Cascade(data.lbp_frontal_face_cascade_filename())
