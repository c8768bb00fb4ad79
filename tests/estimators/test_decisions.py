"""Links, trends, named losses, intervals and thresholds, in Python, in files, in the commands and in exports."""

import io
import json
import pickle
import subprocess

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer

import hdm
from hdm.cli import main
from hdm_data.tasks import guess_task
from shipped import SANITIZERS, WARNINGS, run_c, run_onnx, tool

pytestmark = pytest.mark.filterwarnings("ignore::hdm.DataWarning")

SMALL = {"n_trees": 3, "random_state": 0, "n_jobs": 1}
BEYOND = np.array([[-3, 0.5], [5, 0.1], [13, 0.9], [40, 0.5], [1e6, 0.5], [np.nan, 0.5]])

_INTERVAL_MAIN = """
#include <stdio.h>
#include "model.h"
static char scratch[MODEL_SCRATCH_BYTES] __attribute__((aligned(64)));
int main(void)
{
    double input[MODEL_INPUTS];
    float value, low, high;
    while (fread(input, sizeof input, 1, stdin)) {
        model_predict(input, &value, scratch);
        if (model_interval(scratch, 0.9999f, &low, &high) != -1 || model_interval(scratch, 0.8f, &low, &high)) return 1;
        printf("%.9g %.9g %.9g\\n", (double)value, (double)low, (double)high);
    }
    return 0;
}
"""


def columns(n, seed):
    rng = np.random.default_rng(seed)
    return rng.uniform(0, [10, 1], (n, 2)), rng


def line(n, seed=0):
    """The noise grows with the second column."""
    X, rng = columns(n, seed)
    return X, 3 * X[:, 0] + rng.normal(0, 0.3 + 2 * X[:, 1])


def claims(n, seed=0):
    X, rng = columns(n, seed)
    return X, rng.gamma(1, np.exp(0.6 * X[:, 0]))


def rare(n, seed=0):
    X, rng = columns(n, seed)
    return X, np.where(X[:, 0] + rng.normal(0, 1.5, n) > 10.2, "yes", "no")


@pytest.fixture(scope="module")
def of_line():
    return hdm.DHMRegressor(**SMALL).fit(*line(1500))


@pytest.fixture(scope="module")
def of_claims():
    return hdm.DHMRegressor(**SMALL).fit(*claims(1500))


@pytest.fixture(scope="module")
def of_rare():
    return hdm.DHMClassifier(threshold="recall=0.9", **SMALL | {"n_trees": 8}).fit(*rare(3000))


def test_a_trend_goes_on_and_an_outlier_does_not_follow_it(of_line):
    below, _, above, far, outlier, gap = of_line.predict(BEYOND)
    assert abs(above - 39) < 2.5 and abs(below + 9) < 2.5
    assert 45 < far < 70 and 0 < outlier < 40 and 0 < gap < 30
    assert np.allclose(of_line.baseline_ + of_line.explain(BEYOND).sum(axis=1), of_line.predict(BEYOND), atol=1e-3)


def test_a_curve_that_levels_off_stays_level():
    X, rng = columns(600, 0)
    model = hdm.DHMRegressor(**SMALL).fit(X, 3 * np.minimum(X[:, 0], 7.5) + rng.normal(0, 1, 600))
    assert abs(model.predict([[15, 0.5]])[0] - 22.5) < 2.5


@pytest.mark.parametrize(("n", "season"), [(400, 0), (1100, 5)])
def test_a_trend_in_dates_goes_on_beside_weekdays_and_seasons(n, season):
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=n + 100)})
    true = 50 + 0.2 * np.arange(n + 100) + 15 * (days.day.dt.day_of_week > 4).to_numpy()
    true += season * np.sin(np.arange(n + 100) * 2 * np.pi / 365.25)
    model = hdm.DHMRegressor(**SMALL).fit(days[:n], true[:n] + np.random.default_rng(0).normal(0, 2, n))
    assert np.abs(model.predict(days[-30:]) - true[-30:]).mean() < 5  # a level line misses by 17
    model.set_params(warm_start=True, epochs=8).fit(days[:-50], true[:-50])
    assert np.abs(model.predict(days[-30:]) - true[-30:]).mean() < 2.5  # now a level line misses by 7


def test_a_trend_that_the_latest_rows_break_does_not_go_on():
    t = np.arange(600.0)
    y = np.minimum(t, 480) / 10 + np.random.default_rng(0).normal(0, 1, 600)
    model = hdm.DHMRegressor(**SMALL).fit(t[:, None], y, times=t)
    assert abs(model.predict([[900]])[0] - 48) < 5


def test_a_long_tail_gets_a_log_link_and_keeps_its_mean(of_claims):
    X, _ = claims(5000, 1)
    predicted, mean = of_claims.predict(X), np.exp(0.6 * X[:, 0])
    assert "gamma loss did better" in of_claims.design_notes_[0]
    assert predicted.min() > 0 and abs(predicted.sum() / mean.sum() - 1) < 0.15
    assert np.median(np.abs(np.log(predicted / mean))) < 0.2


