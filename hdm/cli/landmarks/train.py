"""hdm train, on photos with landmarks"""

from argparse import Namespace
from typing import Any

from hdm.cli.fitting import estimator, save_and_report, timed_fit
from hdm.cli.landmarks.common import open_photos, shapes_of, squares
from hdm.cli.landmarks.inspect import training_in_words
from hdm.landmarks.estimators import LandmarkCascade, LandmarkIODA
from hdm.progress import activity


def run(options: Namespace, start: Any) -> None:
    model = estimator(LandmarkIODA if options.model == "ioda" else LandmarkCascade, options, "landmarks", start)
    with activity("Reading labels", not options.quiet):
        data = open_photos(options, "train")
    shapes = shapes_of(data)
    boxes = squares(data).boxes() if data.boxes is None else data.boxes
    seconds = timed_fit(model, data.photos, shapes, boxes, groups=data.groups, point_names=data.point_names)

    rows = [
        ("data", f"{len(shapes):,} shapes of {model.n_points_} points from {data.source}"),
        ("model", f"{type(model).__name__}, preset {model.preset}, {model.n_parameters_:,} parameters"),
        ("time", f"{seconds:.0f} s, {'with' if model.recipe_['mirror'] else 'without'} mirroring"),
        *training_in_words(model),
    ]
    save_and_report(model, options, {"task": "landmarks", "n_samples": len(shapes), "seconds": seconds}, rows)
