"""Arrays on the device, their pool, and the data that stay there."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.cuda.devices import needs_simulator

pytestmark = pytest.mark.cuda


@pytest.fixture
def small(ops):
    """A simulated GPU of 64 kB."""
    from hdm_kernels.cuda.simulator import Simulator

    return type(ops)(Simulator(capacity=2**16))


def rows_of(ops, data, offset=0.0):
    samples, moves = np.array([2, 0]), np.zeros((2, 3), np.int64)
    return ops.to_host(ops.load_batch(data, samples, moves, np.array([offset]), np.ones(1)))[:, 0].tolist()


def test_an_array_is_sliced_reshaped_and_assigned_as_numpy_would(ops):
    host = np.arange(24.0).reshape(4, 3, 2)
    array = ops.asarray(host)
    views = [
        lambda a: a[1:3],
        lambda a: a[-1],
        lambda a: a[np.int64(2)][1:].reshape(-1),
        lambda a: a[3:9].reshape((2, 3)),
        lambda a: a[3:1],
        lambda a: a.reshape(2, -1, 4),
    ]
    for view in views:
        np.testing.assert_array_equal(ops.to_host(view(array)), view(host), strict=True)
    array[1][:], host[1] = array[3], host[3]
    np.testing.assert_array_equal(ops.to_host(array), host)


def test_an_array_refuses_what_would_leave_its_memory(ops):
    array = ops.zeros(4, 3)
    for index in 4, slice(None, None, 2):
        with pytest.raises(IndexError):
            array[index]
    with pytest.raises(ValueError, match="cannot take the shape"):
        array.reshape(5, -1)
    with pytest.raises(ValueError, match="cannot be assigned"):
        array[:2] = array[1:]


def test_memory_is_reused_once_its_last_view_is_gone(ops):
    view = ops.zeros(1000)[:5]
    address = view.address
    assert ops.zeros(1000).address != address
    del view
    assert ops.zeros(900).address == address


@needs_simulator
def test_idle_memory_is_given_up_before_an_allocation_fails(small):
    small.zeros(2**13)
    whole = small.zeros(2**14)
    with pytest.raises(MemoryError):
        small.zeros(1)
    assert not small.to_host(whole).any()


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_data_stay_on_the_device_only_for_the_thread_that_holds_them(ops, dtype):
    data = np.arange(3, dtype=dtype).reshape(3, 1, 1, 1)
    with ops.holding(), ThreadPoolExecutor(1) as other:
        with ops.holding():
            assert rows_of(ops, data) == [2, 0]
        data += 10  # which breaks the promise, and so shows what is read
        assert rows_of(ops, data) == [2, 0]
        assert rows_of(ops, data, offset=1.0) == [11, 9]
        assert other.submit(rows_of, ops, data).result() == [12, 10]
    assert rows_of(ops, data) == [12, 10]


def test_a_new_array_is_not_taken_for_a_dead_one(ops):
    with ops.holding():
        assert [rows_of(ops, np.full((3, 1, 1, 1), value))[0] for value in range(4)] == [0, 1, 2, 3]


def test_held_canvases_give_the_same_patches(ops):
    canvases = np.random.default_rng(0).integers(0, 256, (4, 6, 6), np.uint8)
    arguments = np.array([3, 1, 3]), np.full((3, 1), 2.5 + 3j), np.tile([1, 1j], (3, 1)), 3
    streamed = ops.to_host(ops.patches(canvases, *arguments))
    with ops.holding():
        np.testing.assert_array_equal(ops.to_host(ops.patches(canvases, *arguments)), streamed)
        canvases[:] = 0
        np.testing.assert_array_equal(ops.to_host(ops.patches(canvases, *arguments)), streamed)


@needs_simulator
def test_data_larger_than_the_device_are_streamed(small):
    data = np.arange(2.0**15).reshape(-1, 1, 1, 1)
    with small.holding():
        assert rows_of(small, data) == [2, 0]


@needs_simulator
def test_memory_is_kept_during_a_job_and_handed_back_after_it(small):
    def taken():
        return small.device.capacity - small.device.memory()[0]

    with small.holding():
        small.map(lambda _: small.zeros(2**12).size, [0])
        assert taken() == 2**14
    assert taken() == 0
    small.map(lambda _: small.zeros(2**12).size, [0])
    assert taken() == 0


def test_threads_share_the_device(ops):
    def double(value):
        x = ops.asarray(np.full((3, 4), value))
        ops.add_rows(x, np.arange(3), ops.take(x, np.arange(3)))
        return set(ops.to_host(x).flat)

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(double, range(24))) == [{2 * value} for value in range(24)]
