"""The processes that train one model together, over MPI; or one process alone."""

import os
import sys
import time
from functools import cache
from types import TracebackType
from typing import Any, TypeVar

import numpy as np

from hdm_kernels.contract import Array, Ops

Value = TypeVar("Value")

_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")  # set by launchers
_FORWARDING_SECONDS = 2  # for the launcher to pass on a failing process's message; an abort drops what it has not read


class Communicator:
    """MPI's name for a group of processes, each with a rank from 0. This base is the group of one process.

    `local_size` counts the processes on this computer.
    """

    rank = 0
    size = local_size = 1

    def share(self, n: int) -> slice:
        """Return this process's part of `n` things."""
        return slice(n * self.rank // self.size, n * (self.rank + 1) // self.size)

    def gather(self, value: Value) -> list[Value]:
        """Return every process's value, in the order of their ranks."""
        return [value]

    def broadcast(self, value: Value) -> Value:
        """Return the value of rank 0."""
        return value

    def sum_in_place(self, ops: Ops, array: Array) -> None:
        """Replace an array by the sum of every process's."""

    def abort(self, status: int) -> None:
        """End the other processes, which would wait for this one for ever."""


class _MpiCommunicator(Communicator):
    def __init__(self, mpi: Any) -> None:
        self._mpi, self._world = mpi, mpi.COMM_WORLD
        self.rank, self.size = self._world.rank, self._world.size
        self.local_size = self._world.Split_type(mpi.COMM_TYPE_SHARED).size
        report = sys.excepthook

        def report_and_abort(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
            report(kind, error, trace)
            self.abort(1)

        sys.excepthook = report_and_abort

    def gather(self, value: Value) -> list[Value]:
        return self._world.allgather(value)

    def broadcast(self, value: Value) -> Value:
        return self._world.bcast(value)

    def sum_in_place(self, ops: Ops, array: Array) -> None:
        host = array if ops.on_host else ops.to_host(array, np.float32)
        self._world.Allreduce(self._mpi.IN_PLACE, host)
        if not ops.on_host:
            array[:] = ops.asarray(host)

    def abort(self, status: int) -> None:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
            time.sleep(_FORWARDING_SECONDS)
        finally:
            self._world.Abort(status)


SINGLE_PROCESS = Communicator()


def launched() -> int:
    """Return how many processes mpiexec or srun has started, this one among them."""
    return next((int(os.environ[name]) for name in _SIZES if os.environ.get(name, "").isdecimal()), 1)


@cache
def world() -> Communicator:
    """Return the group of all those processes."""
    if (size := launched()) < 2:
        return SINGLE_PROCESS
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the second, if there is no MPI library
        raise ValueError(
            f"this is one of {size} processes, which can train together only through MPI, and that is missing "
            f"({str(error).splitlines()[0]}); install it with: pip install mpi4py mpich; "
            "or train in this process alone, with --no-distributed or distributed=False"
        ) from None
    if MPI.COMM_WORLD.size != size:
        raise ValueError(
            f"{size} processes were started, and MPI sees {MPI.COMM_WORLD.size}: "
            "mpi4py must use the MPI library that the launcher belongs to; "
            "or train in this process alone, with --no-distributed or distributed=False"
        )
    return _MpiCommunicator(MPI)
