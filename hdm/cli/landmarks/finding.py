"""Landmarks on photos that may have no labels: where their boxes come from, and the face detector."""

import warnings
from argparse import Namespace
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from hdm.cli.landmarks.common import boxes_of
from hdm.estimators.landmarks import LandmarkEstimator
from hdm.models.shapes import Frames, as_complex, as_real
from hdm.progress import stage
from hdm_data import DataError
from hdm_data.landmarks import LandmarkSet
from hdm_data.photos import Photos
from hdm_kernels.contract import Host

_SEARCHED_SIDE = 800  # larger photos are reduced for the detector
_WHOLE_FACE = 49  # points; the tight box of so many is a measure of the face
_CENTRE, _SIDE = 0.04 + 0.16j, 0.92  # of a face's tight square, in the detector's box; medians on 300-W training faces
# The detector varies by more than training's jitter, and at times finds half a face, so several starts compete.
_MOVES, _SCALES = 0.13 * np.array([0, 1, -1, 1j, -1j, 1j, 2j]), np.array([1, 1, 1, 1, 1, 1.4, 1.9])
_CREDIBLE = 0.5  # the confidence below which a detection is taken for a false one


class Found(NamedTuple):
    photos: Photos
    shapes: Host
    confidence: Host


def find(model: LandmarkEstimator, data: LandmarkSet, options: Namespace) -> Found:
    """Use --box, or else the data's boxes or points, or else the detector."""
    if options.box:
        boxes = np.tile(options.box, (len(data.photos), 1))
    elif data.boxes is not None or (data.shapes is not None and data.shapes.shape[1] == model.n_points_):
        boxes, _ = boxes_of(data, model)
    else:
        return _on_detected(model, Photos(dict.fromkeys(data.photos.paths), data.photos.stored), not options.quiet)
    with stage("Predicting", not options.quiet):
        return Found(data.photos, *model.predict(data.photos, boxes, return_confidence=True))


def _on_detected(model: LandmarkEstimator, photos: Photos, verbose: bool) -> Found:
    if not find_spec("skimage"):
        raise ValueError(
            "these photos have no boxes; give --box, or install the face detector: pip install scikit-image"
        )
    found = []
    with stage("Finding faces", verbose) as progress:
        for done, (path, photo) in enumerate(zip(photos.paths, photos, strict=True)):
            progress.report(done, len(photos))
            found += [(path, *face) for face in faces(model, photo)]
    if not found:
        raise DataError(
            f"no face was found in {photos.paths[0]}{' or the other photos' * (len(photos) > 1)}; give --box"
        )
    paths, shapes, confidence = zip(*found, strict=True)
    for path in sorted({*photos.paths} - {*paths}):
        warnings.warn(f"no face was found in {path}", stacklevel=1)
    return Found(Photos(paths, photos.stored), np.array(shapes), np.array(confidence))


def faces(model: LandmarkEstimator, photo: Host) -> list[tuple[Host, float]]:
    """Return the shape and the confidence of each face, the surest first. One face that is found twice counts once."""
    if not len(boxes := detect(photo)):
        return []
    found = Frames.of_boxes(boxes)
    frames = Frames(found.outward(_CENTRE + _MOVES).reshape(-1, 1), (found.unit * _SIDE * _SCALES).reshape(-1, 1))
    photos = [photo] * len(frames.unit)
    if model.n_points_ >= _WHOLE_FACE:  # whatever kind of box the model was trained on
        first = model.predict(photos, initial=as_real(frames.outward(model._fitted().typical())))
    else:
        first = model.predict(photos, frames.boxes())
    shapes, confidence = model.predict(photos, initial=first, return_confidence=True)
    centres, kept = as_complex(shapes).mean(axis=1), list[int]()
    for face in np.argsort(-confidence):
        apart = np.abs(centres[kept] - centres[face]) > 0.4 * np.abs(frames.unit[kept, 0])
        if apart.all() and (confidence[face] >= _CREDIBLE or not kept):
            kept.append(face)
    return [(shapes[face], float(confidence[face])) for face in kept]


def detect(photo: Host) -> Host:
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
