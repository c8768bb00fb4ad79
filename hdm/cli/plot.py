"""hdm plot"""

from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

from hdm import store
from hdm.cli.common import labels_of, open_data, open_model
from hdm.cli.output import show, table
from hdm.progress import stage

_FORMATS = (".png", ".svg", ".pdf")


def run(options: Namespace) -> None:
    if not find_spec("matplotlib"):
        raise ValueError("plots need matplotlib; install it with: pip install matplotlib")
    from hdm import plots

    out = Path(options.out or f"{options.kind}.png")
    if out.suffix.lower() not in _FORMATS:
        raise ValueError(f"--out {out} must end in one of {', '.join(_FORMATS)}")
    if options.kind != "tree" and (options.sample is not None or options.tree):
        raise ValueError("--sample and --tree apply to hdm plot tree only")
    if not options.data and (options.kind == "pruning" or options.sample is not None):
        raise ValueError(f"this plot needs data: hdm plot {options.kind} MODEL DATA")
    store.check_writable(out)
    model = open_model(options)
    data = open_data(options, model) if options.data else None
    samples, labels = (data.samples, data.labels) if data else (None, None)

    with stage("Drawing", not options.quiet), plots.style():
        if options.kind == "tree":
            figure = plots.tree(model, samples, labels, options.sample, options.tree)
        elif options.kind == "scores":
            figure = plots.scores(model, samples)
        elif options.kind == "pruning" and data:
            figure = plots.pruning(model, data.samples, labels_of(data))
        else:
            figure = plots.history(model)
        with store.replacing(out) as file:
            figure.savefig(file, format=out.suffix[1:].lower())
    show(options.json, {"file": str(out)}, table([("saved", out)]))
