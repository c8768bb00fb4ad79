"""The minibatch loop.

Its result does not depend on the number of threads: micro-batches are cut by cost alone, dealt to a fixed number of
shards, and summed in a fixed order. Every random draw is keyed by (seed, epoch, sample).
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from hdm.engine.gradients import Gradients
from hdm.engine.layers.step import Arrays
from hdm.engine.optimizers import Muon, replay_steps
from hdm.engine.weights import Parameters
from hdm.errors import DivergenceError
from hdm.inputs.stream import Stream
from hdm.options.training import Recipe
from hdm.training.checkpoint import State
from hdm.training.compiling import compile_step
from hdm.training.run import Run
from hdm.training.stopping import stop
from hdm_kernels.contract import Array, Index, Keys
from hdm_kernels.keys import derive

_FOCUS_SALT = 2**20  # apart from those of a sample's random changes

Totals: TypeAlias = dict[str, Any]
"""Numbers and arrays that add up over samples; "loss" and "weight" are always among them."""

BatchGradient: TypeAlias = Callable[[Index, Keys, float], Totals]
"""Takes (samples, keys, scale), and does for a whole batch what `Task.gradient` does for a micro-batch."""

Record: TypeAlias = dict[str, float]
Report: TypeAlias = Callable[[int, int, Record | None], None]
"""Called after every step with (steps done, steps planned, the epoch's record if this step ended one)."""


class DivergenceHint(NamedTuple):
    """The words for a run that diverges: what did, and the option to lower."""

    subject: str = "training"
    option: str = "learning_rate"


class Focus(NamedTuple):
    """An epoch that has all the hard samples, and so many of the others, which are drawn anew each time."""

    is_hard: NDArray
    n_easy: int

    @property
    def n_samples(self) -> int:
        return int(self.is_hard.sum()) + self.n_easy

    def draw(self, keys: Keys) -> NDArray:
        """Return whether each sample is in the epoch that has these keys."""
        easy = np.flatnonzero(~self.is_hard)
        is_drawn = self.is_hard.copy()
        is_drawn[easy[np.argsort(derive(keys[easy], _FOCUS_SALT))[: self.n_easy]]] = True
        return is_drawn


class Task(Protocol):
    """What a kind of model brings to the loop."""

    parameters: Parameters
    n_samples: int
    stream: Stream | None  # where the samples come from, if they are not in memory

    def split(self, n: int) -> list[slice]:
        """Cut a batch of `n` samples into micro-batches."""

    def gradient(self, samples: Index, keys: Keys, scale: float, grads: Arrays) -> Totals:
        """Add `scale` times the gradient of these samples' loss to `grads`. Several threads call this at once."""

    def before_step(self, grads: Arrays) -> None:
        """Finish the gradient of a whole batch."""

    def after_step(self, totals: Totals, step: int) -> None: ...

    def after_epoch(self, totals: Totals) -> Record:
        """Return the epoch's figures, with "validation_loss" and perhaps "validation_score" if any is held out."""

    def state(self) -> State:
        """Return all that training changes besides the parameters, in values that it will not change in place."""

    def restore(self, state: State) -> None: ...


@runtime_checkable
class Replays(Protocol):
    """A task that may have a faster way than `split` and `gradient`."""

    def replayed_gradient(self, gradients: Gradients) -> BatchGradient | None: ...


def add_up(parts: Iterable[Totals]) -> Totals:
    total: Totals = {}
    for totals in parts:
        for name, value in totals.items():
            total[name] = total[name] + value if name in total else value
    return total


class _Loop:
    """One run of the loop, between two steps."""

    def __init__(
        self, task: Task, recipe: Recipe, seed: int, run: Run, hint: DivergenceHint, focus: Focus | None = None
    ) -> None:
        self.task, self.recipe, self.seed, self.run, self.ops = task, recipe, seed, run, task.parameters.ops
        self.hint = hint
        self.focus = focus
        self.planned = recipe.steps((focus or task).n_samples)
        self.gradients = Gradients(task.parameters)
        momentum = {"momentum": recipe.momentum} if recipe.has_momentum else {}
        self.optimizer = recipe.optimizer_class(
            self.gradients,
            learning_rate=lambda step: recipe.rate_factor * self.rate(step),
            weight_decay=recipe.weight_decay,
            **momentum,
        )
        if isinstance(self.optimizer, Muon):
            self.optimizer._newton_steps = recipe.newton_steps
        self.replayed = task.replayed_gradient(self.gradients) if isinstance(task, Replays) else None
        if self.replayed:
            replay_steps(self.optimizer, self.gradients)
        self.average = self.ops.zeros(len(task.parameters.values)) if recipe.averaging else None
        self.dismissed = False  # by the user's callback
        self.history: list[Record] = []
        self.total: Totals = {}  # of this epoch so far
        self.best: State = {}  # at the epoch with the best validation score, where a lower loss breaks ties
        self.number, run.loops = run.loops, run.loops + 1

    def _copy(self, array: Array) -> NDArray:
        return self.ops.to_host(array, self.ops.dtype)

    def _assign(self, array: Array, saved: NDArray) -> None:
        if np.shape(saved) != array.shape:
            raise ValueError(f"an array has shape {np.shape(saved)}, and should have {array.shape}")
        array[:] = self.ops.asarray(saved)

    def outcome(self) -> State:
        return {"values": self._copy(self.task.parameters.values), "task": self.task.state()}

    def adopt(self, outcome: State) -> None:
        self._assign(self.task.parameters.values, outcome["values"])
        self.task.parameters.changed()
        self.task.restore(outcome["task"])

    def resume(self, state: State) -> bool:
        """Go back to a state from the checkpoint, and return whether the run had ended there."""
        self.adopt(state)
        self.history = list(state["history"])
        if "moments" in state:
            self._assign(self.optimizer.moments, state["moments"])
            self.optimizer.steps, self.total, self.best = state["steps"], state["total"], state["best"]
            if self.average is not None:
                self._assign(self.average, state["average"])
        return "moments" not in state

    def note(self) -> None:
        assert self.run.checkpoint
        going = {"moments": self._copy(self.optimizer.moments), "steps": self.optimizer.steps, "total": self.total}
        if self.average is not None:
            going["average"] = self._copy(self.average)
        self.run.checkpoint.note(
            self.number, self.outcome() | going | {"history": list(self.history), "best": self.best}
        )

    def rate(self, step: int) -> float:
        return self.recipe.rate(step / self.planned)

    def batches(self, epoch: int) -> Iterator[tuple[Index, Keys, int]]:
        """Yield this process's samples of each batch that is still to come, their keys, and the whole batch's size."""
        n, size, stream = self.task.n_samples, self.recipe.batch_size, self.task.stream
        keys = derive(derive(np.array([self.seed], np.uint64), epoch), np.arange(n))
        order = np.argsort(keys) if stream is None else stream.order(keys, size)
        if self.focus:
            order = order[self.focus.draw(keys)[order]]
        whole = np.split(order, range(size, len(order), size))
        shares = [batch[self.run.communicator.share(len(batch))] for batch in whole]
        done = self.optimizer.steps - (epoch - 1) * len(whole)
        for number in range(done, len(shares)) if stream is None else stream.ahead(shares, done, size):
            yield shares[number], keys[shares[number]], len(whole[number])

    def gradient(self, samples: Index, keys: Keys, scale: float) -> Totals:
        """Find a batch's gradient, on all threads and MPI processes. `samples` are this process's part of the batch."""
        task, communicator = self.task, self.run.communicator

        def backward(part: slice, grads: Arrays) -> Totals:
            with np.errstate(all="ignore"):  # the loop reports divergence, in plain words
                return task.gradient(samples[part], keys[part], scale, grads)

        if self.replayed and len(samples):
            totals = self.replayed(samples, keys, scale)
        else:
            totals = add_up(map(add_up, self.gradients.add(backward, task.split(len(samples)))))
        communicator.sum_in_place(self.ops, self.gradients.vector)
        task.before_step(self.gradients.by_name)
        return add_up(communicator.gather(totals | {"stopping": int(self.run.stopping)}))

    def take_average(self) -> None:
        if self.average is not None:
            self.task.parameters.values[:] = self.average
            self.task.parameters.changed()

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Within this, the model has its averaged weights, if the recipe keeps any."""
        latest = None if self.average is None else self._copy(self.task.parameters.values)
        self.take_average()
        yield
        if latest is not None:
            self.task.parameters.set(latest)

    def epoch(self, report: Report) -> None:
        task, optimizer, number = self.task, self.optimizer, len(self.history) + 1
        for samples, keys, size in self.batches(number):
            totals = self.gradient(samples, keys, 1 / size)
            self._require_finite(totals["loss"])
            optimizer.step()
            if self.average is not None:
                share = min(1.0, 1 / (self.recipe.averaging * optimizer.steps)) if optimizer.steps > 1 else 1.0
                self.ops.blend(self.average, task.parameters.values, share)
            task.after_step(totals, optimizer.steps)
            self.total = add_up([self.total, totals]) | {"stopping": 0}
            report(optimizer.steps, self.planned, None)
            if totals["stopping"]:
                self.note()
                stop(self.run)
        values = task.parameters.values
        self._require_finite(values if self.ops.on_host else self._copy(values))
        loss, rate = float(self.total["loss"] / self.total["weight"]), self.rate(optimizer.steps - 1)
        with self.averaged():
            self.history.append({"epoch": number, "loss": loss, "learning_rate": rate} | task.after_epoch(self.total))
            if self.recipe.patience and self.best_epoch() == number:
                self.best = self.outcome()
        self.total = {}
        report(optimizer.steps, self.planned, self.history[-1])
        if callback := self.run.options.callback:
            answer = callback(dict(self.history[-1]))
            self.dismissed = any(self.run.communicator.gather(isinstance(answer, bool | np.bool_) and bool(answer)))

    def best_epoch(self) -> int:
        ranks = [(record.get("validation_score", 0), -record["validation_loss"]) for record in self.history]
        return 1 + ranks.index(max(ranks))

    def goes_on(self) -> bool:
        epochs, patience = len(self.history), self.recipe.patience
        stalled = patience and epochs and epochs - self.best_epoch() >= patience
        return epochs < self.recipe.epochs and not stalled and not self.dismissed

    def _require_finite(self, values: Any) -> None:
        if not np.isfinite(values).all():
            checkpoint = self.run.checkpoint
            raise DivergenceError(
                f"{self.hint.subject} diverged in epoch {len(self.history) + 1}; "
                f"try a {self.hint.option} below {self.recipe.learning_rate:g}"
                + (
                    f". The last good checkpoint is {checkpoint.path}"
                    if checkpoint and checkpoint.path.exists()
                    else ""
                )
            )


def train(
    task: Task,
    recipe: Recipe,
    seed: int,
    run: Run,
    report: Report,
    hint: DivergenceHint | None = None,
    focus: Focus | None = None,
) -> list[Record]:
    """Train, and return a record of each epoch. With `recipe.patience`, stop early and go back to the best epoch."""
    loop, checkpoint = _Loop(task, recipe, seed, run, hint or DivergenceHint(), focus), run.checkpoint
    if checkpoint and loop.number < len(checkpoint.states):
        with checkpoint.trusting():
            if loop.resume(checkpoint.states[loop.number]):
                return loop.history
    compile_step(loop.gradients, loop.optimizer, recipe.batch_size, run.threads)
    with loop.ops.holding():
        while loop.goes_on():
            loop.epoch(report)
            if checkpoint and checkpoint.due and not loop.dismissed:
                loop.note()
                checkpoint.write()
        loop.take_average()
        if loop.best:
            loop.adopt(loop.best)
        if checkpoint:
            checkpoint.note(loop.number, loop.outcome() | {"history": loop.history})
    return loop.history
