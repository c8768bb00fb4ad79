"""Warnings about data. They point at the user's line, and a model gives each of them once."""

import inspect
import warnings
from collections.abc import Hashable, Iterable

from hdm.errors import DataWarning


def warn(*notes: str) -> None:
    level = 1
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "hdm":
        frame = frame.f_back
        level += 1
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=level)


class WarnOnce:
    """Remembers what a model has warned about, so that a loop over samples does not repeat it."""

    def __init__(self) -> None:
        self._subjects: set[Hashable] = set()

    def __call__(self, note: str, subjects: Iterable[Hashable]) -> None:
        """Warn, unless all that the note is about has been warned of."""
        new = set(subjects) - self._subjects
        if new:
            warn(note)
            self._subjects |= new

    def forget(self) -> None:
        self._subjects.clear()
