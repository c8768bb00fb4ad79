"""Training a cascade, stage by stage. Each stage is a machine in the one loop, fed with scenes in place of arrays."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from hdm.models.cascade import Stage
from hdm.models.cascade_presets import Augmentation, CascadeDesign, CascadePreset, Place
from hdm.models.machine import Machine
from hdm.models.recipe import TreeRecipe
from hdm.training.ioda import pretrain_decoder
from hdm.training.loop import Record, Report
from hdm.training.run import BackEnd, Run
from hdm.training.starts import Material, SceneTask, ShapeTrainer, Starts, uniform
from hdm.training.tree_task import Batch, check_trainable, training_cost
from hdm.tree.architecture import Plan
from hdm_kernels.contract import Host, Index, Keys

_DECODER_SAMPLES = 20_000


def _moves(stage: Stage, true: Host, shapes: Host, unit: Host) -> Host:
    """Return the outputs that would take the shapes to the true ones."""
    return ((true - shapes) / (unit * stage.gain)).view(np.float64)


class _StageTask(SceneTask):
    """Earlier stages fit the training shapes better than they will fit new ones. Noise of the same kind makes up."""

    noise = 0.0

    def batch(self, samples: Index, keys: Keys | None) -> Batch:
        views, true, shapes = self.starts.select(samples)
        if self.noise and keys is not None:
            choice, amount = uniform(keys, 2)
            shapes = shapes + self.others_error(self.starts.shapes, choice) * (self.noise * (2 * amount - 1))
        scenes, unit = self.cascade.scenes(views, shapes, self.stage.level)
        return scenes, _moves(self.stage, true, shapes, unit), np.ones(len(samples))


class CascadeTrainer(ShapeTrainer):
    def __init__(
        self,
        back_end: BackEnd,
        run: Run,
        preset: CascadePreset,
        design: CascadeDesign,
        augmentation: Augmentation,
        recipe: TreeRecipe,
        shapes: Host,
        mirror: Index | None,
    ) -> None:
        super().__init__(run, augmentation, shapes, mirror, preset.side, preset.follows)
        self.preset, self.design, code = preset, design, design.decoder_layer_sizes
        self.recipe = replace(recipe, leaf_update="gradient") if code else recipe
        self.plans = []
        for done in np.linspace(0, 1, design.stages).tolist():
            architecture = preset.architecture(design, Place(done, self.points, 2 * self.cascade.canvas.reach))
            plan = Plan(architecture, (2 * self.points,), code[0] if code else 2 * self.points, bool(code))
            check_trainable(plan, self.recipe)
            self.level(plan.networks)
            self.plans.append(plan)
        cost = sum(training_cost(plan, recipe) for plan in self.plans)
        self.ops = back_end(len(shapes) * design.starts * recipe.epochs, cost)

    def settings(self) -> dict[str, Any]:
        return vars(self.design) | super().settings() | vars(self.recipe)

    def fit(self, material: Material) -> list[Record]:
        """Train every stage and then the judge. Return the errors, in box sides, before the first and after each."""
        levels, true, held, _ = material
        starts = self.training_starts(material, self.design.starts)
        validation = self.placed(levels, np.flatnonzero(held), true[held]) if held.any() else None

        def record(number: int) -> Record:
            errors = {"error": starts, "validation_error": validation}
            return {"stage": number} | {name: own.error() for name, own in errors.items() if own}

        def part_of_all(number: int) -> Report:
            return lambda done, total, _: progress.report(number * total + done, (len(self.plans) + 1) * total, None)

        history = [record(0)]
        with self.run.activity("Training") as progress:
            for number in range(len(self.plans)):
                task = self.task(number, starts)
                self.train(task, part_of_all(number))
                self.cascade.stages.append(stage := task.stage)
                starts, validation = self.advance(stage, starts), validation and self.advance(stage, validation)
                history.append(record(number + 1))
                progress.report(number + 1, len(self.plans) + 1, history[-1])
            self.train_judge(starts, self.recipe.epochs, part_of_all(len(self.plans)))
        return history

    def task(self, number: int, starts: Starts) -> _StageTask:
        """Return a new stage, ready to train."""
        stage = self.new_stage(self.plans[number], max(1e-6, starts.error() / math.sqrt(2)))
        if sizes := self.design.decoder_layer_sizes:
            assert isinstance(stage.machine, Machine)
            views, true, shapes = starts.select(self.rng.permutation(len(starts.true))[:_DECODER_SAMPLES])
            moves = _moves(stage, true, shapes, self.cascade.scenes(views, shapes, stage.level)[1])
            stage.machine.decoder = pretrain_decoder(
                self.ops, np.nan_to_num(moves), sizes, self.run.seed + number, self.run
            )
        task = _StageTask(self, stage, self.preset.loss, self.recipe, starts)
        task.noise = self.preset.noise if number else 0.0  # the first stage's errors are those of new shapes
        return task
