"""Compiling in several processes."""

import importlib
import sys

import numba
import numpy as np
import psutil
import pytest

import hdm
from animals import animals
from drawn import bars
from hdm_kernels import jit, rehearsal
from hdm_kernels.compiling import on_compile

SOURCE = """
from hdm_kernels.jit import kernel

def adding(amount):
    @kernel
    def add(x):
        x[0] += amount
    return add
"""


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    """Six variants of a kernel, with an empty cache."""
    (tmp_path / "adders.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "adders", raising=False)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(rehearsal, "_MOST_PROCESSES", 2)
    return [importlib.import_module("adders").adding(10**power) for power in range(6)]


def compiled_after_a_rehearsal(kernels):
    """Return how many kernels this process compiled in the rehearsal, and how many on their first call."""
    x, before, events = np.zeros(1), psutil.Process().children(), []
    with on_compile(events.append):
        rehearsal.compile_for(lambda: [add(x) for add in kernels], cores=2)
        assert x == 0 and psutil.Process().children() == before
        ahead = sum(events)
        for add in kernels:
            add(x)
    assert x == 111_111
    return ahead, sum(events) - ahead


def test_a_helper_takes_a_share_and_hands_it_over(kernels):
    ahead, later = compiled_after_a_rehearsal(kernels)
    assert 0 < ahead < len(kernels) and later == 0


@pytest.mark.parametrize("fault", ["no such program", "it ends at once"])
def test_without_a_helper_the_kernels_are_compiled_as_usual(kernels, monkeypatch, tmp_path, fault):
    if fault == "no such program":
        monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    else:
        monkeypatch.setenv("PYTHONHASHSEED", "no number")
    ahead, later = compiled_after_a_rehearsal(kernels)
    assert ahead + later == len(kernels) and later > 0


@pytest.mark.parametrize("preset", ["auto", "separated"])
@pytest.mark.filterwarnings("ignore::hdm.CollapseWarning")
def test_a_rehearsal_finds_the_layers_kernels_and_changes_nothing(preset, monkeypatch):
    X, y = bars(60, side=28)
    found, called = {}, set()
    monkeypatch.setattr(rehearsal, "is_missing", lambda _: True)
    monkeypatch.setattr(rehearsal, "_MOST_PROCESSES", 2)
    monkeypatch.setattr(rehearsal, "_share", lambda missing, *_: found.update(missing))
    run = jit._Recordable.run
    monkeypatch.setattr(jit._Recordable, "run", lambda self, *arguments: called.add(self) or run(self, *arguments))
    one, two = (hdm.DHMClassifier(preset, epochs=1, n_jobs=threads, random_state=0).fit(X, y) for threads in (1, 2))
    np.testing.assert_array_equal(one.predict_proba(X), two.predict_proba(X))

    backward = {compiled for compiled in called if "backward" in compiled.__name__ and "cpu" in compiled.__module__}
    assert len(backward & found.keys()) >= len(backward) - 1 > 1  # a short last batch may take another
    assert all(compiled.signatures == [found[compiled]] for compiled in called & found.keys())


def test_layers_that_need_real_input_are_left_out():
    calls = []

    class Counted(hdm.Layer):
        def forward(self, x, parameters):
            calls.append(len(x))
            return x, lambda dy: (dy, {})

    architecture = hdm.Architecture(hdm.Tree.full(0), stem=[hdm.Dense(4), Counted()], leaf=[])
    counts = []
    for threads in 1, 2:
        hdm.DHMClassifier(architecture=architecture, epochs=1, n_jobs=threads, random_state=0).fit(*bars(30))
        counts.append(sorted(calls))
        calls.clear()
    assert counts[0] == counts[1]
    cascade = hdm.LandmarkCascade(stages=1, starts=2, epochs=1, n_jobs=2).fit(*animals(6))
    assert cascade.history_
