"""Programs are written against these names, signatures and flags, so each line of public_surface.txt must stay.

After adding to them, write the file again: python tests/test_public_surface.py
"""

import argparse
import inspect
from pathlib import Path

import hdm
from hdm.cli.parser import build_parser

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


def surface():
    return [*python_surface(), *command_surface()]


def test_nothing_is_gone():
    assert sorted({*LISTED.read_text("utf-8").splitlines()} - {*surface()}) == []


def test_all_that_is_new_is_listed():
    assert sorted({*surface()} - {*LISTED.read_text("utf-8").splitlines()}) == []


if __name__ == "__main__":
    LISTED.write_text("\n".join(surface()) + "\n", "utf-8")
