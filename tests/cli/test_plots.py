import copy
from pathlib import Path

import numpy as np
import pytest
from matplotlib import image

import hdm
from drawn import bars, blobs
from hdm import plots

pytestmark = pytest.mark.filterwarnings("ignore::hdm.CollapseWarning")


@pytest.mark.parametrize(
    "command", ["tree", "tree DATA --sample 3", "scores", "scores DATA", "history", "pruning DATA"]
)
def test_every_kind_is_drawn(run, data, model, command):
    kind, *rest = (data if word == "DATA" else word for word in command.split())
    assert run("plot", kind, model, *rest, "--json").json == {"file": f"{kind}.png"}
    assert 0.01 < (image.imread(f"{kind}.png")[..., :3].min(axis=2) < 0.8).mean() < 0.7


def test_the_tree_shows_the_traffic_and_the_path(model):
    model, (X, y) = hdm.load(model), bars(60)
    branches = plots.tree(model, X, y, 0, 0).axes[0]
    assert {f"{share:.0%}" for share in model.leaf_use(X) if share > 0.1} | {"100%"} <= {
        text.get_text() for text in branches.texts
    }
    assert [line.get_color() for line in branches.lines].count("tab:red") == 3


def test_the_pruning_curve_runs_from_all_paths_to_one(model):
    model, (X, y) = hdm.load(model), bars(60)
    curve = plots.pruning(model, X, y).lines[0].get_xydata()
    ends = [[own.multiplications(X), own.score(X, y)] for own in (copy.copy(model).set_params(prune=0), model)]
    assert curve[[0, -1]].tolist() == ends


@pytest.mark.parametrize("options", [{"preset": "separated", "depth": 2, "n_trees": 2}, {"depth": 0}])
def test_a_regressor_on_a_table(options):
    X, _, y = blobs(60)
    model = hdm.DHMRegressor(epochs=1, random_state=0, **options).fit(X, y)
    assert plots.tree(model, X, y, None, 0).axes[1].get_ylabel() == "targets"
    assert "training samples" in plots.tree(model, None, None, None, 0).get_suptitle()


def test_a_label_is_not_read_as_maths(run):
    X, labels, _ = blobs(200)
    hdm.DHMClassifier("separated", depth=3, epochs=5, batch_size=20).fit(
        X, np.array([r"$\oops$", "b"])[labels % 2]
    ).save("m.h5")
    assert run("plot", "tree", "m.h5", "--out", "tree.svg").status == 0
    assert r"$\oops$" in Path("tree.svg").read_text()
