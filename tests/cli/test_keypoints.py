"""From a labelling tool's files to predictions on photos and videos, with no boxes."""

import json
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
from matplotlib import image
from PIL import Image

import hdm
from animals import NAMES, animals, pixels_off, trained, walk
from hdm_data.landmarks import coco_text, deeplabcut_text, read_landmarks

PHOTOS, SHAPES = animals(6, seed=3)
FRAMES, PATH = walk(12)
LABELS = "project/labeled-data/day1/CollectedData_me.csv"


@pytest.fixture(scope="module")
def finder(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "finder.h5"
    trained().save(path)
    return path


@pytest.fixture
def names(run):
    """Write a DeepLabCut project in the current folder, and the same photos with no labels in new/."""
    names = [f"labeled-data/day1/img{number}.png" for number in range(len(PHOTOS))]
    for name, photo in zip(names, PHOTOS, strict=True):
        for path in Path("project", name), Path("new", Path(name).name):
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(photo).save(path)
    Path(LABELS).write_text(deeplabcut_text(names, SHAPES, NAMES))
    return names


def write_video(name):
    first, *others = pictures = [Image.fromarray(frame) for frame in FRAMES]
    if name.endswith(".gif"):
        first.save(name, save_all=True, append_images=others)
    elif name.endswith(".mp4"):
        with av.open(name, "w") as container:
            stream = container.add_stream("mpeg4", 25, width=first.width, height=first.height, bit_rate=2_000_000)
            for picture in [*map(av.VideoFrame.from_image, pictures), None]:
                container.mux(stream.encode(picture))
    else:
        Path(name).mkdir()
        for number, picture in enumerate(pictures):
            picture.save(f"{name}/frame{number}.png")


@pytest.mark.parametrize("labels", ["project", "project/coco.json"])
def test_two_commands_need_no_boxes(run, names, labels):
    if labels.endswith(".json"):  # which has boxes
        Path(labels).write_text(coco_text(names, SHAPES, [PHOTOS.shape[:0:-1]] * len(names), NAMES))
    trained = run("train", labels, "--out", "m.h5", "--starts", 1, "--epochs", 1)
    assert "none needed" in trained.out
    result = run("predict", "m.h5", "new", "--json")
    assert (result.json["n_samples"], result.json["point_names"]) == (6, NAMES)
    assert "the confidence is below" in result.err  # it has hardly been trained


def test_a_warm_start_on_several_objects_a_photo_keeps_the_finder(run, names, finder):
    shapes, sizes = np.concatenate([SHAPES, SHAPES + 9]), [PHOTOS.shape[:0:-1]] * 2 * len(names)
    Path("project/two.json").write_text(coco_text(2 * names, shapes, sizes, NAMES))
    assert run("train", "project/two.json", "--from", finder, "--out", "m.h5", "--starts", 1, "--epochs", 1).status == 0
    np.testing.assert_array_equal(hdm.load("m.h5").predict(PHOTOS), trained().predict(PHOTOS))


def test_eval_gives_pixels_for_each_point(run, names, finder):
    result = run("eval", finder, "project", "--json").json
    gaps = np.linalg.norm(trained().predict(PHOTOS) - SHAPES, axis=2)
    assert result["pixels_by_point"] == pytest.approx(gaps.mean(axis=0), abs=0.01)
    assert (result["mean_pixels"], result["median_pixels"]) == pytest.approx((gaps.mean(), np.median(gaps)), abs=0.01)
    assert all(part in run("eval", finder, "project").out for part in ("left_ear", f"{result['mean_pixels']:.2f} px"))
    assert run("inspect", finder, "--json").json["needs_boxes"] is False


@pytest.mark.parametrize(
    ("form", "out"), [("csv", "p.csv"), ("coco", "new/p.json"), ("deeplabcut", "new/CollectedData_hdm.csv")]
)
def test_predictions_read_back_as_labels(run, names, finder, form, out):
    assert run("predict", finder, "new", "--format", form, "--out", out).status == 0
    data = read_landmarks([out])
    assert list(data.point_names) == NAMES and pixels_off(data.shapes, SHAPES).max() < 1.5
    assert not data.notes


def test_a_projects_labels_are_never_overwritten(run, names, finder):
    before = Path(LABELS).read_text()
    assert "may be a label" in run("predict", finder, "new", "--format", "deeplabcut", "--out", LABELS).err
    assert Path(LABELS).read_text() == before


@pytest.mark.parametrize("data", ["film.mp4", "film.gif", "frames --track"])
def test_a_video_gives_a_row_for_each_frame(run, finder, data):
    write_video(data.split()[0])
    assert run("predict", finder, *data.split(), "--out", "p.csv").status == 0
    rows = pd.read_csv("p.csv")
    found = rows[[f"{name}_{axis}" for name in NAMES for axis in "xy"]].to_numpy().reshape(PATH.shape)
    assert rows["frame"].tolist() == list(range(12)) and pixels_off(found, PATH).max() < 1.5
    assert rows["tail_confidence"].between(0.25, 1).all()


def test_a_video_is_written_as_deeplabcut_analyses_one(run, finder):
    write_video("film.gif")
    assert run("predict", finder, "film.gif", "--format", "deeplabcut", "--out", "p.csv").status == 0
    rows = pd.read_csv("p.csv", header=[0, 1, 2], index_col=0)["hdm"]
    assert rows.index.tolist() == list(range(12)) and list(rows["nose"]) == ["x", "y", "likelihood"]
    assert run("predict", finder, "film.gif", "--out", "p.json").status == 0
    assert json.loads(Path("p.json").read_text())["shapes"][11]["frame"] == 11


def test_plots_name_the_points(run, names, finder):
    assert run("plot", "labels", "project", "--json").json == {"file": "labels.png"}
    assert image.imread("labels.png")[..., :3].std(axis=2).max() > 0.2  # points in colour, on grey photos
    for kind, *arguments in ("labels", "project"), ("points", finder, "new"), ("cases", finder, "project"):
        assert run("plot", kind, *arguments, "--out", "p.svg").status == 0
        assert "right_ear" in Path("p.svg").read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict MODEL film.gif new", "give videos in a command of their own"),
        ("predict MODEL film.gif --format coco", "the format coco is for photos"),
        ("predict MODEL film.gif --out film.gif", "is one of the inputs"),
        ("predict MODEL film.gif --detect", "--detect does not apply"),
        ("predict MODEL new --format deeplabcut --out p.h5", "is written as CSV"),
        ("predict MODEL broken.mp4", "broken.mp4 is cut off or is not a video"),
        ("plot labels new", "no landmarks"),
        ("plot labels MODEL project", "give no model"),
    ],
)
def test_mistakes_get_one_message(run, names, finder, command, message):
    write_video("film.gif")
    Path("broken.mp4").write_bytes(b"not a film")
    result = run(*(finder if word == "MODEL" else word for word in command.split()), "--quiet")
    assert result.status == 2 and message in result.err and result.err.count("\n") == 1
