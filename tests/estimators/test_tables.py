"""The default for tables, and explaining a model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import hdm
from drawn import bars, blobs
from hdm.models.export import program_inputs
from shipped import SANITIZERS, run_c, run_onnx

pytestmark = pytest.mark.filterwarnings("ignore::hdm.DataWarning")


def planted(n, seed=0):
    """A table whose target depends on a step, a gap, one of 200 shops and the weekend; and not on two columns."""
    rng = np.random.default_rng(seed)
    shop, size, is_gap = rng.integers(200, size=n), rng.lognormal(size=n), rng.random(n) < 0.3
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1000, size=n), "D")
    table = pd.DataFrame(
        {
            "size": np.where(rng.random(n) < 0.002, 1e12, size),
            "rating": np.where(is_gap, np.nan, rng.normal(size=n)),
            "shop": [f"shop {number}" for number in shop],
            "day": day,
            "noise": rng.normal(size=n),
            "colour": rng.choice(["red", "green", "blue"], n),
        }
    )
    return table, 2.0 * (table["size"] > 1.3) + 2 * is_gap + 2 * (shop % 2) + 2 * (day.day_of_week > 4) + rng.normal(
        0, 0.2, n
    )


@pytest.fixture(scope="module")
def model():
    return hdm.DHMRegressor(n_trees=2, random_state=0).fit(*planted(3000))


def test_steps_gaps_large_categories_and_weekdays_are_learned_and_ranked(model):
    assert model.score(*planted(1000, seed=1)) > 0.92
    assert model.feature_importances_[:4].min() > 0.1 and model.feature_importances_[4:].max() < 0.005
    assert model.held_out_score_["r2"] == pytest.approx(model.score(*planted(1000, seed=1)), abs=0.04)


def test_parts_are_those_that_were_planted_and_add_up(model):
    X, _ = planted(20, seed=2)
    parts = model.explain(X)
    np.testing.assert_allclose(model.baseline_ + parts.sum(axis=1), model.predict(X), atol=1e-4)
    is_gap = X["rating"].isna()
    assert parts[is_gap, 1].mean() - parts[~is_gap, 1].mean() == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("kind", [hdm.DHMClassifier("basic", n_trees=1), hdm.IODAClassifier(hidden_layer_sizes=(4,))])
def test_any_model_is_explained_by_the_tables_own_columns_or_by_pixels(kind):
    X, y = planted(60)
    for samples, labels, axes in (X, y > 3, (1,)), (*bars(30), (1, 2)):
        parts = kind.set_params(epochs=1, random_state=0).fit(samples, labels).explain(samples[:3])
        assert parts.shape == (3, *samples.shape[1:], len(kind.classes_))
        np.testing.assert_allclose(kind.baseline_ + parts.sum(axis=axes), kind.predict_proba(samples[:3]), atol=1e-5)
        assert len(kind.features(samples[:3])) == 3


def test_features_are_what_the_last_layer_reads(model):
    X, _ = planted(10, seed=3)
    weights, bias = (model.machine_.weights[f"leaf0.4.{name}"] for name in ("weights", "bias"))
    scaled = model.features(X) @ weights.ravel() / 2 + bias.mean()
    assert np.corrcoef(scaled, model.predict(X))[0, 1] > 0.99999


def test_on_pure_noise_the_probabilities_stay_near_the_base_rate():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1300, 20)), rng.random(1300) < 0.3
    shares = hdm.DHMClassifier(random_state=0).fit(X[:300], y[:300]).predict_proba(X[300:])
    assert log_loss(y[300:], shares) < 1.05 * log_loss(y[300:], np.full(1000, 0.3))


def test_nan_in_an_array_is_a_gap_and_infinity_an_error():
    X, labels, _ = blobs(200)
    X[labels == 3, 3] = np.nan
    with pytest.warns(hdm.DataWarning, match="NaN is taken as a gap, in column 3"):
        model = hdm.DHMClassifier(n_trees=1, random_state=0).fit(X, labels)
    assert model.score(X[labels == 3], labels[labels == 3]) == 1
    with pytest.raises(ValueError, match="infinity in sample 0"):
        model.predict(np.full((1, 4), np.inf))


def test_a_budget_narrows_the_forest():
    X, labels, _ = blobs(100)
    assert 500 < hdm.DHMClassifier(budget=2000, epochs=1).fit(X, labels).multiplications(X) <= 2000


@pytest.mark.parametrize("ending", ["onnx", pytest.param("c", marks=pytest.mark.slow)])
def test_the_embedding_is_saved_compiled_and_exported(model, ending, tmp_path):
    X, _ = planted(50, seed=4)
    X.loc[:3, ["size", "shop", "day", "colour"]] = None
    X.loc[4, "shop"] = "a new shop"
    model.save(tmp_path / "model.h5")
    expected = hdm.load(tmp_path / "model.h5").set_params(backend="numpy").predict(X)
    model.export(tmp_path / f"model.{ending}")
    rows = program_inputs(model.predictor_, X, "X")
    exported = run_c(tmp_path, rows, "gcc", SANITIZERS)[1] if ending == "c" else run_onnx(tmp_path / "model.onnx", rows)
    for outputs in model.predict(X), exported[:, 0]:
        np.testing.assert_allclose(outputs, expected, atol=1e-4)
