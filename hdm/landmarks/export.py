"""A whole cascade as a program, from the photo and its box to the points; and so as C."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdm.landmarks.cascade import DOUBTFUL, FEATURE_GAIN, Canvas, Cascade, Stage
from hdm.landmarks.inputs import LARGEST_BOX
from hdm.landmarks.lowering import SceneBuffers, SceneChain
from hdm.landmarks.shapes import as_real, centred
from hdm.models.lowering import add_core, require_one_path
from hdm.program import landmark_operations as ops
from hdm.program.files import is_c, write
from hdm.program.operations import Buffer, Lookup, Operation, Program
from hdm_data.files import AnyPath

_PHOTO = Buffer("photo", (), "uint8")  # of any size
_SIZE = Buffer("size", (3,), "int32")
_BOX = Buffer("box", (4,))
_HALVING = np.array([[0.5, 0.5, 2]], np.float32)  # the grid of a canvas on the one before it


def export_cascade(cascade: Cascade, names: Sequence[str] | None, path: AnyPath, int8: Any, prune: float) -> Program:
    """As `hdm.models.export.export`. The C takes a photo and a box."""
    if int8 is not None or not is_c(path):
        raise ValueError("a model of landmarks can be exported only as C (a name that ends in .c), and without int8")
    for stage in cascade.stages:
        require_one_path(stage.model, prune)
    program = Program([_PHOTO, _SIZE, _BOX], _lower(cascade), "points", list(names or ()))
    write(program, path)
    return program


def _lower(cascade: Cascade) -> list[Operation]:
    square = Buffer("square", (3,))
    operations: list[Operation] = [ops.Frame(_BOX, square, _SIZE, LARGEST_BOX)]
    canvases = _add_canvases(operations, cascade.canvas, square)
    shape = _add_constant(operations, "mean_shape", cascade.mean)
    for number, stage in enumerate(cascade.stages):
        unit = _add_stage(operations, f"stage{number}_", cascade, stage, canvases, shape)
        moved = Buffer(f"stage{number}_shape", shape.shape)
        operations.append(ops.Move(operations[-1].y, moved, shape, unit, stage.gain))
        shape = moved
    confidence = cascade.confidence_network
    assert confidence
    _add_stage(operations, "confidence_", cascade, confidence, canvases, shape)
    points = Buffer("points", (shape.size + 1,))
    return [*operations, ops.Place(shape, points, square, operations[-1].y, confidence.gain / DOUBTFUL)]


def _row(points: NDArray) -> NDArray:
    return as_real(points).reshape(1, -1).astype(np.float32)


def _add_constant(operations: list[Operation], name: str, points: NDArray) -> Buffer:
    buffer = Buffer(name, (2 * len(points),))
    operations.append(Lookup(_BOX, buffer, _row(points)))
    return buffer


def _add_canvases(operations: list[Operation], canvas: Canvas, square: Buffer) -> list[Buffer]:
    """Cut the first canvas from the photo, and each further one from the one before it."""
    grid = Buffer("grid", (3,))
    operations.append(ops.Grid(square, grid, canvas.side, canvas.density()))
    canvases: list[Buffer] = []
    for level in range(canvas.levels):
        grey = Buffer(f"canvas{level}_grey", (canvas.side >> level,) * 2)
        if canvases:
            operations.append(
                ops.Resample(canvases[-1], grey, np.array([[*canvases[-1].shape, 1]], np.int32), _HALVING)
            )
        else:
            operations.append(ops.Resample(_PHOTO, grey, _SIZE, grid))
        canvases.append(Buffer(f"canvas{level}", grey.shape, "uint8"))
        operations.append(ops.Stretch(grey, canvases[-1]))
    return canvases


def _add_stage(
    operations: list[Operation], prefix: str, cascade: Cascade, stage: Stage, canvases: list[Buffer], shape: Buffer
) -> Buffer:
    """Return the unit of the stage's updates. The last operation that is added gives the stage's output."""
    model, density = _row(centred(cascade.mean)), cascade.canvas.density(stage.level)
    if cascade.follows:
        unit = Buffer(f"{prefix}unit", (2,))
        operations.append(ops.Pose(shape, unit, model))
    else:
        unit = _add_constant(operations, f"{prefix}unit", np.array([1 + 0j]))
    scene = SceneBuffers.of(canvases[stage.level], shape.size, "float32", prefix)
    operations += [
        ops.Anchor(shape, scene.anchors, scene.canvas.shape[0], density),
        ops.Axes(unit, scene.axes, density),
        ops.Straighten(shape, scene.features, unit, model, FEATURE_GAIN),
    ]
    chain = SceneChain(scene, prefix)
    add_core(chain, stage.model)
    operations += chain.operations
    return unit
