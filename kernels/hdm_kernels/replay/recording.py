"""Noting the kernel calls that a function makes, and which of them may run side by side."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hdm_kernels import threads
from hdm_kernels.contract import Result, Task
from hdm_kernels.cpu.memory import SLACK, arena
from hdm_kernels.cpu.processor import Processor
from hdm_kernels.jit import recorder
from hdm_kernels.replay.native import Call, Tape, native_call, play


class _Map(NamedTuple):
    """Tasks that may run side by side."""

    tasks: list["_Sequence"]


_Sequence: TypeAlias = list[Call | _Map]


class Recording:
    """Calls `function` on copies of the inputs, and notes what it does."""

    def __init__(self, cpu: Processor, function: Callable[..., None], inputs: Sequence[NDArray]) -> None:
        self._threads = cpu.threads
        self._inputs = [cpu.empty(*array.shape, dtype=array.dtype.type) for array in inputs]
        self._arrays: list[NDArray] = []  # that the calls point to, and which must therefore stay
        self._scratch_bytes = 0
        self._sequence: _Sequence = []
        self._take(inputs)
        recorder.recording = self
        try:
            function(*self._inputs)
        finally:
            recorder.recording = None
        self._tape = Tape.of([_tasks(item) for item in self._sequence])

    @property
    def has_begun_task(self) -> bool:
        """Whether the present task has made a call, and so has scratch memory that ties it to one thread."""
        return bool(arena.marks and self._sequence)

    def call(self, kernel: Any, arguments: tuple[Any, ...]) -> None:
        kernel.run(*arguments)
        self._sequence.append(native_call(kernel, arguments, self._locate))

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        outer, noted, results = self._sequence, _Map([]), []
        for task in tasks:
            self._sequence = []
            results.append(function(task))
            noted.tasks.append(self._sequence)
        self._sequence = [*outer, noted]
        return results

    def _locate(self, array: NDArray) -> tuple[int, bool]:
        """Return an array's address, and whether that counts from the start of a thread's scratch memory."""
        address = array.ctypes.data
        offset = address - arena.buffer.ctypes.data
        if not 0 <= offset < len(arena.buffer):
            self._arrays.append(array)
            return address, False
        self._scratch_bytes = max(self._scratch_bytes, arena.used + 8 * SLACK)
        return offset, True

    def _take(self, inputs: Sequence[NDArray]) -> None:
        for own, array in zip(self._inputs, inputs, strict=True):
            own[...] = array

    def play_on_dirty_memory(self, inputs: Sequence[NDArray]) -> None:
        """Play it on one thread, whose scratch memory is NaN. So nothing that NumPy has left there can help."""
        self._take(inputs)
        with arena:
            scratch = arena.empty((self._scratch_bytes,), np.uint8)
            scratch.fill(0xFF)
            play(self._tape, self._tape.start(), scratch, True)

    def play(self, inputs: Sequence[NDArray]) -> None:
        self._take(inputs)
        progress = self._tape.start()

        def work(to_the_end: bool = False) -> None:
            with arena:
                play(self._tape, progress, arena.empty((self._scratch_bytes,), np.uint8), to_the_end)

        threads.start(work, min(self._threads, len(self._tape.tasks)) - 1, self._threads)
        work(to_the_end=True)


def _tasks(item: Call | _Map) -> list[list[Call]]:
    """Return the lists of calls that may run side by side. A task that is nothing but a map is taken apart too."""
    if isinstance(item, Call):
        return [[item]]
    return [calls for task in item.tasks for calls in (_tasks(task[0]) if len(task) == 1 else [[*_calls(task)]])]


def _calls(sequence: _Sequence) -> Iterator[Call]:
    for item in sequence:
        if isinstance(item, Call):
            yield item
        else:
            for task in item.tasks:
                yield from _calls(task)
