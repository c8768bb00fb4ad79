"""hdm train"""

from argparse import Namespace

import numpy as np

from hdm.cli.common import check_output, labels_of
from hdm.cli.fitting import estimator, fit_and_save, report
from hdm.cli.landmarks import train as landmarks
from hdm.cli.output import epochs_in_words
from hdm.estimators.dhm import DHMClassifier, DHMRegressor
from hdm.estimators.ioda import IODAClassifier, IODARegressor
from hdm_data import read
from hdm_data.landmarks import holds_landmarks

_KINDS = {
    ("dhm", "classification"): DHMClassifier,
    ("dhm", "regression"): DHMRegressor,
    ("ioda", "classification"): IODAClassifier,
    ("ioda", "regression"): IODARegressor,
}


def run(options: Namespace) -> None:
    if options.task == "landmarks" or (not options.task and holds_landmarks(options.data)):
        landmarks.run(options)
        return
    data = read(options.data, "train")
    labels = labels_of(data)
    check_output(options.out, *data.files)
    task = options.task or ("classification" if np.array_equal(labels, np.round(labels)) else "regression")
    model = estimator(_KINDS[options.model, task], options, task)
    seconds = fit_and_save(model, options, data.samples, labels)

    result = {"task": task, "n_samples": len(labels), "epochs": len(model.history_), "seconds": seconds}
    rows = [
        ("data", f"{len(labels):,} samples from {data.source}"),
        ("model", f"{task}, {type(model).__name__}, preset {model.preset}, {model.n_parameters_:,} parameters"),
        ("training", f"{seconds:.0f} s, {epochs_in_words(model.history_)}"),
    ]
    report(model, options, result | {"loss": model.history_[-1]["loss"]}, rows)
