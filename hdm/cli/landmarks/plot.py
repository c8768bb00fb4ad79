"""hdm plot, of a cascade"""

from argparse import Namespace
from dataclasses import replace

from matplotlib.figure import Figure

from hdm.cli.landmarks.common import Trial, open_photos
from hdm.cli.landmarks.finding import find
from hdm.estimators.landmarks import LandmarkEstimator
from hdm.plots import landmarks
from hdm.progress import activity
from hdm_data.landmarks import LandmarkSet

_SHOWN = 12


def draw(options: Namespace, model: LandmarkEstimator) -> Figure:
    if options.kind == "history":
        return landmarks.history(model.history_)
    if options.kind == "points":
        found = find(model, _first(open_photos(options, "test")), options)
        return landmarks.points(found.photos[:_SHOWN], found.shapes[:_SHOWN], found.confidence)
    with activity("Scoring", not options.quiet):
        trial = Trial.run(model, options)
    if options.kind == "cdf":
        return landmarks.cdf(trial.scores)
    assert trial.data.shapes is not None
    return landmarks.cases(trial.data.photos, trial.data.shapes, trial.shapes[-1], trial.scores[-1])


def _first(data: LandmarkSet) -> LandmarkSet:
    parts = {name: getattr(data, name) for name in ("photos", "shapes", "boxes", "groups", "yaw")}
    return replace(data, **{name: None if part is None else part[:_SHOWN] for name, part in parts.items()})  # type: ignore[arg-type]
