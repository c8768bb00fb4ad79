import gc
import json
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, on cores that other workers need

# Seeded, and without a deadline, since a first call compiles.
settings.register_profile(
    "hdm", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("hdm"), max_examples=100)  # for a lane of .ci/run
settings.load_profile("hdm")


def pytest_configure(config):
    """Make a folder for this run, in which its workers share the models that take long to train."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["HDM_TEST_MODELS"] = folder.name


def pytest_collection_finish():
    gc.freeze()  # or every full collection would search all the imported libraries


@pytest.fixture(scope="session", autouse=True)
def without_helpers():
    """Steps are rehearsed, but no process is started to compile: the tests' workers keep the cores busy already."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hdm_kernels.rehearsal._MOST_PROCESSES", 1)
        yield


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parent.parent


@pytest.fixture
def run_quietly(tmp_path, monkeypatch, capsys):
    """Run a command, which must end with `status`; return its output, or else its error."""
    from hdm.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        code = main([*map(str, arguments), "--quiet"])
        out, error = capsys.readouterr()
        assert code == status, error
        return error if status else json.loads(out) if "--json" in arguments else out

    return run


def pytest_make_parametrize_id(val, argname):
    """Name a file's bytes by their argument. Compressed ones hold the time, and the workers must agree on the names."""
    return argname if isinstance(val, bytes) else None
