"""The models in format_1/, one of each kind. Those files stand for users' files, so they are never written again.

A new format gets a new folder: python tests/store/saved_models.py FOLDER, with tests/ on PYTHONPATH.
"""

import sys
from pathlib import Path

import numpy as np

import hdm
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
        model.set_params(epochs=5, batch_size=20, learning_rate=0.01, prune=0.1, random_state=0).fit(X, y).save(
            folder / f"{name}.h5"
        )
        np.savez_compressed(
            folder / f"{name}.npz",
            X=X[:6],
            predict=model.predict(X[:6]),
            output=getattr(model, "predict_proba", model.predict)(X[:6]),
        )
    write_cascades(folder)


def write_cascades(folder):
    photos, shapes = faces(20)
    for preset in "auto", "paper":
        model = hdm.LandmarkCascade(preset, stages=1, depth=1, n_trees=1, epochs=2, starts=4, random_state=0)
        model.fit(photos, shapes, point_names=list("abcde")).save(folder / f"cascade_{preset}.h5")
        points, confidence = model.predict(photos[:2], initial=shapes[:2], return_confidence=True)
        np.savez_compressed(
            folder / f"cascade_{preset}.npz",
            photos=photos[:2],
            initial=shapes[:2],
            points=points,
            confidence=confidence,
        )


if __name__ == "__main__":
    write(Path(sys.argv[1]))
