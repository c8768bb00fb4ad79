"""Single cells and column names: one spelling for each, wherever they come from."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from hdm_data.dataset import DataError, some
from hdm_data.text import cell_value

# Among numbers, "-" and "none" are gaps too; among texts they are often categories.
TEXT_GAPS = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"})
ISO_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?(?:[ T]\d.*)?")
_TRUTHS = {"true": "True", "false": "False"}


def clean(value: object) -> str:
    """Spell a cell in one way, whatever its spaces and accents, and whether 1 was stored as 1.0."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    text = normalize("NFC", " ".join(str(value).split()))
    return _TRUTHS.get(text.lower(), text)


def gap_values(gap_words: Collection[str]) -> list[float]:
    """Return the numbers that these words spell with either decimal mark, also as float32 would have stored them."""
    values = [value for word in gap_words for comma in (False, True) if (value := cell_value(word, comma)) is not None]
    with np.errstate(over="ignore"):
        return [*values, *(float(np.float32(value)) for value in values if value % 1)]


def cleaned(distinct: Iterable[object], gap_words: Collection[str], decimal_comma: bool = False) -> list[str]:
    """Return each cell in its one spelling, which for a gap word is empty."""
    cells = [clean(cell) for cell in distinct]
    if not gap_words:
        return cells
    words, values = {*map(clean, gap_words)}, gap_values(gap_words)
    words |= {f"{word} 00:00:00" for word in words if ISO_DATE.fullmatch(word)}  # as a column of dates spells it
    return ["" if cell in words or cell_value(cell, decimal_comma) in values else cell for cell in cells]


def folded(name: str, ignored: str = r"[\s_]") -> str:
    return re.sub(ignored, "", normalize("NFKC", name).casefold())


class Names:
    """Finds columns by name: exactly, or else whatever the case, spaces and underscores, if only one is so called."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names, self._exact = names, {name: place for place, name in enumerate(names)}
        self._counts = Counter(names)

    def find(self, name: str) -> int | None:
        if name in self._exact:
            return self._exact[name]
        places = self._alike.get(folded(name), [])
        return places[0] if len(places) == 1 else None

    @cached_property
    def _alike(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for place, name in enumerate(self._names):
            found[folded(name)].append(place)
        return found

    def require(self, source: object, wanted: Sequence[str]) -> list[int]:
        places = [self.find(name) for name in wanted]
        shared = Counter(places)
        missing = [
            repr(name)
            for name, place in zip(wanted, places, strict=True)
            if place is None or (shared[place] > 1 and name not in self._exact)
        ]
        if missing:
            raise DataError(f"{source} has no column {some(missing)}; its columns are {some(self._names, 12)}")
        if twice := [name for name in wanted if self._counts[name] > 1]:
            raise DataError(f"{source} has several columns named {twice[0]!r}")
        return [place for place in places if place is not None]


def narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """Return the values in the smallest type that holds them exactly."""
    low, high = (values.min(), values.max()) if values.size else (0, 0)
    kinds = [kind for kind in ("u1", "i2", "i4") if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max]
    for kind in (*kinds[:1], "f4"):
        with np.errstate(over="ignore"):
            narrow = values.astype(kind)
        if (kind != "f4" and values.dtype.kind != "f") or np.array_equal(narrow, values, equal_nan=kind == "f4"):
            return np.ascontiguousarray(narrow)
    return np.ascontiguousarray(values, np.float64)


def seconds_of(dates: Iterable[Any], format: str | None = None) -> NDArray[np.float64]:
    """Return dates, or texts in ISO 8601 or `format`, as seconds since 1970; else NaN. No zone means UTC."""
    import pandas as pd

    series = pd.Series(dates)
    times = pd.to_datetime(series, format=format or "ISO8601", utc=True, errors="coerce").dt.tz_localize(None)
    seconds = np.array((times.to_numpy("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s"))
    if format:
        in_iso = np.isnan(seconds) & series.astype(str).str.fullmatch(ISO_DATE).to_numpy(bool, na_value=False)
        seconds[in_iso] = seconds_of(series[in_iso])
    return seconds
