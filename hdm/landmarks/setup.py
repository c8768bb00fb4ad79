"""From a landmark estimator's options and data to a trainer, and the cropped photos that it learns from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from hdm.errors import check_real
from hdm.estimators.warm_start import GENTLER, starting_point
from hdm.landmarks import inputs
from hdm.landmarks.cascade_training import CascadeTrainer
from hdm.landmarks.ioda_training import LandmarkIodaTrainer
from hdm.landmarks.options import Augmentation, CascadeChoice
from hdm.landmarks.predictor import LandmarkPredictor
from hdm.landmarks.presets import CASCADE_PRESETS, ioda_auto
from hdm.landmarks.scratch import scratch
from hdm.landmarks.shapes import implied_frames
from hdm.landmarks.training import ShapeData, ShapeTrainer
from hdm.options.declaration import overridden, refuse
from hdm.options.trees import Decoding, Pruning
from hdm.training import ioda_presets
from hdm.training.run import Run

Options: TypeAlias = Mapping[str, Any]
Trainer = TypeVar("Trainer", bound=ShapeTrainer)

_DESIGN = ("preset", "stages", "depth", "n_trees", "decoder_layer_sizes")  # which a warm start keeps
_CHUNK = 256  # photos that a process crops at a time


class Given(NamedTuple):
    """The arguments of `fit`, unchecked."""

    images: Any
    shapes: Any
    boxes: Any = None
    groups: Any = None
    point_names: Sequence[str] | None = None
    unpaired_images: Any = None
    unpaired_boxes: Any = None
    unpaired_shapes: Any = None


def set_up_cascade(options: Options, given: Given, run: Run) -> tuple[CascadeTrainer, ShapeData]:
    start: LandmarkPredictor | None = starting_point(options, _DESIGN)
    if start:
        given = _in_order_of(start, given)

    def plan(true: NDArray) -> CascadeTrainer:
        preset = CASCADE_PRESETS[overridden(CascadeChoice(), options).preset]
        overridden(Pruning(), options)
        mirror = inputs.read_mirror(options["mirror"], true)
        design = overridden(preset.design(len(true)), options)
        recipe = overridden(preset.recipe, options)
        code = overridden(Decoding(), options).decoder_layer_sizes
        if start and options["learning_rate"] is None:
            recipe = replace(recipe, learning_rate=GENTLER * recipe.learning_rate)
        trainer = CascadeTrainer(
            run, preset, design, code, overridden(preset.augmentation, options), recipe, true, mirror
        )
        if start:
            trainer.go_on_from(start.cascade)
        return trainer

    return _set_up(plan, options["validation_fraction"] or 0, given, run)


def _in_order_of(start: LandmarkPredictor, given: Given) -> Given:
    """Return the data with a fitted model's points, in its order; or refuse them."""
    ours, theirs = start.point_names, None if given.point_names is None else list(map(str, given.point_names))
    count = inputs.read_shapes("shapes", given.shapes, inputs.count_images(given.images)).shape[1]
    refuse(count != start.n_points, f"the shapes have {count} points, and the model has {start.n_points}")
    if ours is None or theirs is None or len(theirs) != count:
        return given._replace(point_names=theirs or ours)
    if absent := [name for name in ours if name not in theirs]:
        raise ValueError(f"the shapes have no point named {absent[0]}, which the model has")
    return given._replace(shapes=np.asarray(given.shapes)[:, [theirs.index(name) for name in ours]], point_names=ours)


def set_up_ioda(options: Options, given: Given, run: Run) -> tuple[LandmarkIodaTrainer, ShapeData]:
    def plan(true: NDArray) -> LandmarkIodaTrainer:
        unpaired = given.unpaired_images is not None, given.unpaired_shapes is not None
        preset = ioda_presets.resolve(options, ioda_auto(len(true)), *unpaired)
        paper = options["preset"] == "paper"  # which neither turns nor mirrors; its boxes vary as those of the test do
        augmentation = overridden(Augmentation() if paper else Augmentation(0.07, 12.0), options)
        mirror = False if paper and inputs.leaves_to_preset(options["mirror"]) else options["mirror"]
        return LandmarkIodaTrainer(run, preset, augmentation, true, inputs.read_mirror(mirror, true))

    if (given.unpaired_images is None) != (given.unpaired_boxes is None):
        raise ValueError("unpaired_images and unpaired_boxes go together: with no points, only a box finds the face")
    return _set_up(plan, ioda_presets.held_share(options), given, run)


