"""What a column with text in it holds: categories, dates, or numbers with a mistake among them."""

import re
from collections import defaultdict
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from hdm_data.dataset import Column, DataError, some
from hdm_data.tables.frames import folded, seconds_of
from hdm_data.tables.scan import Texts
from hdm_data.text import Sheet

_FEW = 10
_ISO_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?([ T]\d.*)?")
_OTHER_DATE = re.compile(r"\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ](\d\d|\d{4})( \d.*)?")
_DRESSED_NUMBER = re.compile(
    r"\(?[-+]?[$€£¥]? ?-?(\d{1,3}([., ']\d{3})+|\d+)([.,]\d+)?(?P<unit> ?[^\d\s()+-]{1,5})?[)-]?"
)
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


def refuse_totals(sheet: Sheet, texts: Texts, last_line: int) -> None:
    if len(texts.lines) > 1 and texts.lines[-1] == last_line and _TOTAL.fullmatch(word := next(reversed(texts.codes))):
        raise DataError(f"{sheet.path}, line {last_line}: {word!r} seems to begin a row of totals; remove it")


def judge(
    sheet: Sheet, name: str, texts: Texts, expected: str | None, notes: list[str]
) -> tuple[Column, NDArray[np.float64]]:
    """Return the column, and the value that each code stands for. A model's features have an `expected` kind."""
    cells = list(texts.codes)

    def refuse(code: int, cause: str) -> NoReturn:
        raise DataError(f"{sheet.path}, line {texts.lines[code]}, column {name!r}: {cause}")

    dated = sum(count for cell, count in zip(cells, texts.counts, strict=True) if _ISO_DATE.fullmatch(cell))
    if expected == "date" or (not expected and dated > 0.9 * sum(texts.counts)):
        if (wrong := np.isnan(seconds := seconds_of(cells))).any():
            refuse(int(wrong.argmax()), f"{cells[wrong.argmax()][:40]!r} is not a date such as 2024-01-31")
        return Column(name, "date"), seconds
    if expected != "text":
        values = [sheet.value(cell) for cell in cells]
        words = [code for code, value in enumerate(values) if value is None]
        numbers = [code for code, value in enumerate(values) if value is not None and value == value]
        if words and (expected == "number" or _are_mistakes(texts, words, numbers)):
            refuse(words[0], sheet.complaint(cells[words[0]]))
        notes += _oddities(name, texts, words, numbers)
    categories = sorted(cells)
    ranks = {cell: rank for rank, cell in enumerate(categories)}
    return Column(name, "text", tuple(categories)), np.array([ranks[cell] for cell in cells], np.float64)


def _are_mistakes(texts: Texts, words: list[int], numbers: list[int]) -> bool:
    """Tell a slip, a unit or a thousands separator from categories such as 1, 2, 3+ and from codes such as A/5."""
    cells = list(texts.codes)
    dressed = [match for code in words if (match := _DRESSED_NUMBER.fullmatch(cells[code]))]
    alike = len(dressed) == len(words) and len({match["unit"] for match in dressed}) == 1
    if alike and (len(cells) > _FEW or any(re.search(r"\d[.,]\d|\d[ ']\d{3}", cell) for cell in cells)):
        return True
    in_words, in_numbers = (sum(texts.counts[code] for code in codes) for codes in (words, numbers))
    if len(numbers) > _FEW:
        return len(words) <= 3 or in_numbers >= 9 * in_words
    return in_words == 1 < in_numbers


def _oddities(name: str, texts: Texts, words: list[int], numbers: list[int]) -> list[str]:
    cells, notes = list(texts.codes), []
    if words and numbers:
        line, word = texts.lines[words[0]], cells[words[0]][:40]
        notes.append(f"column {name!r} has numbers and text, such as {word!r} in line {line}; all are categories")
    if cells and all(map(_OTHER_DATE.fullmatch, cells)):
        notes.append(f"column {name!r} is read as text; for dates, write {cells[0]!r} in the form 2024-01-31")
    elif len(cells) > _FEW and len(cells) > 0.9 * sum(texts.counts):
        notes.append(f"column {name!r} has another text in nearly every row, like a name or an identifier")
    else:
        spellings = defaultdict(list)
        for cell in cells:
            spellings[folded(cell, ignored=r"\.$")].append(repr(cell[:40]))
        if twins := [" and ".join(own) for own in spellings.values() if len(own) > 1 and len(own[0]) > 3]:
            notes.append(f"column {name!r} has categories that are spelled almost alike, and kept apart: {some(twins)}")
    return notes
