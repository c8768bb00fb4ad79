"""Programs are written against these names, signatures and flags, so each line of public_surface.txt must stay.

After adding to them, write the file again: python tests/test_public_surface.py
"""

import argparse
import inspect
import re
from dataclasses import fields
from functools import cache
from pathlib import Path

import hdm
from drawn import blobs, faces
from hdm.cli.parser import build_parser
from hdm_data.landmarks import LandmarkSet

LISTED = Path(__file__).with_name("public_surface.txt")


def parameters(name, function):
    """Yield a line for each parameter, with its place if it has one, so that adding another changes no line."""
    yield f"{name}()"
    found = [own for own in inspect.signature(function).parameters.values() if own.name != "self"]
    for place, own in enumerate(found):
        default = "" if own.default is own.empty else f" = {own.default!r}"
        yield f"{name}({'*' if own.kind is own.KEYWORD_ONLY else place}: {own.name}{default})"


def is_ours(function):
    return str(getattr(function, "__module__", "")).startswith("hdm")


def python_surface():
    reference = (LISTED.parents[1] / "docs" / "reference.md").read_text("utf-8")
    for name in hdm.__all__:
        value = getattr(hdm, name)
        if inspect.isclass(value) and issubclass(value, Exception):
            yield f"{name}: {value.__base__.__name__}"
            continue
        yield from parameters(name, value)
        if inspect.isclass(value) and hdm.Layer in value.__mro__[1:]:
            continue
        for method, function in inspect.getmembers(value, is_ours) if inspect.isclass(value) else ():
            if (
                inspect.isroutine(function)
                and not method.startswith("_")
                and any(f"{mark}{method}{end}" in reference for mark in "`." for end in "`(")
            ):
                yield from parameters(f"{name}.{method}", function)


def command_surface():
    (commands,) = (action for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction))
    for command, parser in commands.choices.items():
        for action in parser._actions:
            for flag in action.option_strings or [action.metavar]:
                yield from (f"hdm {command} {flag} {choice}".strip() for choice in action.choices or [""])


def attribute_surface():
    """Yield the attributes that the reference names, of each object that has them."""
    reference = (LISTED.parents[1] / "docs" / "reference.md").read_text("utf-8")
    rows, labels, values = blobs(40)
    options = {"epochs": 1, "backend": "numpy", "random_state": 0}
    examples = {
        "DHMClassifier": hdm.DHMClassifier(depth=0, n_trees=1, **options).fit(rows, labels),
        "DHMRegressor": hdm.DHMRegressor(depth=0, n_trees=1, **options).fit(rows, values),
        "IODAClassifier": hdm.IODAClassifier(**options).fit(rows, labels),
        "IODARegressor": hdm.IODARegressor(**options).fit(rows, values),
        "LandmarkCascade": hdm.LandmarkCascade(stages=1, starts=1, **options).fit(*faces(3)),
        "LandmarkIODA": hdm.LandmarkIODA(hidden_layer_sizes=(2,), **options).fit(*faces(3)),
        "Tree": hdm.Tree.full(1),
        "gradcheck()": hdm.gradcheck(lambda x: (x.sum(), 1 + 0 * x), rows[0]),
    }
    for title, example in examples.items():
        for name in sorted(set(re.findall(r"`([a-z]\w*)`", reference)) & set(dir(example))):
            if name.endswith("_") or not hasattr(example, "fit"):
                yield f"{title}.{name}"
    yield from (f"read_landmarks().{own.name}" for own in fields(LandmarkSet) if f"`{own.name}`" in reference)
    yield from parameters("Loss.__call__", hdm.Loss.__call__)


@cache
def surface():
    return [*python_surface(), *attribute_surface(), *command_surface()]


def test_nothing_is_gone():
    assert sorted({*LISTED.read_text("utf-8").splitlines()} - {*surface()}) == []


def test_all_that_is_new_is_listed():
    assert sorted({*surface()} - {*LISTED.read_text("utf-8").splitlines()}) == []


if __name__ == "__main__":
    LISTED.write_text("\n".join(surface()) + "\n", "utf-8")
