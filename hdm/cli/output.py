"""Results on standard output, as aligned text or as JSON. Users' text stays text."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from hdm_data.escaping import printable

Lines: TypeAlias = list[tuple[str, str]]
_LISTED = 30
_LONGEST = 60  # characters of a name


def table(rows: Iterable[Sequence[object]]) -> str:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def show(wants_json: bool, result: Mapping[str, Any], text: str) -> None:
    print(as_json(result) if wants_json else text)


def show_splits(wants_json: bool, splits: Sequence[tuple[Mapping[str, Any], Lines]]) -> None:
    text = "\n\n".join(table(rows) for _, rows in splits)
    show(wants_json, {"kind": "data", "splits": [result for result, _ in splits]}, text)


def as_json(result: Mapping[str, Any]) -> str:
    return json.dumps(_plain(result))


def _plain(value: Any) -> Any:
    """Turn NumPy's values into Python's, and what JSON cannot hold (NaN, a date) into null or text."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def count(value: float) -> str:
    """Write a number as the paper does: 1.14M."""
    return f"{value / 1e6:.2f}M" if value >= 1e5 else f"{value:,.0f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def shortened(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 3]}..."


def listed(items: Sequence[str]) -> str:
    return ", ".join(map(shortened, items[:_LISTED])) + (
        f" and {len(items) - _LISTED:,} more" if len(items) > _LISTED else ""
    )


def paths(prune: float) -> str:
    return f"{prune:g}" + (" (all paths)" if prune == 0 else " (one path)" if prune >= 0.5 else "")


def sides(shape: Sequence[int]) -> str:
    return (
        f"{shape[0]:,} features"
        if len(shape) == 1
        else "x".join(map(str, shape[:2] if tuple(shape[2:]) == (1,) else shape))
    )


def epochs_in_words(history: list[dict[str, Any]]) -> str:
    """Say how long training was, phase by phase if it had several."""
    last = {record.get("phase"): record for record in history}
    phases = ", ".join(f"{name} {record['epoch']}" for name, record in last.items())
    epochs = counted(len(history), "epoch") + f" ({phases})" * (len(last) > 1)
    return f"{epochs}, final loss {history[-1]['loss']:.4f}"


def settings_in_words(recipe: Mapping[str, Any]) -> str:
    """Leave out what is off or unused, but not the tolerance of 0 that marks an exact run."""
    used = {
        name: value for name, value in recipe.items() if name != "momentum" or recipe["optimizer"] in ("sgd", "muon")
    }
    return ", ".join(f"{name} {value}" for name, value in used.items() if value or name == "tolerance")
