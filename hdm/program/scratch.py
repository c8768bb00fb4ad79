"""Where each buffer lies in the scratch memory. Buffers that are never needed at the same time share it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hdm.program.operations import Buffer
from hdm.program.syntax import MOST_LANES

ALIGNMENT = 64


class Layout(NamedTuple):
    offsets: dict[Buffer, int]
    size: int  # in bytes, like the offsets


def lay_out(steps: Iterable[Iterable[Buffer]]) -> Layout:
    """Take the buffers that each step uses. The largest is placed first, each as low as is free during its life."""
    lives: dict[Buffer, range] = {}
    for step, buffers in enumerate(steps):
        for buffer in buffers:
            lives[buffer] = range(lives[buffer].start if buffer in lives else step, step + 1)

    placed: list[tuple[range, range]] = []  # the bytes and the life of each
    offsets = {}
    for buffer in sorted(lives, key=_bytes, reverse=True):
        life, size, offset = lives[buffer], _bytes(buffer), 0
        for taken in sorted((place for place, other in placed if _overlap(life, other)), key=lambda place: place.start):
            if _overlap(taken, range(offset, offset + size)):
                offset = taken.stop
        placed.append((range(offset, offset + size), life))
        offsets[buffer] = offset
    return Layout({buffer: offsets[buffer] for buffer in lives}, max(place.stop for place, _ in placed))


def _bytes(buffer: Buffer) -> int:
    """A buffer ends with slack, for a vector that starts at its last value."""
    size = (buffer.size + MOST_LANES - 1) * np.dtype(buffer.dtype).itemsize
    return -(-size // ALIGNMENT) * ALIGNMENT


def _overlap(first: range, second: range) -> bool:
    return first.start < second.stop and second.start < first.stop
