"""hdm train"""

import warnings
from argparse import Namespace

from hdm.cli.common import check_output, refuse_flags
from hdm.cli.data import is_binary, labels_of, training_data
from hdm.cli.fitting import estimator, fit_and_save, report
from hdm.cli.landmarks import train as landmarks
from hdm.cli.output import epochs_in_words
from hdm.estimators.dhm import DHMClassifier, DHMRegressor
from hdm.estimators.ioda import IODAClassifier, IODARegressor
from hdm.training.team import everyone
from hdm_data import DataError
from hdm_data.files import check_writable
from hdm_data.landmarks import holds_landmarks

_KINDS = {
    ("dhm", "classification"): DHMClassifier,
    ("dhm", "regression"): DHMRegressor,
    ("ioda", "classification"): IODAClassifier,
    ("ioda", "regression"): IODARegressor,
}


def run(options: Namespace) -> None:
    if everyone().rank:  # rank 0 speaks for all
        options.quiet = True
        warnings.simplefilter("ignore")
    check_writable(options.out)
    if options.task == "landmarks" or (not options.task and options.target is None and holds_landmarks(options.data)):
        refuse_flags(options, ["target", "image_shape"], "landmarks")
        landmarks.run(options)
        return
    data = training_data(options)
    labels, task = labels_of(data), str(options.task or data.task)
    check_output(options.out, *data.files)
    if task == "regression" and labels.dtype.kind == "U":
        raise DataError(f"{data.source} has labels such as {labels[0].item()!r}, and regression needs numbers")
    if not options.task and options.model == "ioda" and is_binary(labels):
        task = "classification"
    model = estimator(_KINDS[options.model, task], options, task)
    model._target_name = data.target
    seconds = fit_and_save(model, options, data.samples, labels)

    result = {"task": task, "n_samples": len(labels), "seconds": seconds}
    rows = [
        ("data", f"{len(labels):,} samples from {data.source}" + f", target {data.target!r}" * bool(data.target)),
        ("model", f"{task}, {type(model).__name__}, preset {model.preset}, {model.n_parameters_:,} parameters"),
        ("training", f"{seconds:.0f} s, {epochs_in_words(model.history_)}"),
    ]
    report(model, options, result, rows)
