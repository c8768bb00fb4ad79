"""Large converted arrays are read past the HDF5 library, which must make no difference."""

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdm_data import DataError, Dataset, chunks, read, write_hdf5


@given(st.sampled_from(["u1", "<f4", ">f8"]), st.integers(1, 40), st.integers(1, 9), st.integers(1, 301), st.data())
def test_any_rows_are_read_without_the_library(tmp_path_factory, dtype, n, in_chunk, width, data):
    values = data.draw(st.sampled_from([0, 1, 256])) * np.random.default_rng(n).random((n, width))
    values, path = values.astype(dtype), tmp_path_factory.mktemp("chunks") / "a.h5"
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("a", values.shape, dtype, chunks=(min(n, in_chunk), width), fletcher32=True)
        for start in data.draw(st.permutations(range(0, n, dataset.chunks[0]))):
            dataset[start : start + in_chunk] = values[start : start + in_chunk]
            file.flush()
    start = data.draw(st.integers(0, n))
    stop = data.draw(st.integers(start, n))
    with h5py.File(path) as file:
        found = chunks.direct(file["a"], by_library=None)(start, stop)
    assert found.dtype.isnative
    np.testing.assert_array_equal(found, values[start:stop])


@pytest.mark.parametrize("damage", [lambda two: bytes([two[0] ^ 1]) + two[1:], lambda two: two[2:] + two[:2]])
def test_a_changed_bit_or_swapped_words_are_caught(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("HDM_MAX_LOADED_BYTES", "1000")
    values, path = np.random.default_rng(0).random((300, 40)), tmp_path / "a.h5"
    write_hdf5(path, {None: Dataset(values, None, ())})
    words = values[250].tobytes()[:4]
    path.write_bytes(path.read_bytes().replace(words, damage(words)))
    rows = read(path, lazy=True).samples
    np.testing.assert_array_equal(rows[:200], values[:200])
    with pytest.raises(DataError, match="is damaged in rows 240 to 259"):
        rows[240:260]
