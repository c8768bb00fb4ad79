import sys

import numpy as np
import pytest
from PIL import Image

from hdm_data import DataError
from hdm_data.landmarks import holds_landmarks, read_frames, read_landmarks

LEVELS = list(range(10, 250, 20))


def pictures():
    return [Image.new("L", (48, 32), level) for level in LEVELS]


def levels(path):
    frames = list(read_frames(path))
    assert {frame.shape for frame in frames} == {(32, 48)}
    return [frame.mean() for frame in frames]


def film(path):
    av = pytest.importorskip("av")
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", 25, width=48, height=32)
        for picture in pictures():
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
    return path


def test_numbered_photos_come_in_their_natural_order(tmp_path):
    for number, picture in enumerate(pictures()):
        picture.save(tmp_path / f"frame{number}.png")
    assert levels(tmp_path) == levels(sorted(tmp_path.iterdir())) == LEVELS
    assert [photo.mean() for photo in read_landmarks(tmp_path).photos] == LEVELS


@pytest.mark.parametrize("name", ["a.gif", "a.tif"])
def test_every_frame_of_a_picture_is_read(tmp_path, name):
    first, *others = pictures()
    first.save(tmp_path / name, save_all=True, append_images=others)
    assert levels(tmp_path / name) == LEVELS
    for path in tmp_path, tmp_path / name:
        with pytest.raises(DataError, match="several"):
            read_landmarks(path)


def test_a_stack_of_sixteen_bits_keeps_its_counts(tmp_path):
    first, second = (Image.fromarray(np.full((32, 48), count, np.uint16)) for count in (1000, 1150))
    first.save(tmp_path / "a.tif", save_all=True, append_images=[second])
    assert levels(tmp_path / "a.tif") == [1000, 1150]


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.mkv"])
def test_a_video_gives_its_frames(tmp_path, name):
    assert levels(film(tmp_path / name)) == pytest.approx(LEVELS, abs=3)


def test_a_video_is_named_as_one_where_labels_are_wanted(tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"\0\0\0\x18ftypmp42")
    assert holds_landmarks([tmp_path / "a.mp4"])
    for path in tmp_path, tmp_path / "a.mp4":
        with pytest.raises(DataError, match=r"is a video|only videos"):
            read_landmarks(path)


def test_a_cut_video_and_a_missing_library_are_named(tmp_path, monkeypatch):
    path = film(tmp_path / "a.mp4")
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(DataError, match=r"a\.mp4 is cut off or is not a video"):
        levels(path)
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(DataError, match="pip install av"):
        levels(path)
