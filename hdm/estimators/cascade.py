"""The cascade of section 4.2, as an estimator of landmarks."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

from hdm.errors import check_choice, check_real
from hdm.estimators import landmark_inputs as inputs
from hdm.estimators.base import RUN_OPTIONS
from hdm.estimators.landmarks import LANDMARK_ATTRIBUTES, LANDMARK_OPTIONS, LandmarkEstimator, Unpaired
from hdm.estimators.options import overridden
from hdm.models.cascade_presets import CASCADE_PRESETS
from hdm.models.machine import ONE_PATH
from hdm.training.cascade import CascadeTrainer
from hdm.training.run import Run
from hdm_kernels.contract import Host


@dataclass(repr=False, eq=False)
class LandmarkCascade(LandmarkEstimator):
    __doc__ = f"""Finds the landmarks of an object in a box, by stages of trees that each move the shape a little.

    Parameters
    ----------
    preset : {{"auto", "paper", "ndf"}}
        Our best, the paper's cascade, or the paper's comparison. Every option that is None takes the preset's value.
    stages, depth, n_trees : int
        The length of the cascade, and the depth and number of the trees in each stage.
    prune : float
        Algorithm 1's threshold, used in prediction alone: 0.5 takes one path, 0 takes all. It can change after `fit`.
    epochs, batch_size, learning_rate, tolerance, decoder_layer_sizes
        As in `DHMRegressor`, for each stage.
    validation_fraction : float
        The share of the `groups` that is held out and scored after each stage.
    starts : int
        How many boxes training draws for each shape. An epoch passes over all of them.
    {LANDMARK_OPTIONS}
    {RUN_OPTIONS}

    Attributes
    ----------
    {LANDMARK_ATTRIBUTES}
        The mean error, in box sides, before the first stage and after each.
    """

    preset: str = "auto"
    _: KW_ONLY
    stages: int | None = None
    depth: int | None = None
    n_trees: int | None = None
    prune: float = ONE_PATH
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    tolerance: float | None = None
    starts: int | None = None
    decoder_layer_sizes: Sequence[int] | None = None
    validation_fraction: float | None = None

    def fit(
        self,
        images: Any,
        shapes: Any,
        boxes: Any = None,
        *,
        groups: Any = None,
        point_names: Sequence[str] | None = None,
    ) -> Self:
        """Train a new model.

        Parameters
        ----------
        images : sequence of arrays, each (height, width) or (height, width, channels)
            Of any size, type and scale. Each is read once and cropped, so the sequence may load them on demand.
        shapes : array of shape (n, points, 2)
            x then y, in 0-based pixels; NaN where a point is missing.
        boxes : array of shape (n, 4), optional
            Left, top, right, bottom, of the kind that `predict` will get. By default, the square with the centre and
            the area of each shape's tight box.
        groups : array of shape (n,), optional
            Shapes of one group stay on one side of the validation split.
        point_names : sequence of str, optional
        """
        return self._fit(images, shapes, boxes, groups, point_names, Unpaired())

    def _trainer(self, true: Host, unpaired: Unpaired, run: Run) -> CascadeTrainer:
        check_choice("preset", self.preset, CASCADE_PRESETS)
        self._prune()
        preset, mirror = CASCADE_PRESETS[self.preset], inputs.read_mirror(self.mirror, true)
        design, recipe = overridden(preset.design(len(true)), vars(self)), overridden(preset.recipe, vars(self))
        augmentation = overridden(preset.augmentation, vars(self))
        return CascadeTrainer(partial(self._training_ops, run), run, preset, design, augmentation, recipe, true, mirror)

    def _held_share(self) -> float:
        return self.validation_fraction or 0

    def _prune(self) -> float:
        return check_real("prune", self.prune, 0, 1, "[]")
