"""Which back end a job gets, and what is said when there is no GPU."""

import os
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest

import hdm_kernels
from hdm_kernels import WORTH_A_GPU, choose, get_ops
from hdm_kernels.reference import ReferenceOps
from tests.cuda.devices import cuda_ops, needs_compiler, needs_package, needs_simulator


@pytest.fixture(autouse=True)
def _nothing_said_yet(monkeypatch):
    monkeypatch.setattr(hdm_kernels, "_warned_of", set())


def assert_auto_warns_once(cause, device=0):
    with pytest.warns(RuntimeWarning, match=f"is using the CPU, since .*{cause}") as caught:
        assert [choose("auto", WORTH_A_GPU, device) for _ in range(2)] == ["cpu", "cpu"]
    assert len(caught) == 1


def test_auto_looks_for_a_gpu_only_for_a_large_job(monkeypatch):
    opened = []
    monkeypatch.setattr(hdm_kernels, "_cuda_ops", opened.append)
    assert [choose(name, WORTH_A_GPU / 2) for name in hdm_kernels.BACKENDS] == ["cpu", "cpu", "cuda", "numpy"]
    assert (choose("cpu", WORTH_A_GPU), opened) == ("cpu", [])
    with pytest.raises(ValueError, match="backend must be one of"):
        choose("gpu", 0)


@pytest.mark.filterwarnings("error")
def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setattr(hdm_kernels, "find_spec", lambda name: None)
    assert choose("auto", WORTH_A_GPU) == "cpu"
    with pytest.raises(ValueError, match=r"needs the package numba-cuda.*hdm\[cuda\]"):
        get_ops("cuda")


@pytest.mark.cuda
@needs_package
@needs_compiler
def test_a_small_job_imports_nothing_of_cuda():
    code = (
        "import sys, hdm; from hdm_kernels import choose, get_ops; hdm.DHMClassifier; get_ops(choose('auto', 1e9)); "
        "print([name for name in sys.modules if name.endswith('cuda')])"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == "[]"


@pytest.mark.cuda
@needs_package
@needs_simulator
def test_auto_never_takes_the_simulator():
    assert (get_ops("cuda").device.name, choose("auto", 1e30)) == ("simulator", "cpu")


@pytest.mark.cuda
@needs_package
@needs_compiler
class TestWithAnotherDriver:
    @pytest.fixture
    def driver(self):
        from cuda.bindings import driver

        from hdm_kernels.cuda import _opened

        _opened.cache_clear()
        yield driver
        _opened.cache_clear()

    @pytest.mark.parametrize(
        ("status", "message"),
        [
            (None, "needs NVIDIA's driver"),
            ("CUDA_ERROR_NO_DEVICE", "finds no device"),
            ("CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", "reports CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"),
            ("CUDA_ERROR_NOT_INITIALIZED", "forked child.*'spawn'"),
        ],
    )
    def test_what_is_missing_is_named(self, monkeypatch, driver, status, message):
        def start(flags):
            if status is None:
                raise RuntimeError("no library")
            return (getattr(driver.CUresult, status),)

        monkeypatch.setattr(driver, "cuInit", start)
        assert_auto_warns_once(message)
        with pytest.raises(ValueError, match=message):
            get_ops("cuda")

    @pytest.mark.parametrize(
        ("version", "capability", "message"),
        [
            (12040, (9, 0), r"driver is for CUDA 12.*hdm\[cuda12\]"),
            (11080, (9, 0), "driver is for CUDA 11.*update the driver$"),
            (13000, (7, 0), r"capability 7.0.*need 7.5.*hdm\[cuda12\]"),
            (13000, (6, 1), "capability 6.1.*need 7.5$"),
        ],
    )
    def test_an_old_driver_or_gpu_is_told_what_would_serve_it(self, monkeypatch, driver, version, capability, message):
        from hdm_kernels.cuda.driver import _check_age

        monkeypatch.setattr("hdm_kernels.cuda.ptx.CUDA_RELEASE", 13)
        monkeypatch.setattr("hdm_kernels.cuda.ptx.CAPABILITY", (7, 5))
        monkeypatch.setattr(driver, "cuDriverGetVersion", lambda: (driver.CUresult.CUDA_SUCCESS, version))
        with pytest.raises(RuntimeError, match=message):
            _check_age("card", capability)

    @pytest.fixture
    def opened(self, monkeypatch, driver):
        """Three GPUs that compute nothing, of which the last is busy; and the numbers of those that get opened."""
        from tests.cuda.recorder import Recorder

        def open_device(number):
            numbers.append(number)
            if number == 2:
                raise RuntimeError("it is busy")
            return Recorder()

        numbers = []
        monkeypatch.setattr("hdm_kernels.cuda.count_devices", lambda: 3)
        monkeypatch.setattr("hdm_kernels.cuda.Driver", open_device)
        return numbers

    @pytest.fixture
    def trusted(self, monkeypatch, opened):
        monkeypatch.setattr("hdm_kernels.cuda.self_test", lambda ops: None)

    @pytest.mark.usefixtures("trusted")
    def test_each_rank_gets_its_gpu(self):
        first, second, fourth = (get_ops("cuda", threads=1 + rank, device=rank) for rank in (0, 1, 3))
        assert first is fourth and first is not second
        assert choose("auto", WORTH_A_GPU, 1) == "cuda"
        assert_auto_warns_once("GPU 2: it is busy", device=2)

    def test_a_gpu_that_gets_the_wrong_result_is_tried_once_and_never_used(self, opened):
        assert_auto_warns_once("the convolution's output differs from the reference")
        with pytest.raises(ValueError, match="GPU 0: in a small test"):
            get_ops("cuda")
        assert opened == [0]

    @pytest.mark.usefixtures("trusted")
    def test_auto_avoids_a_full_gpu_for_as_long_as_it_is_full(self, monkeypatch):
        with monkeypatch.context() as patch:
            patch.setattr(get_ops("cuda").device, "memory", lambda: (10**8, 2**36))
            assert_auto_warns_once("has 0.10 GB free")
        assert choose("auto", WORTH_A_GPU) == "cuda"

    @pytest.mark.usefixtures("trusted")
    def test_a_gpu_too_full_to_start_is_tried_again(self, monkeypatch):
        def run_out(ops):
            raise MemoryError

        with monkeypatch.context() as patch:
            patch.setattr("hdm_kernels.cuda.self_test", run_out)
            assert_auto_warns_once("has no free memory")
        assert choose("auto", WORTH_A_GPU) == "cuda"


@pytest.mark.cuda
@needs_package
@pytest.mark.parametrize(("factor", "named"), [(1, None), (1.001, "bias"), (np.nan, "bias")])
def test_the_self_test_finds_a_slightly_wrong_gradient(factor, named):
    from hdm_kernels.cuda.self_test import self_test

    class Skewed(ReferenceOps):
        def conv(self, *arguments):
            y, backward = ReferenceOps.conv(*arguments)

            def skewed(dy, live, d_weights, d_bias, need_dx):
                dx = backward(dy, live, d_weights, d_bias, need_dx)
                d_bias *= factor
                return dx

            return y, skewed

    with pytest.raises(RuntimeError, match=f"gradient of the dense layer's {named}") if named else nullcontext():
        self_test(Skewed())


@pytest.mark.cuda
def test_the_kernels_pass_the_self_test():
    with cuda_ops() as ops:
        from hdm_kernels.cuda.self_test import self_test

        self_test(ops)
