"""Clocks."""

import time
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any


def seconds(function: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def interleaved(functions: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """Return each function's median time. They take turns, so that a change in the machine's speed hits all alike."""
    times = [[seconds(function) for function in functions] for _ in range(1 + rounds)][1:]
    return [median(own) for own in zip(*times, strict=True)]
