import json
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image
from scipy.io import savemat

from hdm_data import DataError
from hdm_data.landmarks import csv_text, json_records, pts_text, read_landmarks
from hdm_data.landmarks.torch7 import read_t7

SHAPE = np.array([[0, 0], [10.5, 2], [3, 20.25], [7, 8]])


def read(folder, name, content):
    Image.new("L", (40, 30)).save(folder / "a.png")
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_landmarks([folder / name])


def xml(*boxes, file="a.png"):
    return f"<dataset><images><image file='{file}'>{''.join(boxes)}</image></images></dataset>"


def box(names=(), more=""):
    parts = "".join(f"<part name='{name}' x='{int(name)}' y='1'/>" for name in names)
    return f"<box top='2' left='1' width='10' height='20' {more}>{parts}</box>"


def tensor(array, index=1):
    def opening(index, name):
        return struct.pack("<iii3si", 4, index, 3, b"V 1", len(name)) + name

    layout = struct.pack("<i5q", 2, *array.shape, array.shape[1], 1, 1)
    storage = opening(index + 1, b"torch.DoubleStorage") + struct.pack("<q", array.size) + array.tobytes()
    return opening(index, b"torch.DoubleTensor") + layout + storage


def test_pts_is_one_based_and_is_written_back_the_same(tmp_path):
    text = "version: 1\nn_points: 3\n{\n1 1\n11.5 3.123456\nnan nan\n}\n"
    shape = read(tmp_path, "a.pts", text).shapes[0]
    assert_array_equal(shape[0], [0, 0])
    assert pts_text(shape) == text


@pytest.mark.parametrize("text", ["1.5 2\n3 4", "\ufeff{\r\n1,5\t2\r\n\r\n3\t4 }", "1.5,2\n3, 4", "1,5;2\n3;4"])
def test_pts_as_people_save_it(tmp_path, text):
    assert_array_equal(read(tmp_path, "a.pts", text).shapes, [[[0.5, 1], [2, 3]]])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", " \n\n"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.pts", "version: 1\nn_points: 2\n{\n1 2 # é\n2.0e0 2\n}\n"),
        ("a.xml", f"\n<?xml version='1.0' encoding='ISO-8859-1'?>\n<!-- é -->\n{xml(box('01'))}\n"),
        ("a.xml", xml(box("01")).replace("'", '"').replace("<dataset", '<dataset xmlns="urn:é"\n')),
    ],
)
def test_labels_in_every_encoding_and_line_end(tmp_path, name, text, newline, encoding):
    assert_array_equal(read(tmp_path, name, text.replace("\n", newline).encode(encoding)).shapes, [[[0, 1], [1, 1]]])


def test_imglab_numeric_names_sort_as_numbers(tmp_path):
    faces = read(tmp_path, "a.xml", xml(box(sorted(map(str, range(12))))))
    assert faces.point_names == tuple(map(str, range(12)))
    assert_array_equal(faces.shapes[0, :, 0], range(12))
    assert_array_equal(faces.boxes, [[1, 2, 10, 21]])


def test_imglab_padded_names_are_the_same_points(tmp_path):
    faces = read(tmp_path, "a.xml", xml(box(range(10)), box(f"{name:02}" for name in range(10))))
    assert faces.shapes.shape == (2, 10, 2) and not np.isnan(faces.shapes).any()
    assert faces.groups[0] == faces.groups[1]


def test_imglab_missing_parts_and_boxes_left_out_are_noted(tmp_path):
    faces = read(tmp_path, "a.xml", xml(box("012"), box("02"), box("012", "ignore='1'"), box()))
    assert_array_equal(faces.shapes[:, :, 0], [[0, 1, 2], [0, np.nan, 2]])
    assert all(note in str(faces.notes) for note in ("'ignore'", "without any point", "missing points"))


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8"])
def test_imglab_file_names_from_windows(tmp_path, encoding):
    (tmp_path / "sub").mkdir()
    Image.new("L", (40, 30)).save(photo := tmp_path / "sub" / "é.png")
    text = "<?xml version='1.0' encoding='ISO-8859-1'?>" + xml(box(), file="sub\\é.png")
    assert read(tmp_path, "a.xml", text.encode(encoding)).photos.paths == (photo,)


@pytest.mark.parametrize("text", [xml(box()), "image,left,top,right,bottom\na.png,1,2,10,21"])
def test_boxes_alone(tmp_path, text):
    faces = read(tmp_path, "boxes", text)
    assert faces.shapes is None
    assert_array_equal(faces.boxes, [[1, 2, 10, 21]])


