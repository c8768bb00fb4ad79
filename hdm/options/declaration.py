"""How an option is declared: as a field of a group, with its default, the kind of its values, and its help."""

import argparse
import dataclasses
import math
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, ClassVar, NamedTuple, TypeVar

from hdm.errors import check_choice, check_real, check_sizes, check_whole


class Kind(NamedTuple):
    """The values that an option takes."""

    text: str  # as a docstring names them
    check: Callable[[str, Any], object] = lambda name, value: None
    flag: Mapping[str, Any] | None = None  # argparse's settings, if the command line can give such a value


class Option(NamedTuple):
    kind: Kind
    help: str


def option(default: Any, kind: Kind, help: str) -> Any:
    return dataclasses.field(default=default, metadata={"option": Option(kind, help)})


@dataclasses.dataclass(frozen=True)
class Group:
    """Options that belong together. An instance has checked values."""

    title: ClassVar[str] = ""
    """The heading of its flags in `hdm train --help`."""

    from_preset: ClassVar[bool] = False
    """Whether a preset supplies the values. An estimator's default for each is then None, for "as in the preset"."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not None or field.default is not None:
                field.metadata["option"].kind.check(field.name, value)


AnyGroup = TypeVar("AnyGroup", bound=Group)


def given(options: Mapping[str, Any], group: type[Group]) -> dict[str, Any]:
    """Return those of an estimator's options that belong to `group` and are set."""
    names = [field.name for field in dataclasses.fields(group) if field.name in options]
    return {name: _plain(options[name]) for name in names if options[name] is not None or not group.from_preset}


def overridden(defaults: AnyGroup, options: Mapping[str, Any]) -> AnyGroup:
    return dataclasses.replace(defaults, **given(options, type(defaults)))


def _plain(value: Any) -> Any:
    """A grid of parameters may hold NumPy's scalars."""
    return value.item() if getattr(value, "shape", None) == () else value


def refuse(condition: object, message: str) -> None:
    if condition:
        raise ValueError(message)


def whole(low: int) -> Kind:
    return Kind("int", partial(check_whole, low=low), {"type": int, "metavar": "N"})


def real(low: float, high: float = math.inf, ends: str = "[)") -> Kind:
    """Numbers in an interval, whose `ends` are written as in mathematics."""
    return Kind("float", partial(check_real, low=low, high=high, ends=ends), {"type": float, "metavar": "X"})


def choice(choices: Collection[str]) -> Kind:
    text = ", ".join(f'"{name}"' for name in choices)
    return Kind(f"{{{text}}}", partial(check_choice, choices=choices), {"choices": list(choices)})


def choice_or_code(choices: Collection[str], text: str, accepts: Callable[[Any], bool]) -> Kind:
    """One of some names or, in Python, code of the user's own."""
    named = choice(choices)
    return named._replace(
        text=f"{named.text} or {text}", check=lambda name, value: accepts(value) or named.check(name, value)
    )


def sizes(least: int) -> Kind:
    """A list of at least `least` layer sizes."""
    return Kind("sequence of int", partial(check_sizes, least=least), {"type": parse_sizes, "metavar": "SIZES"})


SWITCH = Kind("bool", partial(check_choice, choices=(False, True)), {"action": argparse.BooleanOptionalAction})


def parse_positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"must be a whole number, 1 or more; got {text!r}")
    return int(text)


def parse_count(text: str) -> float:
    """Take a number as it is printed, too: 0.15M or 150k."""
    try:
        return float(text.lower().replace("k", "e3").replace("m", "e6"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be a number such as 150000, 150k or 0.15M; got {text!r}") from None


def parse_sizes(text: str) -> tuple[int, ...]:
    return tuple(parse_positive(part.strip()) for part in text.split(",") if text)
