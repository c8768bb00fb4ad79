"""A Deep Hierarchical Machine: a plan, its weights and its leaves, ready to predict."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from hdm.engine.batches import micro_batches
from hdm.engine.stream import Stream
from hdm.models.mlp import MLP
from hdm.models.scaling import Scaling
from hdm.models.weighted import Data, Weighted
from hdm.tree.architecture import Plan
from hdm.tree.descent import Descent
from hdm.tree.leaves import Reached, leaf_predictions
from hdm.tree.walk import Walk
from hdm_kernels.contract import Host, Index, Ops

Result = TypeVar("Result")

ONE_PATH = 0.5
SCORE_BINS = 500


class Machine(Weighted):
    """`table` (leaves, outputs) has the constant leaves that follow an update rule. A `decoder` follows the tree."""

    def __init__(
        self,
        plan: Plan,
        probabilities: bool,
        inputs: Scaling | None,
        blocks: dict[str, Host],
        table: Host | None,
        decoder: MLP | None = None,
    ) -> None:
        super().__init__(plan.networks, plan.shape[-1], inputs, blocks)
        if (None if table is None else table.shape) != (
            (plan.tree.n_leaves, plan.n_outputs) if plan.has_table else None
        ):
            raise ValueError("the table of leaves does not fit the tree")
        self.plan, self.table, self.decoder = plan, table, decoder
        self.probabilities = probabilities  # whether the leaves hold class distributions, or values
        self._most = float(plan.full_cost[0]), float(plan.path_cost[0])
        self._idle: dict[str, list[Descent]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_idle": {}}

    @property
    def n_parameters(self) -> int:
        decoder = self.decoder.n_parameters if self.decoder else 0
        return self.plan.n_parameters + decoder + (0 if self.table is None else self.table.size)

    def most_multiplications(self, prune: float) -> float:
        return self._most[prune >= ONE_PATH]

    def settle(self, trained: dict[str, Host]) -> None:
        super().settle(trained)
        self._idle.clear()

    def reached(self, walk: Walk) -> Reached:
        return Reached.by(walk, self.table, self.probabilities)

    def map_walks(self, ops: Ops, data: Data, prune: float, read: Callable[[Walk], Result]) -> list[Result]:
        """Walk through `data` in micro-batches, and return what `read` makes of each walk."""
        parameters, samples = self.parameters(ops), np.arange(len(data))
        _, operations, activations = self.plan.path_cost if prune >= ONE_PATH else self.plan.full_cost

        def run(part: slice) -> Result:
            return read(Walk(self.plan, parameters, self.load(ops, data, samples[part]), prune))

        return ops.map(run, micro_batches(len(data), operations, activations, ops.budget))

    def predict(self, ops: Ops, data: Data, prune: float) -> Host:
        """Return (n, outputs): eq. 2, averaged over the trees."""
        blend = self._blend(ops, data, prune)
        return self.decoder.predict(ops, blend[:, None, None]) if self.decoder else blend

    def _blend(self, ops: Ops, data: Data, prune: float) -> Host:
        alone = len(data) == self.plan.tree.n_trees == 1 and prune >= ONE_PATH and ops.on_host
        if alone and (end := self._descend(ops, data)):
            return leaf_predictions(self.plan.leaf_number[end[0] : end[0] + 1], end[1], self.table, self.probabilities)

        def read(walk: Walk) -> Host:
            return self.reached(walk).blend().reshape(walk.n_samples, -1, self.plan.n_outputs).mean(axis=1)

        return np.concatenate(self.map_walks(ops, data, prune, read))

    def _descend(self, ops: Ops, data: Data) -> tuple[int, Host | None] | None:
        idle = self._idle.setdefault(ops.name, [])
        try:
            descent = idle.pop()
        except IndexError:  # this is the first call, or other threads have them all
            descent = Descent(self.plan, self.parameters(ops), self.inputs)
        end = descent(data.read(np.arange(1)) if isinstance(data, Stream) else data)
        idle.append(descent)
        return end

    def multiplications(self, ops: Ops, data: Data, prune: float) -> float:
        """Return the mean number for a sample, from the nodes that were really evaluated."""
        visits = np.sum(self.map_walks(ops, data, prune, Walk.node_visits), axis=0)
        decoding = self.decoder.n_multiplications if self.decoder else 0
        return float(self.plan.entry_cost[0] + decoding + visits @ self.plan.node_cost[:, 0] / len(data))

    def apply(self, ops: Ops, data: Data, prune: float) -> Index:
        """Return (n, trees): the node number of the heaviest leaf reached."""

        def read(walk: Walk) -> Index:
            order = np.lexsort((-walk.log_weight, walk.case))
            return walk.node[order[np.unique(walk.case[order], return_index=True)[1]]]

        return np.concatenate(self.map_walks(ops, data, prune, read)).reshape(len(data), -1)

    def path_weights(self, ops: Ops, data: Data, prune: float) -> sparse.csr_array:
        """Return (n, nodes): the path weight at each node that a sample visits."""
        tree = self.plan.tree

        def read(walk: Walk) -> sparse.csr_array:
            node, case, _, _, log_weight = map(
                np.concatenate, zip(*(visit.pairs for visit in walk.visits), strict=True)
            )
            return sparse.csr_array((np.exp(log_weight), (case // tree.n_trees, node)), (walk.n_samples, tree.n_nodes))

        return sparse.vstack(self.map_walks(ops, data, prune, read), format="csr")

    def score_histogram(self, ops: Ops, data: Data, prune: float) -> Index:
        """Count the scores that the nodes evaluated give to their first child, in equal bins from 0 to 1."""

        def read(walk: Walk) -> Index:
            scores = np.concatenate([visit.scores[:, 0] for visit in walk.visits])
            return np.histogram(scores, SCORE_BINS, (0, 1))[0]

        return np.sum(self.map_walks(ops, data, prune, read), axis=0)
