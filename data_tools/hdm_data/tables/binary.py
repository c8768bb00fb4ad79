"""Parquet files and Excel workbooks, which pandas reads with the help of an optional package."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hdm_data import limits
from hdm_data.dataset import DataError, some
from hdm_data.files import read_bytes
from hdm_data.tables.cells import Names, clean
from hdm_data.tables.lines import TextFile

SEE_SHEET = "; --sheet chooses another"


def is_parquet(path: Path) -> bool:
    return read_bytes(path, 5) == b"PAR1\x15"


def is_workbook(path: Path) -> bool:
    if read_bytes(path, 2) != b"PK":
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return "xl/workbook.xml" in archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError):
        return path.suffix.lower() == ".xlsx"  # so that the user hears of a damaged workbook


@contextmanager
def _reading(path: Path, kind: str, extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise DataError(f"{path} is {kind}, which needs another package: pip install 'hdm[{extra}]'") from None
    except (DataError, MemoryError):
        raise
    except Exception as error:  # the libraries have many kinds
        raise DataError(f"{path} is {kind} that is damaged or cut off: {error}") from None


def read_parquet(path: Path) -> Any:
    """Return a pandas frame, with any index as its first columns. An index without a name is left out."""
    import pandas as pd

    with _reading(path, "a Parquet file", "parquet"):
        frame = pd.read_parquet(path, dtype_backend="numpy_nullable")  # long whole numbers stay exact beside gaps
        named = [name for name in frame.index.names if name is not None and name not in frame.columns]
        return frame.reset_index(named) if named else frame


def read_workbook(path: Path, sheet: str | None, notes: list[str]) -> TextFile:
    """Return a sheet as the text of a table, with a line for each row. Titles and totals are then found as in any."""
    import pandas as pd

    with _reading(path, "an Excel workbook", "excel"), warnings.catch_warnings(action="ignore", category=UserWarning):
        with zipfile.ZipFile(path) as archive:
            limits.MEMORY.check(sum(member.file_size for member in archive.infolist()), path)
        with pd.ExcelFile(path, engine="openpyxl") as book:
            names = book.sheet_names
            place = 0 if sheet is None else Names(names).find(sheet)
            if place is None:
                raise DataError(f"{path} has no sheet {sheet!r}; its sheets are {some(names, 12)}")
            if sheet is None and len(names) > 1:
                notes.append(f"the sheet {names[0]!r} is read, and not {some(map(repr, names[1:]))}{SEE_SHEET}")
            cells = book.parse(names[place], header=None, dtype=object, na_filter=False)
    text = cells.fillna("").map(clean).to_csv(sep="\t", header=False, index=False, lineterminator="\n")
    return TextFile(path, text.encode())
