"""One sample down one path. It gives what the walk gives, without the lists that cost more than the sample does."""

from math import isfinite, prod
from typing import Any

import numpy as np

from hdm.engine.layers.step import Cursor
from hdm.engine.network import Network
from hdm.engine.weights import Parameters
from hdm.tree.plan import Plan
from hdm_kernels.contract import Array, Call, Host

_TIE = 1e-9


class Descent:
    """Every level's kernel calls, prepared once on arrays of their own. So it serves one thread at a time."""

    def __init__(self, plan: Plan, parameters: Parameters, scaling: tuple[Host, Host] | None) -> None:
        self.parameters, self.scaling = parameters, scaling
        self._cursor = Cursor()
        self._x, self._raw = parameters.ops.zeros(1, prod(plan.shape)), np.empty((1, prod(plan.shape)))
        self._scaling = [np.resize(part, self._raw.shape) for part in scaling or ()]

        def prepare(network: Network | None, x: Array) -> tuple[Array, list[Call]]:
            return parameters.prepare(network, x, self._cursor) if network else (x, [])

        x, self._stem = prepare(plan.stem, self._x)
        self._levels: list[tuple[tuple[list[Call], Host], tuple[list[Call], Host | None]]] = []
        for level in plan.levels:
            output, leaf = prepare(level.leaf, x)
            x, mapping = prepare(level.mapping, x)
            logits, router = prepare(level.router, x)
            self._levels.append(((mapping + router, logits[0]), (leaf, output if level.leaf else None)))
        self._slot, self._arity, self._first_child = (
            part.tolist() for part in (plan.slot, plan.tree.arity, plan.tree.first_child)
        )

    def __call__(self, sample: Any) -> tuple[int, Host | None] | None:
        """Return the leaf's node and any output; or None at a tie, where pruning may keep both children."""
        if self._scaling:
            self._raw[...] = sample.reshape(1, -1)
            self._raw -= self._scaling[0]
            self._raw *= self._scaling[1]
            self._x[...] = self._raw
        self._cursor.batch = sample
        end = self._descend()
        self._cursor.batch = None
        return end

    def _descend(self) -> tuple[int, Host | None] | None:
        node, slots = 0, self._cursor.slots
        slots.fill(0)
        for call in self._stem:
            call()
        for dividing, leaf in self._levels:
            arity = self._arity[node]
            calls, output = dividing if arity else leaf
            slots.fill(self._slot[node])
            for call in calls:
                call()
            if not arity or output is None:
                break
            logits = [*output.tolist()[: arity - 1], 0.0]
            ranked = sorted(logits)
            if arity > 1 and not (ranked[-2] < ranked[-1] - _TIE and isfinite(sum(logits))):
                return None
            node = self._first_child[node] + logits.index(ranked[-1])
        return node, None if output is None else output.astype(float)
