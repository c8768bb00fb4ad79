"""Text that is safe to show in a terminal or a spreadsheet."""

import re


def printable(text: str) -> str:
    """Escape what a terminal would act on or could not show."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def safe_cell(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula; a signed number is not one."""
    if not isinstance(value, str):
        return value
    formula = value.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[+-][\d.]*", value)
    return "'" * formula + printable(value)
