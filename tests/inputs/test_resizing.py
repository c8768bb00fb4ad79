"""Photos of other proportions are cropped or stretched, and a model goes on as its training data began."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import hdm
from hdm.cli import main
from hdm_data import convert, read

TESTS = Path(__file__).parent.parent
QUICK = ["--backend", "numpy", "--quiet"]
PIXELS = np.random.default_rng(0).integers(256, size=(8, 8, 16), dtype=np.uint8)

pytestmark = pytest.mark.filterwarnings("ignore::hdm.CollapseWarning")


@pytest.fixture
def photos(tmp_path):
    for number, pixels in enumerate(PIXELS):
        (folder := tmp_path / "photos" / "ab"[number // 4]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    return tmp_path / "photos"


def stretched(image, shape):
    return np.asarray(image.resize(shape[1::-1], Image.Resampling.BILINEAR))


def test_the_centre_is_kept(photos):
    assert_array_equal(read(photos, image_shape=(8, 8)).samples, PIXELS[:, :, 4:12])
    assert_array_equal(read(photos, image_shape=(4, 16)).samples, PIXELS[:, 2:6])
    assert read(photos, image_shape=(4, 8)).resize is None


def test_a_panorama_does_not_set_the_shape(tmp_path):
    for number, size in enumerate([(90, 10), (20, 21), (22, 20), (21, 30), (19, 22)]):
        Image.new("L", size).save(tmp_path / f"{number}.png")
    assert read(tmp_path).samples.shape == (5, 21, 21)
    assert read(tmp_path, resize="stretch").samples.shape == (5, 10, 90)


@pytest.mark.parametrize("converts", [False, True])
@pytest.mark.parametrize("resize", ["crop", "stretch"])
def test_a_model_resizes_as_in_training(photos, tmp_path, capsys, resize, converts):
    source, saved = [str(photos), "--image-shape", "8x8", "--resize", resize], str(tmp_path / "model.h5")
    if converts:
        assert main(["convert", *source, "--out", str(tmp_path / "set.h5")]) == 0
        source = [str(tmp_path / "set.h5")]
    assert main(["train", *source, "--out", saved, "--epochs", "1", "--depth", "0", *QUICK]) == 0
    model, images = hdm.load(saved).set_params(backend="numpy"), [Image.fromarray(pixels) for pixels in PIXELS]
    resized = PIXELS[:, :, 4:12] if resize == "crop" else [stretched(image, (8, 8)) for image in images]
    expected = model.predict_proba(resized)
    assert_allclose(model.predict_proba(images), expected)
    capsys.readouterr()
    assert main(["predict", saved, str(photos), "--json", *QUICK]) == 0
    assert_allclose(json.loads(capsys.readouterr().out)["probability"], expected.max(axis=1), atol=1e-6)


def test_the_first_format_stretches(photos, tmp_path, capsys):
    saved = TESTS / "store" / "format_1" / "separated.h5"
    model, image = hdm.load(saved).set_params(backend="numpy"), Image.fromarray(PIXELS[0])
    assert_allclose(model.predict_proba([image]), model.predict_proba(stretched(image, model.input_shape_)[None]))
    assert read(TESTS / "data" / "format_1" / "images.h5", "train").resize == "stretch"

    convert(photos, tmp_path / "set.h5", image_shape=model.input_shape_)
    assert main(["predict", str(saved), str(tmp_path / "set.h5"), *QUICK]) == 0
    assert "converted with --resize crop" in capsys.readouterr().err


def test_a_saved_file_of_cropped_images():
    data = read(TESTS / "data" / "format_2" / "images.h5")
    assert data.resize == "crop"
    assert_array_equal(data.samples, PIXELS[:, :, 4:12])
