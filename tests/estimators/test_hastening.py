"""The shorter training that many hard images get."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

import hdm
from drawn import bars
from hdm.inputs.samples import Samples
from hdm.inputs.scaling import Scaling
from hdm.kinds.images import augmentation, design
from hdm.kinds.images.whitening import whitened_filters
from hdm.models.tree_model import TreeModel
from hdm.training.joining import plain_plan
from hdm_kernels import get_ops


def filters_for(images, conv):
    """Return a first layer's random filters and its whitened ones, with a row for each."""
    network = TreeModel.draw(plain_plan([conv], images.shape[1:], 2), True, np.random.default_rng(0))
    ((name, new),) = whitened_filters(network, Samples(images, Scaling.identity(3)), get_ops("numpy")).items()
    return network.weights.arrays()[name].reshape(conv.channels, -1), new.reshape(conv.channels, -1)


def test_whitened_filters_see_different_things_as_strongly_as_random_ones():
    images = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(50, 16, 16, 3)), (0, 1.5, 1.5, 1))
    images /= images.std()
    patches = sliding_window_view(images, (3, 3, 3), (1, 2, 3)).reshape(-1, 27)
    before, after = (np.linalg.eigvalsh(np.cov(own @ patches.T)) for own in filters_for(images, hdm.Conv(64, 3)))
    assert after.sum() == pytest.approx(before.sum(), rel=0.02)
    assert before[-1] > 0.6 * before.sum() and after[-1] < 0.25 * after.sum()


@pytest.mark.parametrize("value", [0, 1])
def test_blank_images_give_finite_filters(value):
    assert np.isfinite(filters_for(np.full((3, 9, 20, 3), float(value)), hdm.Conv(4, (1, 4), (1, 2)))[1]).all()


def test_many_hard_images_are_mirrored_in_turn_and_get_fewer_epochs(monkeypatch):
    X, y = bars(90)
    settings = {"depth": 0, "budget": 2e4, "flip": True, "validation_fraction": 0, "random_state": 0}
    usual = hdm.DHMClassifier(**settings).fit(X, y).recipe_
    mirrored = []
    turns_of = augmentation.ImageTask._turns

    def noting(task, samples):
        turns = turns_of(task, samples)
        mirrored.extend(turns[samples == 7] if turns is not None else [])
        return turns

    monkeypatch.setattr(augmentation.ImageTask, "_turns", noting)
    monkeypatch.setattr(design, "is_demanding", lambda *_: True)
    model = hdm.DHMClassifier(**settings).fit(X, y)
    assert len(mirrored) == model.recipe_["epochs"] < usual["epochs"] and (np.diff(mirrored) != 0).all()
    assert model.score(*bars(90, seed=1)) > 0.9


@pytest.mark.parametrize(
    ("shape", "conv"),
    [((2, 16, 1), hdm.Conv(4, 3, padding="same")), ((64, 64, 3), hdm.Conv(4, 30, 15)), ((8, 8, 40), hdm.Conv(4, 3))],
)
def test_a_window_that_is_too_large_is_left_alone(shape, conv):
    network = TreeModel.draw(plain_plan([conv], shape, 2), True, np.random.default_rng(0))
    assert whitened_filters(network, Samples(np.ones((5, *shape)), Scaling.identity(shape[2])), get_ops("numpy")) == {}
