"""Training a forest in which each tree holds out a fold of its own, so that the forest as a whole learns from all."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from hdm.engine.batches import micro_batches
from hdm.kinds.tables.embedding import Embedding
from hdm.kinds.tables.features import FOLDS
from hdm.training.array_task import ArrayTask, Examples
from hdm.training.checkpoint import State
from hdm.training.holding_out import GIVEN
from hdm.training.loop import Record, Totals
from hdm.training.plain import Loading
from hdm_kernels.contract import Array, Index, Keys

_LEAST_HELD = 10  # rows in each fold; with fewer, all trees train on all rows to the last epoch
_MOST_JUDGED = 5000  # rows for each tree
_EMBEDDED_AT_ONCE = 64  # rows, by one thread
_FEW_JUMPS = 0.5  # of the features differ from the one before; with fewer, the first layer works on those alone
_CALIBRATION_PRIOR = 10.0  # the pull towards a temperature of 1, in units of the summed log loss


@dataclass
class Calibration:
    """What a forest found on its held-out rows. A later forest that shares this follows it.

    So what held for the future of a series outweighs what holds between its rows.
    """

    factor: float = np.inf  # on the logits; the later forest is no bolder
    epochs: NDArray | None = None  # each tree's best; the later forest stops there
    ended: set[tuple[int, bool]] = field(default_factory=set)  # each column, and whether upwards, whose trend failed


class ForestTask(ArrayTask):
    """Each tree ends with the weights of its best epoch, and its probabilities are calibrated on the rows it held out.

    If there is a validation set, that is what every tree holds out.
    """

    def __init__(self, *arguments: Any, calibration: Calibration | None = None) -> None:
        super().__init__(*arguments)
        self.calibration = calibration or Calibration()
        n_trees, folds = self.model.plan.tree.n_trees, self.train.data.folds
        assert folds is not None
        self.held_folds = np.full(n_trees, -1)
        self.held: list[Examples] = [self.validation] * n_trees if self.validation else []
        self.n_folds = folds.max() + 1  # fewer than usual, if there are few groups
        if not self.validation and self.n_folds > 1 and len(folds) >= _LEAST_HELD * FOLDS:
            self.held_folds = np.arange(n_trees) % self.n_folds
            self.held_rows = [_spread(np.flatnonzero(folds == fold)) for fold in self.held_folds]
            self.held = list(map(self.train.select, self.held_rows))
        if self.model.probabilities and not (self.validation and self.validation.relations is GIVEN):
            self.held = [
                _of_known_classes(held, self.train.targets[folds != fold])
                for held, fold in zip(self.held, self.held_folds, strict=False)
            ]

        sizes = [np.prod(shape) // n_trees for shape in self.parameters.shapes.values()]
        self.owner = np.concatenate([np.repeat(np.arange(n_trees), size) for size in sizes])  # of each parameter
        self.best_losses = np.full(n_trees, np.inf)
        self.best_values = self._values()
        self.best_epochs = np.zeros(n_trees)
        self.epoch = 0

        some = self.train.data[np.arange(0, len(folds), 1 + len(folds) // _EMBEDDED_AT_ONCE)]
        features = self.ops.to_host(some.load(self.ops, np.arange(len(some))))
        self.has_few_jumps = np.mean(np.diff(features, prepend=0) != 0) < _FEW_JUMPS

    def _values(self) -> NDArray:
        return self.ops.to_host(self.parameters.values, self.ops.dtype)

    def weights_of(self, samples: Index) -> NDArray:
        assert self.train.data.folds is not None
        return self.train.weights[samples, None] * (self.train.data.folds[samples, None] != self.held_folds)

    def loading(self, samples: Index, keys: Keys) -> Loading:
        data = self.train.data
        assert isinstance(data.features, Embedding) and data.folds is not None
        embedding = data.features
        values, places = data.locate(samples)

        def load(rows: NDArray, versions: Index) -> Array:
            from hdm_kernels.cpu.jumps import Jumps  # which brings Numba

            x = self.ops.zeros(len(rows), len(embedding))
            jumps = Jumps.empty(*x.shape) if self.has_few_jumps else None

            def fill(part: slice) -> None:
                embedding.fill(x[part], rows[part], versions[part])
                if jumps:
                    jumps[part].set(x[part])

            self.ops.map(fill, micro_batches(len(rows), 0, 0, least=max(1, len(rows) // _EMBEDDED_AT_ONCE)))
            return jumps or x

        return Loading(embedding.inputs(values[places, 0, 0], data.folds[samples]), load)

    def _held_predictions(self) -> list[NDArray]:
        """Return what each tree predicts for the rows that it holds out."""
        self.model.weights.on(self.ops)  # now, since the tasks use them
        return self.ops.map(
            lambda tree: self.model.of_one_tree(self.ops, self.held[tree].data, tree), range(len(self.held))
        )

    def after_epoch(self, totals: Totals) -> Record:
        self.epoch += 1
        if self.held:
            pairs = zip(self._held_predictions(), self.held, strict=True)
            # A tree with no rows to judge it by goes on to the last epoch.
            losses = np.array([self.mean_loss(own, held) if held.weights.any() else -self.epoch for own, held in pairs])
            given = self.calibration.epochs
            improved = losses < self.best_losses if given is None else self.epoch <= np.resize(given, len(losses))
            self.best_epochs = np.where(improved, self.epoch, self.best_epochs)
            self.best_losses = np.where(improved, losses, self.best_losses)
            self.best_values = np.where(improved[self.owner], self._values(), self.best_values)
        return super().after_epoch(totals)

    def state(self) -> State:
        best = {"best_losses": self.best_losses, "best_values": self.best_values}
        return super().state() | best | {"epochs": np.r_[self.epoch, self.best_epochs]}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.best_losses = state["best_losses"].reshape(self.best_losses.shape)
        self.best_values = state["best_values"].reshape(self.best_values.shape)
        epochs: Any = state.get("epochs", np.r_[0, self.best_epochs])  # format 2 lacks them, and needs none
        self.epoch = int(epochs[0])
        self.best_epochs = epochs[1:].reshape(self.best_epochs.shape)

    def finish(self) -> None:
        if self.held:
            self.parameters.set(self.best_values)
            self.calibration.epochs = self.best_epochs
            if self.model.probabilities:
                self._calibrate()
        super().finish()

    def held_out(self) -> tuple[Examples, NDArray] | None:
        if self.validation or not self.held:
            return super().held_out()
        distinct = slice(self.n_folds)  # further trees hold the same folds out again
        dealt = self.train._replace(relations=self.train.relations.in_folds(FOLDS))
        held = dealt.select(np.concatenate(self.held_rows[distinct]))
        return held, np.concatenate(self._held_predictions()[distinct])

    def _calibrate(self) -> None:
        """Scale the leaves' logits by the factor that gives the held-out rows their least log loss."""
        logits = np.log(np.maximum(np.concatenate(self._held_predictions()), 1e-300))
        targets, weights = (np.concatenate([held[field] for held in self.held]) for field in (1, 2))

        def loss(log_factor: float) -> float:
            log_shares = log_softmax(np.exp(log_factor) * logits, axis=1)[np.arange(len(targets)), targets]
            return float(_CALIBRATION_PRIOR * log_factor**2 - (weights * log_shares).sum())

        best = np.exp(minimize_scalar(loss, bounds=(-2, 1), method="bounded").x)
        self.calibration.factor = min(self.calibration.factor, best)
        factor = self.ops.dtype(self.calibration.factor)
        arrays = self.model.weights.arrays()
        self.model.weights.update({name: factor * arrays[name] for name in self.model.plan.output_arrays()})


def _of_known_classes(held: Examples, trained: Index) -> Examples:
    """Give no weight to a class that a tree never sees. On its rows, the less the tree has learned the better."""
    return held._replace(weights=held.weights * np.isin(held.targets, trained))


def _spread(rows: Index) -> Index:
    return rows[:: -(-len(rows) // _MOST_JUDGED)]
