"""Compiling on all cores. A rehearsal finds the kernels that some work will call, without running any of them.

Numba compiles on one core of a process. So helper processes take a share, and hand it over through the disk cache.
Whatever they fail to deliver is compiled on its first call, as usual.
"""

import importlib
import marshal
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import SimpleQueue
from types import CellType, FunctionType
from typing import Any, TypeAlias

import numba

from hdm_kernels import threads
from hdm_kernels.contract import Result, Task
from hdm_kernels.jit import is_missing, kernel, recorder

_WORTH_A_PROCESS = 3  # kernels; a process takes about as long to start as one takes to compile
_MOST_PROCESSES = 8

_Types: TypeAlias = tuple[Any, ...]
_Compile: TypeAlias = Callable[[Any, _Types], None]


class _Rehearsal:
    """Stands in for a `Recording`, but only notes the kernels that the cache lacks."""

    has_begun_task = False

    def __init__(self) -> None:
        self.missing: dict[Any, _Types] = {}

    def call(self, compiled: Any, arguments: tuple[Any, ...]) -> None:
        if compiled not in self.missing and is_missing(compiled):
            self.missing[compiled] = tuple(map(numba.typeof, arguments))

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        return list(map(function, tasks))


def compile_for(work: Callable[[], object], cores: int) -> None:
    """Compile the kernels that `work` calls. They do nothing meanwhile, so it must not rely on their results."""
    is_python = Path(sys.executable or "").name.lower().startswith("python")  # and no program that embeds it
    if cores == 1 or not is_python:
        return
    recorder.recording = rehearsal = _Rehearsal()
    try:
        work()
    finally:
        recorder.recording = None
    processes = min(cores, _MOST_PROCESSES, len(rehearsal.missing) // _WORTH_A_PROCESS)
    if processes > 1:
        _share(rehearsal.missing, processes, cores)


def _share(missing: dict[Any, _Types], processes: int, cores: int) -> None:
    """Each process takes the next kernel when it is free. The longest come first, so that all end together."""
    free: SimpleQueue[_Compile] = SimpleQueue()
    free.put(lambda compiled, types: compiled.compile(types))

    def on_a_free_process(compiled: Any) -> None:
        compile_there = free.get()
        try:
            compile_there(compiled, missing[compiled])
        finally:
            free.put(compile_there)

    with ExitStack() as stack, suppress(OSError, EOFError):
        for _ in range(processes - 1):
            free.put(_start_helper(stack))
        longest_first = sorted(missing, key=lambda compiled: -len(compiled.py_func.__code__.co_code))
        threads.share(on_a_free_process, longest_first, cores)


def _start_helper(stack: ExitStack) -> _Compile:
    """Start a process that runs `_serve`, and ends with the stack."""
    helper = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
    )
    stack.enter_context(helper)
    stack.callback(helper.kill)

    def compile_there(compiled: Any, types: _Types) -> None:
        assert helper.stdin and helper.stdout
        function = compiled.py_func
        constants = [cell.cell_contents for cell in function.__closure__ or ()]
        pickle.dump((function.__module__, marshal.dumps(function.__code__), constants, types), helper.stdin)
        if not helper.stdout.readline():
            raise EOFError("the helper has ended")

    return compile_there


def _serve() -> None:
    """Compile each kernel that comes on standard input, and answer with a line."""
    while True:
        module, code, constants, types = pickle.load(sys.stdin.buffer)
        names = vars(importlib.import_module(module))
        function: Any = FunctionType(marshal.loads(code), names, closure=tuple(map(CellType, constants)))
        kernel(function).compile(types)
        print(flush=True)


if __name__ == "__main__":
    _serve()
