"""Splitting a batch into micro-batches, by its cost and never by the number of threads."""

import math

_OPERATIONS = 2**29  # about 20 ms of arithmetic, beside which the Python of one walk is small
_ACTIVATIONS = 2**22  # floats; the last-level cache then holds much of them from the forward to the backward pass
_WORTH_A_THREAD = 2**22  # operations


def micro_batches(n: int, operations: float, activations: float) -> list[slice]:
    """Cut `n` samples, of which each has this cost, into near-equal parts; a power of two of them, to share evenly."""
    wanted = max(n * operations / _OPERATIONS, n * activations / _ACTIVATIONS, 1 + (n * operations > _WORTH_A_THREAD))
    parts = min(n, 2 ** math.ceil(math.log2(wanted)))
    return [slice(n * part // parts, n * (part + 1) // parts) for part in range(parts)]
