"""The commands on tables, folders of images and converted files."""

import csv
import io
import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import hdm
from drawn import bars, faces
from hdm.engine.optimizers import Optimizer
from hdm_data.landmarks import pts_text

SHARED = Path(__file__).parents[3] / "shared" / "data"
ODD = ["=1+1", "[red]", "$x$"]
QUICK = "--n-trees", 1, "--epochs", 15, "--quiet"


def birds(n, seed=0):
    rng = np.random.default_rng(seed)
    kind, size = rng.integers(3, size=n), rng.normal(size=n)
    frame = pd.DataFrame({"island": np.array(["a", "b", "b"])[kind], "mass g": 4000 + 900 * (kind == 2) + 90 * size})
    frame.loc[::25, "mass g"] = np.nan
    return frame.assign(size=size, species=np.array(ODD)[kind])


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.mark.parametrize("kind", [hdm.DHMClassifier, hdm.IODAClassifier])
def test_a_frame_with_text_and_gaps(kind, tmp_path):
    train, test = birds(200), birds(100, 1).dropna()
    with pytest.warns(hdm.DataWarning, match=r"gaps filled \(8\): 8 in 'mass g'"):
        kind(epochs=15, random_state=0).fit(train.iloc[:, :3], train["species"]).save(tmp_path / "model.h5")
    model = hdm.load(tmp_path / "model.h5")
    expected = model.predict(test.iloc[:, :3])
    assert (expected == test["species"]).mean() > 0.95
    assert (model.n_features_in_, list(model.feature_names_in_)) == (3, ["island", "mass g", "size"])
    for other in test.iloc[:, ::-1], test.iloc[:, :3].to_numpy():
        np.testing.assert_array_equal(model.predict(other), expected)
    with pytest.raises(ValueError, match="no column 'size'"):
        model.predict(test.iloc[:, :2])
    with pytest.warns(hdm.DataWarning, match="absent or rare in training: 'c'"):
        model.predict(test.assign(island="c"))


def test_a_table_from_training_to_prediction(run):
    birds(200).to_csv("train.csv", sep=";", decimal=",", index=False)
    birds(100, 1).iloc[:, ::-1].to_csv("other.csv", index=False)
    birds(100, 1).iloc[:, 2::-1].to_csv("unlabelled.csv", index=False)
    trained = run("train", "train.csv", "--out", "m.h5", *QUICK)
    assert "target 'species'" in trained.out and "gaps filled (8)" in trained.err
    assert run("eval", "m.h5", "other.csv", "--json").json["accuracy"] > 0.9
    predicted = rows_of(run("predict", "m.h5", "unlabelled.csv").out)
    assert ({row["prediction"] for row in predicted}, len(predicted)) == ({"'=1+1", "[red]", "$x$"}, 100)
    assert all(label in run("inspect", "train.csv").out and label in run("inspect", "m.h5").out for label in ODD)
    assert run("plot", "tree", "m.h5", "other.csv", "--out", "tree.svg").status == 0
    assert "$x$" in Path("tree.svg").read_text()
    assert "--target" in run("eval", "m.h5", "unlabelled.csv").err
    assert "no column 'colour'" in run("train", "train.csv", "--target", "colour", "--out", "m.h5").err
    assert "needs numbers" in run("train", "train.csv", "--task", "regression", "--out", "m.h5").err


def test_inspect_shows_what_was_understood(run):
    birds(200).to_csv("birds.csv", index=False)
    (split,) = run("inspect", "birds.csv", "--target", "size", "--json").json["splits"]
    columns = [(column["name"], column["kind"], column["gaps"]) for column in split["columns"]]
    assert (split["n_samples"], split["task"]) == (200, "regression")
    assert columns == [("island", "text", 0), ("mass g", "number", 8), ("species", "text", 0)]


def test_pixels_in_a_table_as_images(run):
    images, labels = bars(200)
    frame = pd.DataFrame(images.reshape(200, -1)).add_prefix("pixel")
    frame.assign(label=labels).to_csv("train.csv", index=False)
    frame.to_csv("test.csv", index=False)
    assert run("train", "train.csv", "--image-shape", "16x16", "--out", "m.h5", *QUICK).status == 0
    predicted = [int(row["prediction"]) for row in rows_of(run("predict", "m.h5", "test.csv").out)]
    np.testing.assert_array_equal(predicted, hdm.load("m.h5").predict(images))
    assert run("eval", "m.h5", "train.csv", "--json").json["accuracy"] > 0.9


