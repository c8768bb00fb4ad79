"""The walk: samples go down the tree one level at a time, as a list of (sample, node) pairs sorted by node.

Exact evaluation is the full list. Pruning (Algorithm 1) and bounded training make it shorter, and nothing else changes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdm.engine.layers.step import INPUT, Arrays, Work
from hdm.engine.network import Network
from hdm.engine.weights import Parameters
from hdm.tree.division import Division, divide
from hdm.tree.plan import Plan
from hdm_kernels.contract import Array, Index, Keys


class Pairs(NamedTuple):
    node: Index
    case: Index  # sample * n_trees + tree: each tree of a forest sees each sample as a case of its own
    parent: Index  # the place of the pair it came from, among the dividing pairs of the level above
    row: Index  # the row of the level's input that it reads
    log_weight: NDArray

    def select(self, chosen: Index) -> "Pairs":
        return self if len(chosen) == len(self.node) else Pairs(*(field[chosen] for field in self))


class _Features:
    """Rows of values, and the gradients that their readers send back; `received` is None if none is wanted."""

    def __init__(self, values: Array) -> None:
        self.values = values
        self.received: list[tuple[Index, Array]] | None = None


class _Output(_Features):
    """The result of applying a network to other features."""

    def __init__(self, network: Network, parameters: Parameters, source: _Features, work: Work) -> None:
        self.values, self._backward = parameters.forward(network, source.values, work)
        self.ops, self.source, self.rows, self.received = parameters.ops, source, work.rows, []

    def send_back(self, dy: Array, live: Index, grads: Arrays) -> None:
        """Run the network backward for the pairs in `live`, and hand the result to its source."""
        dx = self._backward(dy, live, grads, self.source.received is not None)
        if dx is not None and self.source.received is not None:
            self.source.received.append((self.rows[live], dx))

    def send_back_received(self, grads: Arrays) -> None:
        if not self.received:
            return
        is_live = np.zeros(len(self.values), bool)
        for rows, _ in self.received:
            is_live[rows] = True
        place, live = np.cumsum(is_live) - 1, np.flatnonzero(is_live)
        dy = self.ops.zeros(len(live), self.values.shape[1])
        for rows, part in self.received:
            self.ops.add_rows(dy, place[rows], part)
        self.send_back(dy, live, grads)


class Visit:
    """What happened on one level."""

    def __init__(self, plan: Plan, pairs: Pairs) -> None:
        divides, exits = plan.tree.arity[pairs.node] > 0, plan.is_exit[pairs.node]
        self.pairs = pairs
        self.at_dividing, self.at_exits = np.flatnonzero(divides), np.flatnonzero(exits)  # places among the pairs
        self.at_leaves = np.flatnonzero(~(divides | exits))
        self.dividing, self.leaves = pairs.select(self.at_dividing), pairs.select(self.at_leaves)
        self.outputs: _Output | None = None
        self.mapped: _Output | None = None
        self.logits: _Output | None = None
        self.division: Division | None = None

    @property
    def scores(self) -> NDArray:
        """Those of the dividing pairs, after pruning."""
        return self.division.scores if self.division else np.empty((0, 2))


class Walk:
    """One pass of a batch `x` through the tree.

    A child whose score is below `prune` is left out. `keep`, if given, chooses which pairs of each level go on.
    `keys`, one for each sample, turn training on. The result is a list of the leaves reached: `node`, `case` and
    `log_weight`, and for leaves that are networks their `outputs`.
    """

    def __init__(
        self,
        plan: Plan,
        parameters: Parameters,
        x: Array,
        prune: float = 0.0,
        keep: Callable[[Pairs], Index] | None = None,
        keys: Keys | None = None,
    ) -> None:
        self.plan, self.parameters, self.keys, self.batch = plan, parameters, keys, x
        self.n_samples, n_trees = len(x), plan.tree.n_trees
        features = self._input = _Features(x)
        self._stem = None
        if plan.stem:
            features = self._stem = _Output(plan.stem, parameters, features, Work.of_one_node(x, keys))
        root, sample = np.divmod(np.arange(n_trees * len(x)), len(x))
        pairs = Pairs(root, sample * n_trees + root, sample, sample, np.zeros(len(root)))

        self.visits: list[Visit] = []
        ends: list[Pairs] = []  # level by level, the exits and then the other leaves
        outputs: list[NDArray] = []
        logits = np.empty((0, 0))  # of the level above
        for depth, level in enumerate(plan.levels):
            visit = Visit(plan, pairs.select(keep(pairs)) if keep else pairs)
            self.visits.append(visit)
            if len(visit.at_exits):
                ends.append(visit.pairs.select(visit.at_exits))
                outputs.append(logits[ends[-1].parent, : plan.n_outputs])
            ends.append(visit.leaves)
            if level.leaf and len(visit.at_leaves):
                visit.outputs = _Output(level.leaf, parameters, features, self._work(visit.leaves))
                outputs.append(parameters.ops.to_host(visit.outputs.values))
            if not len(visit.at_dividing):
                break
            pairs, features, logits = self._divide(depth, visit, features, prune)

        self.node, self.case, _, _, self.log_weight = map(np.concatenate, zip(*ends, strict=True))
        self.outputs = np.concatenate(outputs) if outputs else None

    def _work(self, pairs: Pairs) -> Work:
        return Work(self.plan.slot[pairs.node], pairs.row, pairs.case // self.plan.tree.n_trees, self.keys, self.batch)

    def _divide(self, depth: int, visit: Visit, features: _Features, prune: float) -> tuple[Pairs, _Features, NDArray]:
        """Evaluate the dividing nodes of a level; return the next level's pairs and input, and the routers' outputs."""
        plan, pairs, work = self.plan, visit.dividing, self._work(visit.dividing)
        mapping, router, _ = plan.levels[depth]
        assert router
        if mapping:
            features = visit.mapped = _Output(mapping, self.parameters, features, work)
            work = work.in_order()
        visit.logits = _Output(router, self.parameters, features, work)
        logits = self.parameters.ops.to_host(visit.logits.values)
        visit.division = divide(plan.tree, plan.gates.get(depth), logits, pairs.node, pairs.log_weight, prune)
        _, node, parent, log_weight, _ = visit.division
        return Pairs(node, pairs.case[parent], parent, work.rows[parent], log_weight), features, logits

    def node_visits(self) -> NDArray:
        """Return how many pairs came to each node."""
        return np.bincount(
            np.concatenate([visit.pairs.node for visit in self.visits]), minlength=self.plan.tree.n_nodes
        )

    def backward(
        self, d_log_weight: NDArray, d_outputs: NDArray, grads: Arrays, negligible: float = 0.0, dx: Array | None = None
    ) -> int:
        """Add to `grads` the gradient of a loss, given as its derivatives at the leaves reached; to `dx`, the batch's.

        A router is skipped for a pair whose logit gradients are all `negligible`; return how many were not.
        """
        ops = self.parameters.ops
        if dx is not None:
            self._input.received, grads = [], {**grads, INPUT: dx}
        end = len(self.node)
        passes = 0
        # Of the level below: its visit, the sum of dL/d(log w) under each pair, and the gradient of its exits' outputs.
        lower, below, d_exits = None, np.empty(0), np.empty(0)
        for visit in reversed(self.visits):
            leaves = slice(end - len(visit.at_leaves), end)
            exits = slice(leaves.start - len(visit.at_exits), leaves.start)
            end = exits.start
            sums = np.empty(len(visit.pairs.node))
            sums[visit.at_leaves], sums[visit.at_exits] = d_log_weight[leaves], d_log_weight[exits]
            if visit.outputs:
                visit.outputs.send_back(ops.asarray(d_outputs[leaves]), np.arange(len(visit.at_leaves)), grads)
            if visit.logits and visit.division and lower:
                sums[visit.at_dividing] = np.bincount(lower.pairs.parent, below, len(visit.at_dividing))
                d_logits = visit.division.backward(lower.pairs.node, lower.pairs.parent, below)
                if len(d_exits):
                    d_logits[lower.pairs.parent[lower.at_exits], : self.plan.n_outputs] += d_exits
                live = np.flatnonzero((np.abs(d_logits) > negligible).any(axis=1))
                if len(live):
                    visit.logits.send_back(ops.asarray(d_logits[live]), live, grads)
                passes += len(live)
            if visit.mapped:
                visit.mapped.send_back_received(grads)
            lower, below, d_exits = visit, sums, d_outputs[exits]
        if self._stem:
            self._stem.send_back_received(grads)
        for rows, part in self._input.received or ():
            ops.add_rows(dx, rows, part)
        return passes
