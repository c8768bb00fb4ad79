"""A table as a DataFrame, and as columns with a matrix: a category's position, seconds since 1970, NaN for a gap."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from hdm_data.dataset import Column, DataError, some
from hdm_data.rows import Array, Rows
from hdm_data.text import cell_value

# Among numbers, "-" and "none" are gaps too; among texts they are often categories.
TEXT_GAPS = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"})
_TRUTHS = {"true": "True", "false": "False"}
_INFERRED = {
    **dict.fromkeys(["integer", "floating", "mixed-integer-float", "decimal", "empty"], "number"),
    **dict.fromkeys(["date", "datetime", "datetime64"], "date"),
}


def clean(value: object) -> str:
    """Spell a cell in one way, whatever its spaces and accents, and whether 1 was stored as 1.0."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    text = normalize("NFC", " ".join(str(value).split()))
    return _TRUTHS.get(text.lower(), text)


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


def seconds_of(dates: Iterable[Any]) -> NDArray[np.float64]:
    """Return dates or ISO 8601 texts as seconds since 1970, and NaN for anything else. No zone means UTC."""
    import pandas as pd

    times = pd.to_datetime(pd.Series(dates), format="ISO8601", utc=True, errors="coerce").dt.tz_localize(None)
    return np.asarray((times.to_numpy("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s"))


class TableRows(Rows):
    """A table whose slices are DataFrames."""

    def __init__(self, matrix: Array, columns: Sequence[Column]) -> None:
        import pandas as pd

        self.matrix, self.columns = matrix, tuple(columns)
        names = pd.Index([column.name for column in columns])
        types = {column.name: pd.CategoricalDtype(column.categories) for column in columns if column.kind == "text"}
        dates = [column.name for column in columns if column.kind == "date"]

        def read(start: int, stop: int) -> Any:
            frame = pd.DataFrame(matrix[start:stop], pd.RangeIndex(start, stop), names, copy=False)
            for name, dtype in types.items():
                frame[name] = pd.Categorical.from_codes(frame[name].fillna(-1).to_numpy(np.intp), dtype=dtype)
            for name in dates:
                frame[name] = (frame[name].to_numpy(np.float64) * 1e6).round().astype("M8[us]")
            return frame

        super().__init__(matrix.shape, matrix.dtype, read)


def table_of(frame: Any, wanted: Sequence[Column] | None = None) -> tuple[NDArray[Any], list[Column]]:
    """Return a DataFrame's matrix and columns; or only the `wanted` columns, converted to their kinds."""
    from pandas.api.types import infer_dtype

    names, dtypes = [clean(name) for name in frame.columns], list(frame.dtypes)
    places = Names(names).require("the table", names if wanted is None else [column.name for column in wanted])
    columns = list(wanted or (Column(name, "number") for name in names))
    plain = [k for k, place in enumerate(places) if dtypes[place].kind in "iuf" and columns[k].kind == "number"]
    if len(plain) == len(places) and all(isinstance(dtypes[place], np.dtype) for place in places):
        return (frame if places == list(range(len(names))) else frame.iloc[:, places]).to_numpy(), columns
    matrix = np.empty((len(frame), len(places)))
    matrix[:, plain] = frame.iloc[:, [places[k] for k in plain]].astype(np.float64).to_numpy()
    for k in sorted(set(range(len(places))) - set(plain)):
        series, column = frame.iloc[:, places[k]], columns[k]
        if series.dtype.kind == "c":
            raise DataError(f"column {column.name!r} has complex numbers")
        if series.dtype.kind == "m":
            series = series.dt.total_seconds()
        kind: Any = column.kind if wanted else _INFERRED.get(infer_dtype(series), "text")
        matrix[:, k], columns[k] = _converted(series, Column(column.name, kind))
    return matrix, columns


def _converted(series: Any, column: Column) -> tuple[NDArray[np.float64], Column]:
    try:
        codes, distinct = series.factorize()
    except TypeError:
        raise DataError(f"column {column.name!r} holds lists or other objects, not numbers, text or dates") from None
    cells = [clean(value) for value in distinct] if series.dtype.kind != "M" or column.kind != "date" else []
    values: Any
    if column.kind == "text":
        column = column._replace(categories=tuple(sorted(set(cells) - TEXT_GAPS)))
        ranks = {cell: rank for rank, cell in enumerate(column.categories)}
        values = [ranks.get(cell, np.nan) for cell in cells]
    elif column.kind == "number":
        values = [float(cell == "True") if cell in ("True", "False") else cell_value(cell) for cell in cells]
    elif cells:
        seconds = seconds_of(cells).tolist()
        values = [own if own == own or cell in TEXT_GAPS else None for cell, own in zip(cells, seconds, strict=True)]
    else:
        values = seconds_of(distinct).tolist()
    if None in values:
        code = values.index(None)
        row = series.index[np.argmax(codes == code)]
        raise DataError(f"row {row}, column {column.name!r}: {cells[code][:40]!r} is not a {column.kind}")
    return np.array([*values, np.nan])[codes], column
