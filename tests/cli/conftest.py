import json
from typing import NamedTuple

import pytest

from drawn import write_idx_folder
from hdm.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    def call(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as exit:
            status = exit.code
        return Result(status, *capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    return call


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return write_idx_folder(tmp_path_factory.mktemp("bars"))


@pytest.fixture(scope="session")
def model(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model.h5"
    flags = "--preset separated --depth 3 --epochs 10 --batch-size 24 --learning-rate 0.005 --validation-fraction 0.1"
    assert main(["train", str(data), "--out", str(path), *flags.split()]) == 0
    return path
