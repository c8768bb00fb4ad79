"""A table's file as numbered lines of text."""

from collections.abc import Iterator
from pathlib import Path

from hdm_data import limits
from hdm_data.dataset import DataError
from hdm_data.text import NOT_TEXT, encoding_of

_SAMPLE = 2**18  # bytes


def file_encoding(path: Path) -> str:
    """Return the encoding of a file of any size, going by its first part that is not plain ASCII."""
    with path.open("rb") as file:
        while sample := bytearray(file.read(_SAMPLE)):
            if sample.isascii():
                continue
            # Two ASCII bytes at an even length end a character, in UTF-8 and UTF-16 alike.
            while not sample[-2:].isascii() and (pair := file.read(2)):
                sample += pair
            encoding = encoding_of(bytes(sample))
            if encoding is None:
                raise DataError(f"{path} {NOT_TEXT}; save it as UTF-8")
            return encoding
    return "utf-8"


def numbered_lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    """Yield each line with its number, from 1."""
    longest = limits.LINE.value
    number = 0
    with path.open(encoding=encoding) as file:
        try:
            while line := file.readline(longest + 1):
                number += 1
                if len(line) > longest:
                    raise limits.LINE.error(f"{path}, line {number},")
                if "\0" in line:
                    raise DataError(f"{path}, line {number}: it has a NUL character, so it is not text")
                yield number, line
        except UnicodeDecodeError as error:
            number += 1 + error.object[: error.start].count(b"\n")
            raise DataError(f"{path}, line {number}: the encoding changes here; save all of it as UTF-8") from None
