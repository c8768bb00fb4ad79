"""hdm train"""

import time
from argparse import Namespace

import numpy as np

from hdm.cli.common import check_output, estimator, labels_of
from hdm.cli.landmarks import train as landmarks
from hdm.cli.output import show, table
from hdm.estimators.dhm import DHMClassifier, DHMRegressor
from hdm_data import read
from hdm_data.landmarks import holds_landmarks


def run(options: Namespace) -> None:
    if options.task == "landmarks" or (not options.task and holds_landmarks(options.data)):
        landmarks.run(options)
        return
    data = read(options.data, "train")
    labels = labels_of(data)
    check_output(options.out, *data.files)
    task = options.task or ("classification" if np.array_equal(labels, np.round(labels)) else "regression")
    model = estimator(DHMClassifier if task == "classification" else DHMRegressor, options, task)
    start = time.perf_counter()
    model.fit(data.samples, labels)
    seconds = time.perf_counter() - start
    model.save(options.out)

    last = model.history_[-1]
    result = {"model": options.out, "task": task, "n_samples": len(labels), "epochs": last["epoch"], "seconds": seconds}
    rows = [
        ("data", f"{len(labels):,} samples from {data.source}"),
        ("model", f"{task}, preset {model.preset}, {model.n_parameters_:,} parameters"),
        ("training", f"{last['epoch']} epochs in {seconds:.0f} s, final loss {last['loss']:.4f}"),
        ("saved", options.out),
    ]
    show(options.json, result | {"loss": last["loss"], "history": model.history_}, table(rows))
