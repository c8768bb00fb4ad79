"""With a real mpiexec, on one host."""

import os
import shutil
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import hdm
import programs
from drawn import write_idx_folder
from hdm.cli import main
from hdm.training import mpi
from programs import KINDS, arrays, fit

MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}")
TCP = {"MPIR_CVAR_NOLOCAL": "1", "MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}


def with_mpi(test):
    return pytest.mark.slow(pytest.mark.skipif(not (MPIEXEC and find_spec("mpi4py")), reason="needs MPI")(test))


def launch(ranks, *arguments, **variables):
    process = programs.start(*arguments, launcher=[MPIEXEC, "-n", str(ranks)], env=programs.ENVIRONMENT | variables)
    return (*process.communicate(timeout=300), process.returncode)


def assert_close(path, expected, tolerance):
    for name, array in arrays(hdm.load(path)).items():
        if name != "score_histograms":
            np.testing.assert_allclose(array, expected[name], atol=tolerance, err_msg=f"{path.name}: {name}")


@with_mpi
@pytest.mark.parametrize(("ranks", "backend", "variables"), [(2, "cpu", {}), (3, "numpy", {}), (2, "numpy", TCP)])
def test_ranks_give_the_parameters_of_one_process(ranks, backend, variables, tmp_path):
    expected = {kind: arrays(fit(kind, backend=backend)) for kind in KINDS}
    _, err, status = launch(ranks, "together", tmp_path, backend, **variables)
    assert status == 0, err
    for kind in KINDS:
        assert_close(tmp_path / f"{kind}0.h5", expected[kind], 1e-8 if backend == "numpy" else 1e-3)
        assert_close(tmp_path / f"{kind}{ranks - 1}.h5", arrays(hdm.load(tmp_path / f"{kind}0.h5")), 0)


@with_mpi
@pytest.mark.parametrize(("how", "cause", "ranks"), [("raises", "ZeroDivisionError", 3), ("killed", "Killed", 1)])
def test_a_failing_rank_ends_the_job_and_any_number_resume(how, cause, ranks, tmp_path):
    out, err, status = launch(2, "failing", tmp_path, how)
    assert (status != 0, cause in out + err) == (True, True), out + err
    assert time.time() - float(out.split()[0]) < 30
    out, err, status = launch(ranks, "resumed", tmp_path)
    assert (status, out.replace("\n", "")) == (0, "10" * ranks), err
    assert_close(tmp_path / "resumed.h5", arrays(fit("tree", backend="numpy")), 1e-8)


@with_mpi
def test_a_failing_rank_is_heard_though_the_launcher_is_busy():
    for _ in range(5):  # an abort that does not wait loses the message in about two runs of five
        _, err, status = launch(2, "failing_unheard")
        assert (status != 0, "RuntimeError: the cause" in err) == (True, True), err


@with_mpi
def test_one_rank_reports_and_saves_a_streamed_set(tmp_path):
    flags = [write_idx_folder(tmp_path / "bars"), "--epochs", 2, "--backend", "numpy", "--json", "--out"]
    limit = {"HDM_MAX_LOADED_BYTES": "1000"}
    for ranks in 1, 2:
        out, err, status = launch(ranks, "command", "train", *flags, tmp_path / f"{ranks}.h5", **limit)
        assert (status, out.count("\n"), err.count("epoch   2")) == (0, 1, 1), err
    assert_close(tmp_path / "2.h5", arrays(hdm.load(tmp_path / "1.h5")), 1e-8)
    _, err, status = launch(2, "command", "train", tmp_path / "absent", "--out", tmp_path / "3.h5")
    assert (status, "absent does not exist" in err, "Traceback" in err) == (2, True, False)


def test_without_mpi4py_it_stops_and_says_so(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PMI_SIZE", "4")
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    mpi.world.cache_clear()
    assert main(["train", str(write_idx_folder(tmp_path / "bars")), "--out", str(tmp_path / "model.h5")]) == 2
    assert "one of 4 processes" in (err := capsys.readouterr().err) and "pip install mpi4py" in err
    assert not (tmp_path / "model.h5").exists()
    assert fit("ioda", distributed=False).history_