@pytest.mark.parametrize(
    "text",
    [
        "a.png,1.5,2,3,4,5,6",
        ",0,1,2,3,4,5\na.png,1.5,2,3,4,5,6",
        "Faces\n\nimage;x0;y0;x1;y1;x2;y2\na.png;1,5;2;3;4;5;6",
        ",image,x0,x1,x2,y0,y1,y2,age\n0,a.png,1.5,3,5,2,4,6,40",
        "nose_x,nose_y,chin_x,chin_y,ear_x,ear_y,file\n1.5,2,3,4,5,6,C:\\photos\\a.png",
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    assert_array_equal(read(tmp_path, "a.csv", text).shapes, [[[1.5, 2], [3, 4], [5, 6]]])
    assert read_landmarks([tmp_path]).formats == ("keypoint CSV",)


@pytest.mark.parametrize("names", [None, ("nose", "left eye", "x", "7")])
def test_csv_is_read_back(tmp_path, names):
    Image.new("L", (40, 30)).save(tmp_path / "=b, c.png")
    shapes = np.stack([SHAPE, SHAPE + 1])
    shapes[1, 2] = np.nan
    extra = {"confidence": np.float32([0.1, 1]), "left": [0, 0], "top": [1, 1], "right": [9, 9], "bottom": [8, 8]}
    text = csv_text(["a.png", "=b, c.png"], shapes, names, extra)
    faces = read(tmp_path, "a.csv", text)
    assert_array_equal(faces.shapes, shapes)
    assert_array_equal(faces.boxes, [[0, 1, 9, 8]] * 2)
    assert faces.point_names == (names or tuple("0123")) and "'=b" in text and "columns" not in str(faces.notes)


def test_json_has_no_nan():
    records = json_records(["a"], [[[1, 2], [np.nan, np.nan]]], {"confidence": np.array([0.5])})
    assert json.dumps(records) == '[{"image": "a", "points": [[1.0, 2.0], [null, null]], "confidence": 0.5}]'


@pytest.mark.parametrize("compressed", [False, True])
def test_aflw2000_gives_its_3d_points_and_yaw(tmp_path, compressed):
    Image.new("L", (40, 30)).save(tmp_path / "a.jpg")
    points = np.arange(12, dtype=np.uint8).reshape(3, 4)
    variables = {"a": {"b": "text"}, "pt3d_68": points, "pt2d": np.ones((2, 21)), "Pose_Para": [0, np.pi / 2, 0]}
    savemat(tmp_path / "a.mat", variables, do_compression=compressed)
    faces = read_landmarks([tmp_path])
    assert_array_equal(faces.shapes[0], points[:2].T - 1.0)
    assert faces.yaw == [90] and faces.boxes is None


def test_a_matlab_file_with_an_unknown_type_code_is_refused(tmp_path):
    savemat(tmp_path / "a.mat", {"pt3d_68": np.ones((3, 4))})
    content = (tmp_path / "a.mat").read_bytes().replace(struct.pack("<II", 9, 96), struct.pack("<II", 0, 96))
    with pytest.raises(DataError, match=r"a\.mat is not a readable MATLAB file"):
        read(tmp_path, "a.mat", content)


def test_t7_tensor_and_the_second_of_a_table(tmp_path):
    table = struct.pack("<iiiid", 3, 1, 2, 1, 1) + tensor(SHAPE, 2) + struct.pack("<id", 1, 2) + tensor(SHAPE + 1, 4)
    assert_array_equal(read(tmp_path, "a.t7", tensor(SHAPE + 1)).shapes, [SHAPE])
    assert_array_equal(read(tmp_path, "a_pts.t7", table).shapes, [SHAPE])


@settings(max_examples=100)
@given(st.integers(0, 130), st.binary(min_size=1, max_size=4))
def test_a_mutated_t7_loads_or_gets_our_error(tmp_path, place, patch):
    whole = tensor(SHAPE)
    (path := tmp_path / "a.t7").write_bytes(whole[:place] + patch + whole[place + len(patch) :])
    try:
        content = read_t7(path)
    except DataError:
        return
    assert np.size(content) <= len(whole)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pts", "", "is empty"),
        ("a.pts", "n_points: 3\n{\n1 2\n}", "declares 3 points and holds 1"),
        ("a.pts", "n_points: 1\n{\n1 2", "is cut off"),
        ("a.pts", "1 2\n3 4 5", "line 2: expected x and y"),
        ("b.pts", "1 2", "has no photo"),
        ("a.xml", xml(box("01"))[:-9], "is cut off or is not valid XML"),
        ("a.xml", "<annotation/>", "is not an imglab file"),
        ("a.xml", "<!DOCTYPE d [<!ENTITY a 'b'>]><dataset/>", "defines XML entities"),
        ("a.xml", xml(box(["1", "01"])), "box 1: there are two parts named 1"),
        ("a.xml", xml("<box top='1'/>"), "has no attribute 'left'"),
        ("a.xml", xml(box(), file="b.png"), "b.png does not exist"),
        ("a.csv", "a.png,1,2,3,4", "does not say what its columns are"),
        ("a.csv", "a.png,1,2,3,4,5", "each point needs x and y"),
        ("a.csv", "a.png,1,2,3,4,5,6\na.png,1,2,3,4", "line 2: it has 5 cells"),
        ("a.csv", "a.png,1,2,x,4,5,6", "line 1, column 4: 'x' is not a number"),
        ("a.csv", "b,9,2,7,4,5,6\na.png,1,2,3,4,5,6", "does not say what its columns are"),
        ("a.csv", "image,x0,y0,x1\na.png,1,2,3", "there is only x1"),
        ("a.csv", "image,left,top,right,bottom\na.png,9,2,3,4", "line 2: the box 9, 2, 3, 4 is empty"),
        ("a.mat", b"MATLAB 5.0", "is not a readable MATLAB file"),
        ("a.t7", tensor(SHAPE)[:-1], "is cut off"),
        ("a.t7", struct.pack("<i", 6), "it holds a Lua function"),
        ("a.t7", tensor(np.ones((5, 5))), r"has the shape \(5, 5\)"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(DataError, match=f"{name}.*({message})"):
        read(tmp_path, name, content)
