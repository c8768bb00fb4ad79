"""IODA as an estimator of landmarks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from hdm.estimators import landmark_inputs as inputs
from hdm.estimators.base import RUN_OPTIONS
from hdm.estimators.ioda_options import IODA_OPTIONS, IodaOptions
from hdm.estimators.landmarks import LANDMARK_ATTRIBUTES, LANDMARK_OPTIONS, LandmarkEstimator, Unpaired
from hdm.estimators.options import overridden
from hdm.models.cascade_presets import Augmentation
from hdm.models.ioda_presets import auto_faces
from hdm.training.landmark_ioda import LandmarkIodaTrainer
from hdm.training.run import Run
from hdm_kernels.contract import Host


@dataclass(repr=False, eq=False)
class LandmarkIODA(IodaOptions, LandmarkEstimator):
    __doc__ = f"""Finds landmarks with one dense network on a 50x50 crop, which can be pre-trained from both ends.

    Parameters
    ----------
    {IODA_OPTIONS}
    {LANDMARK_OPTIONS}
    {RUN_OPTIONS}

    Attributes
    ----------
    {LANDMARK_ATTRIBUTES}
        The figures of each epoch, with the name of its "phase".
    """

    def fit(
        self,
        images: Any,
        shapes: Any,
        boxes: Any = None,
        *,
        groups: Any = None,
        point_names: Sequence[str] | None = None,
        unpaired_images: Any = None,
        unpaired_boxes: Any = None,
        unpaired_shapes: Any = None,
    ) -> Self:
        """Train a new model, as `LandmarkCascade.fit` does.

        The autoencoders also learn from `unpaired_images`, which need `unpaired_boxes`, and from `unpaired_shapes`.
        """
        if (unpaired_images is None) != (unpaired_boxes is None):
            raise ValueError(
                "unpaired_images and unpaired_boxes go together: with no points, only a box finds the face"
            )
        unpaired = Unpaired(unpaired_images, unpaired_boxes, unpaired_shapes)
        return self._fit(images, shapes, boxes, groups, point_names, unpaired)

    def _trainer(self, true: Host, unpaired: Unpaired, run: Run) -> LandmarkIodaTrainer:
        preset = self._resolve(auto_faces(len(true)), unpaired.images is not None, unpaired.shapes is not None)
        paper = self.preset == "paper"  # which neither turns nor mirrors; its boxes only vary as those of the test do
        augmentation = overridden(Augmentation() if paper else Augmentation(0.07, 12.0), vars(self))
        mirror = inputs.read_mirror(False if paper and inputs.leaves_to_preset(self.mirror) else self.mirror, true)
        return LandmarkIodaTrainer(partial(self._training_ops, run), run, preset, augmentation, true, mirror)
