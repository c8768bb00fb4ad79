import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scipy.io import savemat

from drawn import idx_bytes
from hdm_data import DataError
from hdm_data.landmarks import holds_landmarks, landmark_splits, pts_text, read_landmarks
from hdm_data.landmarks.torch7 import read_t7

SHAPE = np.array([[0, 0], [35, 2], [3, 20], [7, 8]], float)


def write(folder, name, shape=SHAPE, orientation=1):
    (photo := folder / f"{name}.jpg").parent.mkdir(parents=True, exist_ok=True)
    (exif := Image.Exif())[0x0112] = orientation
    Image.new("L", (40, 30)).save(photo, exif=exif)
    if shape is not None:
        photo.with_suffix(".pts").write_text(pts_text(shape))
    return photo


def test_splits_and_joining(tmp_path):
    for name in ("one/trainset/a", "one/testset/a", "one/testset/b", "two/train/a", "two/test/a"):
        write(tmp_path, name)
    folders = [tmp_path / "one", tmp_path / "two"]
    assert landmark_splits(folders) == ["train", "test"] and landmark_splits([tmp_path / "one/testset"]) == ["test"]
    assert [len(read_landmarks(folders, split)) for split in ("train", "test")] == [2, 3]
    assert len(read_landmarks([tmp_path / "one/testset"], "train")) == 2
    assert read_landmarks(folders, "train").groups.tolist() == [0, 1]
    with pytest.raises(DataError, match="has several data sets"):
        read_landmarks(folders)


def test_mirrors_and_faces_of_one_photo_share_a_group(tmp_path):
    for name in ("100040721_1", "100040721_1_mirror", "100040721_2", "image_0001", "image_0002"):
        write(tmp_path, name)
    assert read_landmarks([tmp_path]).groups.tolist() == [0, 0, 0, 1, 2]


def test_300w_lp_reads_pts_3d_and_never_pt2d(tmp_path):
    (labels := tmp_path / "landmarks" / "LFPW").mkdir(parents=True)
    for name in ("LFPW_image_test_0001_0", "LFPW_image_test_0001_12", "LFPW_image_train_0002 _0"):
        for folder in ("LFPW_Flip", "LFPW"):
            pose = write(tmp_path / folder, name, None).with_suffix(".mat")
            savemat(pose, {"pt2d": SHAPE.T, "Pose_Para": [0, -np.pi / 4, 0]})
        savemat(labels / f"{name}_pts.mat", {"pts_2d": SHAPE, "pts_3d": SHAPE + 1})
    for path in (tmp_path / "LFPW", labels, tmp_path):
        faces = read_landmarks([path], "train")
        assert_array_equal(faces.shapes, [SHAPE] * 3)
        assert faces.groups.tolist() == [0, 0, 1] and faces.yaw.tolist() == [-45] * 3
    assert "pt2d is not reliable (3)" in str(faces.notes)
    (labels / f"{name}_pts.mat").unlink()
    with pytest.raises(DataError, match="has only pt2d"):
        read_landmarks([pose])


def test_exif_is_named_when_points_fall_outside(tmp_path):
    faces = read_landmarks([write(tmp_path, "a", orientation=6).parent])
    assert faces.photos[0].shape == (40, 30)
    assert "outside the photo" in faces.notes[0] and "EXIF" in faces.notes[0] and "a.jpg" in faces.notes[0]
    write(tmp_path, "a", SHAPE + 10)
    assert "outside the photo (1)" in read_landmarks([tmp_path]).notes[0]


def test_photos_without_labels(tmp_path):
    photo = write(tmp_path, "a", None)
    for stray in ("._a.jpg", "._a.pts", ".DS_Store", "Thumbs.db", "notes.txt"):
        (tmp_path / stray).write_text("stray")
    for path in (photo, tmp_path):
        faces = read_landmarks([path])
        assert (faces.photos.paths, faces.shapes, faces.boxes, faces.notes) == ((photo,), None, None, ())
    write(tmp_path, "b")
    assert read_landmarks([tmp_path]).notes == (f"photos without labels, left out (1): {photo}",)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.pts", "1 2", r"a.pts has 4, and .*c.pts has 1"),
        ("d.pts", "1 2", "d.pts has no photo"),
        ("c.jpg", "", "c.jpg is empty"),
        ("c.png", "", "c.pts could belong to several photos"),
        ("points.csv", "a.jpg,1,2,3,4,5,6,7,8", "a.jpg is labelled in both"),
    ],
)
def test_a_fault_in_a_folder_is_named(tmp_path, name, content, message):
    for stem in "abc":
        write(tmp_path, stem)
    (tmp_path / name).write_text(content)
    with pytest.raises(DataError, match=message):
        read_landmarks([tmp_path])


