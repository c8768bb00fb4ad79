"""Training IODA on faces. The result is a cascade of one stage, which sees the whole box and moves the mean shape."""

from typing import Any

import numpy as np

from hdm.engine.layers import Sigmoid
from hdm.engine.parameters import Parameters
from hdm.engine.scenes import Patches
from hdm.models.cascade import Stage
from hdm.models.cascade_presets import Augmentation
from hdm.models.ioda_presets import IodaPreset
from hdm.models.shapes import as_real, completed
from hdm.training.ioda import Corpus, IodaTrainer, new_mlp
from hdm.training.loop import Record
from hdm.training.mlp_task import Feed
from hdm.training.run import BackEnd, Run
from hdm.training.starts import Material, ShapeTrainer, Starts, uniform
from hdm_kernels.contract import Array, Host, Index, Keys

_CROP = Patches(0, 50, 1.25)
_CANVAS = 176
_JUDGE_STARTS = 12_000


class LandmarkIodaTrainer(ShapeTrainer):
    def __init__(
        self,
        back_end: BackEnd,
        run: Run,
        preset: IodaPreset,
        augmentation: Augmentation,
        shapes: Host,
        mirror: Index | None,
    ) -> None:
        super().__init__(run, augmentation, shapes, mirror, _CANVAS, follows=False)
        into_range = [Sigmoid()] * preset.bounded
        layers = preset.design.layers(2 * self.points, "tanh" if preset.bounded else "identity")
        mlp = new_mlp((2 * self.points,), [_CROP, *into_range], layers, None, run.seed)
        self.ops = back_end(len(shapes) * preset.recipe.epochs, mlp.n_multiplications)
        self.ioda = IodaTrainer(self.ops, mlp, preset.design, preset.recipe, into_range, logistic=False)
        self.bounded = preset.bounded
        self.stage = Stage(mlp, self.level(mlp.networks), 1.0)

    def settings(self) -> dict[str, Any]:
        return super().settings() | vars(self.ioda.design) | vars(self.ioda.recipe)

    def fit(self, material: Material) -> list[Record]:
        corpus, validation = self.corpora(material)
        history = self.ioda.run(corpus, validation, self.run)
        self.cascade.stages.append(self.stage)
        with self.run.activity("Training: confidence") as progress:
            starts = self.training_starts(material, min(16, -(-_JUDGE_STARTS // int((~material.held).sum()))))
            self.train_judge(self.advance(self.stage, starts), 2, lambda done, total, _: progress.report(done, total))
        return history

    def corpora(self, material: Material) -> tuple[Corpus, Corpus | None]:
        """Return what to train and to validate on, and set the scale of the outputs from the first."""
        levels, true, held, lone_shapes = material
        sample = self.training_starts(material, 2)
        scale = np.nanmax(np.abs(as_real(sample.true - sample.shapes))) / 0.9 if self.bounded else sample.error()
        self.stage = self.stage._replace(gain=max(1e-6, float(scale)))
        kept, lone_photos = np.flatnonzero(~held), np.arange(len(true), len(levels[0]))
        corpus = self._corpus(levels, np.r_[kept, lone_photos], true[kept], lone_shapes)
        return corpus, self._corpus(levels, np.flatnonzero(held), true[held], true[:0]) if held.any() else None

    def _corpus(self, levels: list[Host], canvases: Index, true: Host, lone_shapes: Host) -> Corpus:
        """A sample's box depends on its key alone, so its crop and its shape agree."""
        mlp, mean = self.ioda.mlp, self.cascade.mean
        assert mlp.front
        front, whole = Parameters(self.ops, [mlp.front], mlp.blocks), completed(np.r_[true, lone_shapes], mean)

        def boxes(own: Index, shapes: Host, keys: Keys | None) -> Starts:
            if keys is None:
                return self.placed(levels, own, shapes)
            draws = uniform(keys, 5)
            return self.placed(levels, own, shapes, draws[:4], draws[4, :, 0] < 0.5)

        def crops(samples: Index, keys: Keys | None) -> Array:
            views, _, shapes = boxes(canvases[samples], mean[None], keys)
            return self.cascade.scenes(views, shapes, self.stage.level)[0]

        def moves(shapes: Host) -> Feed:
            def load(samples: Index, keys: Keys | None) -> Array:
                move = (boxes(samples, shapes[samples], keys).true - mean) / self.stage.gain
                return self.ops.asarray(move.view(np.float64))

            return Feed(len(shapes), load)

        inputs = Feed(len(canvases), crops).through([mlp.front], front)
        return Corpus(inputs._replace(n=len(true)), moves(true), inputs, moves(whole))
