"""Every preset, at its real size, takes a few steps on a GPU to the reference's result. The simulator is too slow."""

import numpy as np
import pytest
from sklearn.base import clone

import hdm
from drawn import bars, blobs, faces
from hdm.cli import main
from tests.cuda.devices import cuda_ops, needs_compiler

pytestmark = [
    pytest.mark.cuda,
    needs_compiler,
    pytest.mark.usefixtures("ops"),
    pytest.mark.filterwarnings("ignore::hdm.CollapseWarning", "ignore::hdm.DataWarning"),
]

STEPS = {"epochs": 1, "batch_size": 2, "random_state": 0}


@pytest.fixture(scope="module")
def ops():
    with cuda_ops() as backend:
        yield backend


def assert_same_training(model, X, y, predict):
    """The two back ends must agree fifty times as closely as the results of one epoch and of two do."""
    settings = {"backend": "cuda"}, {"backend": "numpy"}, {"backend": "numpy", "epochs": 2}
    ours, expected, longer = (predict(clone(model).set_params(**changes).fit(X, y)) for changes in settings)
    assert np.abs(ours - expected).max() < np.abs(longer - expected).max() / 50


@pytest.mark.parametrize("preset", ["auto", "basic", "separated", "connected", "sparse", "ndf"])
def test_a_tree_on_images(preset):
    X, y = bars(4, side=28)
    assert_same_training(hdm.DHMClassifier(preset, **STEPS), X, y, lambda model: model.predict_proba(X))


@pytest.mark.parametrize("preset", ["auto", "basic"])
def test_a_tree_on_a_table(preset):
    X, _, y = blobs(16)
    assert_same_training(hdm.DHMRegressor(preset, **STEPS | {"batch_size": 8}), X, y, lambda model: model.predict(X))


@pytest.mark.parametrize(
    "model",
    [
        *(hdm.LandmarkCascade(preset, stages=1, starts=1, finder=False, **STEPS) for preset in ("auto", "ndf")),
        hdm.LandmarkCascade("paper", stages=1, n_trees=1, starts=1, **STEPS),
        hdm.LandmarkIODA("auto", **STEPS),
        hdm.LandmarkIODA("paper", pretrain_epochs=1, validation_fraction=0, patience=None, **STEPS),
    ],
    ids=lambda model: f"{type(model).__name__}-{model.preset}",
)
def test_landmarks_in_boxes(model):
    photos, shapes = faces(4)
    assert_same_training(model, photos, shapes, lambda fitted: fitted.predict(photos[:2], [[9, 9, 60, 60]] * 2))


def test_a_finder(monkeypatch):
    monkeypatch.setattr("hdm.landmarks.finder_training._FEWEST", 1)
    photos, shapes = faces(3)
    model = hdm.LandmarkCascade(stages=1, starts=1, finder=True, **STEPS)
    assert_same_training(model, photos, shapes, lambda fitted: fitted.predict(photos[:1]))


def test_the_command_that_vouches_for_a_card(capsys):
    assert main(["gradcheck", "--backend", "cuda", "--quiet"]) == 0
    assert "cuda back end" in capsys.readouterr().out
