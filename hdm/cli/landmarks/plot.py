"""hdm plot, of a cascade"""

from argparse import Namespace
from dataclasses import replace
from typing import Any

from hdm.cli.drawing import save_plot
from hdm.cli.landmarks.common import Trial, open_photos
from hdm.cli.landmarks.finding import find
from hdm.landmarks.estimators import LandmarkEstimator
from hdm.progress import activity
from hdm_data.landmarks import LandmarkSet

_SHOWN = 12


def run(options: Namespace, model: LandmarkEstimator) -> None:
    save_plot(options, model, ("points", "cases", "cdf", "history"), _draw)


def _draw(options: Namespace, model: LandmarkEstimator) -> Any:
    from hdm.plots import landmarks  # which needs Matplotlib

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