def test_files_are_joined_by_the_names_of_their_points(tmp_path):
    write(tmp_path, "a", None), write(tmp_path, "b", None)
    (tmp_path / "a.csv").write_text("image,eye_x,eye_y,nose_x,nose_y\na.jpg,1,2,3,4")
    (tmp_path / "b.csv").write_text("image,nose_x,nose_y,eye_x,eye_y\nb.jpg,3,4,1,2")
    assert_array_equal(read_landmarks([tmp_path]).shapes, [[[1, 2], [3, 4]]] * 2)
    (tmp_path / "b.csv").write_text("image,chin_x,chin_y,eye_x,eye_y\nb.jpg,3,4,1,2")
    with pytest.raises(DataError, match="name their points differently: chin, nose"):
        read_landmarks([tmp_path])


def test_other_data_hold_no_landmarks(tmp_path):
    (tmp_path / "train-images-idx3-ubyte").write_bytes(idx_bytes(np.zeros((2, 3, 3), np.uint8)))
    (tmp_path / "model.h5").write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(100))
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    assert not holds_landmarks([tmp_path, tmp_path / "absent", *tmp_path.iterdir()])
    assert holds_landmarks([write(tmp_path, "plot", None)]) and not holds_landmarks([tmp_path])


@pytest.fixture
def samples(root):
    if not (folder := root.parent / "shared" / "data" / "samples").is_dir():
        pytest.skip("the real samples may not be passed on")
    return folder


@pytest.mark.parametrize(
    ("name", "split", "count"),
    [
        ("pts", None, 4),
        ("imglab", "train", 18),
        ("imglab", "test", 25),
        ("300w_lp", None, 2),
        ("aflw2000", None, 4),
        ("csv", None, 3),
    ],
)
def test_real_samples(samples, name, split, count):
    faces = read_landmarks([samples / name], split)
    assert holds_landmarks([samples / name]) and faces.shapes.shape == (count, 68, 2)
    for photo, shape in zip(faces.photos, faces.shapes, strict=True):
        assert (shape.mean(axis=0) > 0).all() and (shape.mean(axis=0) < photo.shape[::-1]).all()
        assert shape[27, 1] < shape[8, 1]  # the nose is above the chin


def test_real_t7_files(samples):
    assert_array_equal(read_t7(samples / "t7" / "doubletensor.t7"), [[1, 2, 3], [4, 5, 6.9]])
    assert read_t7(samples / "t7" / "floattensor.t7").shape == (2, 3, 4)
    assert read_t7(samples / "t7" / "list_table.t7")[2] == read_t7(samples / "t7" / "map_table1.t7")[2] == "world"


@pytest.mark.parametrize("second", ["testset", "val", "facesTest"])
def test_splits_that_are_named_one_by_one_stay_apart(tmp_path, second):
    for name in ("trainset/a", "trainset/b", f"{second}/c"):
        write(tmp_path, name)
    for paths in [tmp_path], [tmp_path / "trainset", tmp_path / second]:
        assert [len(read_landmarks(paths, split)) for split in ("train", "test")] == [2, 1]


def test_testing_on_the_training_split_is_noted(tmp_path):
    write(tmp_path, "faces/trainset/a")
    assert "the training split is read" in read_landmarks([tmp_path / "faces"], "test").notes[0]
    assert read_landmarks([tmp_path / "faces/trainset"], "test").notes == ()


def test_the_tools_of_aflw2000_are_passed_over(tmp_path):
    savemat(write(tmp_path, "image00002", None).with_suffix(".mat"), {"pt3d_68": np.tile(SHAPE.T[[0, 1, 1]], 17)})
    (tmp_path / "Code").mkdir()
    savemat(tmp_path / "Code" / "Model_Exp.mat", {"mu_exp": SHAPE})
    assert read_landmarks([tmp_path]).shapes.shape == (1, 68, 2)


def test_a_matlab_file_beside_classes_is_no_label(tmp_path):
    write(tmp_path, "cat/a", None), write(tmp_path, "dog/a", None)
    savemat(tmp_path / "meta.mat", {"classes": [1, 2]})
    assert not holds_landmarks([tmp_path])


def test_the_corner_of_a_box_is_no_point(tmp_path):
    write(tmp_path, "a", None)
    (tmp_path / "a.csv").write_text("image,bbox_x,bbox_y,bbox_w,bbox_h,x0,y0,x1,y1\na.jpg,0,0,9,9,1,2,3,4")
    faces = read_landmarks([tmp_path])
    assert faces.shapes.tolist() == [[[1, 2], [3, 4]]] and "bbox_x" in faces.notes[0]
