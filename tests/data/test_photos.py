from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageOps

from hdm_data import DataError
from hdm_data.photos import Photos, photo_size, read_photo

RAMP = np.add.outer(4 * np.arange(16), 8 * np.arange(24)).astype(np.uint8)


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("L", "PPM"), ("P", "GIF"), ("P", "PNG"), ("LA", "PNG"), ("RGBA", "PNG"), ("RGB", "JPEG"), ("CMYK", "JPEG")],
)
def test_every_mode_is_grey_whatever_the_name(tmp_path, mode, kind):
    Image.fromarray(RAMP).convert(mode).save(path := tmp_path / "photo.jpg", kind, quality=100)
    photo = read_photo(path)
    assert photo.dtype == np.uint8
    np.testing.assert_allclose(photo, RAMP.astype(int), atol=2)


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_16_bits_are_scaled_not_clipped(tmp_path, suffix):
    Image.fromarray(RAMP.astype(np.uint16) * 257).save(path := tmp_path / f"photo.{suffix}")
    np.testing.assert_array_equal(read_photo(path), RAMP)


@pytest.mark.parametrize(("dtype", "peak"), [("u2", 1150), ("f4", 1.0), ("f4", 1.01), ("f4", 600)])
def test_a_deep_photo_is_not_black(tmp_path, dtype, peak):
    Image.fromarray(np.array([[peak, peak / 2]], dtype)).save(tmp_path / "photo.tif")
    np.testing.assert_allclose(read_photo(tmp_path / "photo.tif"), [[255, 128]], atol=1)


def test_what_is_transparent_is_white(tmp_path):
    Image.new("RGBA", (2, 2)).save(path := tmp_path / "photo.png")
    assert (read_photo(path) == 255).all()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_photos_are_turned_upright(tmp_path, suffix, orientation):
    image = Image.fromarray(RAMP)
    (exif := image.getexif())[0x0112] = orientation
    image.save(path := tmp_path / f"photo.{suffix}", exif=exif, **({"quality": 100} if suffix == "jpg" else {}))
    upright = ImageOps.exif_transpose(image)
    assert photo_size(path) == upright.size
    np.testing.assert_allclose(read_photo(path), np.asarray(upright, int), atol=2)


@pytest.mark.parametrize("suffix", ["jpg", "png", "ppm"])
def test_a_cut_off_photo_is_named(tmp_path, suffix):
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64), np.uint8)).save(
        path := tmp_path / f"a.{suffix}"
    )
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(DataError, match=f"a.{suffix} is cut off or damaged, at 1,000 bytes"):
        read_photo(path)


@pytest.mark.parametrize(
    ("content", "message"), [(None, "cannot be read"), (b"", "is empty"), (b"<html>", "is not a readable image")]
)
def test_what_is_no_photo_is_named(tmp_path, content, message):
    if content is not None:
        (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(DataError, match=f"a.jpg {message}"):
        read_photo(tmp_path / "a.jpg")


def test_photos_are_lazy_and_keep_only_the_last(tmp_path):
    photos = Photos(tmp_path / f"{value}.png" for value in (0, 0, 1, 2))
    for path in photos.paths:
        Image.new("L", (3, 2), int(path.stem)).save(path)
    first = photos[0]
    assert photos[1] is first and photos[-1][0, 0] == 2 and photos[0] is not first
    assert photos[2:].paths == photos.paths[2:] and len(photos[:0]) == 0
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda index: photos[index % 4][0, 0], range(200))) == [0, 0, 1, 2] * 50
