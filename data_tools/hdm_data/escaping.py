"""Text that is safe to show in a terminal or a spreadsheet."""

import re

# Control characters, line breaks, what reverses the direction of the text after it, and halves of characters.
# Other invisible characters stay: Persian and emoji are spelled with joiners.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Escape what a terminal would act on or could not show."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def safe_cell(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula; a signed number is not one."""
    if not isinstance(value, str):
        return value
    is_formula = value.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[+-][\d.]*", value)
    return f"'{printable(value)}" if is_formula else printable(value)
