"""What the estimators of landmarks share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from hdm.engine.scratch import scratch
from hdm.errors import check_real
from hdm.estimators import landmark_inputs as inputs
from hdm.estimators.base import Estimator
from hdm.models.cascade import Cascade, Views
from hdm.models.machine import ONE_PATH
from hdm.models.shapes import Frames, as_real, distances, implied_frames
from hdm.training.run import Run
from hdm.training.starts import Material, ShapeTrainer
from hdm_kernels.contract import Host, Ops

_CHUNK = 256  # shapes whose canvases are held at a time
_DOUBTFUL = 0.05  # the expected error, in box sides, at which the confidence is one half

LANDMARK_OPTIONS = """jitter, rotation : float
        Each training box is moved and scaled by up to this share of its side, and turned by up to this many degrees.
    mirror : "auto", False or sequence of int
        The point that each point becomes in a mirror. "auto" knows iBUG's 68 points, and mirrors no other layout."""

LANDMARK_ATTRIBUTES = """n_points_, n_parameters_ : int
    point_names_ : tuple of str, or None
    mean_shape_ : ndarray of shape (n_points, 2)
        In a box whose centre is 0 and whose side is 1.
    recipe_ : dict
        The options, with the preset's values filled in.
    history_ : list of dict"""


class Unpaired(NamedTuple):
    images: Any = None
    boxes: Any = None
    shapes: Any = None


