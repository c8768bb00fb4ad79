"""What a file holds of a fitted estimator of landmarks."""

from typing import Any

import numpy as np

from hdm.errors import check_choice, check_real, check_whole
from hdm.estimators.landmarks import LandmarkEstimator
from hdm.estimators.model_state import describe_model, prefixed, restore_model, under
from hdm.models.cascade import Canvas, Cascade, Stage
from hdm.models.shapes import Frames, as_complex, as_real
from hdm_kernels.contract import Host

_LARGEST_CANVAS = 2048  # kernels number a canvas's pixels in float32


def describe(model: LandmarkEstimator) -> tuple[dict[str, Any], dict[str, Host]]:
    cascade = model._fitted()
    stages: list[dict[str, Any]] = []
    description = {
        "point_names": model.point_names_,
        "canvas": cascade.canvas._asdict(),
        "follows": cascade.follows,
        "stages": stages,
    }
    arrays = {"mean_shape": as_real(cascade.mean), "tight_square": as_real(np.ravel(cascade.tight))}
    for number, (machine, level, gain) in enumerate(filter(None, (*cascade.stages, cascade.judge))):
        own, own_arrays = describe_model(machine)
        stages.append(own | {"level": level, "gain": gain})
        arrays |= prefixed(f"stage{number}.", own_arrays)
    return description, arrays


def restore(model: LandmarkEstimator, description: dict[str, Any], arrays: dict[str, Host]) -> None:
    mean, canvas = as_complex(arrays["mean_shape"].reshape(-1, 2)), Canvas(**description["canvas"])
    check_real("the canvas's reach", canvas.reach, 0.5, 1e4)
    if canvas.side > _LARGEST_CANVAS or canvas.side >> check_whole("the canvas's levels", canvas.levels, 1) < 1:
        raise ValueError(f"a canvas cannot have {canvas.side} pixels a side in {canvas.levels} levels")

    stages = []
    for number, stage in enumerate(description["stages"]):
        outputs = 1 if number == len(description["stages"]) - 1 else 2 * len(mean)
        machine = restore_model(stage, under(f"stage{number}.", arrays), (2 * len(mean),), outputs)
        if machine.inputs is not None:
            raise ValueError(f"stage {number} does not read photos")
        check_choice("a stage's level", stage["level"], range(canvas.levels))
        stages.append(Stage(machine, stage["level"], check_real("gain", stage["gain"], 0)))

    names, tight = description["point_names"], Frames(*as_complex(arrays["tight_square"].reshape(2, 1, 1, 2)))
    if names is not None and len(names) != len(mean):
        raise ValueError(f"it has {len(names)} names for {len(mean)} points")
    model.point_names_ = names and tuple(map(str, names))
    model._model = Cascade(mean, tight, canvas, bool(description["follows"]), stages[:-1], stages[-1])
