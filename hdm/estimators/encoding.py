"""Options and architectures as JSON. A name in a file is looked up among classes that exist; nothing is imported."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from hdm.engine.layers import Layer
from hdm.engine.losses import Loss
from hdm.tree.architecture import Architecture
from hdm.tree.topology import Tree


def encode(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple | range):
        return [encode(item) for item in value]
    if isinstance(value, dict):
        return {"type": "dict", "items": encode(list(value.items()))}
    if isinstance(value, Tree):
        return {"type": "Tree", "arity": value.arity.tolist()}
    if isinstance(value, Layer | Loss | Architecture):
        if not dataclasses.is_dataclass(value) and vars(value):
            raise TypeError(f"{type(value).__name__} has settings, so it must be a dataclass to be saved")
        names = (
            [field.name for field in dataclasses.fields(value) if field.init] if dataclasses.is_dataclass(value) else []
        )
        settings = {name: encode(getattr(value, name)) for name in names}
        return {"type": "object", "class": _name(type(value)), "settings": settings}
    raise TypeError(f"a model file holds numbers, text, lists, layers and losses; it cannot hold {value!r}")


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(decode(item) for item in value)
    if not isinstance(value, dict):
        return value
    if value["type"] == "dict":
        return dict(decode(value["items"]))
    if value["type"] == "Tree":
        return Tree(value["arity"])
    known = {_name(kind): kind for kind in (Architecture, *_descendants(Layer), *_descendants(Loss))}
    if value["class"] not in known:
        raise UnknownClassError(value["class"])
    return known[value["class"]](**{name: decode(item) for name, item in value["settings"].items()})


class UnknownClassError(LookupError):
    """A file names a layer or loss that this program has not defined."""


def _name(kind: type) -> str:
    """Ours get a prefix, so that a user's class of the same name cannot stand in for one."""
    return f"hdm.{kind.__name__}" if kind.__module__.startswith("hdm.") else kind.__name__


def _descendants(kind: type) -> Iterator[type]:
    children: list[type] = kind.__subclasses__()
    for child in children:
        yield child
        yield from _descendants(child)
