"""Pickles and checkpoints: those that earlier releases wrote, and new ones."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import hdm
from store.saved_pickles import STOPS, jobs, output

pytestmark = pytest.mark.filterwarnings("ignore::hdm.CollapseWarning")
SAVED = Path(__file__).parent / "format_1"
EXPECTED = np.load(SAVED / "pickles.npz")


def unpickled(name):
    return pickle.loads((SAVED / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", jobs())
def test_a_released_pickle_opens_whole(name, tmp_path):
    (unfitted, data), model = jobs()[name], unpickled(name)
    assert (type(model), model.get_params(), model.backend_) == (type(unfitted), unfitted.get_params(), "cpu")
    assert model.history_ and model.recipe_["epochs"] == 3
    model.save(tmp_path / "model.h5")
    for copy in model, hdm.load(tmp_path / "model.h5"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_allclose(output(copy, data), EXPECTED[name], rtol=1e-3, atol=1e-5)


def test_released_pickles_of_unfitted_estimators_and_reports_open():
    for name, model in unpickled("unfitted").items():
        assert model.get_params() == jobs()[name][0].get_params()
        assert not hasattr(model, "history_")
    assert unpickled("report").passed and "finite differences" in str(unpickled("report"))


@pytest.mark.parametrize("name", STOPS)
def test_a_released_checkpoint_of_a_default_preset_resumes(name, tmp_path):
    model, data = jobs()[name]
    path = shutil.copy(SAVED / f"{name}.checkpoint", tmp_path)
    model.set_params(checkpoint=path, resume=True).fit(*data)
    np.testing.assert_allclose(output(model, data), EXPECTED[name], rtol=5e-3, atol=1e-3)
