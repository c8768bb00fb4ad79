import gzip
import io
import struct
import subprocess
import sys
import zipfile
import zlib

import h5py
import numpy as np
import pytest
from PIL import Image

from drawn import idx_bytes
from hdm_data import DataError, read

# Each file is refused by the default limits, in a process that has 1 GB.
CAPPED = """
import resource, sys, time
import h5py, pandas
from hdm_data import DataError, read
from hdm_data.landmarks import holds_landmarks, read_landmarks
resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))
for path in sys.argv[1:]:
    start = time.process_time()
    try:
        read_landmarks([path]) if holds_landmarks([path]) else read(path)
    except DataError as error:
        print(time.process_time() - start, error)
"""


def npy_header(shape):
    np.lib.format.write_array_header_1_0(head := io.BytesIO(), {"descr": "|u1", "fortran_order": False, "shape": shape})
    return head.getvalue()


def past_the_limits(folder):
    def write(name, content, size=None):
        with (folder / name).open("wb") as file:
            file.write(content)
            file.truncate(size)  # the rest takes no room on the disk
        return folder / name

    with zipfile.ZipFile(folder / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", npy_header((10**6, 10**6)))
    with h5py.File(folder / "deep.h5", "w") as file:
        file["g/" * 40 + "x"] = [[1]]
    with h5py.File(folder / "packed.h5", "w") as file:
        file.create_dataset("x", (10**6, 10**6), "u1", compression="gzip")
    (folder / "deep").joinpath(*"d" * 40).mkdir(parents=True)
    matrix = zlib.compress(struct.pack("<12I8s", 14, 2**31, 6, 8, 6, 0, 5, 8, 3, 68, 1, 7, b"pt3d_68"))
    return {
        write("a.gz", gzip.compress(b"\0\0\x08\x02" + struct.pack(">II", 10**6, 10**6))): "UNPACKED_BYTES",
        folder / "a.npz": "UNPACKED_BYTES",
        folder / "packed.h5": "UNPACKED_BYTES",
        write("a.npy", head := npy_header((10**5, 10**6)), len(head) + 10**11): "MEMORY_BYTES",
        write("huge.csv", b"1,2\n" * 10**5, 10**11): "MEMORY_BYTES",
        write("long.csv", b"1," * 3 * 10**6): "LINE",
        write("wide.csv", b"1," * 10**6): "COLUMNS",
        write("a.pts", b"1 2\n", 10**9): "FILE_BYTES",
        write("a.mat", bytes(124) + b"\0\1IM" + struct.pack("<II", 15, len(matrix)) + matrix): "FILE_BYTES",
        write("a.jpg", b"", 10**9): "FILE_BYTES",
        write("a.pgm", b"P5 50000 50000 255 "): "PIXELS",
        write("a.xml", b"<dataset>" * 10**6): "NESTING",
        write("a.t7", b"".join(struct.pack("<iii", 3, index, 1) for index in range(2000))): "NESTING",
        folder / "deep.h5": "NESTING",
        folder / "deep": "NESTING",
    }


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files and a cap on memory")
def test_input_past_a_limit_is_refused_within_2_s_and_1_gb(tmp_path, root, monkeypatch):
    files = past_the_limits(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    command = [sys.executable, "-c", CAPPED, *files]
    lines = subprocess.run(command, cwd=root / "data_tools", capture_output=True, text=True, check=True).stdout
    for line, (path, limit) in zip(lines.splitlines(), files.items(), strict=True):
        assert float(line.split()[0]) < 2 and str(path) in line and f"HDM_MAX_{limit} " in line


@pytest.mark.parametrize(
    ("limit", "name", "enough"),
    [("PIXELS", "a.png", 12), ("UNPACKED_BYTES", "a.gz", 6), ("MEMORY_BYTES", "a.gz", 6), ("COLUMNS", "a.csv", 3)],
)
def test_a_limit_is_changed_by_its_variable(tmp_path, monkeypatch, limit, name, enough):
    Image.new("L", (4, 3)).save(tmp_path / "a.png")
    (tmp_path / "a.gz").write_bytes(gzip.compress(idx_bytes(np.zeros((1, 6), np.uint8))))
    (tmp_path / "a.csv").write_text("a,b,c\n1,2,3")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 2)
    monkeypatch.setenv(f"HDM_MAX_{limit}", f"{enough}e0")
    assert len(read(tmp_path / name).samples) == 1
    for value in enough - 1, "many":
        monkeypatch.setenv(f"HDM_MAX_{limit}", str(value))
        with pytest.raises(DataError, match=f"HDM_MAX_{limit}"):
            read(tmp_path / name)


def test_importing_the_readers_loads_no_slow_library(root):
    code = "import sys, hdm_data; sys.exit(bool({'pandas', 'h5py', 'scipy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], cwd=root / "data_tools").returncode == 0
