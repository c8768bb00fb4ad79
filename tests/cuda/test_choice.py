"""Which back end a job gets, and what is said when there is no GPU."""

import os
import subprocess
import sys

import pytest

import hdm_kernels
from hdm_kernels import WORTH_A_GPU, choose, get_ops
from tests.cuda.devices import needs_compiler, needs_package, needs_simulator


def test_auto_looks_for_a_gpu_only_for_a_large_job(monkeypatch):
    opened = []
    monkeypatch.setattr(hdm_kernels, "_cuda_ops", opened.append)
    assert [choose(name, WORTH_A_GPU / 2) for name in hdm_kernels.BACKENDS] == ["cpu", "cpu", "cuda", "numpy"]
    assert (choose("cpu", WORTH_A_GPU), opened) == ("cpu", [])
    with pytest.raises(ValueError, match="backend must be one of"):
        choose("gpu", 0)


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
        ],
    )
    def test_what_is_missing_is_named(self, monkeypatch, driver, status, message):
        def start(flags):
            if status is None:
                raise RuntimeError("no library")
            return (getattr(driver.CUresult, status),)

        monkeypatch.setattr(driver, "cuInit", start)
        assert choose("auto", WORTH_A_GPU) == "cpu"
        with pytest.raises(ValueError, match=message):
            get_ops("cuda")

    def test_each_rank_gets_a_gpu_that_has_run_a_kernel(self, monkeypatch, driver):
        from tests.cuda.recorder import Recorder

        def open_device(number):
            if number == 2:
                raise RuntimeError("it is busy")
            return Recorder()

        monkeypatch.setattr("hdm_kernels.cuda.count_devices", lambda: 3)
        monkeypatch.setattr("hdm_kernels.cuda.Driver", open_device)
        first, second, fourth = (get_ops("cuda", threads=1 + rank, device=rank) for rank in (0, 1, 3))
        assert first is fourth and first is not second and first.device.launches
        assert [choose("auto", WORTH_A_GPU, device) for device in (1, 2)] == ["cuda", "cpu"]
        with pytest.raises(ValueError, match="on GPU 2: it is busy"):
            get_ops("cuda", device=2)
