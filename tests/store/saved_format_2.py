"""The files in format_2/: what that format added. They stand for users' files, so they are never written again.

A new format gets a new folder: python tests/store/saved_format_2.py FOLDER, with tests/ on PYTHONPATH.
"""

import contextlib
import pickle
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import hdm
from drawn import bars, blobs, faces
from hdm_data import mnist_sample

RUN = {"random_state": 0, "backend": "cpu", "n_jobs": 1, "epochs": 3}


def table():
    rows, labels, values = blobs(400)
    frame = pd.DataFrame(rows, columns=list("abcd")).assign(
        shop=[f"s{number % 70}" for number in range(400)], day=pd.date_range("2024-01-01", periods=400)
    )
    return frame.mask(np.eye(400, 6, dtype=bool)), np.array(list("wxyz"))[labels], values


def jobs():
    """Return each model, unfitted, with its data."""
    (frame, labels, values), (digits, truth) = table(), hdm.read_images(mnist_sample.FOLDER)
    block = hdm.Residual([hdm.DepthwiseConv(3, padding="same"), hdm.GroupNorm(2), hdm.ReLU()])
    exits = hdm.Architecture(
        hdm.Tree.full(1),
        router=[hdm.Conv(4, 3), block, hdm.AveragePool()],
        leaf=[hdm.Input((16, 16, 1)), hdm.AveragePool(4)],
        gates=hdm.Exits(0.5, confidence="learned"),
    )
    return {
        "forest": (hdm.DHMClassifier(budget=4000, **RUN), (frame, labels)),
        "forest_of_values": (hdm.DHMRegressor(budget=4000, **RUN), (frame, values)),
        "exits": (hdm.DHMRegressor(architecture=exits, **RUN), bars(60)),
        "network": (hdm.DHMClassifier(depth=0, budget=1e4, **RUN), bars(60)),
        "ladder": (hdm.DHMClassifier(budget=6e4, **RUN), (digits[:5000, 7:21, 7:21], truth[:5000])),
        "ioda": (hdm.IODAClassifier(hidden_layer_sizes=(4,), validation_fraction=0.1, **RUN), (frame, labels)),
        "cascade": (hdm.LandmarkCascade(stages=1, depth=1, starts=2, **RUN), faces(12)),
    }


PICKLED = CHECKPOINTED = "forest", "network"


def output(model, data):
    if hasattr(model, "n_points_"):
        return model.predict(data[0][:2], initial=data[1][:2])
    return getattr(model, "predict_proba", model.predict)(data[0][:20])


def write(folder):
    folder.mkdir()
    outputs = {}
    for name, (model, data) in jobs().items():
        outputs[name] = output(model.fit(*data), data)
        model.save(folder / f"{name}.h5")
        if name in PICKLED:
            (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        if name in CHECKPOINTED:
            model.set_params(
                checkpoint=folder / f"{name}.checkpoint", callback=lambda _: signal.raise_signal(signal.SIGINT)
            )
            with contextlib.suppress(KeyboardInterrupt):
                model.fit(*data)
    np.savez_compressed(folder / "outputs", **outputs)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
