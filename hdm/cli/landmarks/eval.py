"""hdm eval, on photos with landmarks"""

from argparse import Namespace

from hdm.cli.common import pruning
from hdm.cli.landmarks.common import Trial
from hdm.cli.output import count, paths, show, table
from hdm.landmarks.estimators import LandmarkEstimator
from hdm.landmarks.metrics import NORMALISERS
from hdm.progress import activity

_COUNTED = 200  # shapes whose multiplications are averaged, which takes a second pass


def run(options: Namespace, model: LandmarkEstimator) -> None:
    with activity("Scoring", not options.quiet):
        trial = Trial.run(model, options)
        multiplications = model.multiplications(trial.data.photos[:_COUNTED], trial.boxes[:_COUNTED])
    baseline, *_, scores = (
        {name: value for name, value in stage.items() if name != "errors"} for stage in trial.scores
    )
    n, limit = len(trial.boxes), f"{scores['limit']:.0%}"
    result = (
        {"n_samples": n}
        | scores
        | {
            "nme_by_stage": [stage["nme"] for stage in trial.scores],
            "mean_shape": baseline,
            **pruning(model),
            "multiplications": multiplications,
            "seconds": trial.seconds,
        }
    )
    setting = [
        ("data", f"{n:,} shapes from {trial.data.source}"),
        ("boxes", trial.boxes_from),
        *((name, paths(value)) for name, value in pruning(model).items()),
        ("multiplications", count(multiplications)),
        ("time a shape", f"{trial.seconds / n * 1e3:.2f} ms, reading the photo included"),
        ("normaliser", f"errors are shares of {NORMALISERS[scores['normaliser']]}"),
    ]
    if scores["unscored"]:
        setting.append(("note", f"{scores['unscored']:,} shapes lack the normaliser's points, and are not scored"))
    titles = {
        "nme": "mean error (NME)",
        "cdf": f"within {limit} (CDF)",
        "auc": f"AUC to {limit}",
        "failure_rate": "failure rate",
    }
    figures = [(title, scores[name], baseline[name]) for name, title in titles.items()]
    figures += [
        (f"NME at yaw {band}", nme, baseline["nme_by_yaw"][band]) for band, nme in scores.get("nme_by_yaw", {}).items()
    ]
    rows = [("", "model", "mean shape"), *((title, f"{ours:.2%}", f"{plain:.2%}") for title, ours, plain in figures)]
    show(options.json, result, f"{table(setting)}\n\n{table(rows)}")
