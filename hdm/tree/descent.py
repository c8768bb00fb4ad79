"""One sample down one path. It gives what the walk gives, without the lists that cost more than the sample does."""

from math import prod

from hdm.engine.network import Network
from hdm.engine.parameters import Parameters
from hdm.engine.steps import Alone
from hdm.tree.architecture import Plan
from hdm_kernels.contract import Array, Call, Host

_TIE = 1e-9


class Descent:
    """Every level's kernel calls, prepared once on arrays of their own. So it serves one thread at a time."""

    def __init__(self, plan: Plan, parameters: Parameters) -> None:
        self.alone = Alone(max((step.copies for network in plan.networks for step in network.program), default=1))
        self.x = parameters.ops.zeros(1, prod(plan.shape))

        def prepare(network: Network | None, x: Array) -> tuple[Array, list[Call]]:
            return network.prepare(parameters, x, self.alone) if network else (x, [])

        x, self._stem = prepare(plan.stem, self.x)
        self._levels: list[tuple[tuple[list[Call], Host], tuple[list[Call], Host | None]]] = []
        for level in plan.levels:
            output, leaf = prepare(level.leaf, x)
            x, mapping = prepare(level.mapping, x)
            logits, router = prepare(level.router, x)
            self._levels.append(((mapping + router, logits[0]), (leaf, output if level.leaf else None)))
        self._slot, self._arity, self._first_child = (
            part.tolist() for part in (plan.slot, plan.tree.arity, plan.tree.first_child)
        )

    def __call__(self) -> tuple[int, Host | None] | None:
        """Take down the sample that is in `x`, or in `alone.source`.

        Return the leaf's node, and its output if it is a network; or None at a tie, where Algorithm 1 may keep both.
        """
        node, slots = 0, self.alone.slots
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
            *others, best = sorted(logits)
            if not all(other < best - _TIE for other in others):  # a NaN counts as a tie
                return None
            node = self._first_child[node] + logits.index(best)
        return node, None if output is None else output.astype(float)
