"""Quantisation: one byte for each weight of the convolutions and dense layers, and for each value that they read.

A weight is a whole number from -127 to 127, times a step for its node and channel. An activation is a whole number
times a step for its buffer; it is unsigned if the samples never made it negative. Zero stays exactly zero.
"""

from dataclasses import fields, replace

import numpy as np
from numpy.typing import NDArray

from hdm.program.compiled import CompiledProgram
from hdm.program.operations import Buffer, Convolve, Forest, Margin, Measure, Operation, Pad, Program

_MOST_TAPS = 2**31 // (127 * 255)  # whose sum cannot overflow
_NO_EXIT = 2.0  # a threshold that no confidence reaches


def quantized(program: Program, samples: NDArray) -> Program:
    """Return the program in int8, with steps that cover the activations of these samples."""
    unpadded = {op.y: op.x for op in program.all_operations() if isinstance(op, Pad)}
    ranges = _ranges(program, _worth_bytes(program, unpadded), samples)
    stored = {buffer: _in_bytes(buffer, low, high) for buffer, (low, high) in ranges.items() if low or high}
    for padded, source in unpadded.items():
        if source in stored:
            stored[padded] = replace(padded, dtype=stored[source].dtype, step=stored[source].step)

    def convert(operation: Operation) -> list[Operation]:
        parts = {part.name: getattr(operation, part.name) for part in fields(operation)}
        buffers = {name: stored.get(part, part) for name, part in parts.items() if isinstance(part, Buffer)}
        operation = replace(operation, **buffers)
        if isinstance(operation, Pad) and operation.y.step is not None:
            operation = replace(operation, fill=max(operation.fill, np.iinfo(operation.y.dtype).min))
        return [_with_int8_weights(operation) if isinstance(operation, Convolve) else operation]

    return program.rewritten(convert)


def _worth_bytes(program: Program, unpadded: dict[Buffer, Buffer]) -> set[Buffer]:
    """Return the buffers that convolutions read.

    A table's inputs are left out: one step cannot suit both a rare category, which is scaled to a great value, and the
    other columns. So is the forest's mean, which is summed in place.
    """
    readers = [op for op in program.all_operations() if isinstance(op, Convolve)]
    buffers = {unpadded.get(op.x, op.x) for op in readers}
    buffers -= {unpadded.get(op.x, op.x) for op in readers if op.window.taps > _MOST_TAPS}
    buffers -= {op.y for op in program.operations if isinstance(op, Forest)}
    if len(program.input.shape) == 1:
        buffers.discard(program.operations[0].y)
    return buffers


def _ranges(program: Program, buffers: set[Buffer], samples: NDArray) -> dict[Buffer, list[float]]:
    """Return each buffer's least and greatest value, or 0 if that is further out."""
    records = {buffer: Buffer(f"{buffer.name}_range", (2,)) for buffer in buffers}

    def measured(operation: Operation) -> list[Operation]:
        if isinstance(operation, Margin):  # too few samples would get past the exits to show the ranges there
            operation = replace(operation, threshold=_NO_EXIT)
        return [operation, Measure(operation.y, records[operation.y])] if operation.y in records else [operation]

    compiled = CompiledProgram(program.rewritten(measured))
    _, failures = compiled.run(samples)
    ranges = {buffer: compiled.left_in(record).tolist() for buffer, record in records.items()}
    if failures or not np.isfinite(list(ranges.values())).all():
        raise ValueError("the samples for int8 are so far outside the training data that the model overflows")
    return ranges


def _in_bytes(buffer: Buffer, low: float, high: float) -> Buffer:
    dtype = "int8" if low < 0 else "uint8"
    return replace(buffer, dtype=dtype, step=max(-low, high) / np.iinfo(dtype).max)


def _with_int8_weights(op: Convolve) -> Convolve:
    largest = np.abs(op.weights).max(axis=2).astype(np.float64)
    steps = np.where(largest > 0, largest / 127, 1)
    weights = np.rint(op.weights / steps[..., None]).astype(np.int8)
    return replace(op, weights=weights, steps=(steps * (op.x.step or 1)).astype(np.float32))
