"""hdm train"""

from argparse import Namespace

from hdm.cli.arrays.data import training_data
from hdm.cli.arrays.labels import as_classes, as_numbers, is_binary, labels_of
from hdm.cli.fitting import estimator, save_and_report, timed_fit
from hdm.cli.output import epochs_in_words
from hdm.estimators.dhm import DHMClassifier, DHMRegressor
from hdm.estimators.ioda import IODAClassifier, IODARegressor

_KINDS = {
    ("dhm", "classification"): DHMClassifier,
    ("dhm", "regression"): DHMRegressor,
    ("ioda", "classification"): IODAClassifier,
    ("ioda", "regression"): IODARegressor,
}


def run(options: Namespace, _: None) -> None:
    data = training_data(options)
    task = str(options.task or data.task)
    labels = as_numbers(data) if task == "regression" else as_classes(labels_of(data))
    if not options.task and options.model == "ioda" and is_binary(labels):
        task = "classification"
    model = estimator(_KINDS[options.model, task], options, task)
    seconds = timed_fit(model, data, labels)
    model.predictor_.target_name = data.target

    result = {"task": task, "n_samples": len(labels), "seconds": seconds}
    rows = [
        ("data", f"{len(labels):,} samples from {data.source}" + (f", target {data.target!r}" if data.target else "")),
        ("model", f"{task}, {type(model).__name__}, preset {model.preset}, {model.n_parameters_:,} parameters"),
        ("training", f"{seconds:.0f} s, {epochs_in_words(model.history_)}"),
    ]
    save_and_report(model, options, result, rows)
