"""Training a machine: back-propagation for the networks, in turn with an update rule for constant leaves."""

from typing import TypeAlias

import numpy as np

from hdm.engine.batches import micro_batches
from hdm.engine.losses import Loss
from hdm.engine.steps import Blocks
from hdm.engine.stream import Stream
from hdm.errors import check_memory
from hdm.models.machine import Machine
from hdm.models.recipe import TreeRecipe
from hdm.models.scaling import Scaling
from hdm.training.journal import State
from hdm.training.leaf_rules import Distributions, LeastSquares, Means, Rule
from hdm.training.loop import SHARDS, Record, Tally, add_up
from hdm.training.team import Team
from hdm.training.tree_loss import TreeLoss
from hdm.tree.architecture import Plan
from hdm_kernels.contract import Array, Host, Index, Keys, Ops

_MEMORY = 0.9  # what the running sums keep at each step

Batch: TypeAlias = tuple[Array, Host, Host]
"""A machine's input, with the target and the weight of each sample."""


def new_machine(plan: Plan, probabilities: bool, inputs: Scaling | None, rng: np.random.Generator) -> Machine:
    """Draw an untrained machine. Its leaves differ, since equal leaves give the routers no gradient."""
    table = None
    if plan.has_table:
        table = 0.1 * rng.standard_normal((plan.tree.n_leaves, plan.n_outputs))
        if probabilities:
            table = np.exp(table) / np.exp(table).sum(axis=1, keepdims=True)
    return Machine(plan, probabilities, inputs, plan.initialize(rng), table)


def check_trainable(plan: Plan, recipe: TreeRecipe) -> None:
    """Refuse a plan that is too big, before any of it is allocated."""
    shards = min(SHARDS, len(micro_batches(recipe.batch_size, *plan.full_cost[1:])))
    fixed = sum(np.prod(shape, dtype=float) for network in plan.networks for shape in network.fixed.values())
    sums = plan.tree.n_leaves * (plan.n_outputs + plan.tree.n_leaves * (recipe.leaf_update == "least_squares"))
    size = (28 + 4 * shards) * plan.n_parameters + 24 * fixed + 8 * (4 + shards) * sums + 8 * plan.full_cost[2]
    check_memory(f"training {plan.n_parameters:,} parameters in {plan.tree.n_nodes:,} nodes", int(size))


def training_cost(plan: Plan, recipe: TreeRecipe) -> float:
    """Estimate a sample's forward multiplications; bounded training takes about two paths."""
    return float(min(plan.full_cost[0], 2 * plan.path_cost[0]) if recipe.tolerance else plan.full_cost[0])


def _rule(machine: Machine, recipe: TreeRecipe) -> Rule | None:
    tree = machine.plan.tree
    if not machine.plan.has_table:
        return None
    if machine.probabilities:
        return Distributions(tree.n_leaves, posterior=recipe.objective == "blend")
    return LeastSquares(tree.n_leaves) if recipe.leaf_update == "least_squares" else Means(tree.n_leaves)


