"""Optimisers: the rules that turn gradients into steps."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray

from hdm.engine.gradients import Gradients
from hdm.engine.weights import Parameters
from hdm.errors import check_real
from hdm_kernels.contract import Array

if TYPE_CHECKING:
    from hdm_kernels.replay import Replayer

Rate: TypeAlias = float | Callable[[int], float]
"""A learning rate, or a schedule: a function of the number of steps taken so far."""

_WORTH_A_THREAD = 50_000  # weights for Muon to move


class Trainable(Protocol):
    """What an optimiser is given: a `Machine`, or in `fit` the gradients themselves."""

    def _stepping(self) -> AbstractContextManager[Gradients]: ...


class Optimizer:
    """The base of all optimisers. To write one in NumPy, subclass it and define `update`.

    Parameters
    ----------
    model : Machine
        The model whose weights it moves.
    learning_rate : float or callable, default=0.001
        The size of the steps; or a function from the number of steps taken so far to that size.
    weight_decay : float, default=0
        Each step first shrinks the weights by this times the learning rate.

    Attributes
    ----------
    n_moments : int
        Set on the class: how many numbers `update` keeps for each weight from step to step; by default none.
    steps : int
        The number of steps taken, including one in progress.

    Examples
    --------
    >>> class Sign(hdm.Optimizer):
    ...     def update(self, weights, gradient, moments, rate):
    ...         weights -= rate * np.sign(gradient)
    >>> model = hdm.DHMClassifier(optimizer=Sign, epochs=1).fit(X, y)
    """

    n_moments: ClassVar[int] = 0
    takes_momentum: ClassVar[bool] = False  # as an argument

    def __init__(self, model: Trainable, learning_rate: Rate = 1e-3, weight_decay: float = 0.0) -> None:
        if not hasattr(model, "_stepping"):
            raise TypeError(f"an optimiser takes an hdm.Machine, such as a fitted estimator's machine_; got {model!r}")
        self.model = model
        self.learning_rate = learning_rate
        self.weight_decay = check_real("weight_decay", weight_decay, 0)
        self.steps = 0
        self._rate()
        with model._stepping() as gradients:
            self.moments = gradients.parameters.ops.zeros(self.n_moments, len(gradients.parameters.values))

    def _rate(self) -> float:
        rate = self.learning_rate(self.steps) if callable(self.learning_rate) else self.learning_rate
        return check_real("the learning rate", rate, 0)

    def step(self) -> None:
        """Move the weights against the gradients, and set the gradients to zero."""
        rate = self._rate()
        with self.model._stepping() as gradients:
            self.steps += 1
            self._move(gradients.parameters, gradients.vector, rate)
            gradients.parameters.changed()

    def update(self, weights: NDArray, gradient: NDArray, moments: list[NDArray], rate: float) -> None:
        """Change one of the model's arrays in place. Each step calls this for every array.

        Parameters
        ----------
        weights, gradient : ndarray
            Of one shape, in float64. The first axis has an entry for each node that has this layer.
        moments : list of ndarray
            `n_moments` arrays of that shape, which start at zero. Change them in place, too.
        rate : float
            The learning rate of this step.
        """
        raise NotImplementedError(f"{type(self).__name__} must define update(weights, gradient, moments, rate)")

    def _move(self, parameters: Parameters, grads: Array, rate: float) -> None:
        """Take the step on the back end's vectors, and zero `grads`."""
        ops = parameters.ops
        values, moments = ops.to_host(parameters.values) * (1 - rate * self.weight_decay), ops.to_host(self.moments)
        gradients, by_moment = parameters.views(ops.to_host(grads)), [parameters.views(row) for row in moments]
        for name, weights in parameters.views(values).items():
            self.update(weights, gradients[name], [moment[name] for moment in by_moment], rate)
        parameters.values[:] = ops.asarray(values)
        grads[:] = ops.asarray(np.zeros_like(values))
        if self.n_moments:
            self.moments[:] = ops.asarray(moments)


class _CompiledOptimizer(Optimizer):
    """A built-in optimiser. A subclass that has an `update` of its own runs that instead."""

    _replayer: "Replayer | None" = None

    def _move(self, parameters: Parameters, grads: Array, rate: float) -> None:
        if self._replayer:
            numbers = (np.array(number, np.float64) for number in self._changing(rate))
            self._replayer.run(partial(self._move_in_kernels, parameters, grads), *numbers)
        elif type(self).update is Optimizer.update:
            self._move_in_kernels(parameters, grads, *self._changing(rate))
        else:
            super()._move(parameters, grads, rate)

    def _changing(self, rate: float) -> tuple[float, ...]:
        """Return the numbers that change from step to step. `_move_in_kernels` hands them on as they are."""
        return rate, self.steps

    def _move_in_kernels(self, parameters: Parameters, grads: Array, *changing: Any) -> None:
        raise NotImplementedError


