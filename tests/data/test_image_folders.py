import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from hdm_data import DataError, convert, read, read_splits, splits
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
        ("train/a/1 train/b/1 eval/a/1", {"train": ["a", "b"], "test": ["a"]}),
        ("train/a/1 dev/a/1 test/b/1", {"train": ["a"], "validation": ["a"], "test": ["b"]}),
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


def test_a_guess_that_the_subfolders_contradict(tmp_path):
    write(tmp_path, *(f"{part}/{pet}/1.png" for part in ("train", "other") for pet in ("cat", "dog")))
    assert read(tmp_path, "train").labels.tolist() == ["cat", "dog"]
    (tmp_path / "train").rename(tmp_path / "first")
    assert "though each has the subfolders cat, dog" in read(tmp_path).notes[0]


def test_a_size_alone_keeps_the_colour(tmp_path):
    write(tmp_path, "train/a/1.png", "test/a/1.png", image=Image.new("RGB", (9, 9), (200, 100, 0)))
    data = read(tmp_path, "train", image_shape=(4, 4))
    assert data.samples[0, 0, 0].tolist() == [200, 100, 0] and not data.notes
    write(tmp_path, "train/a/1.png")
    assert [data.samples.shape for data in read_splits(tmp_path).values()] == [(1, 16, 24)] * 2


@pytest.mark.parametrize(
    ("dtype", "peaks", "white"),
    [
        ("u2", (1000, 1150, 60000), 255),
        ("f4", (250, 260, 600), 255),
        ("f4", (1, 1.01, 0.5), 1),
        ("i4", (5, 9, -7), 255),
    ],
)
def test_deep_images_share_one_scale(tmp_path, dtype, peaks, white):
    stored = np.array([RAMP / RAMP.max() * peak for peak in peaks], dtype)
    for name, pixels in zip(("train/1", "train/2", "test/1"), stored, strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / f"{name}.tif")
    convert(tmp_path, tmp_path / "all.h5", image_shape=RAMP.shape)
    for source in [tmp_path / "train", tmp_path / "test"], tmp_path / "all.h5":
        train, test = read_splits(source).values()
        assert train.white == test.white == white
        assert_allclose(np.concatenate([train.samples, test.samples]), stored * (255.0 / white), rtol=1e-6)


def test_deep_images_for_a_model_of_bytes(tmp_path):
    write(tmp_path, "a.png", image=Image.fromarray(RAMP.astype(np.uint16) * 257))
    data = read(tmp_path, white="bytes")
    assert_array_equal(data.samples, RAMP[None], strict=True)
    assert "16-bit images reduced to 8 bits, with 65,535 as white" in data.notes[0]


@pytest.mark.parametrize("suffix", ["gif", "tif", "png"])
def test_frames_are_not_dropped(tmp_path, suffix):
    frames = [Image.fromarray(RAMP + step) for step in range(3)]
    frames[0].save(tmp_path / f"a.{suffix}", save_all=True, append_images=frames[1:])
    with pytest.raises(DataError, match=f"a.{suffix} has 3 frames"):
        read(tmp_path)


def test_a_preview_is_not_a_frame(tmp_path):
    GREY.save(tmp_path / "a.tif", save_all=True, append_images=[GREY.reduce(2)])
    assert_array_equal(read(tmp_path).samples, RAMP[None])


def test_converting_overwrites_no_image(tmp_path):
    write(tmp_path, "train/a/1.png", "train/b/1.png", "test/a/1.png")
    with pytest.raises(DataError, match="is one of the inputs"):
        convert(tmp_path, tmp_path / "test/a/1.png")
    for _ in range(2):
        convert(tmp_path, tmp_path / "all.h5", image_shape=RAMP.shape)
