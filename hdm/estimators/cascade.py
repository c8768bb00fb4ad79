"""The cascade of section 4.2, as an estimator of landmarks."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from hdm.errors import check_choice, check_real
from hdm.estimators import landmark_inputs as inputs
from hdm.estimators.base import Estimator
from hdm.estimators.options import given
from hdm.models.cascade import Cascade, Views
from hdm.models.cascade_presets import CASCADE_PRESETS, CascadeDesign
from hdm.models.machine import ONE_PATH
from hdm.models.recipe import TreeRecipe
from hdm.models.shapes import Frames, as_real, distances, implied_frames
from hdm.progress import stage
from hdm.training.cascade import CascadeTrainer
from hdm_kernels.contract import Host, Ops

_CHUNK = 256  # shapes whose canvases are held at a time in prediction
_DOUBTFUL = 0.05  # the expected error, in box sides, at which the confidence is one half


@dataclass(repr=False, eq=False)
class LandmarkCascade(Estimator):
    """Finds the landmarks of an object in a box, by stages of trees that each move the shape a little.

    Parameters
    ----------
    preset : {"auto", "paper", "ndf"}
        Our best, the paper's cascade, or the paper's comparison. Every option that is None takes the preset's value.
    stages, depth, n_trees : int
        The length of the cascade, and the depth and number of the trees in each stage.
    prune : float
        Algorithm 1's threshold, used in prediction alone: 0.5 takes one path, 0 takes all. It can change after `fit`.
    epochs, batch_size, learning_rate, tolerance
        As in `DHMRegressor`, for each stage. An epoch passes over all the starts.
    starts : int
        How many boxes training draws for each shape.
    jitter, rotation : float
        Each is moved and scaled by up to this share of its side, and turned by up to this many degrees.
    mirror : "auto", False or sequence of int
        The point that each point becomes in a mirror. "auto" knows iBUG's 68 points, and mirrors no other layout.
    validation_fraction : float
        The share of the `groups` that is held out and scored after each stage.
    backend, n_jobs, random_state, verbose
        As in `DHMRegressor`.

    Attributes
    ----------
    n_points_, n_parameters_ : int
    point_names_ : tuple of str, or None
    mean_shape_ : ndarray of shape (n_points, 2)
        In a box whose centre is 0 and whose side is 1.
    recipe_ : dict
        The options, with the preset's values filled in.
    history_ : list of dict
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
    jitter: float | None = None
    rotation: float | None = None
    mirror: Any = "auto"
    validation_fraction: float | None = None
    backend: str = "auto"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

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
        with self._fitting():
            trainer, frames, true, held = self._prepare(images, shapes, boxes, groups)
            if point_names is not None and len(point_names) != true.shape[1]:
                raise ValueError(f"there are {len(point_names)} point_names for {true.shape[1]} points")
            with stage("Cropping photos", bool(self.verbose)) as progress:
                photo, canvas = inputs.PhotoReader(images, frames), trainer.cascade.canvas
                levels = canvas.crop(trainer.ops, photo, frames, lambda done: progress.report(done, len(true)))
            with stage("Training", bool(self.verbose)) as progress:
                validation = trainer.starts(levels, true, np.flatnonzero(held), False) if held.any() else None
                starts = trainer.starts(levels, true, np.flatnonzero(~held), True)
                self.history_ = trainer.run(starts, validation, progress.report)
            self.point_names_ = None if point_names is None else tuple(map(str, point_names))
            self.recipe_ = vars(trainer.design) | vars(trainer.recipe) | {"mirror": trainer.mirror is not None}
            self._cascade = trainer.cascade
        return self

    def _prepare(self, images: Any, shapes: Any, boxes: Any, groups: Any) -> tuple[CascadeTrainer, Frames, Host, Host]:
        """Check the data and options; return a trainer, the boxes, the shapes in them, and which are held out."""
        check_choice("preset", self.preset, CASCADE_PRESETS)
        check_real("prune", self.prune, 0, 1, "[]")
        n, preset, seed = inputs.count_images(images), CASCADE_PRESETS[self.preset], self._seed()
        points = inputs.read_shapes("shapes", shapes, n)
        frames = inputs.require_area("shapes", implied_frames(points)) if boxes is None else inputs.read_boxes(boxes, n)
        true, held = frames.inward(points), self._hold_out(np.arange(n) if groups is None else groups, n, seed)
        if (unseen := np.isnan(true[~held]).all(axis=0)).any():
            raise ValueError(f"point {unseen.argmax()} is missing from every training shape")
        design = replace(preset.design(int((~held).sum())), **given(vars(self), CascadeDesign))
        recipe, mirror = replace(preset.recipe, **given(vars(self), TreeRecipe)), inputs.read_mirror(self.mirror, true)
        return CascadeTrainer(self._ops(), preset, design, recipe, true[~held], mirror, seed), frames, true, held

    def _hold_out(self, groups: Any, n: int, seed: int) -> Host:
        fraction = check_real("validation_fraction", self.validation_fraction or 0, 0, 1)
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
        cascade, ops, n = self._fitted(), self._ops(), inputs.count_images(images)
        prune = check_real("prune", self.prune, 0, 1, "[]")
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
            errors += [self._cascade.expected_error(ops, views, trail[-1])] if return_confidence else []
        points = as_real(np.concatenate(shapes))
        return (points, 1 / (1 + (np.concatenate(errors) / _DOUBTFUL) ** 2)) if return_confidence else points

    def predict_stages(self, images: Any, boxes: Any = None, *, initial: Any = None) -> Host:
        """Return (stages + 1, n, points, 2): the mean shape in each box, and the shape after each stage."""
        chunks = [frames.outward(np.array(trail)) for _, frames, _, trail in self._align(images, boxes, initial)]
        return as_real(np.concatenate(chunks, axis=1))

    def multiplications(self, images: Any, boxes: Any = None, *, initial: Any = None) -> float:
        """Return a shape's mean number of multiplications, in conv and dense layers, at the current `prune`."""
        return sum(
            self._cascade.multiplications(ops, views, trail, self.prune) * len(views.canvas)
            for ops, _, views, trail in self._align(images, boxes, initial)
        ) / len(images)

    def score(self, images: Any, shapes: Any, boxes: Any = None) -> float:
        """Return minus the mean error, in box sides, so that higher is better."""
        true = inputs.read_shapes("shapes", shapes, inputs.count_images(images), self.n_points_)
        boxes = (
            inputs.require_area("shapes", self._cascade.frames_for(true, turned=False)).boxes()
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

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_cascade")

    def _fitted(self) -> Cascade:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._cascade
