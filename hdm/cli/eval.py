"""hdm eval"""

from argparse import Namespace

from hdm.cli.common import describe, measure, open_data, open_model
from hdm.cli.output import show, table
from hdm.progress import stage


def run(options: Namespace) -> None:
    model = open_model(options)
    data = open_data(options, model)
    with stage("Scoring", not options.quiet):
        result = measure(model, data)
    paths = " (all paths)" if model.prune == 0 else " (one path)" if model.prune >= 0.5 else ""
    rows = {
        "data": f"{result['n_samples']:,} samples from {data.source}",
        "prune": f"{model.prune:g}{paths}",
    } | describe(result)
    if result.get("unknown_labels"):
        rows["note"] = f"{result['unknown_labels']:,} samples have a label that the model was not trained on"
    show(options.json, result, table(rows.items()))
