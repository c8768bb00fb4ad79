"""hdm plot"""

import warnings
from argparse import Namespace
from dataclasses import replace
from typing import Any

from hdm.cli.arrays.data import open_data
from hdm.cli.arrays.labels import labels_of
from hdm.cli.drawing import save_plot
from hdm.errors import DataWarning
from hdm.estimators.dhm import BaseDHM
from hdm.inputs.containers import is_large
from hdm.progress import activity

_PLOTTED = 10_000


def run(options: Namespace, model: Any) -> None:
    is_tree = isinstance(model, BaseDHM)
    save_plot(options, model, ("tree", "scores", "history", "pruning") if is_tree else ("history",), _draw)


def _draw(options: Namespace, model: Any) -> Any:
    from hdm import plots  # which needs Matplotlib

    data = open_data(options, model) if options.data else None
    if data and is_large(data.samples):
        warnings.warn(f"the plot shows the first {_PLOTTED:,} samples", DataWarning, stacklevel=1)
        data = replace(
            data, samples=data.samples[:_PLOTTED], labels=None if data.labels is None else data.labels[:_PLOTTED]
        )
    samples, labels = (data.samples[:], data.labels) if data else (None, None)
    with activity("Drawing", not options.quiet):
        if options.kind == "tree":
            return plots.tree(model, samples, labels, options.sample, options.tree or 0)
        if options.kind == "pruning" and data:
            return plots.pruning(model, data.samples[:], labels_of(data))
        return plots.scores(model, samples) if options.kind == "scores" else plots.history(model)
