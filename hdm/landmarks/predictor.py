"""A fitted model of landmarks, as one value. The estimators' methods of the same names document the arguments."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hdm.landmarks import inputs
from hdm.landmarks.cascade import DOUBTFUL, Cascade, Views
from hdm.landmarks.description import describe_cascade, restore_cascade
from hdm.landmarks.export import export_cascade
from hdm.landmarks.shapes import Frames, as_real, distances
from hdm.models.base import FittedModel, Settings
from hdm.models.description import Content, Provenance
from hdm_data.files import AnyPath
from hdm_kernels.contract import Ops

_CHUNK = 256  # shapes whose canvases are held at a time


class _Aligned(NamedTuple):
    """The cascade's work on some of the shapes."""

    ops: Ops
    frames: Frames
    views: Views
    trail: list[NDArray]  # the shapes in their boxes: the mean, and then each stage's


@dataclass
class LandmarkPredictor(FittedModel):
    cascade: Cascade
    point_names: tuple[str, ...] | None

    @property
    def n_points(self) -> int:
        return len(self.cascade.mean)

    @property
    def mean_shape(self) -> NDArray:
        return as_real(self.cascade.mean).copy()

    @property
    def n_parameters(self) -> int:
        stages = filter(None, (*self.cascade.stages, self.cascade.confidence_network))
        return sum(stage.model.n_parameters for stage in stages)

    def _frames(self, n: int, boxes: Any, initial: Any) -> Frames:
        if (boxes is None) == (initial is None):
            raise ValueError("give either boxes, or initial shapes to start from")
        if initial is None:
            return inputs.read_boxes(boxes, n)
        with np.errstate(all="ignore"):
            frames = self.cascade.frames_for(inputs.read_shapes("initial", initial, n, self.n_points))
        return inputs.require_area("initial", frames)

    def _align(self, images: Any, boxes: Any, initial: Any, settings: Settings | None) -> Iterator[_Aligned]:
        settings = settings or self.settings
        n = inputs.count_images(images)
        prune = settings.checked_prune()
        ops = settings.ops(n * sum(stage.model.most_multiplications(prune) for stage in self.cascade.stages))
        frames = self._frames(n, boxes, initial)
        for first in range(0, n, _CHUNK):
            some = frames.select(slice(first, first + _CHUNK))
            views = self.cascade.look(ops, inputs.PhotoReader(images, some, first), some)
            yield _Aligned(ops, some, views, list(self.cascade.align(ops, views, prune)))

    def predict(
        self,
        images: Any,
        boxes: Any = None,
        *,
        initial: Any = None,
        return_confidence: bool = False,
        settings: Settings | None = None,
    ) -> Any:
        shapes, errors = [], []
        for ops, frames, views, trail in self._align(images, boxes, initial, settings):
            shapes.append(frames.outward(trail[-1]))
            if return_confidence:
                errors.append(self.cascade.expected_error(ops, views, trail[-1]))
        points = as_real(np.concatenate(shapes))
        return (points, 1 / (1 + (np.concatenate(errors) / DOUBTFUL) ** 2)) if return_confidence else points

    def predict_stages(self, images: Any, boxes: Any, initial: Any, settings: Settings) -> NDArray:
        parts = [part.frames.outward(np.array(part.trail)) for part in self._align(images, boxes, initial, settings)]
        return as_real(np.concatenate(parts, axis=1))

    def multiplications(self, images: Any, boxes: Any, initial: Any, settings: Settings) -> float:
        total = 0.0
        for ops, _, views, trail in self._align(images, boxes, initial, settings):
            total += len(views.canvas) * self.cascade.multiplications(ops, views, trail, settings.prune)
        return total / len(images)

    def error(self, images: Any, shapes: Any, boxes: Any, settings: Settings) -> float:
        """Return the mean distance from the true `shapes`, in box sides."""
        true = inputs.read_shapes("shapes", shapes, inputs.count_images(images), self.n_points)
        if boxes is None:
            boxes = inputs.require_area("shapes", self.cascade.frames_for(true, turned=False)).boxes()
        found = np.concatenate([part.trail[-1] for part in self._align(images, boxes, None, settings)])
        return float(distances(found, inputs.read_boxes(boxes, len(true)).inward(true)).mean())

    def export(self, path: AnyPath, int8: Any = None, settings: Settings | None = None) -> None:
        export_cascade(self.cascade, self.point_names, path, int8, (settings or self.settings).checked_prune())

    def describe(self) -> Content:
        description, arrays = describe_cascade(self.cascade)
        return self.provenance.describe() | {"point_names": self.point_names} | description, arrays

    @classmethod
    def restore(cls, content: Content) -> Self:
        cascade, names = restore_cascade(content), content[0]["point_names"]
        if names is not None and len(names) != len(cascade.mean):
            raise ValueError(f"it has {len(names)} names for {len(cascade.mean)} points")
        return cls(Provenance.restore(content[0]), cascade, names and tuple(map(str, names)))