@dataclass(repr=False, eq=False, kw_only=True)
class LandmarkEstimator(Estimator[Cascade]):
    jitter: float | None = None
    rotation: float | None = None
    mirror: Any = "auto"

    def _trainer(self, true: Host, unpaired: Unpaired, run: Run) -> ShapeTrainer:
        """Check the options, and plan a model for these training shapes."""
        raise NotImplementedError

    def _held_share(self) -> float:
        raise NotImplementedError

    def _prune(self) -> float:
        return ONE_PATH

    def _fit(
        self, images: Any, shapes: Any, boxes: Any, groups: Any, point_names: Sequence[str] | None, unpaired: Unpaired
    ) -> Self:
        with self._fitting() as run:
            trainer, material = self._prepare(images, shapes, boxes, groups, point_names, unpaired, run)
            self.history_ = trainer.fit(material)
            self.point_names_ = None if point_names is None else tuple(map(str, point_names))
            self.recipe_, self._model = trainer.settings(), trainer.cascade
        return self

    def _prepare(
        self,
        images: Any,
        shapes: Any,
        boxes: Any,
        groups: Any,
        point_names: Sequence[str] | None,
        unpaired: Unpaired,
        run: Run,
    ) -> tuple[ShapeTrainer, Material]:
        """Check the data and options, and only then crop the photos."""
        n = inputs.count_images(images)
        points = inputs.read_shapes("shapes", shapes, n)
        if point_names is not None and len(point_names) != points.shape[1]:
            raise ValueError(f"there are {len(point_names)} point_names for {points.shape[1]} points")
        frames = inputs.require_area("shapes", implied_frames(points)) if boxes is None else inputs.read_boxes(boxes, n)
        true, held = frames.inward(points), self._hold_out(np.arange(n) if groups is None else groups, n, run.seed)
        if (unseen := np.isnan(true[~held]).all(axis=0)).any():
            raise ValueError(f"point {unseen.argmax()} is missing from every training shape")
        trainer, lone = self._trainer(true[~held], unpaired, run), true[:0]
        if unpaired.shapes is not None:
            lone = inputs.read_shapes("unpaired_shapes", unpaired.shapes, len(unpaired.shapes), true.shape[1])
            with np.errstate(all="ignore"):
                lone = inputs.require_area("unpaired_shapes", trainer.cascade.frames_for(lone, turned=False)).inward(
                    lone
                )
        readers = [inputs.PhotoReader(images, frames)]
        if unpaired.images is not None:
            own = inputs.read_boxes(unpaired.boxes, inputs.count_images(unpaired.images), "unpaired_boxes")
            readers.append(inputs.PhotoReader(unpaired.images, own, name="unpaired_images"))
        levels, digests = _crop(trainer, readers, run)
        given = (np.asarray(own, np.float64) for own in (boxes, unpaired.boxes, unpaired.shapes) if own is not None)
        run.trains_on(points, held, digests, *given)
        return trainer, Material(levels, true, held, lone)

    def _hold_out(self, groups: Any, n: int, seed: int) -> Host:
        fraction = check_real("validation_fraction", self._held_share(), 0, 1)
        if np.shape(groups) != (n,):
            raise ValueError(f"groups must have shape ({n},); got {np.shape(groups)}")
        names, group = np.unique(groups, return_inverse=True)
        count = round(fraction * len(names))
        if fraction and not 1 <= count < len(names):
            raise ValueError(
                f"validation_fraction={fraction} holds out {count} of {len(names)} groups; each side needs 1"
            )
        return np.random.default_rng(seed).permutation(len(names))[group] < count

    def _align(self, images: Any, boxes: Any, initial: Any) -> Iterator[tuple[Ops, Frames, Views, list[Host]]]:
        """Yield, chunk by chunk, the back end, the boxes, their views, and the shapes in them stage by stage."""
        cascade, n, prune = self._fitted(), inputs.count_images(images), self._prune()
        ops = self._ops(n * sum(stage.machine.most_multiplications(prune) for stage in cascade.stages))
        if (boxes is None) == (initial is None):
            raise ValueError("give either boxes, or initial shapes to start from")
        if initial is None:
            frames = inputs.read_boxes(boxes, n)
        else:
            with np.errstate(all="ignore"):
                frames = cascade.frames_for(inputs.read_shapes("initial", initial, n, self.n_points_))
            inputs.require_area("initial", frames)
        for first in range(0, n, _CHUNK):
            some = frames.select(slice(first, first + _CHUNK))
            views = cascade.look(ops, inputs.PhotoReader(images, some, first), some)
            yield ops, some, views, list(cascade.align(ops, views, prune))

    def predict(self, images: Any, boxes: Any = None, *, initial: Any = None, return_confidence: bool = False) -> Any:
        """Return the shapes (n, points, 2), in the pixels of each image.

        Parameters
        ----------
        images : sequence of arrays
        boxes : array of shape (n, 4)
        initial : array of shape (n, points, 2)
            In place of boxes: shapes whose position, size and tilt to start from, such as a video's last frame's.
        return_confidence : bool
            Also return (n,) scores from 0 to 1. At 0.5 the model expects an error of 5% of the box's side.
        """
        shapes, errors = [], []
        for ops, frames, views, trail in self._align(images, boxes, initial):
            shapes.append(frames.outward(trail[-1]))
            errors += [self._model.expected_error(ops, views, trail[-1])] if return_confidence else []
        points = as_real(np.concatenate(shapes))
        return (points, 1 / (1 + (np.concatenate(errors) / _DOUBTFUL) ** 2)) if return_confidence else points

    def predict_stages(self, images: Any, boxes: Any = None, *, initial: Any = None) -> Host:
        """Return (stages + 1, n, points, 2): the mean shape in each box, and the shape after each stage."""
        chunks = [frames.outward(np.array(trail)) for _, frames, _, trail in self._align(images, boxes, initial)]
        return as_real(np.concatenate(chunks, axis=1))

    def multiplications(self, images: Any, boxes: Any = None, *, initial: Any = None) -> float:
        """Return a shape's mean number of multiplications, in the conv and dense layers that it passes."""
        return sum(
            self._model.multiplications(ops, views, trail, self._prune()) * len(views.canvas)
            for ops, _, views, trail in self._align(images, boxes, initial)
        ) / len(images)

    def score(self, images: Any, shapes: Any, boxes: Any = None) -> float:
        """Return minus the mean error, in box sides, so that higher is better."""
        true = inputs.read_shapes("shapes", shapes, inputs.count_images(images), self.n_points_)
        boxes = (
            inputs.require_area("shapes", self._model.frames_for(true, turned=False)).boxes()
            if boxes is None
            else boxes
        )
        found = np.concatenate([trail[-1] for *_, trail in self._align(images, boxes, None)])
        return -float(distances(found, inputs.read_boxes(boxes, len(true)).inward(true)).mean())

    @property
    def n_points_(self) -> int:
        return len(self._fitted().mean)

    @property
    def mean_shape_(self) -> Host:
        return as_real(self._fitted().mean).copy()

    @property
    def n_parameters_(self) -> int:
        cascade = self._fitted()
        return sum(own.machine.n_parameters for own in (*cascade.stages, cascade.judge) if own)


def _crop(trainer: ShapeTrainer, readers: list[inputs.PhotoReader], run: Run) -> tuple[list[Host], Host]:
    """Return each level's canvases, and a checksum of each photo. Each member of the team reads a share of them."""
    canvas, total = trainer.cascade.canvas, sum(len(reader.frames.unit) for reader in readers)
    levels = [scratch((total, canvas.side >> level, canvas.side >> level), np.uint8) for level in range(canvas.levels)]
    digests, done, step = np.empty(total, np.uint32), 0, _CHUNK * run.team.size
    with run.activity("Cropping photos") as progress:
        for reader in readers:
            for first in range(0, len(reader.frames.unit), step):
                share = run.team.share(min(step, len(reader.frames.unit) - first))
                own = reader.part(first + share.start, first + share.stop)
                assert own.digests is not None
                for parts in run.team.gather([*canvas.crop(trainer.ops, own, own.frames), own.digests]):
                    for whole, part in zip([*levels, digests], parts, strict=True):
                        whole[done : done + len(part)] = part
                    progress.report(done := done + len(parts[0]), total)
    return levels, digests