def _set_up(plan: Callable[[NDArray], Trainer], held_share: float, given: Given, run: Run) -> tuple[Trainer, ShapeData]:
    """Check the data, let `plan` check the options for the training shapes, and only then crop the photos."""
    n = inputs.count_images(given.images)
    points = inputs.read_shapes("shapes", given.shapes, n)
    if given.point_names is not None and len(given.point_names) != points.shape[1]:
        raise ValueError(f"there are {len(given.point_names)} point_names for {points.shape[1]} points")
    if given.boxes is None:
        frames = inputs.require_area("shapes", implied_frames(points))
    else:
        frames = inputs.read_boxes(given.boxes, n)
    true = frames.inward(points)
    if given.boxes is not None:
        inputs.warn_of_points_outside(points, np.asarray(given.boxes, np.float64))
    held = hold_out(np.arange(n) if given.groups is None else given.groups, n, held_share, run.seed)
    if (unseen := np.isnan(true[~held]).all(axis=0)).any():
        raise ValueError(f"point {unseen.argmax()} is missing from every training shape")

    trainer = plan(true[~held])
    trainer.point_names = None if given.point_names is None else tuple(map(str, given.point_names))
    unpaired_shapes = true[:0] if given.unpaired_shapes is None else _in_their_boxes(given.unpaired_shapes, trainer)
    readers = [inputs.PhotoReader(given.images, frames)]
    if given.unpaired_images is not None:
        boxes = inputs.read_boxes(given.unpaired_boxes, inputs.count_images(given.unpaired_images), "unpaired_boxes")
        readers.append(inputs.PhotoReader(given.unpaired_images, boxes, name="unpaired_images"))
    levels, digests = _crop(trainer, readers, run)
    optional = given.boxes, given.unpaired_boxes, given.unpaired_shapes
    run.trains_on(points, held, digests, *(np.asarray(array, np.float64) for array in optional if array is not None))
    return trainer, ShapeData(levels, true, held, unpaired_shapes)


def _in_their_boxes(unpaired_shapes: Any, trainer: ShapeTrainer) -> NDArray:
    shapes = inputs.read_shapes("unpaired_shapes", unpaired_shapes, len(unpaired_shapes), trainer.points)
    with np.errstate(all="ignore"):
        return inputs.require_area("unpaired_shapes", trainer.cascade.frames_for(shapes, turned=False)).inward(shapes)


def hold_out(groups: Any, n: int, fraction: float, seed: int) -> NDArray:
    """Return whether each shape is for validation. The shapes of a group stay together."""
    check_real("validation_fraction", fraction, 0, 1)
    if np.shape(groups) != (n,):
        raise ValueError(f"groups must have shape ({n},); got {np.shape(groups)}")
    names, group = np.unique(groups, return_inverse=True)
    count = round(fraction * len(names))
    if fraction and not 1 <= count < len(names):
        raise ValueError(f"validation_fraction={fraction} holds out {count} of {len(names)} groups; each side needs 1")
    return np.random.default_rng(seed).permutation(len(names))[group] < count


def _crop(trainer: ShapeTrainer, readers: list[inputs.PhotoReader], run: Run) -> tuple[list[NDArray], NDArray]:
    """Return each level's canvases, and a checksum of each photo. Each MPI process reads a share of the photos."""
    canvas, communicator = trainer.cascade.canvas, run.communicator
    total = sum(len(reader.frames.unit) for reader in readers)
    levels = [scratch((total, canvas.side >> level, canvas.side >> level), np.uint8) for level in range(canvas.levels)]
    digests = np.empty(total, np.uint32)
    step = _CHUNK * communicator.size
    done = 0
    with run.activity("Cropping photos") as progress:
        for reader in readers:
            for first in range(0, len(reader.frames.unit), step):
                share = communicator.share(min(step, len(reader.frames.unit) - first))
                photos = reader.part(first + share.start, first + share.stop)
                assert photos.digests is not None
                for parts in communicator.gather([*canvas.crop(trainer.ops, photos, photos.frames), photos.digests]):
                    for whole, part in zip([*levels, digests], parts, strict=True):
                        whole[done : done + len(part)] = part
                    done += len(parts[0])
                    progress.report(done, total)
    return levels, digests
