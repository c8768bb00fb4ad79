"""Every public class and function has a docstring in scikit-learn's form, with an example that runs."""

import doctest
import inspect
import re
import warnings

import numpy as np
import pytest

import hdm
from drawn import blobs


def documented_parameters(docstring):
    section = re.search(r"^Parameters\n-+\n(.*?)(?=\n\w[\w ]*\n-+\n|\Z)", docstring, re.DOTALL | re.MULTILINE)
    heads = re.findall(r"^\**(\w[\w, ]*?)(?: :.*)?$", section[1] if section else "", re.MULTILINE)
    return {name for head in heads for name in head.split(", ")}


def public_callables():
    for name in hdm.__all__:
        value = getattr(hdm, name)
        if not (inspect.isclass(value) and issubclass(value, Exception)):
            yield pytest.param(value, id=name)
        for method, function in inspect.getmembers(value, inspect.isfunction) if hasattr(value, "fit") else ():
            if function.__module__.startswith("hdm") and not method.startswith("_"):
                yield pytest.param(function, id=f"{name}.{method}")


@pytest.mark.parametrize("value", list(public_callables()))
def test_every_parameter_is_documented(value):
    assert documented_parameters(inspect.getdoc(value)) == set(inspect.signature(value).parameters) - {"self"}


@pytest.mark.parametrize("name", hdm.__all__)
def test_the_example_runs(name, tmp_path, monkeypatch):
    """An example may use `hdm`, `np`, and a small table `X` with labels `y`."""
    monkeypatch.chdir(tmp_path)
    X, y, _ = blobs(60)
    test = doctest.DocTestParser().get_doctest(
        inspect.cleandoc(getattr(hdm, name).__doc__), {"hdm": hdm, "np": np, "X": X, "y": y}, name, None, 0
    )
    with warnings.catch_warnings(action="ignore"):
        result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert (result.failed, result.attempted > 0) == (0, True)
