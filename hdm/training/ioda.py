"""IODA: Algorithm 1, which pre-trains a network from both ends, and eq. 1, which trains the same losses at once."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from hdm.engine.layers import Dense, Layer, Shape, Sigmoid
from hdm.engine.network import Network
from hdm.engine.parameters import Parameters
from hdm.errors import check_memory
from hdm.models.ioda_presets import IodaDesign
from hdm.models.mlp import MLP, stack
from hdm.models.recipe import Recipe
from hdm.models.scaling import Scaling
from hdm.training.loop import Blame, Report, train
from hdm.training.mlp_task import Feed, MlpTask, Term, weights_name
from hdm.training.run import Run
from hdm.training.team import ALONE, Team
from hdm_kernels.contract import Host, Ops

_BYTES_A_PARAMETER = 40
_DECODER_STEPS = 1500


class Corpus(NamedTuple):
    """Pairs; and all the inputs and all the outputs, of which those of the pairs come first."""

    inputs: Feed
    targets: Feed  # NaN where one is missing
    all_inputs: Feed
    all_outputs: Feed


class Part(NamedTuple):
    """What a phase trains."""

    kind: Literal["input", "output", "link", "supervised", "joint"]
    layer: int | None = None  # that an autoencoder pre-trains, from 0

    @property
    def name(self) -> str:
        return self.kind if self.layer is None else f"{self.kind} layer {self.layer + 1}"


class Phase(NamedTuple):
    name: str
    task: MlpTask
    recipe: Recipe
    rate_option: str  # that sets the recipe's learning rate


def new_mlp(
    shape: Shape, front: Sequence[Layer], layers: Sequence[Sequence[Layer]], inputs: Scaling | None, seed: int
) -> MLP:
    """Draw an untrained network. It depends on the layers and the seed alone, so every setup can start from it."""
    rng, (first, networks) = np.random.default_rng(seed), stack(shape, front, layers)
    size = sum(network.multiplications for network in networks)
    check_memory(f"training {size:,} parameters", 2 * _BYTES_A_PARAMETER * size)
    blocks = first.initialize(rng) if first else {}
    for network in networks:
        blocks |= network.initialize(rng, amplified=False)
        if isinstance(network.layers[-1], Sigmoid):  # four times Glorot's scale, or the signal dies within a few layers
            _, outputs, size_in = (weights := blocks[weights_name(network)]).shape
            weights *= 4 * math.sqrt(6 * size_in / (size_in + outputs))
    return MLP(shape, front, layers, inputs, blocks)


def pretrain_decoder(ops: Ops, targets: Host, sizes: Sequence[int], seed: int, run: Run) -> MLP:
    """Return a network from a code of `sizes[0]` numbers to rows like `targets`: Algorithm 1's output layers, alone."""
    outputs, width = Feed(len(targets), lambda samples, _: ops.asarray(targets[samples])), targets.shape[1]
    design = IodaDesign(sizes[1:], "tanh", 0, False, len(sizes), l1=0.0, pretrain_learning_rate=3e-3)
    recipe = Recipe(batch_size=64, schedule="cosine")
    design = replace(design, pretrain_epochs=math.ceil(_DECODER_STEPS / replace(recipe, epochs=1).steps(outputs.n)))
    mlp = new_mlp((sizes[0],), (), design.layers(width, "identity"), Scaling.identity(sizes[0]), seed)
    trainer, corpus = IodaTrainer(ops, mlp, design, recipe, (), False), Corpus(outputs, outputs, outputs, outputs)
    for part in trainer.parts()[:-1]:
        trainer.train(trainer.phase(part, corpus, None), seed, run, lambda *_: None)
    return mlp


