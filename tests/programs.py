"""Small fits of every kind, for tests that run them in other processes: python tests/programs.py COMMAND ..."""

import itertools
import os
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np

import hdm
from drawn import FACE_MIRROR, bars, blobs, faces
from hdm.cli import main
from hdm.engine.optimizers import Optimizer
from hdm.training import checkpoint

ENVIRONMENT = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}


def start(*arguments, launcher=(), **settings):
    settings = {"env": ENVIRONMENT, "text": True, "stderr": subprocess.PIPE, "stdout": subprocess.PIPE} | settings
    return subprocess.Popen([*launcher, sys.executable, __file__, *map(str, arguments)], **settings)


def job(kind, **options):
    """Return a model and its data. In each, the last batch has one sample, so a rank's share of it is empty."""
    options = {"random_state": 0, "batch_size": 20, "n_jobs": 1} | options
    photos, shapes = faces(21)
    images, classes = bars(81)
    rows, _, values = blobs(81)
    if kind == "tree":
        settings = {"depth": 3, "epochs": 4, "shift": 1, "dropout": 0.1, "balance": 0.1, "learning_rate": 0.01}
        return hdm.DHMClassifier("separated", **settings | options), (images, classes)
    if kind == "regression":
        settings = {"depth": 2, "epochs": 4, "leaf_update": "full", "patience": 2, "validation_fraction": 20 / 81}
        return hdm.DHMRegressor("connected", **settings | options), (rows, values)
    if kind == "cascade":
        return hdm.LandmarkCascade(stages=2, starts=1, epochs=2, mirror=FACE_MIRROR, **options), (photos, shapes)
    settings = {"hidden_layer_sizes": (8, 6, 4), "epochs": 3, "tied": True, "corruption": 0.1}
    if kind == "ioda":
        return hdm.IODARegressor("paper", pretrain_epochs=2, validation_fraction=20 / 81, **settings | options), (
            rows,
            values,
        )
    return hdm.LandmarkIODA(joint=True, **settings | options), (photos, shapes)


KINDS = "tree", "regression", "cascade", "ioda", "landmark_ioda"


def fit(kind, **options):
    model, data = job(kind, **options)
    with warnings.catch_warnings(action="ignore"):
        return model.fit(*data)


def arrays(model):
    """Return all that a file would hold of the model's numbers."""
    return model.predictor_.describe()[1]


def before_each_step(action):
    step = Optimizer.step
    Optimizer.step = lambda self, *arguments: (action(self), step(self, *arguments))[1]


def together(folder, backend):
    from hdm.training.mpi import world

    for kind in KINDS:
        fit(kind, backend=backend).save(f"{folder}/{kind}{world().rank}.h5")


def failing(folder, how):
    """Rank 1 fails in the third epoch."""
    from hdm.training.mpi import world

    def fail(optimizer):
        if optimizer.steps == 12 and world().rank == 1:
            print(time.time(), flush=True)
            os.kill(os.getpid(), signal.SIGKILL) if how == "killed" else 1 / 0

    checkpoint._INTERVAL = 0
    before_each_step(fail)
    fit("tree", backend="numpy", checkpoint=f"{folder}/checkpoint")


def failing_unheard():
    """Rank 1 fails while the process that passes on its output is held up, as it may be on a busy machine."""
    from hdm.training.mpi import world

    if world().rank == 1:
        subprocess.Popen(["sh", "-c", f"sleep 0.2; kill -CONT {os.getppid()}"])
        os.kill(os.getppid(), signal.SIGSTOP)
        raise RuntimeError("the cause")
    world().gather(None)


def resumed(folder):
    steps = []
    before_each_step(steps.append)
    fit("tree", backend="numpy", checkpoint=f"{folder}/checkpoint", resume=True).save(f"{folder}/resumed.h5")
    print(len(steps))


def fit_until(last_call, kind, path):
    """Fit afresh, and be killed at that call of any function. Calls, unlike seconds, are the same on a busy machine.

    Return the number of calls, if the fit ends first.
    """
    calls = itertools.count()

    def count(frame, event, argument):
        if event in ("call", "c_call") and next(calls) == last_call:
            os.kill(os.getpid(), signal.SIGKILL)

    Path(path).unlink()
    sys.setprofile(count)
    fit(kind, checkpoint=path)
    sys.setprofile(None)
    return next(calls)


def killed(kind, folder, count):
    """Kill a fit at `count` random moments, one to a run; resume each, and save what it ends with."""
    checkpoint._INTERVAL, path = 0, f"{folder}/checkpoint"
    fit(kind, checkpoint=path).save(f"{folder}/unbroken.h5")
    moments = np.random.default_rng(0).integers(fit_until(None, kind, path), size=int(count))
    for number, moment in enumerate(moments.tolist()):
        if not (child := os.fork()):
            fit_until(moment, kind, path)
            os._exit(0)
        assert os.WIFSIGNALED(os.waitpid(child, 0)[1]), f"the fit ended before call {moment}"
        print(Path(path).exists())
        fit(kind, checkpoint=path, resume=True, n_jobs=2).save(f"{folder}/resumed{number}.h5")


def command(*arguments):
    sys.exit(main(arguments))


def predict(path):
    model, (images, _) = hdm.load(path), bars(40)
    print(model.predict_proba(images).tolist())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
