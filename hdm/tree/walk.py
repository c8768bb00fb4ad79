"""The walk: samples go down the tree one level at a time, as a list of (sample, node) pairs sorted by node.

Exact evaluation is the full list. Pruning (Algorithm 1) and bounded training make it shorter, and nothing else changes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hdm.engine.layers.step import Arrays, Work
from hdm.engine.network import Network
from hdm.engine.weights import Parameters
from hdm.tree import routing
from hdm.tree.plan import Level, Plan
from hdm_kernels.contract import Array, Host, Index, Keys


class Pairs(NamedTuple):
    node: Index
    case: Index  # sample * n_trees + tree: each tree of a forest sees each sample as a case of its own
    parent: Index  # the place of the pair it came from, among the dividing pairs of the level above
    row: Index  # the row of the level's input that it reads
    log_weight: Host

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

    def __init__(self, pairs: Pairs, is_leaf: Host) -> None:
        self.pairs, self.is_leaf = pairs, is_leaf
        self.leaves, self.dividing = pairs.select(np.flatnonzero(is_leaf)), pairs.select(np.flatnonzero(~is_leaf))
        self.scores = np.empty((0, 2))  # of the dividing pairs, after pruning
        self.outputs: _Output | None = None
        self.mapped: _Output | None = None
        self.logits: _Output | None = None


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
        features = _Features(x)
        self._stem = None
        if plan.stem:
            features = self._stem = _Output(plan.stem, parameters, features, Work.of_one_node(x, keys))
        root, sample = np.divmod(np.arange(n_trees * len(x)), len(x))
        pairs = Pairs(root, sample * n_trees + root, sample, sample, np.zeros(len(root)))

        self.visits: list[Visit] = []
        for level in plan.levels:
            pairs = pairs.select(keep(pairs)) if keep else pairs
            visit = Visit(pairs, plan.tree.arity[pairs.node] == 0)
            self.visits.append(visit)
            if level.leaf and len(visit.leaves.node):
                visit.outputs = _Output(level.leaf, parameters, features, self._work(visit.leaves))
            if not len(visit.dividing.node):
                break
            pairs, features = self._divide(level, visit, features, prune)

        self.node, self.case, _, _, self.log_weight = map(
            np.concatenate, zip(*(visit.leaves for visit in self.visits), strict=True)
        )
        outputs = [parameters.ops.to_host(visit.outputs.values) for visit in self.visits if visit.outputs]
        self.outputs = np.concatenate(outputs) if outputs else None

    def _work(self, pairs: Pairs) -> Work:
        return Work(self.plan.slot[pairs.node], pairs.row, pairs.case // self.plan.tree.n_trees, self.keys, self.batch)

    def _divide(self, level: Level, visit: Visit, features: _Features, prune: float) -> tuple[Pairs, _Features]:
        """Evaluate the dividing nodes of a level; return the next level's pairs and input."""
        assert level.router
        tree, pairs, work = self.plan.tree, visit.dividing, self._work(visit.dividing)
        if level.mapping:
            features = visit.mapped = _Output(level.mapping, self.parameters, features, work)
            work = work.in_order()
        visit.logits = _Output(level.router, self.parameters, features, work)
        logits = self.parameters.ops.to_host(visit.logits.values)
        visit.scores, node, parent, log_weight = routing.divide(
            logits, pairs.node, pairs.log_weight, tree.arity, tree.first_child, prune
        )
        return Pairs(node, pairs.case[parent], parent, work.rows[parent], log_weight), features

    def node_visits(self) -> Host:
        """Return how many pairs came to each node."""
        return np.bincount(
            np.concatenate([visit.pairs.node for visit in self.visits]), minlength=self.plan.tree.n_nodes
        )

    def backward(self, d_log_weight: Host, d_outputs: Host | None, grads: Arrays, negligible: float = 0.0) -> int:
        """Add to `grads` the gradient of a loss, given as its derivatives at the leaves reached.

        A router is skipped for a pair whose logit gradients are all `negligible`; return how many were not.
        """
        tree, ops = self.plan.tree, self.parameters.ops
        end = len(self.node)
        passes = 0
        children, below = None, np.empty(0)  # the level below: its pairs, and the sum of dL/d(log w) under each
        for visit in reversed(self.visits):
            leaves = slice(end - len(visit.leaves.node), end)
            end = leaves.start
            sums = np.empty(len(visit.is_leaf))
            sums[visit.is_leaf] = d_log_weight[leaves]
            if visit.outputs and d_outputs is not None:
                visit.outputs.send_back(ops.asarray(d_outputs[leaves]), np.arange(len(visit.leaves.node)), grads)
            if visit.logits and children:
                d_logits, sums[~visit.is_leaf] = routing.divide_backward(
                    visit.scores,
                    visit.dividing.node,
                    tree.arity,
                    tree.first_child,
                    children.node,
                    children.parent,
                    below,
                )
                live = np.flatnonzero((np.abs(d_logits) > negligible).any(axis=1))
                if len(live):
                    visit.logits.send_back(ops.asarray(d_logits[live]), live, grads)
                passes += len(live)
            if visit.mapped:
                visit.mapped.send_back_received(grads)
            children, below = visit.pairs, sums
        if self._stem:
            self._stem.send_back_received(grads)
        return passes
