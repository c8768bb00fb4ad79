"""The circumstances of one fit: what it shows, where it keeps checkpoints, and who shares the work."""

import signal
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

import numpy as np

from hdm import progress
from hdm.engine.stream import Stream
from hdm.models.scaling import Summary
from hdm.training.journal import Journal
from hdm.training.team import ALONE, Team
from hdm_kernels.contract import Host, Ops

BackEnd: TypeAlias = Callable[[int, float], Ops]
"""Chooses one, given the samples of all epochs and the multiplications of each."""

_DIGESTED = 256  # rows of a stream


@dataclass
class Run:
    seed: int
    verbose: bool = False
    journal: Journal | None = None
    team: Team = ALONE
    loops: int = 0  # how many runs of the loop have begun
    stopping: bool = False

    def activity(self, title: str) -> AbstractContextManager[progress.Activity]:
        return progress.activity(title, self.verbose and not self.team.rank)

    def say(self, text: str) -> None:
        if self.verbose and not self.team.rank:
            progress.say(text)

    def survey(self, data: Host | Stream) -> Summary:
        """Summarise the data, of which each member reads a share."""
        parts = Summary.parts(data)
        own = [Summary.of(data, part) for part in parts[self.team.share(len(parts))]]
        return Summary.merged([part for parts in self.team.gather(own) for part in parts])

    def trains_on(self, *arrays: Any) -> None:
        """Tie the checkpoints and the team to these data. Call it once, before the loop."""
        if not self.journal and self.team is ALONE:
            return
        digest = 0
        for own in arrays:
            if isinstance(own, Stream):  # its summary, among the arrays, stands for the other rows
                own = own.read(np.linspace(0, len(own) - 1, _DIGESTED, dtype=np.int64))
            array = np.ascontiguousarray(own)
            digest = zlib.crc32(array.reshape(-1).view(np.uint8).data, zlib.crc32(repr(array.shape).encode(), digest))
        if len(set(self.team.gather(digest))) > 1:
            raise ValueError(
                "the processes were given different data; give each the whole set, of which it takes its share, "
                "or set distributed=False to train a model in each"
            )
        if self.journal:
            self.journal.agree("data", digest)

    def stop(self) -> NoReturn:
        """Write the journal and end the fit. Every member calls this at the same point."""
        assert self.journal
        self.journal.write()
        self.team.gather(None)  # the others wait for the file
        raise KeyboardInterrupt

    @contextmanager
    def deferring_signals(self) -> Iterator[None]:
        """Once there is work to keep, a first Ctrl-C or SIGTERM only sets `stopping`, for the next step to act on."""
        if not self.journal or threading.current_thread() is not threading.main_thread():
            yield
            return

        def defer(*_: object) -> None:
            if self.stopping or not self.loops:
                raise KeyboardInterrupt
            self.stopping = True

        earlier = {number: signal.signal(number, defer) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
            if any(self.team.gather(self.stopping)):  # it came after the last step
                self.stop()
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)
