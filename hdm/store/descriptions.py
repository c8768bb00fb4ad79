"""Options and architectures as JSON. A name in a file is looked up among classes that exist; nothing is imported."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdm.engine.layers import Layer
from hdm.engine.losses import Loss
from hdm.tree.architecture import Architecture
from hdm.tree.gates import Gate
from hdm.tree.topology import Tree

_ENGINE = ("hdm.engine.", "hdm.tree.")
_BASES = (Layer, Loss, Gate)


class UnknownClassError(LookupError):
    """A file names a layer, gate or loss that this program has not defined."""


def encode(value: Any) -> Any:
    """Return JSON's values in place of NumPy's and ours. A user's own objects stay, so that a pickle can keep them."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return [encode(item) for item in value]
    if isinstance(value, dict):
        return {"type": "dict", "items": encode(list(value.items()))}
    if callable(value) and not isinstance(value, _BASES):  # a schedule or an optimiser, which only training needs
        return {"type": "code", "name": getattr(value, "__name__", type(value).__name__)}
    if isinstance(value, Tree):
        return {"type": "Tree", "arity": value.arity.tolist()}
    return _encode_object(value) if _is_ours(type(value)) else value


def describe_classes(classes: NDArray) -> dict[str, Any]:
    values = classes.astype(np.int64) if classes.dtype.kind in "mM" else classes
    return {"dtype": classes.dtype.str, "values": values.tolist()}


def as_json(encoded: Any) -> str:
    return json.dumps(encoded, default=_encode_object)


def _encode_object(value: Any) -> dict[str, Any]:
    if not isinstance(value, (*_BASES, Architecture)):
        raise TypeError(f"a model file holds numbers, text, lists, layers, gates and losses; it cannot hold {value!r}")
    if not dataclasses.is_dataclass(value) and vars(value):
        raise TypeError(f"{type(value).__name__} has settings, so it must be a dataclass to be saved")
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    settings = {field.name: encode(getattr(value, field.name)) for field in fields if field.init}
    return {"type": "object", "class": _name(type(value)), "settings": settings}


def decode(value: Any, special: Sequence[type] = ()) -> Any:
    """Undo `encode`. `special` are our layers from outside the engine that may occur here."""
    if isinstance(value, list):
        return tuple(decode(item, special) for item in value)
    if not isinstance(value, dict):
        return value
    if value["type"] == "dict":
        return dict(decode(value["items"], special))
    if value["type"] == "code":
        return None
    if value["type"] == "Tree":
        return Tree(value["arity"])
    kinds = [kind for kind in _descendants(_BASES) if not _is_ours(kind) or kind.__module__.startswith(_ENGINE)]
    known = {_name(kind): kind for kind in (Architecture, *kinds, *special)}
    if value["class"] not in known:
        raise UnknownClassError(value["class"])
    return known[value["class"]](**{name: decode(item, special) for name, item in value["settings"].items()})


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("hdm.")


def _name(kind: type) -> str:
    """Ours get a prefix, so that a user's class of the same name cannot stand in for one."""
    return f"hdm.{kind.__name__}" if _is_ours(kind) else kind.__name__


def _descendants(kinds: Sequence[type]) -> Iterator[type]:
    for kind in kinds:
        children: list[type] = kind.__subclasses__()
        yield from children
        yield from _descendants(children)