class TreeTask:
    """A machine's part in the training loop; see `loop.Task`. A subclass supplies the samples."""

    stream: Stream | None = None

    def __init__(self, machine: Machine, ops: Ops, team: Team, loss: Loss, recipe: TreeRecipe, n_samples: int) -> None:
        self.machine, self.ops, self.team, self.recipe = machine, ops, team, recipe
        if machine.decoder:
            machine.decoder.parameters(ops)  # now, since the loss uses them inside tasks
        self.parameters, self.n_samples = machine.parameters(ops), n_samples
        self.rule = _rule(machine, recipe)
        self.loss = TreeLoss(machine, loss, recipe.objective, recipe.tolerance, self.rule)

        tree = machine.plan.tree
        self._cost = machine.plan.full_cost  # of a sample in the last step
        self._even_use = 1 / np.bincount(tree.root[tree.leaves])[tree.root[tree.leaves]]
        self._leaf_use = self._even_use
        self._leaf_sums: Host | None = None

    def batch(self, samples: Index, keys: Keys | None) -> Batch:
        """Return these samples: as they are or, given their keys, with the random changes of training."""
        raise NotImplementedError

    def split(self, n: int) -> list[slice]:
        return micro_batches(n, self._cost[1], self._cost[2], self.ops.budget)

    def gradient(self, samples: Index, keys: Keys, scale: float, grads: Blocks) -> Tally:
        return self.loss(self.parameters, *self.batch(samples, keys), keys, grads, scale)

    def before_step(self, grads: Blocks) -> None:
        pass

    def after_step(self, tally: Tally, step: int) -> None:
        plan = self.machine.plan
        self._cost = plan.entry_cost + tally["visits"] @ plan.node_cost / tally["samples"]
        if self.recipe.balance:  # the gradient of the divergence of leaf use from even use
            use = tally["leaf_use"] * plan.tree.n_trees / tally["weight"]
            self._leaf_use = _MEMORY * self._leaf_use + (1 - _MEMORY) * use
            self.loss.leaf_costs = self.recipe.balance * np.log(self._leaf_use / self._even_use + 1e-6)
        if self.rule and self.recipe.leaf_update != "full":
            self._leaf_sums = tally["leaf_sums"] + _MEMORY * (
                self._prior(tally) if self._leaf_sums is None else self._leaf_sums
            )
            self._solve(self._leaf_sums)

    def _prior(self, tally: Tally) -> Host:
        """Return sums that stand for the initial table, as though a long run of batches had given it."""
        assert self.rule and self.machine.table is not None
        return self.rule.prior(self.machine.table) * tally["weight"] / len(self.machine.table) / (1 - _MEMORY)

    def _solve(self, sums: Host) -> None:
        assert self.rule and self.machine.table is not None
        self.machine.table = self.rule.solve(sums, self.machine.table)
        self.loss.refresh()

    def update_leaves(self) -> None:
        """Apply the leaves' rule once, over all the training samples."""
        samples = np.arange(self.n_samples)[self.team.share(self.n_samples)]

        def run(part: slice) -> Tally:
            return {"leaf_sums": self.loss(self.parameters, *self.batch(samples[part], None), None)["leaf_sums"]}

        parts = self.split(len(samples))
        rounds = (self.ops.map(run, parts[start : start + SHARDS]) for start in range(0, len(parts), SHARDS))
        own = add_up(tally for tallies in rounds for tally in tallies)
        self._solve(add_up(self.team.gather(own))["leaf_sums"])

    def after_epoch(self, tally: Tally) -> Record:
        if self.rule and self.recipe.leaf_update == "full":
            self.update_leaves()
        dividing = tally["visits"][self.machine.plan.tree.arity > 0].sum()
        sums = {"nodes": dividing, "backward_passes": tally["backward_passes"], "dropped": tally["dropped"]}
        return {name: float(total / tally["samples"]) for name, total in sums.items()}

    def finish(self) -> None:
        """Hand the result to the machine. Running means are noisy, so constant values get one full pass at the end."""
        if self.rule and not self.machine.probabilities:
            self.update_leaves()
        self.machine.settle(self.parameters.to_host())

    def state(self) -> State:
        running = {"cost": self._cost, "leaf_use": self._leaf_use, "leaf_sums": self._leaf_sums}
        return running | {"table": self.machine.table, "leaf_costs": self.loss.leaf_costs}

    def restore(self, state: State) -> None:
        if np.shape(state["table"]) != np.shape(self.machine.table):  # type: ignore[arg-type]
            raise ValueError("the table of leaves does not fit the tree")
        self._cost, self._leaf_use, self._leaf_sums = state["cost"], state["leaf_use"], state["leaf_sums"]
        self.machine.table, self.loss.leaf_costs = state["table"], state["leaf_costs"]
        self.loss.refresh()