def test_a_target_without_negative_values_gets_no_negative_prediction():
    X, y = line(300)
    assert hdm.DHMRegressor(**SMALL).fit(X, np.maximum(y, 0)).predict(BEYOND).min() == 0


def test_a_warm_start_keeps_the_link(of_claims):
    model = pickle.loads(pickle.dumps(of_claims)).set_params(warm_start=True, epochs=2)
    X, y = claims(500, 2)
    assert np.allclose(model.fit(X, y).predict(BEYOND[1:2]), np.exp(3), rtol=0.4)
    with pytest.raises(ValueError, match="below 0"):
        model.fit(X, y - 5)


@pytest.mark.parametrize(("loss", "share"), [("absolute", 0.5), (hdm.Quantile(0.9), 0.9), ("gamma", 1 - np.exp(-1))])
def test_a_loss_predicts_what_it_names(loss, share):
    X, rng = columns(4000, 0)
    y = rng.exponential(1 + X[:, 0])
    model = hdm.DHMRegressor(loss=loss, **SMALL).fit(X[:1000], y[:1000])
    assert abs(np.mean(y[1000:] < model.predict(X[1000:])) - share) < 0.05


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (hdm.DHMRegressor(loss="poisson"), [-1, 2], "0 or more"),
        (hdm.DHMRegressor(loss="gamma"), [0, 2], "above 0"),
        (hdm.DHMRegressor(loss="huber"), [0, 2], "loss must be"),
        (hdm.DHMClassifier(loss="poisson"), [0, 1], "a loss for regression"),
        (hdm.DHMClassifier(threshold=0.3), [0, 1, 2], "two classes"),
        (hdm.DHMClassifier(threshold=1.5), [0, 1], "threshold must"),
        (hdm.DHMClassifier(threshold="recall=90"), [0, 1], "recall must"),
        (hdm.DHMClassifier(threshold="cat:f1"), [0, 1], "names neither"),
    ],
)
def test_what_cannot_be_done_is_refused(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(columns(30, 0)[0], np.resize(y, 30))


def test_intervals_cover_and_widen_where_less_is_known(of_line, of_claims):
    for model, (X, y) in (of_line, line(5000, 1)), (of_claims, claims(5000, 1)):
        for coverage in 0.5, 0.9:
            low, high = model.predict_interval(X, coverage)
            assert abs(np.mean((low <= y) & (y <= high)) - coverage) < 0.06
    low, high = of_line.predict_interval([[5, 0.1], [5, 0.9], [18, 0.9]])
    quiet, noisy, unseen = high - low
    assert 2 * quiet < noisy < unseen / 1.5
    with pytest.raises(ValueError, match="at most"):
        of_line.predict_interval(BEYOND, 0.9999)
    with pytest.raises(ValueError, match="validation"):
        hdm.DHMRegressor("basic", depth=0, epochs=1).fit(*line(50)).predict_interval(BEYOND[:1])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["of_line", "of_claims"])
def test_files_and_exports_keep_links_trends_and_intervals(name, request, tmp_path):
    model = request.getfixturevalue(name)
    expected = np.array([model.predict(BEYOND), *model.predict_interval(BEYOND, 0.8)])
    model.save(tmp_path / "model.h5")
    loaded = hdm.load(tmp_path / "model.h5")
    assert np.array_equal([loaded.predict(BEYOND), *loaded.predict_interval(BEYOND, 0.8)], expected)

    model.export(tmp_path / "model.c")
    (tmp_path / "main.c").write_text(_INTERVAL_MAIN)
    subprocess.run([tool("gcc"), *WARNINGS, *SANITIZERS, "main.c", "model.c", "-lm"], cwd=tmp_path, check=True)
    printed = subprocess.run(tmp_path / "a.out", input=BEYOND.tobytes(), capture_output=True, check=True).stdout
    assert np.allclose(np.loadtxt(io.BytesIO(printed)).T, expected, rtol=1e-3, atol=1e-3)
    model.export(tmp_path / "model.c", int8=line(500)[0])
    assert np.allclose(run_c(tmp_path, BEYOND[:3])[1][:, 0], expected[0, :3], rtol=0.2, atol=0.5)
    pytest.importorskip("onnx")
    model.export(tmp_path / "model.onnx")
    assert np.allclose(run_onnx(tmp_path / "model.onnx", BEYOND)[:, 0], expected[0], rtol=1e-3, atol=1e-3)


