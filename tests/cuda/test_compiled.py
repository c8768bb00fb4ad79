"""What can be checked of the real kernels without a GPU: their PTX, their registers, and their launches."""

import ctypes
import re
import struct
import subprocess
from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hdm
from drawn import bars, blobs, faces
from hdm_kernels.geometry import Block, Window
from tests.cuda.devices import needs_compiler, needs_package

pytestmark = [pytest.mark.cuda, needs_package, needs_compiler, pytest.mark.filterwarnings("ignore")]

SHARED_BYTES, REGISTERS, THREADS, GRID = 48 * 1024, 65_536, 1024, (2**31 - 1, 65_535, 65_535)  # of a block; CUDA's


@pytest.fixture(scope="module")
def kernels():
    from hdm_kernels import cuda
    from hdm_kernels.cuda import conv, dense, fitting, rows, sampling
    from hdm_kernels.cuda.device import Sizes
    from hdm_kernels.cuda.language import Kernel
    from hdm_kernels.cuda.tiling import channel_width

    side, threads = Sizes().side, Sizes().side ** 2
    modules = [module for module in vars(cuda).values() if isinstance(module, type(cuda))]
    found = [value for module in modules for value in vars(module).values() if isinstance(value, Kernel)]
    found += [rows._load.on(np.float32)]
    found += [dense._multiply(side), dense._outer(side), fitting._residual(threads)]
    found += [sampling._patches(threads)]
    widths = set(map(channel_width, range(1, 100)))
    found += [kernel(threads, width) for kernel in (conv.convolve, conv.correlate) for width in widths]
    return {repr(kernel): kernel for kernel in found}


@pytest.fixture
def ops(monkeypatch):
    from hdm_kernels.cuda import CudaOps
    from tests.cuda.recorder import Recorder

    ops = CudaOps(Recorder())
    monkeypatch.setattr("hdm_kernels._cuda_ops", lambda device: ops)
    return ops


def assert_launchable(ops, kernels):
    assert ops.device.launches
    for kernel, grid, threads in ops.device.launches:
        assert repr(kernel) in kernels and threads <= THREADS
        assert all(1 <= size <= most for size, most in zip(grid, GRID, strict=True))


@pytest.mark.parametrize("capability", [(8, 0), (9, 0)], ids=["sm_80", "sm_90"])
def test_every_kernel_compiles_to_float32_in_registers(kernels, ops, capability, tmp_path):
    from cuda.pathfinder import find_nvidia_binary_utility

    from hdm_kernels.cuda.driver import Arguments

    if not (ptxas := find_nvidia_binary_utility("ptxas")):
        pytest.skip("ptxas is not installed")
    for name, kernel in kernels.items():
        code = kernel.compile(capability)
        assert not re.findall(r"\.f64|\batom\.|\bred\.|\.extern|\bcall\b", code), name
        sizes = [int(bits) // 8 for bits in re.findall(r"^\s*\.param \.[usf](\d+)", code, re.MULTILINE)]
        assert sizes == [struct.calcsize(letter) for letter in Arguments(kernel).codes], name
        (tmp_path / "kernel.ptx").write_text(code)
        command = [ptxas, "-v", "-arch=sm_{}{}".format(*capability), "kernel.ptx"]
        report = subprocess.check_output(command, cwd=tmp_path, stderr=subprocess.STDOUT, text=True)
        assert " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in report, name
        assert sum(map(int, re.findall(r"(\d+) bytes smem", report))) <= SHARED_BYTES, name
        assert 2 * ops.threads * int(re.search(r"Used (\d+) registers", report)[1]) <= REGISTERS, name  # two blocks


def test_arguments_lie_where_their_addresses_say(ops):
    from hdm_kernels.cuda import driver, pointwise

    arguments, arrays = driver.Arguments(pointwise._drop), [ops.empty(1) for _ in range(3)]
    arguments.set([7, True, np.uint32(2**32 - 1), 0.5, *arrays])
    addresses = (ctypes.c_void_p * 7).from_address(arguments.address)
    types = ctypes.c_int32, ctypes.c_int32, ctypes.c_uint32, ctypes.c_float, *[ctypes.c_uint64] * 3
    values = [kind.from_address(address).value for kind, address in zip(types, addresses, strict=True)]
    assert values == [7, 1, 2**32 - 1, 0.5, *(array.address for array in arrays)]


def test_the_disk_cache_keeps_variants_apart_and_is_optional(monkeypatch, tmp_path):
    from hdm_kernels.cuda import fitting, ptx, rows
    from hdm_kernels.cuda.language import Kernel

    made = []
    monkeypatch.setattr(Kernel, "compile", lambda *_: made.append(None) or str(len(made)))
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    variants = rows._load, rows._load.on(np.float32), fitting._residual(4), fitting._residual(16), rows._load
    assert [ptx.compiled(kernel, (8, 0)) for kernel in variants] == ["1", "2", "3", "4", "1"]
    assert ptx.compiled(rows._load, (9, 0)) == "5"
    monkeypatch.setattr(ptx, "digest_of_sources", lambda folder: "edited")
    assert ptx.compiled(rows._load, (9, 0)) == "6"
    (tmp_path / "file").touch()
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "file"))
    assert ptx.compiled(rows._load, (9, 0)) == "7"


