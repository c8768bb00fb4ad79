"""The pickles and the checkpoints of the default presets in format_1/. They are never written again.

A new format gets a new folder: python tests/store/saved_pickles.py FOLDER, with tests/ on PYTHONPATH.
"""

import contextlib
import pickle
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import hdm
import programs
from drawn import bars, blobs, faces

RUN = {"random_state": 0, "backend": "cpu", "n_jobs": 1, "batch_size": 20}


def table():
    rows, labels, values = blobs(60)
    frame = pd.DataFrame({"size": rows[:, 3], "kind": np.array(["p", "q"])[labels % 2]})
    return frame, np.array(["low", "high"])[labels // 2], values


def jobs():
    """Return each estimator with its data."""
    images, classes = bars(60, side=12)
    rows, labels, values = blobs(60)
    frame, names, _ = table()
    own_tree = hdm.Architecture(
        hdm.Tree.nested([[], [[], [], []]]),
        stem=[hdm.TernaryConv(3, 3), hdm.ReLU(), hdm.Conv(2, 1), hdm.MaxPool(), hdm.Tanh(), hdm.Dropout(0.1)],
        router=[hdm.Dense(4), hdm.Sigmoid()],
        gates="picked",
    )
    trees, ioda = {"epochs": 3, **RUN}, {"epochs": 3, "hidden_layer_sizes": (4,), **RUN}
    return {
        "images": (hdm.DHMClassifier(depth=1, leaves="linear", **trees), (images, classes)),
        "table": (hdm.DHMClassifier(n_trees=2, depth=1, **trees), (frame, names)),
        "own_tree": (hdm.DHMRegressor(architecture=own_tree, loss=hdm.SquaredError(), **trees), (images, classes)),
        "decoder": (hdm.DHMRegressor("separated", depth=1, decoder_layer_sizes=(2, 3), **trees), (rows, values)),
        "ioda_labels": (hdm.IODAClassifier(**ioda), (rows, labels)),
        "ioda_binary": (hdm.IODAClassifier(**ioda), (rows, rows[:, :2] > 0)),
        "ioda_values": (hdm.IODARegressor(**ioda), (frame, values)),
        "cascade": (hdm.LandmarkCascade(stages=2, depth=0, starts=3, **trees), faces(20)),
        "landmark_ioda": (hdm.LandmarkIODA(**ioda), faces(20)),
    }


STOPS = {"images": 4, "table": 4, "ioda_values": 4, "cascade": 13, "landmark_ioda": 1}
"""The jobs that have a checkpoint, and the steps after which it was written."""


def output(model, data):
    """Return the numbers that a model gives for the first of its training samples."""
    if isinstance(model, hdm.LandmarkCascade | hdm.LandmarkIODA):
        points, confidence = model.predict(data[0][:3], initial=data[1][:3], return_confidence=True)
        return np.r_[points.ravel(), confidence]
    return getattr(model, "predict_proba", model.predict)(data[0][:6])


def write(folder):
    outputs = {}
    for name, (model, data) in jobs().items():
        outputs[name] = output(model.fit(*data), data)
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
    (folder / "unfitted.pickle").write_bytes(pickle.dumps({name: job[0] for name, job in jobs().items()}))
    (folder / "report.pickle").write_bytes(pickle.dumps(hdm.gradcheck(lambda x: (x @ x, 2 * x), np.ones(2))))
    np.savez_compressed(folder / "pickles", **outputs)

    steps = []
    programs.before_each_step(lambda _: steps and steps.pop() and signal.raise_signal(signal.SIGINT))
    for name, stop in STOPS.items():
        model, data = jobs()[name]
        steps[:] = [True] + [False] * stop
        with contextlib.suppress(KeyboardInterrupt):
            model.set_params(checkpoint=folder / f"{name}.checkpoint").fit(*data)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
