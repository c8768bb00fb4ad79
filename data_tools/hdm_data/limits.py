"""Limits on what is read. Each is changed by the environment variable of its name, which is read at every check."""

import os
from typing import NamedTuple

from hdm_data.dataset import DataError


class Limit(NamedTuple):
    variable: str
    default: int
    unit: str

    @property
    def value(self) -> int:
        text = os.environ.get(self.variable)
        try:
            return int(float(text)) if text else self.default
        except (ValueError, OverflowError):
            raise DataError(f"{self.variable} should be a number, such as {self.default}, and is {text!r}") from None

    def check(self, amount: int, subject: object) -> None:
        if amount > self.value:
            raise self.error(subject, f"{amount:,}")

    def error(self, subject: object, amount: str = "more") -> DataError:
        return DataError(
            f"{subject} is too large: the limit is {self.value:,} {self.unit}, and it has {amount}; "
            f"set the environment variable {self.variable} to raise the limit"
        )


FILE = Limit("HDM_MAX_FILE_BYTES", 500 * 10**6, "bytes")  # a photo, a file of landmarks or an HDF5 chunk
MEMORY = Limit("HDM_MAX_MEMORY_BYTES", 32 * 10**9, "bytes in memory")  # what is not read lazily
LOADED = Limit("HDM_MAX_LOADED_BYTES", 500 * 10**6, "bytes")  # larger sets are not refused, but streamed
UNPACKED = Limit("HDM_MAX_UNPACKED_BYTES", 64 * 10**9, "bytes unpacked")  # a compressed array
PIXELS = Limit("HDM_MAX_PIXELS", 150 * 10**6, "pixels")
LINE = Limit("HDM_MAX_LINE", 5 * 10**6, "characters")
COLUMNS = Limit("HDM_MAX_COLUMNS", 100_000, "columns")
NESTING = Limit("HDM_MAX_NESTING", 32, "levels of nesting")  # folders, HDF5 groups, XML elements and Torch7 tables