OPTIONS = {"backend": "cuda", "epochs": 1, "random_state": 0}


@pytest.mark.parametrize("preset", ["auto", "separated", "connected", "sparse", "ndf"])
def test_the_tree_presets_use_only_those_kernels(kernels, ops, preset):
    digits, classes = bars(500, side=28)
    for X in digits, np.zeros((500, 32, 32, 3), np.float32), blobs(500)[0]:
        hdm.DHMClassifier(preset, tolerance=0, **OPTIONS).fit(X, classes).predict(X[:1])
    assert_launchable(ops, kernels)


@pytest.mark.parametrize(
    ("kind", "preset", "options"),
    [
        *(("LandmarkCascade", preset, {"stages": 2, "starts": 2}) for preset in ("auto", "paper", "ndf")),
        ("LandmarkIODA", "auto", {}),
        ("LandmarkIODA", "paper", {"pretrain_epochs": 1}),
    ],
)
def test_the_landmark_presets_use_only_those_kernels(kernels, ops, kind, preset, options):
    photos, shapes = faces(32)[0], np.random.default_rng(0).uniform(10, 60, (32, 68, 2))
    getattr(hdm, kind)(preset, **options, **OPTIONS).fit(photos, shapes).predict(photos[:1], [[9, 9, 60, 60]])
    assert_launchable(ops, kernels)


def test_launches_follow_levels_and_memory_is_reused(ops):
    def count(epochs):
        launches, allocations = len(ops.device.launches), ops.device.allocations
        model = hdm.DHMClassifier("separated", tolerance=0, **OPTIONS | {"epochs": epochs})
        model.fit(*bars(500, side=28))
        ops.pool.release()
        return np.array([len(ops.device.launches) - launches, ops.device.allocations - allocations])

    count(1)
    launches, allocations = count(4) - count(3)
    assert 7 * 3 <= launches <= 7 * 20 and allocations == 0


def run_block(ops, block, n):
    shapes, rows = [(1, block.channels, block.window.taps), (1, block.channels)], np.zeros(n, np.int64)
    packed = ops.pack_conv(block, *(ops.empty(*shape) for shape in shapes))
    y, backward = ops.conv(packed, ops.empty(1, prod(block.window.image)), rows, rows, True)
    backward(y, np.arange(n), *(ops.empty(*shape) for shape in shapes), True)


@pytest.mark.parametrize(
    ("block", "n"),
    [
        (Block(Window((4096, 4096, 3), (7, 7), padding=(3, 3)), 64, (2, 2), "relu"), 1),
        (Block(Window((64, 64, 4096), (11, 11)), 4096), 1),
        (Block(Window((512, 512, 1), (256, 256), (5, 5)), 8, (16, 16), "relu"), 4),
        (Block(Window((1, 1, 4_000_000)), 500, activation="relu"), 64),
        (Block(Window((1, 1, 500)), 4_000_000, activation="relu"), 64),
        (Block(Window((3, 3, 1), (2, 2)), 1, (2, 2), "relu"), 5_000_000),
    ],
)
def test_the_largest_layers_can_be_launched(kernels, ops, block, n):
    run_block(ops, block, n)
    assert_launchable(ops, kernels)


@pytest.mark.parametrize(
    ("block", "n"),
    [
        (Block(Window((1, 1, 2)), 4_200_000), 1),
        (Block(Window((1, 1, 2)), 2**21, activation="relu"), 2**10),
        (Block(Window((512, 512, 1), (7, 7), (7, 7)), 8, (16, 16)), 1),
    ],
)
def test_a_layer_beyond_the_limits_is_refused(ops, block, n):
    with pytest.raises(ValueError, match="too large for backend='cuda'"):
        run_block(ops, block, n)


def sides(most):
    return st.tuples(st.integers(1, most), st.integers(1, most))


@given(sides(20), sides(40), sides(6), sides(16), st.integers(1, 600), st.booleans())
def test_a_tiling_fits_its_block(cells, size, stride, pool, depth, for_weights):
    from hdm_kernels.cuda.tiling import OWN, Slide, plan, room

    grid = cells[0] * pool[0], cells[1] * pool[1]
    t = plan(Slide(999, 999, depth, *size, *stride, 0, 0, *grid, 8), (1, 1) if for_weights else pool, 256, for_weights)
    places, taps = t.members * t.tile_height * t.tile_width, t.part_height * t.part_width * t.part_depth
    (owned, stepped), (floats, steps) = (taps, places) if for_weights else (places, taps), room(256)
    assert owned <= 256 * OWN and stepped <= steps
    assert t.members * t.region_height * t.region_width * t.region_depth <= floats
    assert t.tiles * t.tile_height * t.tile_width >= prod(grid) and t.parts * taps >= prod(size) * depth
