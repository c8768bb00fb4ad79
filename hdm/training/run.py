"""The circumstances of one fit: where it computes, what it shows, its checkpoint, and who shares the work."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from hdm import progress
from hdm.backends import choose_ops, count_threads
from hdm.options.run import RunOptions
from hdm.training.checkpoint import Checkpoint
from hdm.training.mpi import SINGLE_PROCESS, Communicator, world
from hdm_kernels.contract import Ops


@dataclass
class Run:
    seed: int
    options: RunOptions = field(default_factory=RunOptions)
    checkpoint: Checkpoint | None = None
    communicator: Communicator = SINGLE_PROCESS
    loops: int = 0  # how many runs of the loop have begun
    stopping: bool = False
    backend_used: str = ""

    @classmethod
    def start(cls, options: RunOptions, seed: int, identity: Mapping[str, Any]) -> "Run":
        """`identity` has the settings that a checkpoint must share with the fit that resumes it."""
        communicator = world() if options.distributed else SINGLE_PROCESS
        seed = communicator.broadcast(seed)
        if options.checkpoint is None:
            if options.resume:
                raise ValueError("resume=True needs the file to go on from, as checkpoint=PATH")
            return cls(seed, options, None, communicator)
        checkpoint = Checkpoint(options.checkpoint, writer=not communicator.rank)
        if checkpoint.writer:
            checkpoint.open(options.resume)
        checkpoint.identity, checkpoint.states = communicator.broadcast((checkpoint.identity, checkpoint.states))
        checkpoint.agree_on_options(identity)
        return cls(checkpoint.identity.setdefault("seed", seed), options, checkpoint, communicator)

    @property
    def skips_safeguards(self) -> bool:
        """Whether this fit resumes one that looked for no identifiers or relatives, and tested no variations."""
        return bool(self.checkpoint and self.checkpoint.identity.get("skips_safeguards"))

    @property
    def threads(self) -> int:
        return count_threads(self.options.n_jobs, self.communicator.local_size)

    def ops(self, multiplications: float) -> Ops:
        options, processes = self.options, self.communicator
        return choose_ops(options.backend, options.n_jobs, multiplications, processes.local_size)

    def training_ops(self, samples: int, multiplications: float) -> Ops:
        """Choose the back end for so many samples over all epochs, each of this forward cost; and say which it is."""
        ops = self.ops(3 * samples * multiplications)
        self.backend_used = ops.name
        processes = self.communicator.size
        self.say(f"Back end: {ops.name}" + (f", on each of {processes} processes" if processes > 1 else ""))
        return ops

    @property
    def verbose(self) -> bool:
        return bool(self.options.verbose) and not self.communicator.rank

    def activity(self, title: str) -> AbstractContextManager[progress.Activity]:
        return progress.activity(title, self.verbose)

    def say(self, text: str) -> None:
        if self.verbose:
            progress.say(text)

    @contextmanager
    def without_callback(self) -> Iterator[None]:
        """For a network that will be no part of the model."""
        options, self.options = self.options, replace(self.options, callback=None)
        try:
            yield
        finally:
            self.options = options