def test_a_goal_is_met_on_new_rows_and_can_be_moved(of_rare, tmp_path):
    X, y = rare(20_000, 1)
    model = pickle.loads(pickle.dumps(of_rare))
    assert abs(np.mean(model.predict(X)[y == "yes"] == "yes") - 0.9) < 0.05
    assert abs(np.mean(model.set_params(threshold="no:recall=0.8").predict(X)[y == "no"] == "no") - 0.8) < 0.03
    assert abs(np.mean(y[model.set_params(threshold="precision=0.3").predict(X) == "yes"] == "yes") - 0.3) < 0.06
    assert 0.1 < model.set_params(threshold="f1").threshold_ < 0.45
    assert model.set_params(threshold=None).threshold_ is None

    expected = model.set_params(threshold=0.1).predict(X[:300])
    assert np.array_equal(expected == "yes", model.predict_proba(X[:300])[:, 1] >= 0.1)
    model.save(tmp_path / "model.h5")
    assert np.array_equal(hdm.load_predictor(tmp_path / "model.h5").predict(X[:300]), expected)
    model.export(tmp_path / "model.c")
    assert np.array_equal(model.classes_[run_c(tmp_path, X[:300])[0]], expected)


def test_a_goal_is_met_where_single_members_are_surer_than_their_mean():
    X, is_benign = load_breast_cancer(return_X_y=True)
    recalls = []
    for seed in range(4):
        train, new = np.array_split(np.random.default_rng(seed).permutation(len(X)), 2)
        model = hdm.DHMClassifier(threshold="recall=0.5", n_jobs=1, random_state=seed).fit(
            X[train], 1 - is_benign[train]
        )
        recalls.append(model.predict(X[new])[is_benign[new] == 0].mean())
    assert abs(np.mean(recalls) - 0.5) < 0.1


@pytest.mark.parametrize("options", [{}, {"preset": "basic", "depth": 0}])
def test_a_goal_works_for_images(options):
    rng = np.random.default_rng(0)
    y = np.arange(1600) % 2
    X = rng.normal(0.15 * y[:, None, None], 1, (1600, 8, 8))
    model = hdm.DHMClassifier(threshold="recall=0.95", epochs=2, random_state=0, **options).fit(X[:600], y[:600])
    assert model.predict(X[601::2]).mean() > 0.85


@pytest.mark.slow
def test_the_commands(of_rare, of_line, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(text):
        assert not main([*text.split(), "--json", "--quiet"])
        return json.loads(capsys.readouterr().out)

    for name, model, (X, y) in ("rare", of_rare, rare(500, 1)), ("line", of_line, line(50, 1)):
        model.save(f"{name}.h5")
        pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y}).to_csv(f"{name}.csv", index=False)
        np.save(f"{name}.npy", X)
    scores = run("eval rare.h5 rare.csv --target y")
    assert scores["threshold"] == of_rare.threshold_ and scores["recall"][1] > 0.7 and scores["average_precision"] > 0.2
    assert run("eval rare.h5 rare.csv --target y --threshold 0.9")["recall"][1] < 0.2
    assert set(run("predict rare.h5 rare.npy --threshold 0")["prediction"]) == {"yes"}
    found = run("predict line.h5 line.npy --interval 0.8")
    assert np.allclose([found["low"], found["high"]], of_line.predict_interval(X, 0.8))
    pd.DataFrame({"a": range(160), "quality": np.repeat([3, 4, 5, 6, 7], [5, 40, 80, 30, 5])}).to_csv("q.csv")
    assert main(["train", "q.csv", "--target", "quality", "--out", "q.h5"]) == 2
    assert "--task" in capsys.readouterr().err
    pytest.importorskip("matplotlib")
    run("plot threshold rare.h5 rare.csv --target y --threshold f1")
    run("plot dependence line.h5 line.csv --target y --column 0")


@pytest.mark.parametrize("preset", ["auto", "basic"])
def test_the_plot_of_dependence_shows_what_a_column_does(preset):
    pytest.importorskip("matplotlib").use("agg")
    X, y = line(300)
    frame = pd.DataFrame({"size": X[:, 0], "town": np.resize(["a", "b", "b"], 300)})
    model = hdm.DHMRegressor(preset, **SMALL).fit(frame, y + 20 * (frame.town == "a"))
    assert np.polyfit(*hdm.plots.dependence(model, frame, "size").lines[0].get_data(), 1)[0] == pytest.approx(3, 0.15)
    ax = hdm.plots.dependence(model, frame, "town")
    assert [text.get_text() for text in ax.get_xticklabels()] == ["b", "a"]
    assert np.diff(ax.lines[0].get_ydata())[0] == pytest.approx(20, 0.15)


@pytest.mark.parametrize(
    ("column", "counts", "task"),
    [
        ("rentals", [20] * 15, "regression"),
        ("numVisits", [50, 20, 5], "regression"),
        ("y", [30, 80, 120, 90, 60, 30, 12, 5, 1], "regression"),
        ("y", [20] * 10, "classification"),
        ("y", [200, 20, 150, 8, 90, 3], "classification"),
        ("class", [30, 80, 120, 90, 60, 30, 12, 5, 1], "classification"),
        ("status", [100, 30, 5], "classification"),
        ("claims", [100, 5], "classification"),
        ("quality", [5, 40, 80, 30, 5], "ambiguous"),
        (None, [30, 80, 120, 90, 60, 30, 12, 5, 1], "classification"),
    ],
)
def test_a_small_count_is_told_from_classes(column, counts, task):
    assert guess_task(np.repeat(np.arange(len(counts)), counts), column) == task
