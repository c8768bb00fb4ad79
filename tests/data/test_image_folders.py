import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from hdm_data import DataError, read, read_splits, splits
from hdm_data.landmarks import holds_landmarks

RAMP = np.add.outer(4 * np.arange(16), 8 * np.arange(24)).astype(np.uint8)
GREY = Image.fromarray(RAMP)


def write(folder, *names, image=GREY):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / name, "PNG")


def on_its_side(path):
    (exif := Image.Exif())[0x0112] = 6
    GREY.transpose(Image.Transpose.ROTATE_90).save(path, "JPEG", exif=exif, quality=100)


@pytest.mark.parametrize(
    "save",
    [
        *(lambda path, mode=mode: GREY.convert(mode).save(path, "PNG") for mode in ("L", "P", "RGB", "RGBA", "LA")),
        lambda path: GREY.convert("CMYK").save(path, "JPEG", quality=100),
        lambda path: Image.fromarray(RAMP.astype(np.uint16) * 257).save(path, "PNG"),
        lambda path: GREY.resize((240, 160), Image.Resampling.BILINEAR).save(path, "JPEG", quality=100),
        on_its_side,
    ],
)
def test_images_as_people_save_them(tmp_path, save):
    write(tmp_path, "cat/a.png", "cat/b", "dog/a.png")
    save(tmp_path / "dog" / "b.JPG")
    for stray in ".DS_Store", "cat/._a.png", "cat/Thumbs.db":
        (tmp_path / stray).write_text("stray")
    data = read(tmp_path)
    assert_allclose(data.samples, np.array([RAMP] * 4, int), atol=2)
    assert data.labels.tolist() == ["cat", "cat", "dog", "dog"] and data.names[1] == str(tmp_path / "cat" / "b")
    assert "left out" not in str(data.notes) and not holds_landmarks([tmp_path])


@pytest.mark.parametrize(
    ("names", "found"),
    [
        ("train/a/1 train/b/1 test/b/1", {"train": ["a", "b"], "test": ["b"]}),
        ("set/seg_train/seg_train/a/1 set/val/a/more/1 set/val/b/1", {"train": ["a"], "validation": ["a", "b"]}),
        ("train/7/1 train/10/1 test/1", {"train": [10, 7], "test": None}),
        ("bus/1 car/1 ship/1 test_tube/1 train/1", {None: ["bus", "car", "ship", "test_tube", "train"]}),
        ("=1+1/1 [red]/1 plot", {None: ["=1+1", "[red]"]}),
        ("1 2", {None: None}),
    ],
)
def test_classes_and_splits(tmp_path, names, found):
    write(folder := tmp_path / "photos", *(f"{name}.png" for name in names.split()))
    sets = read_splits(folder)
    assert {split: None if data.labels is None else data.labels.tolist() for split, data in sets.items()} == found
    assert read(folder, "test").split == splits(folder)[-1]


def test_the_shape_is_the_commonest_or_the_models(tmp_path):
    write(tmp_path, "a/1.png", "a/2.png", image=Image.new("RGB", (512, 256), (200, 100, 0)))
    write(tmp_path, "b/1.png")
    (tmp_path / "b" / "notes.csv").write_text("a,b\n1,2")
    data = read(tmp_path)
    assert data.samples.shape == (3, 64, 128, 3) and data.samples[0, 0, 0].tolist() == [200, 100, 0]
    assert "notes.csv" in data.notes[0] and "resized to 64 high and 128 wide (3)" in data.notes[1]
    loose = read([tmp_path / "b" / "1.png", tmp_path / "a" / "1.png"], image_shape=(16, 24, 1), lazy=True)
    assert loose.labels is None and loose.samples.shape == (2, 16, 24, 1)
    assert_array_equal(loose.samples[:1], RAMP[None, :, :, None])
    with pytest.raises(DataError, match=r"cannot be given the shape \(11,\)"):
        read(tmp_path, image_shape=(11,))


def test_a_broken_image_is_named(tmp_path):
    write(tmp_path, "a/1.png", "b/1.png")
    (tmp_path / "b" / "2.jpg").write_text("<html>")
    with pytest.raises(DataError, match=r"2\.jpg is not a readable image"):
        read(tmp_path)


def test_a_plot_beside_a_table_is_not_the_data(tmp_path):
    write(tmp_path, "plot.png")
    (tmp_path / "data.csv").write_text("a,label\n1,2\n3,4")
    assert read(tmp_path).format == "table" and not holds_landmarks([tmp_path])
