"""hdm eval"""

from argparse import Namespace
from typing import Any

from hdm.cli.arrays.data import open_data
from hdm.cli.arrays.scoring import describe, measure
from hdm.cli.common import pruning
from hdm.cli.output import paths, show, table
from hdm.progress import activity


def run(options: Namespace, model: Any) -> None:
    data = open_data(options, model)
    with activity("Scoring", not options.quiet):
        result = measure(model, data)
    rows = {
        "data": f"{result['n_samples']:,} samples from {data.source}",
        **{name: paths(value) for name, value in pruning(model).items()},
    } | describe(result)
    if result.get("unknown_labels"):
        rows["note"] = f"{result['unknown_labels']:,} samples have a label that the model was not trained on"
    show(options.json, result, table(rows.items()))
