"""Landmarks on photos that may have no labels: where their boxes come from."""

import warnings
from argparse import Namespace
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdm.cli.landmarks.common import boxes_of
from hdm.errors import DataWarning
from hdm.landmarks.detection import faces
from hdm.landmarks.estimators import LandmarkEstimator
from hdm.progress import activity
from hdm_data import DataError
from hdm_data.landmarks import LandmarkSet
from hdm_data.photos import Photos


class Found(NamedTuple):
    photos: Photos
    shapes: NDArray
    confidence: NDArray


def find(model: LandmarkEstimator, data: LandmarkSet, options: Namespace) -> Found:
    """Use --box, or else the data's boxes or points, or else the detector."""
    if options.box:
        boxes = np.tile(options.box, (len(data.photos), 1))
    elif data.boxes is not None or (data.shapes is not None and data.shapes.shape[1] == model.n_points_):
        boxes, _ = boxes_of(data, model)
    else:
        return _on_detected(model, Photos(dict.fromkeys(data.photos.paths), data.photos.stored), not options.quiet)
    with activity("Predicting", not options.quiet):
        return Found(data.photos, *model.predict(data.photos, boxes, return_confidence=True))


def _on_detected(model: LandmarkEstimator, photos: Photos, verbose: bool) -> Found:
    if not find_spec("skimage"):
        raise ValueError(
            "these photos have no boxes; give --box, or install the face detector: pip install scikit-image"
        )
    found = []
    with activity("Finding faces", verbose) as progress:
        for done, (path, photo) in enumerate(zip(photos.paths, photos, strict=True)):
            progress.report(done, len(photos))
            found += [(path, *face) for face in faces(model, photo)]
    if not found:
        raise DataError(
            f"no face was found in {photos.paths[0]}{' or the other photos' * (len(photos) > 1)}; give --box"
        )
    paths, shapes, confidence = zip(*found, strict=True)
    for path in sorted({*photos.paths} - {*paths}):
        warnings.warn(f"no face was found in {path}", DataWarning, stacklevel=1)
    return Found(Photos(paths, photos.stored), np.array(shapes), np.array(confidence))
