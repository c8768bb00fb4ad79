"""hdm train, on photos with landmarks"""

import time
from argparse import Namespace

from hdm.cli.common import check_output, estimator
from hdm.cli.landmarks.common import open_photos, shapes_of, squares
from hdm.cli.output import show, table
from hdm.estimators.cascade import LandmarkCascade
from hdm.progress import stage


def run(options: Namespace) -> None:
    model = estimator(LandmarkCascade, options, "landmarks")
    with stage("Reading labels", not options.quiet):
        data = open_photos(options, "train")
    shapes = shapes_of(data)
    check_output(options.out)
    boxes = squares(data).boxes() if data.boxes is None else data.boxes
    start = time.perf_counter()
    model.fit(data.photos, shapes, boxes, groups=data.groups, point_names=data.point_names)
    seconds = time.perf_counter() - start
    model.save(options.out)

    first, last = model.history_[0], model.history_[-1]
    result = {"model": options.out, "task": "landmarks", "n_samples": len(shapes), "seconds": seconds}
    mirrored = "with" if model.recipe_["mirror"] else "without"
    rows = [
        ("data", f"{len(shapes):,} shapes of {model.n_points_} points from {data.source}"),
        ("model", f"landmark cascade, preset {model.preset}, {model.n_parameters_:,} parameters"),
        ("training", f"{last['stage']} stages in {seconds:.0f} s, {mirrored} mirroring"),
        *(
            (title, f"{last[name]:.2%} of the box's side; the mean shape has {first[name]:.2%}")
            for name, title in {"error": "training error", "validation_error": "validation error"}.items()
            if name in last
        ),
        ("saved", options.out),
    ]
    show(options.json, result | {"history": model.history_}, table(rows))
