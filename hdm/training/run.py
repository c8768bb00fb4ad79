"""The circumstances of one fit: where it computes, what it shows, its checkpoint, and who shares the work."""

import json
import signal
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from hdm import progress
from hdm.backends import choose_ops, count_threads
from hdm.inputs.scaling import Summary
from hdm.inputs.stream import Stream
from hdm.options.run import RunOptions
from hdm.store.descriptions import as_json, encode
from hdm.training.checkpoint import Checkpoint
from hdm.training.mpi import SINGLE_PROCESS, Communicator, world
from hdm_kernels import threads
from hdm_kernels.contract import Ops, Result

_DIGESTED = 256  # rows of a stream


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
        # Release 0.1.0 wrote no "defaults". Its "auto" is now called "basic".
        if checkpoint.identity.setdefault("defaults", 1 if checkpoint.identity else 2) == 1:
            identity = {**identity, "preset": "auto"} if identity["preset"] == "basic" else identity
        for name, value in identity.items():
            if name != "prune":  # which training does not use
                checkpoint.agree(name, json.loads(as_json(encode(value))))
        return cls(checkpoint.identity.setdefault("seed", seed), options, checkpoint, communicator)

    @property
    def auto_is_basic(self) -> bool:
        """Whether this fit resumes one that began when "auto" meant what "basic" does now."""
        return bool(self.checkpoint and self.checkpoint.identity["defaults"] == 1)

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

    def scan(self, data: NDArray | Stream, read: Callable[[Sequence[slice]], Result]) -> list[Result]:
        """Return what `read` makes of each part of the data, in order. The processes and their threads share the parts.

        A stream is read by one thread, which keeps its memory small.
        """
        parts, processes = Summary.parts(data), self.communicator
        count = 1 if isinstance(data, Stream) else count_threads(self.options.n_jobs, processes.local_size)
        own = threads.share(read, parts[processes.share(len(parts))], count)
        return [result for results in processes.gather(own) for result in results]

    def summarize(self, data: NDArray | Stream) -> Summary:
        return Summary.merged(self.scan(data, partial(Summary.of, data)))

    def trains_on(self, *arrays: Any) -> None:
        """Tie the checkpoint and the other processes to these data. Call it once, before the loop."""
        if not self.checkpoint and self.communicator is SINGLE_PROCESS:
            return
        digest = 0
        for values in arrays:
            if isinstance(values, Stream):  # its summary, among the arrays, stands for the other rows
                values = values.read(np.linspace(0, len(values) - 1, _DIGESTED, dtype=np.int64))
            array = np.ascontiguousarray(values)
            digest = zlib.crc32(array.reshape(-1).view(np.uint8).data, zlib.crc32(repr(array.shape).encode(), digest))
        if len(set(self.communicator.gather(digest))) > 1:
            raise ValueError(
                "the processes were given different data; give each the whole set, of which it takes its share, "
                "or set distributed=False to train a model in each"
            )
        if self.checkpoint:
            self.checkpoint.agree("data", digest)

    def stop(self) -> NoReturn:
        """Write the checkpoint and end the fit. Every process calls this at the same point."""
        assert self.checkpoint
        self.checkpoint.write()
        self.communicator.gather(None)  # the others wait for the file
        raise KeyboardInterrupt

    @contextmanager
    def deferring_signals(self) -> Iterator[None]:
        """Once there is work to keep, a first Ctrl-C or SIGTERM only sets `stopping`, for the next step to act on."""
        if not self.checkpoint or threading.current_thread() is not threading.main_thread():
            yield
            return

        def defer(*_: object) -> None:
            if self.stopping or not self.loops:
                raise KeyboardInterrupt
            self.stopping = True

        earlier = {number: signal.signal(number, defer) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
            if any(self.communicator.gather(self.stopping)):  # it came after the last step
                self.stop()
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)
