"""Landmarks as plain objects for JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def json_records(
    names: Sequence[str], shapes: ArrayLike, extra: Mapping[str, ArrayLike] | None = None
) -> list[dict[str, Any]]:
    """Return `{"image": name, "points": [[x, y], ...], **extra}` for each object, with None for what is missing."""
    columns = {"image": [str(name) for name in names], "points": _plain(np.asarray(shapes, np.float64).round(3))}
    columns |= {key: _plain(values) for key, values in (extra or {}).items()}
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _plain(values: ArrayLike) -> Any:
    array = np.asarray(values)
    if array.dtype.kind != "f":
        return array.tolist()
    plain = array.astype(object)
    plain[~np.isfinite(array)] = None
    return plain.tolist()
