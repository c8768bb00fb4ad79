"""Training a cascade, stage by stage. Each stage is a machine in the one loop, fed with scenes in place of arrays."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hdm.engine.losses import Loss, SquaredError
from hdm.engine.scenes import Patches
from hdm.models import cascade_presets
from hdm.models.cascade import Canvas, Cascade, Stage, Views
from hdm.models.cascade_presets import CascadeDesign, CascadePreset, Place
from hdm.models.machine import ONE_PATH
from hdm.models.recipe import TreeRecipe
from hdm.models.shapes import Frames, distances, implied_frames, mirrored
from hdm.training.loop import Record, Report, train
from hdm.training.tree_task import Batch, TreeTask, check_trainable, new_machine
from hdm.tree.architecture import Architecture, Plan
from hdm_kernels.contract import Host, Index, Keys, Ops
from hdm_kernels.keys import derive

_MARGIN = 0.15  # box sides of canvas beyond the points of nearly every shape
_FINEST = 1.2  # canvas pixels in a patch's pixel, at least, when a coarser level is chosen
_CHUNK = 2048  # shapes whose scenes are held at a time


class Starts(NamedTuple):
    """Boxes, with the true shape and the current shape in each."""

    views: Views
    true: Host
    shapes: Host

    def select(self, chosen: Index | slice) -> "Starts":
        return Starts(self.views.select(chosen), self.true[chosen], self.shapes[chosen])

    def chunks(self) -> Iterator["Starts"]:
        return (self.select(slice(start, start + _CHUNK)) for start in range(0, len(self.true), _CHUNK))

    def error(self) -> float:
        return float(distances(self.shapes, self.true).mean())


def _uniform(keys: Keys, count: int) -> Host:
    """Return (count, n, 1) numbers from 0 to 1, which depend on each sample's key alone."""
    return (derive(keys, np.arange(count)[:, None]) >> np.uint64(11))[..., None] / 2**53


class _SceneTask(TreeTask):
    def __init__(self, trainer: "CascadeTrainer", stage: Stage, loss: Loss, recipe: TreeRecipe, starts: Starts) -> None:
        super().__init__(stage.machine, trainer.ops, loss, recipe, len(starts.true))
        self.cascade, self.stage, self.starts = trainer.cascade, stage, starts

    def others_error(self, shapes: Host, choice: Host) -> Host:
        others = (choice[:, 0] * self.n_samples).astype(np.int64)
        error = shapes[others] - self.starts.true[others]
        return np.where(np.isnan(error), 0, error)


class _StageTask(_SceneTask):
    """Earlier stages fit the training shapes better than they will fit new ones. Noise of the same kind makes up."""

    noise = 0.0

    def batch(self, samples: Index, keys: Keys | None) -> Batch:
        views, true, shapes = self.starts.select(samples)
        if self.noise and keys is not None:
            choice, amount = _uniform(keys, 2)
            shapes = shapes + self.others_error(self.starts.shapes, choice) * (self.noise * (2 * amount - 1))
        scenes, unit = self.cascade.scenes(views, shapes, self.stage.level)
        return scenes, ((true - shapes) / (unit * self.stage.gain)).view(np.float64), np.ones(len(samples))


class _JudgeTask(_SceneTask):
    """Finished shapes are spoiled by any amount; some are moved right off their object, and some see a flat picture."""

    def batch(self, samples: Index, keys: Keys | None) -> Batch:
        assert keys is not None
        views, true, shapes = self.starts.select(samples)
        choice, fine, other, coarse, kind, angle = _uniform(keys, 6)
        first = np.broadcast_to(self.cascade.mean, self.starts.true.shape)
        shapes = shapes + 2 * fine**2 * self.others_error(self.starts.shapes, choice)
        shapes += coarse**4 * self.others_error(first, other) + (kind < 0.15) * 4 * kind * np.exp(2j * np.pi * angle)
        flat = kind > 0.97
        scenes, _ = self.cascade.scenes(views._replace(axes=views.axes * ~flat), shapes, self.stage.level)
        error = np.where(flat, 0.3, distances(shapes, true)[:, None] + 1e-4)
        return scenes, np.log(error / self.stage.gain), np.ones(len(samples))


