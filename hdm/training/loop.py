"""The minibatch loop.

Its result does not depend on the number of threads: micro-batches are cut by cost alone, dealt to a fixed number of
shards, and summed in a fixed order. Every random draw is keyed by (seed, epoch, sample).
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeAlias

import numpy as np

from hdm.engine.optimizers import SCHEDULES, Optimizer
from hdm.engine.parameters import Parameters
from hdm.engine.steps import Blocks
from hdm.errors import DivergenceError
from hdm.models.recipe import Recipe
from hdm_kernels.contract import Index, Keys
from hdm_kernels.keys import derive

Tally: TypeAlias = dict[str, Any]
"""Numbers and arrays that add up over samples; "loss" and "weight" are always among them."""

Record: TypeAlias = dict[str, float]
Report: TypeAlias = Callable[[int, int, Record | None], None]
"""Called after every step with (steps done, steps planned, the epoch's record if this step ended one)."""

SHARDS = 16
"""The most gradient vectors that are kept, and so the most threads that one step can use."""


class Task(Protocol):
    """What a kind of model brings to the loop."""

    parameters: Parameters
    n_samples: int

    def split(self, n: int) -> list[slice]:
        """Cut a batch of `n` samples into micro-batches."""

    def gradient(self, samples: Index, keys: Keys, scale: float, grads: Blocks) -> Tally:
        """Add `scale` times the gradient of these samples' loss to `grads`. Several threads call this at once."""

    def after_step(self, tally: Tally, step: int) -> None: ...

    def after_epoch(self, tally: Tally) -> Record:
        """Return the epoch's figures, with "validation_score" and "validation_loss" if there is such a split."""

    def snapshot(self) -> Callable[[], None]:
        """Return a function that restores the state which is not among the parameters."""


def add_up(tallies: Iterable[Tally]) -> Tally:
    total: Tally = {}
    for tally in tallies:
        for name, value in tally.items():
            total[name] = total[name] + value if name in total else value
    return total


class _Gradient:
    """Computes the mean gradient of a batch, on the back end's threads."""

    def __init__(self, task: Task) -> None:
        self.task, self.ops = task, task.parameters.ops
        self._grow(1)

    def _grow(self, shards: int) -> None:
        self.shards = self.ops.zeros(shards, len(self.task.parameters.values))
        self.views = [self.task.parameters.views(shard) for shard in self.shards]

    def __call__(self, samples: Index, keys: Keys) -> Tally:
        """Leave the gradient in `shards[0]`, which must be zero."""
        parts = self.task.split(len(samples))
        used = min(SHARDS, len(parts))
        if used > len(self.shards):
            self._grow(used)

        def run(shard: int) -> Tally:
            def one(part: slice) -> Tally:
                with np.errstate(all="ignore"):  # the loop reports divergence, in plain words
                    return self.task.gradient(samples[part], keys[part], 1 / len(samples), self.views[shard])

            return add_up(self.ops.map(one, [part])[0] for part in parts[shard::used])

        tally = add_up(self.ops.map(run, range(used)))
        self.ops.fold(self.shards[:used])
        return tally


class _Best:
    """Remembers the epoch with the best validation score, where a lower loss breaks ties."""

    def __init__(self, task: Task) -> None:
        self.task, self.rank, self.epoch = task, (-math.inf, -math.inf), 0
        self.values, self.restore_task = task.parameters.ops.zeros(len(task.parameters.values)), task.snapshot()

    def offer(self, record: Record) -> None:
        rank = record["validation_score"], -record["validation_loss"]
        if rank > self.rank or not self.epoch:
            self.rank, self.epoch, self.restore_task = rank, int(record["epoch"]), self.task.snapshot()
            self.values[:] = self.task.parameters.values

    def restore(self) -> None:
        self.task.parameters.values[:] = self.values
        self.task.parameters.repack()
        self.restore_task()


def train(task: Task, recipe: Recipe, seed: int, report: Report) -> list[Record]:
    """Train, and return a record of each epoch. With `recipe.patience`, stop early and go back to the best epoch."""
    parameters = task.parameters
    optimizer = Optimizer(parameters, recipe.optimizer, recipe.momentum, recipe.weight_decay)
    gradient, best = _Gradient(task), _Best(task) if recipe.patience else None
    starts = range(0, task.n_samples, recipe.batch_size)
    planned, history = recipe.epochs * len(starts), []
    for epoch in range(1, recipe.epochs + 1):
        keys = derive(derive(np.array([seed], np.uint64), epoch), np.arange(task.n_samples))
        order, total = np.argsort(keys), dict[str, Any]()
        for start in starts:
            samples = order[start : start + recipe.batch_size]
            tally = gradient(samples, keys[samples])
            _require_finite(tally["loss"], epoch, recipe)
            rate = recipe.learning_rate * SCHEDULES[recipe.schedule](optimizer.steps / planned)
            optimizer.step(gradient.shards[0], rate)
            task.after_step(tally, optimizer.steps)
            total = add_up([total, tally])
            report(optimizer.steps, planned, None)
        _require_finite(parameters.ops.to_host(parameters.values), epoch, recipe)
        history.append(
            {"epoch": epoch, "loss": float(total["loss"] / total["weight"]), "learning_rate": rate}
            | task.after_epoch(total)
        )
        report(optimizer.steps, planned, history[-1])
        if best and recipe.patience:
            best.offer(history[-1])
            if epoch - best.epoch >= recipe.patience:
                break
    if best:
        best.restore()
    return history


def _require_finite(values: Any, epoch: int, recipe: Recipe) -> None:
    if not np.isfinite(values).all():
        raise DivergenceError(f"training diverged in epoch {epoch}; try a learning_rate below {recipe.learning_rate:g}")
