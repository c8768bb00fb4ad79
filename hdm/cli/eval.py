"""hdm eval"""

from argparse import Namespace

from hdm.cli.common import open_model, pruning
from hdm.cli.data import open_data
from hdm.cli.landmarks import eval as landmarks
from hdm.cli.output import paths, show, table
from hdm.cli.scoring import describe, measure
from hdm.estimators.landmarks import LandmarkEstimator
from hdm.progress import activity


def run(options: Namespace) -> None:
    model = open_model(options)
    if isinstance(model, LandmarkEstimator):
        landmarks.run(options, model)
        return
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