class CascadeTrainer:
    """Plans a cascade for `shapes`, each in its own box. It refuses a bad plan before any photo is read."""

    def __init__(
        self,
        ops: Ops,
        preset: CascadePreset,
        design: CascadeDesign,
        recipe: TreeRecipe,
        shapes: Host,
        mirror: Index | None,
        seed: int,
    ) -> None:
        self.ops, self.preset, self.design, self.recipe, self.mirror = ops, preset, design, recipe, mirror
        self.rng, self.points = np.random.default_rng(seed), shapes.shape[1]
        both = shapes if mirror is None else np.concatenate([shapes, mirrored(shapes, mirror)])
        extent = np.fmax.reduce(np.abs(both.view(np.float64)), axis=1)
        typical, large = np.quantile(extent, [0.5, 0.95]).tolist()
        canvas = Canvas(preset.side, max(0.5 + design.jitter, typical + design.jitter, large) + _MARGIN, 1)
        places = [Place(done, self.points, 2 * canvas.reach) for done in np.linspace(0, 1, design.stages).tolist()]
        self.plans = [self._plan(preset.architecture(design, place), 2 * self.points) for place in places]
        self.judge_plan = self._plan(cascade_presets.judge(self.points), 1)
        for plan in self.plans:
            check_trainable(plan, recipe)
        canvas = canvas._replace(levels=1 + max(_level(plan, canvas) for plan in (*self.plans, self.judge_plan)))
        tight = Frames(*(part.mean(axis=0, keepdims=True) for part in implied_frames(both)))
        self.cascade = Cascade(np.nanmean(both, axis=0), tight, canvas, preset.follows, [])

    def _plan(self, architecture: Architecture, outputs: int) -> Plan:
        return Plan(architecture, (2 * self.points,), outputs)

    def starts(self, levels: list[Host], shapes: Host, chosen: Index, augmented: bool) -> Starts:
        """Put boxes on the chosen canvases: as given, or several that are jittered, every other one in a mirror."""
        design = self.design if augmented else replace(self.design, starts=1, jitter=0, rotation=0)
        copy, place = np.divmod(np.arange(design.starts * len(chosen)), len(chosen))
        unit = np.ones((len(place), 1), complex)
        frames = Frames(0 * unit, unit).jittered(design.jitter, design.rotation, self.rng)
        true, flipped = frames.inward(shapes[chosen[place]]), np.zeros(len(place), bool)
        if augmented and self.mirror is not None:
            flipped = (copy + place) % 2 == 1
            true[flipped] = mirrored(true[flipped], self.mirror)
        views = Views.of(levels, chosen[place], frames, flipped[:, None])
        return Starts(views, true, np.broadcast_to(self.cascade.mean, true.shape))

    def run(self, starts: Starts, validation: Starts | None, report: Report) -> list[Record]:
        """Train every stage and then the judge. Return the errors, in box sides, before the first and after each."""

        def record(number: int) -> Record:
            held = {"validation_error": validation.error()} if validation else {}
            return {"stage": number, "error": starts.error()} | held

        def part_of_all(number: int) -> Report:
            return lambda done, total, _: report(number * total + done, (len(self.plans) + 1) * total, None)

        history = [record(0)]
        for number in range(len(self.plans)):
            task = self.task(number, starts)
            self._train(task, part_of_all(number))
            self.cascade.stages.append(stage := task.stage)
            starts, validation = self._advance(stage, starts), validation and self._advance(stage, validation)
            history.append(record(number + 1))
            report(number + 1, len(self.plans) + 1, history[-1])
        judge, recipe = (
            self._stage(self.judge_plan, 0.05),
            replace(cascade_presets.AUTO_RECIPE, epochs=self.recipe.epochs),
        )
        self._train(_JudgeTask(self, judge, SquaredError(), recipe, starts), part_of_all(len(self.plans)))
        self.cascade.judge = judge
        return history

    def task(self, number: int, starts: Starts) -> _StageTask:
        """Return a new stage, ready to train."""
        stage = self._stage(self.plans[number], max(1e-6, starts.error() / math.sqrt(2)))
        task = _StageTask(self, stage, self.preset.loss, self.recipe, starts)
        task.noise = self.preset.noise if number else 0.0  # the first stage's errors are those of new shapes
        return task

    def _stage(self, plan: Plan, gain: float) -> Stage:
        machine = new_machine(plan, False, None, self.rng)
        for name in (name for name in machine.blocks if name.startswith("leaf")):
            machine.blocks[name] *= 0.1  # a new stage leaves the shape nearly as it is
        return Stage(machine, _level(plan, self.cascade.canvas), gain)

    def _train(self, task: _SceneTask, report: Report) -> None:
        train(task, task.recipe, int(self.rng.integers(2**31)), report)
        task.finish()

    def _advance(self, stage: Stage, starts: Starts) -> Starts:
        """Move on as prediction does by default, on one path, so that the next stage learns to mend what that costs."""
        moved = [self.cascade.advance(self.ops, stage, part.views, part.shapes, ONE_PATH) for part in starts.chunks()]
        return starts._replace(shapes=np.concatenate(moved))


def _level(plan: Plan, canvas: Canvas) -> int:
    """Return the coarsest level that is finer than the plan's patches; a much finer one would alias."""
    layers = [layer for network in plan.networks for layer in network.layers if isinstance(layer, Patches)]
    step = min((layer.width / layer.size * canvas.density() for layer in layers), default=1)
    return max(0, math.floor(math.log2(step / _FINEST)))