class Adam(_CompiledOptimizer):
    """Scales each weight's step by the size of its recent gradients. With `weight_decay` it is AdamW.

    Parameters
    ----------
    model : Machine
    learning_rate : float or callable, default=0.001
    weight_decay : float, default=0
        All as in `Optimizer`.

    Examples
    --------
    >>> model = hdm.Machine(hdm.Architecture(hdm.Tree.full(1), leaf=[]), (2,), 1, random_state=0)
    >>> optimizer = hdm.Adam(model, learning_rate=0.01)
    >>> output, backward = model.forward(np.ones((4, 2)))
    >>> dX = backward(output)
    >>> optimizer.step()
    """

    n_moments = 2

    def _move_in_kernels(self, parameters: Parameters, grads: Array, *changing: Any) -> None:
        rate, step = changing
        parameters.ops.adam(parameters.values, grads, self.moments, rate, self.weight_decay, step)


class SGD(_CompiledOptimizer):
    """Stochastic gradient descent, with momentum.

    Parameters
    ----------
    model : Machine
    learning_rate : float or callable, default=0.01
    weight_decay : float, default=0
        All as in `Optimizer`.
    momentum : float, default=0
        The share of the last step that is carried into the next.

    Examples
    --------
    >>> model = hdm.Machine(hdm.Architecture(hdm.Tree.full(1), leaf=[]), (2,), 1)
    >>> optimizer = hdm.SGD(model, learning_rate=lambda step: 0.1 / (1 + step), momentum=0.9)
    """

    n_moments = 1
    takes_momentum = True

    def __init__(
        self, model: Trainable, learning_rate: Rate = 0.01, weight_decay: float = 0.0, momentum: float = 0.0
    ) -> None:
        super().__init__(model, learning_rate, weight_decay)
        self.momentum = check_real("momentum", momentum, 0, 1)

    def _move_in_kernels(self, parameters: Parameters, grads: Array, *changing: Any) -> None:
        rate, _ = changing
        parameters.ops.sgd(parameters.values, grads, self.moments, rate, self.weight_decay, self.momentum)


class Muon(_CompiledOptimizer):
    """Makes each hidden layer's step a nearly orthogonal matrix, so that it learns as fast in every direction.

    It needs fewer steps than Adam, and each costs more. Adam moves the rest: biases, gains and output layers.

    Parameters
    ----------
    model : Machine
    learning_rate : float or callable, default=0.02
    weight_decay : float, default=0
        All as in `Optimizer`.
    momentum : float, default=0.9
        The share of the running mean of gradients that is kept at each step.
    adam_share : float, default=0.25
        Adam's learning rate, as a share of `learning_rate`.

    Examples
    --------
    >>> stem = [hdm.Dense(8), hdm.ReLU()]
    >>> model = hdm.Machine(hdm.Architecture(hdm.Tree.full(1), stem=stem, leaf=[]), (2,), 1)
    >>> optimizer = hdm.Muon(model, learning_rate=0.02)
    """

    n_moments = 3  # Adam's two, and the running mean
    takes_momentum = True
    _newton_steps = 5

    def __init__(
        self,
        model: Trainable,
        learning_rate: Rate = 0.02,
        weight_decay: float = 0.0,
        momentum: float = 0.9,
        adam_share: float = 0.25,
    ) -> None:
        super().__init__(model, learning_rate, weight_decay)
        self.momentum = check_real("momentum", momentum, 0, 1)
        self.adam_share = check_real("adam_share", adam_share, 0, ends="()")

    def _changing(self, rate: float) -> tuple[float, ...]:
        return rate, rate * self.adam_share, self.steps

    def _move_in_kernels(self, parameters: Parameters, grads: Array, *changing: Any) -> None:
        rate, adam_rate, step = changing
        ops = parameters.ops
        by_name = [parameters.views(vector) for vector in (parameters.values, grads, self.moments[2])]

        def move(names: list[str]) -> None:
            for name in names:
                weights, gradient, mean = (arrays[name].reshape(*arrays[name].shape[:2], -1) for arrays in by_name)
                ops.muon(weights, gradient, mean, rate, self.weight_decay, self.momentum, self._newton_steps)

        sizes = {name: prod(parameters.shapes[name]) for part in parameters.networks for name in part.hidden_matrices}
        names = sorted(sizes, key=lambda name: -sizes[name])  # so that the threads end together
        is_shared = self._replayer or sum(sizes.values()) > _WORTH_A_THREAD
        ops.map(move, [[name] for name in names] if is_shared else [names])
        ops.adam(parameters.values, grads, self.moments[:2], adam_rate, 0.0, step)


OPTIMIZERS: dict[str, type[Optimizer]] = {"adam": Adam, "sgd": SGD, "muon": Muon}


def _is_built_in(optimizer: Optimizer) -> TypeGuard[_CompiledOptimizer]:
    return type(optimizer) in OPTIMIZERS.values()


def rehearse_step(optimizer: Optimizer, gradients: Gradients) -> None:
    """Call a built-in optimiser's kernels, without counting a step; see `hdm_kernels.rehearsal`."""
    if _is_built_in(optimizer):
        optimizer._move_in_kernels(gradients.parameters, gradients.vector, *optimizer._changing(0.0))


def replay_steps(optimizer: Optimizer, gradients: Gradients) -> None:
    """Let a built-in optimiser replay its steps on the CPU. Its settings and these arrays must stay as they are."""
    from hdm_kernels.replay import Replayer  # which brings Numba

    if _is_built_in(optimizer):
        parameters = gradients.parameters
        optimizer._replayer = Replayer(parameters.ops, [parameters.values, gradients.vector, optimizer.moments])
