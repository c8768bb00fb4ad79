"""Hearing of it when a kernel is compiled. This needs no Numba, which a job without kernels need not import."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_reports: list[Callable[[bool], None]] = []


@contextmanager
def on_compile(report: Callable[[bool], None]) -> Iterator[None]:
    """Call `report(True)` when Numba starts on code that is not in the cache, and `report(False)` when it is done."""
    _reports.append(report)
    try:
        yield
    finally:
        _reports.remove(report)


def announce(busy: bool) -> None:
    for report in tuple(_reports):
        report(busy)
