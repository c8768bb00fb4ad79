"""Ways to run what is measured."""

import multiprocessing
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from statistics import median
from typing import Any

import hdm


def seconds(function: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def alone(function: Any, *arguments: Any) -> dict[str, float]:
    """Call a function in a new process, whose memory is then its own."""
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), warnings.simplefilter, ("ignore", hdm.CollapseWarning)
    ) as pool:
        return pool.submit(function, *arguments).result()


def interleaved(functions: Sequence[Callable[[], object]], rounds: int, rest: float = 0.0) -> list[float]:
    """Return each function's median time. They take turns, so that a change in the machine's speed hits all alike.

    `rest` is a pause before each call, in which the spinning threads of the last one go to sleep.
    """

    def timed(function: Callable[[], object]) -> float:
        time.sleep(rest)
        return seconds(function)

    times = [[timed(function) for function in functions] for _ in range(1 + rounds)][1:]
    return [median(own) for own in zip(*times, strict=True)]
