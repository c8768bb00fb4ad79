"""A damaged file loads or gets our own error, with its name."""

import gzip
import io
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.io import savemat

from drawn import idx_bytes
from hdm_data import DataError, read
from hdm_data.landmarks import holds_landmarks, read_landmarks

ARRAY = np.arange(24, dtype=np.uint8).reshape(3, 8)
PHOTO = Image.fromarray(ARRAY * 10).convert("RGB")
SAVED = Path(__file__).parent / "format_1"


def saved(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


def hdf5(stream):
    with h5py.File(stream, "w") as file:
        file.create_dataset("x", data=ARRAY, compression="gzip")
        file["y"] = np.array([b"a", b"b", b"a"])


def matlab(compressed):
    variables = {"pts_3d" if compressed else "pt3d_68": ARRAY, "Pose_Para": [0, 1.0, 0], "note": "text"}
    return bytes(116) + saved(lambda stream: savemat(stream, variables, do_compression=compressed))[116:]  # no date


def torch_object(index, name, body):
    return struct.pack("<iii3si", 4, index, 3, b"V 1", len(name)) + name + body


STORAGE = torch_object(2, b"torch.ByteStorage", struct.pack("<q", 24) + ARRAY.tobytes())
FILES = {
    "table.csv": b'Title\n,id,town,size,day,label\n0,1,"a, b",1.5,2024-01-31,x\n1,2,c,,2024-02-01,y\n2,3,c,-2e3,,x\n',
    "semicolons.csv": b"1,5;2;true\r\n3;4,25;false\r\n5;NA;true\r\n",
    "spaces.csv": "# a b c\n1 2 é\n3 4 b\n".encode("utf-16"),
    "wrapped.csv": b'"a,b,c"\n"1,2,""x"""\n"3,4,y"\n',
    "a.idx": idx_bytes(ARRAY),
    "a.idx.gz": gzip.compress(idx_bytes(ARRAY), mtime=0),
    "a.npy": saved(lambda stream: np.save(stream, ARRAY)),
    "a.npz": saved(lambda stream: np.savez_compressed(stream, x=ARRAY, y=["a", "b", "a"])),
    "test_batch.bin": bytes(2 * 3073),
    "a.h5": saved(hdf5),
    **{name: (SAVED / name).read_bytes() for name in ("table.h5", "landmarks.h5")},
    **{
        f"b.{kind}": saved(lambda stream, kind=kind: PHOTO.save(stream, kind))
        for kind in ("png", "jpeg", "gif", "bmp", "tiff", "ppm", "webp")
    },
    "a.pts": b"version: 1\nn_points: 2\n{\n1.5 2\n3 4\n}\n",
    "a.xml": b"<dataset><images><image file='a.png' width='8' height='3'><box top='0' left='1' width='5' height='2'>"
    b"<part name='07' x='1' y='2'/></box></image></images></dataset>",
    "points.csv": b"image,x0,y0,x1,y1,left,top,right,bottom\na.png,1,2,3,,0,0,5,2\n",
    "bare.csv": b"a.png,1,2,3,4,5,6\na.png,1,2,3,4,5,6\n",
    "a.mat": matlab(compressed=False),
    "a_pts.mat": matlab(compressed=True),
    "a.t7": torch_object(1, b"torch.ByteTensor", struct.pack("<i5q", 2, 3, 8, 8, 1, 1) + STORAGE),
}
PIECES = st.binary(max_size=4) | st.sampled_from([bytes([byte]) for byte in b'",; \t\n#.-e9<>\0\xff'])
EDITS = st.lists(
    st.tuples(st.integers(0, 10**6), PIECES, st.sampled_from([None, None, 0, 1, 9, 10**6])), min_size=1, max_size=3
)


def load(path):
    if holds_landmarks([path]) and not path.name.startswith("b."):
        return list(read_landmarks([path], "train").photos)
    data = read(path, "train")
    return data.task, data.samples.shape


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("name", FILES)
def test_a_mutated_file_loads_or_gets_our_error(tmp_path, monkeypatch, name):
    monkeypatch.setenv("HDM_MAX_PIXELS", "1e6")
    PHOTO.save(tmp_path / "a.png")
    (path := tmp_path / name).write_bytes(FILES[name])
    assert load(path)

    @settings(max_examples=30)
    @given(EDITS)
    def mutate(edits):
        content = FILES[name]
        for place, piece, removed in edits:
            place %= len(content) + 1
            content = content[:place] + piece + content[place + (len(piece) if removed is None else removed) :]
        path.unlink()
        path.write_bytes(content)
        try:
            load(path)
        except DataError as error:
            assert str(tmp_path) in str(error)  # noqa: PT017

    mutate()
