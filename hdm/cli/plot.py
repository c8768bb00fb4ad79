"""hdm plot"""

import warnings
from argparse import Namespace
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hdm.cli.common import open_model, refuse_flags
from hdm.cli.data import labels_of, open_data
from hdm.cli.output import show, table
from hdm.errors import DataWarning
from hdm.estimators.landmarks import LandmarkEstimator
from hdm.estimators.samples import is_large
from hdm.estimators.trees import BaseDHM
from hdm.progress import activity
from hdm_data.files import check_writable, replacing

_PLOTTED = 10_000
_FORMATS = (".png", ".svg", ".pdf")
_OF_TREES, _OF_CASCADES = ("tree", "scores", "history", "pruning"), ("points", "cases", "cdf", "history")
_FLAGS: dict[tuple[str, ...], tuple[str, ...]] = {
    ("sample", "tree"): ("tree",),
    ("box", "detect"): ("points",),
    ("normaliser",): ("cases", "cdf"),
    ("prune",): ("tree", "scores", "points", "cases", "cdf"),
}


def run(options: Namespace) -> None:
    if not find_spec("matplotlib"):
        raise ValueError("plots need matplotlib; install it with: pip install matplotlib")
    from hdm import plots
    from hdm.cli.landmarks import plot as landmarks

    out = options.out = Path(options.out or f"{options.kind}.png")
    if out.suffix.lower() not in _FORMATS:
        raise ValueError(f"--out {out} must end in one of {', '.join(_FORMATS)}")
    for flags, kinds in _FLAGS.items():
        if options.kind not in kinds:
            refuse_flags(options, flags, f"hdm plot {options.kind}")
    if not options.data and (options.kind not in ("tree", "scores", "history") or options.sample is not None):
        raise ValueError(f"this plot needs data: hdm plot {options.kind} MODEL DATA")
    check_writable(out)
    model = open_model(options)
    is_cascade = isinstance(model, LandmarkEstimator)
    kinds = _OF_CASCADES if is_cascade else _OF_TREES if isinstance(model, BaseDHM) else ("history",)
    if options.kind not in kinds:
        raise ValueError(f"{options.model} is a {type(model).__name__}, whose plots are {', '.join(kinds)}")

    with plots.style():
        if options.kind == "history" and "phase" in model.history_[0]:
            figure = plots.phases(model.history_)
        else:
            figure = landmarks.draw(options, model) if is_cascade else _draw(options, model)
        with replacing(out) as file:
            figure.savefig(file, format=out.suffix[1:].lower())
    show(options.json, {"file": str(out)}, table([("saved", out)]))


def _draw(options: Namespace, model: Any) -> Any:
    from hdm import plots

    data = open_data(options, model) if options.data else None
    if data and is_large(data.samples):
        warnings.warn(f"the plot shows the first {_PLOTTED:,} samples", DataWarning, stacklevel=1)
        data = replace(
            data, samples=data.samples[:_PLOTTED], labels=None if data.labels is None else data.labels[:_PLOTTED]
        )
    samples, labels = (data.samples, data.labels) if data else (None, None)
    with activity("Drawing", not options.quiet):
        if options.kind == "tree":
            return plots.tree(model, samples, labels, options.sample, options.tree or 0)
        if options.kind == "pruning" and data:
            return plots.pruning(model, data.samples, labels_of(data))
        return plots.scores(model, samples) if options.kind == "scores" else plots.history(model)
