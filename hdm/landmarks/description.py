"""What a model file holds of a cascade."""

from typing import Any

import numpy as np

from hdm.engine.layers import Constant
from hdm.errors import check_choice, check_real, check_whole
from hdm.landmarks.cascade import Canvas, Cascade, Stage
from hdm.landmarks.patches import AppendShape, Patches
from hdm.landmarks.shapes import Frames, as_complex, as_real
from hdm.models.description import Content, Core, describe_core, prefixed, restore_core, under
from hdm.models.mlp import MLP

_LARGEST_CANVAS = 2048  # kernels number a canvas's pixels in float32


def describe_cascade(cascade: Cascade) -> Content:
    """The confidence network is written as the last stage."""
    stages: list[dict[str, Any]] = []
    arrays = {"mean_shape": as_real(cascade.mean), "tight_square": as_real(np.ravel(cascade.tight))}
    for number, (model, level, gain) in enumerate(filter(None, (*cascade.stages, cascade.confidence_network))):
        description, stage_arrays = describe_core(model)
        stages.append(description | {"level": level, "gain": gain})
        arrays |= prefixed(f"stage{number}.", stage_arrays)
    return {"canvas": cascade.canvas._asdict(), "follows": cascade.follows, "stages": stages}, arrays


def restore_cascade(content: Content) -> Cascade:
    description, arrays = content
    mean = as_complex(arrays["mean_shape"].reshape(-1, 2))
    canvas = Canvas(**description["canvas"])
    check_real("the canvas's reach", canvas.reach, 0.5, 1e4)
    if canvas.side > _LARGEST_CANVAS or canvas.side >> check_whole("the canvas's levels", canvas.levels, 1) < 1:
        raise ValueError(f"a canvas cannot have {canvas.side} pixels a side in {canvas.levels} levels")

    stages = []
    coordinates = 2 * len(mean)
    for number, stage in enumerate(description["stages"]):
        outputs = 1 if number == len(description["stages"]) - 1 else coordinates
        stage_content = stage, under(f"stage{number}.", arrays)
        model = restore_core(stage_content, (coordinates,), outputs, special=(Patches, AppendShape))
        _check_wiring(model, coordinates)
        check_choice("a stage's level", stage["level"], range(canvas.levels))
        stages.append(Stage(model, stage["level"], check_real("gain", stage["gain"], 0)))
    tight = Frames(*as_complex(arrays["tight_square"].reshape(2, 1, 1, 2)))
    return Cascade(mean, tight, canvas, bool(description["follows"]), stages[:-1], stages[-1])


def _check_wiring(model: Core, coordinates: int) -> None:
    """Refuse a stage in which any layer but `Patches` gets the scenes, or `Patches` gets anything else."""
    first = model.networks[:1] if isinstance(model, MLP) else model.plan.first_networks()
    for network in model.weights.networks:
        for position, layer in enumerate(network.layers):
            sees_scenes = position == 0 and network in first and not isinstance(layer, Constant)
            appends_badly = isinstance(layer, AppendShape) and layer.size != coordinates
            if isinstance(layer, Patches) != sees_scenes or appends_badly:
                raise ValueError(f"its {network.name} has {layer}, which does not fit its input")
