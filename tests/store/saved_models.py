"""The models in format_1/, one of each kind. Those files stand for users' files, so they are never written again.

A new format gets a new folder: python tests/store/saved_models.py FOLDER, with tests/ on PYTHONPATH.
"""

import contextlib
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import hdm
import programs
from drawn import bars, blobs, faces


def write(folder):
    images, classes = bars(120)
    rows, labels, values = blobs(120)
    ragged = hdm.Architecture(
        hdm.Tree.nested([[], [[], [], []]], [[], []]),
        stem=[hdm.Conv(2, (3, 2), stride=2, padding=1), hdm.Sigmoid(), hdm.MaxPool(3, 2, 1)],
        mapping=[[hdm.Dense(4), hdm.Tanh()], []],
        leaf=[hdm.Dropout(0.1)],
    )
    forest = hdm.Architecture(hdm.Tree.full(2), stem=[hdm.Dense(6)], gates="picked")
    models = {
        "separated": (hdm.DHMClassifier("separated", depth=2), images, np.array(["across", "down", "slant"])[classes]),
        "connected": (hdm.DHMClassifier("connected", depth=2, leaf_update="gradient"), images, classes),
        "sparse": (hdm.DHMClassifier("sparse", depth=2, class_weight={0: 2.0}), images, classes),
        "ndf": (hdm.DHMClassifier(architecture=forest), rows, labels),
        "ragged": (hdm.DHMRegressor(architecture=ragged), images, classes),
        "regression": (hdm.DHMRegressor("separated", depth=2, n_trees=2, leaf_update="least_squares"), rows, values),
    }
    folder.mkdir()
    for name, (model, X, y) in models.items():
        keep(folder / name, model.set_params(prune=0.1), X, y)
    write_cascades(folder)
    write_iodas(folder)
    write_checkpoint(folder)


def keep(path, model, X, y):
    model.set_params(epochs=5, batch_size=20, learning_rate=0.01, random_state=0).fit(X, y).save(
        path.with_suffix(".h5")
    )
    output = getattr(model, "predict_proba", model.predict)(X[:6])
    np.savez_compressed(
        path, X=np.asarray(X[:6], str if hasattr(X, "columns") else None), predict=model.predict(X[:6]), output=output
    )


def keep_landmarks(path, model):
    photos, shapes = faces(20)
    model.set_params(epochs=2, random_state=0).fit(photos, shapes, point_names=list("abcde")).save(
        path.with_suffix(".h5")
    )
    points, confidence = model.predict(photos[:2], initial=shapes[:2], return_confidence=True)
    np.savez_compressed(path, photos=photos[:2], initial=shapes[:2], points=points, confidence=confidence)


def write_cascades(folder):
    for preset in "auto", "paper":
        keep_landmarks(
            folder / f"cascade_{preset}", hdm.LandmarkCascade(preset, stages=1, depth=1, n_trees=1, starts=4)
        )


def write_iodas(folder):
    rows, labels, values = blobs(120)
    small = {"hidden_layer_sizes": (4, 3, 2), "pretrain_epochs": 2}
    table = pd.DataFrame({"size": rows[:, 2], "kind": np.array(["p", "q"])[labels % 2]})
    keep(folder / "ioda_values", hdm.IODARegressor("paper", **small), rows, values)
    keep(folder / "ioda_binary", hdm.IODAClassifier(hidden_layer_sizes=(4,), joint=True), rows, rows[:, :2] > 0)
    keep(
        folder / "table_with_decoder", hdm.DHMRegressor("separated", depth=1, decoder_layer_sizes=(2, 3)), table, values
    )
    keep_landmarks(folder / "ioda_landmarks", hdm.LandmarkIODA("paper", **small))


def write_checkpoint(folder):
    """Stop in the second epoch."""
    np.savez_compressed(
        folder / "tree_checkpoint", leaves=programs.arrays(programs.fit("tree", backend="numpy"))["leaves"]
    )
    programs.before_each_step(lambda optimizer: optimizer.steps == 6 and signal.raise_signal(signal.SIGINT))
    with contextlib.suppress(KeyboardInterrupt):
        programs.fit("tree", backend="numpy", checkpoint=folder / "tree.checkpoint")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