@pytest.mark.parametrize("model", ["dhm", "ioda"])
def test_images_by_class_and_their_converted_file(run, model, monkeypatch):
    for split, (images, labels) in {"train": bars(150), "test": bars(30, seed=1)}.items():
        for number, (image, label) in enumerate(zip(images, labels, strict=True)):
            (folder := Path("set", split, ODD[label])).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"={number}.png")
    assert run("train", "set", "--model", model, "--epochs", 20, "--out", "m.h5").status == 0
    expected = run("eval", "m.h5", "set", "--json").json["accuracy"]
    assert expected > 0.7
    assert run("convert", "set", "--out", "set.h5", "--json").json["splits"] == {"train": 150, "test": 30}
    monkeypatch.setenv("HDM_MAX_LOADED_BYTES", "1000")
    assert run("eval", "m.h5", "set.h5", "--json").json["accuracy"] == expected
    Image.fromarray(bars(1)[0][0]).resize((48, 48)).convert("RGB").save("=new.jpg")
    assert [row["file"] for row in rows_of(run("predict", "m.h5", "=new.jpg").out)] == ["'=new.jpg"]
    assert "150 of 16x16" in run("inspect", "set.h5").out and "parameters" in run("inspect", "m.h5").out
    assert run("plot", "history", "m.h5").status == 0


def test_a_converted_table_streams(run, monkeypatch):
    birds(300).to_csv("birds.csv", index=False)
    assert run("convert", "birds.csv", "--out", "birds.h5").status == 0
    monkeypatch.setenv("HDM_MAX_LOADED_BYTES", "1000")
    assert "gaps filled (12)" in run("train", "birds.h5", "--out", "m.h5", *QUICK).err
    assert run("eval", "m.h5", "birds.h5", "--json").json["accuracy"] > 0.9
    assert len(rows_of(run("predict", "m.h5", "birds.h5").out)) == 300


def test_ioda_on_converted_photos(run):
    Path("faces").mkdir()
    for number, (photo, shape) in enumerate(zip(*faces(20), strict=True)):
        Image.fromarray(photo).save(f"faces/{number}.png")
        Path(f"faces/{number}.pts").write_text(pts_text(shape))
    assert run("convert", "faces", "--out", "faces.h5").status == 0
    flags = "--model ioda --preset paper --hidden-layer-sizes 8,6,4 --epochs 2 --pretrain-epochs 1 --out m.h5"
    assert "output layer 4 1, link 1, supervised 2" in run("train", "faces.h5", *flags.split()).out
    assert run("eval", "m.h5", "faces.h5", "--json").json["n_samples"] == 20
    assert len(rows_of(run("predict", "m.h5", "faces.h5").out)) == 20
    assert "Dense(units=8), Sigmoid()" in run("inspect", "m.h5").out
    assert [run("plot", kind, "m.h5", "faces.h5").status for kind in ("history", "cdf", "cases")] == [0, 0, 0]
    assert "--prune does not apply" in run("eval", "m.h5", "faces", "--prune", 0).err
    assert "--depth does not apply" in run("train", "faces", "--depth", 2, *flags.split()).err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_says_how_to_go_on(run, data, number, monkeypatch):
    def stop(optimizer, *arguments, step=Optimizer.step):
        steps.append(optimizer)
        if len(steps) == 185:  # the probe takes 168
            os.kill(os.getpid(), number)
        step(optimizer, *arguments)

    steps = []
    flags = "train", data, "--epochs", 3, "--resume", "--out"
    assert "starts afresh" in run(*flags, "whole.h5").err
    monkeypatch.setattr(Optimizer, "step", stop)
    stopped = run(*flags, "m.h5")
    assert (stopped.status, "m.h5.checkpoint; add --resume" in stopped.err, Path("m.h5").exists()) == (130, True, False)
    assert "from other settings" in run(*flags, "m.h5", "--seed", 1).err
    assert run(*flags, "m.h5").status == 0
    assert (hdm.load("m.h5").history_, Path("m.h5.checkpoint").exists()) == (hdm.load("whole.h5").history_, False)


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the shared data")
def test_the_penguins_train_as_they_are(run):
    penguins = SHARED / "tables" / "penguins.csv"
    assert run("train", penguins, "--out", "m.h5", *QUICK).status == 0
    assert run("eval", "m.h5", penguins, "--json").json["accuracy"] > 0.95