class IodaTrainer:
    """Trains `mlp` in place. `input_range` is the activation that can give its inputs; `logistic` is as in `Term`.

    Each pre-trained layer has a mirror that undoes it: Algorithm 1's dummy decoder of an input layer, and its encoder U
    of an output layer. Mirrors are dropped in the end.
    """

    def __init__(
        self, ops: Ops, mlp: MLP, design: IodaDesign, recipe: Recipe, input_range: Sequence[Layer], logistic: bool
    ) -> None:
        self.ops, self.mlp, self.design, self.recipe, self.logistic = ops, mlp, design, recipe, logistic
        self.first, self.last = design.n_input_layers, len(mlp.layers) - design.n_output_layers  # the link lies between
        self.mirrors: list[Network] = []
        self.mirror_blocks: dict[str, Host] = {}
        for number, layer in enumerate(mlp.layers):
            activation = mlp.layers[number - 1].layers[1:] if number else input_range
            weights = mlp.blocks[weights_name(layer)]
            mirror = Network(f"mirror{number + 1}", [Dense(weights.shape[2]), *activation], layer.output_shape)
            self.mirrors.append(mirror)
            own = weights.transpose(0, 2, 1), np.zeros((1, weights.shape[2]))
            self.mirror_blocks |= dict(zip(mirror.trained, own, strict=True))

    def parts(self) -> list[Part]:
        if self.design.joint:
            return [Part("joint")]
        inputs = [Part("input", layer) for layer in range(self.first)]
        outputs = [Part("output", layer) for layer in reversed(range(self.last, len(self.mirrors)))]
        return [*inputs, *outputs, *[Part("link")] * self.design.pretrain_link, Part("supervised")]

    def phase(self, part: Part, corpus: Corpus, validation: Corpus | None, team: Team = ALONE) -> Phase:
        """Return a phase, which starts from the weights as they are now."""
        design, layers, recipe = self.design, self.mlp.layers, self.recipe
        blocks, rate_option = self.mlp.blocks | self.mirror_blocks, "learning_rate"
        if part.layer is not None:
            autoencoder = self._input_autoencoder if part.kind == "input" else self._output_autoencoder
            makers, mirrored = [partial(autoencoder, part.layer, part.layer + 1)], [part.layer]
            rate, rate_option = design.pretrain_learning_rate, "pretrain_learning_rate"
            recipe = replace(recipe, epochs=design.epochs[part != ("input", 0)], learning_rate=rate)
        elif part.kind == "link":
            makers, mirrored = [partial(self._mapping, self.first, self.last)], []
            recipe = replace(recipe, epochs=design.epochs[1])
        else:
            makers, mirrored = [partial(self._mapping, 0, len(layers))], []
        if part.kind == "joint":
            mirrored = [*range(self.first), *range(self.last, len(layers))]
            makers += [partial(self._input_autoencoder, 0, self.first)] * (self.first > 0)
            makers += [partial(self._output_autoencoder, self.last, len(layers))] * (self.last < len(layers))
        terms = [make(corpus) for make in makers]
        task = MlpTask(
            self.ops,
            team,
            blocks,
            terms,
            validation and makers[0](validation),
            ties=[(layers[number], self.mirrors[number]) for number in mirrored if design.tied],
            penalty=(design.l1, design.l2),
            fade_steps=recipe.steps(terms[0].given.n) if design.fade else math.inf,
        )
        return Phase(part.name, task, recipe, rate_option)

    def _encoded(self, rows: Feed, networks: Sequence[Network]) -> Feed:
        return rows.through(networks, Parameters(self.ops, networks, self.mlp.blocks | self.mirror_blocks))

    def _input_autoencoder(self, start: int, end: int, corpus: Corpus) -> Term:
        """Layers `start` to `end`, and back through their mirrors."""
        given = self._encoded(corpus.all_inputs, self.mlp.layers[:start])
        networks = [*self.mlp.layers[start:end], *self.mirrors[start:end][::-1]]
        return Term(networks, given, None, False, self.design.corruption, self.design.input_weight)

    def _output_autoencoder(self, start: int, end: int, corpus: Corpus) -> Term:
        """Back through the mirrors from `end` to `start`, and through those layers."""
        given = self._encoded(corpus.all_outputs, self.mirrors[end:][::-1])
        networks = [*self.mirrors[start:end][::-1], *self.mlp.layers[start:end]]
        return Term(networks, given, None, self.logistic and end == len(self.mirrors), weight=self.design.output_weight)

    def _mapping(self, start: int, end: int, corpus: Corpus) -> Term:
        """Layers `start` to `end`, from the code of the inputs to the code of their outputs."""
        whole, paired = end == len(self.mirrors), corpus.all_outputs._replace(n=corpus.inputs.n)
        wanted = corpus.targets if whole else self._encoded(paired, self.mirrors[end:][::-1])
        given = self._encoded(corpus.inputs, self.mlp.layers[:start])
        return Term(self.mlp.layers[start:end], given, wanted, self.logistic and whole)

    def train(self, phase: Phase, seed: int, run: Run, report: Report) -> list[dict[str, Any]]:
        """A phase's seed comes from its name, so that it is the same in every setup that has it."""
        seed += zlib.crc32(phase.name.encode())
        blame = Blame(f"{phase.name}: training", phase.rate_option)
        history = train(phase.task, phase.recipe, seed, run, report, blame)
        self.mlp.settle(trained := phase.task.parameters.to_host())
        self.mirror_blocks |= {name: block for name, block in trained.items() if name in self.mirror_blocks}
        return [{"phase": phase.name, **record} for record in history]

    def run(self, corpus: Corpus, validation: Corpus | None, run: Run) -> list[dict[str, Any]]:
        history = []
        for part in self.parts():
            with run.activity(f"Training: {part.name}") as progress:
                history += self.train(self.phase(part, corpus, validation, run.team), run.seed, run, progress.report)
        return history
