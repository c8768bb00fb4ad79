"""Building a ladder: probe the data, train the rungs, and join those that pay."""

from collections.abc import Sequence

import numpy as np

from hdm.kinds.images import design
from hdm.kinds.images.augmentation import ImageTask, check_recipe
from hdm.kinds.images.design import Findings, Size
from hdm.kinds.images.probe import findings_of
from hdm.kinds.images.small import require_room, within_memory
from hdm.kinds.images.whitening import whitened_filters
from hdm.models.tree_model import TreeModel
from hdm.options.trees import TreeDesign, TreeRecipe
from hdm.training.array_task import Examples
from hdm.training.fit import Outcome, Problem
from hdm.training.joining import drawn_ladder, plain_plan
from hdm.training.ladder import BaseLadderTrainer
from hdm.training.loop import Focus
from hdm.training.tree_recipes import with_options
from hdm.tree.gates import gap
from hdm.tree.plan import Plan

_LEAST_HELD, _HELD_SHARE, _MOST_HELD = 500, 0.05, 10_000  # samples that set the thresholds
_LEAST_FOR_EXITS = 10 * _LEAST_HELD
_LEAST_HELD_GROUPS = 250
_FIRST_RUNG_SHARE = 0.75  # of a budget, at most, so that some is left for the hard samples
_LEAST_FOR_FOCUS = 40_000  # samples
_HARD_SHARE = 0.25
_EASY_SHARE = 0.2  # of the easy samples, in each epoch


class LadderTrainer(BaseLadderTrainer):
    task_class = ImageTask

    def _with_options(self, recipe: TreeRecipe) -> TreeRecipe:
        recipe = with_options(recipe, self.fit.options, self.problem)
        check_recipe(recipe, self.problem)
        return recipe

    def build(self, with_exits: bool) -> Outcome:
        require_room(self.fit, self._plan)
        affordable = self._within_budget(design.SIZES)
        findings, probe = findings_of(self.fit)
        held = self._hold_out() if with_exits else None
        if with_exits and not held:
            self.fit.note(
                f"exits need {_LEAST_FOR_EXITS:,} independent samples to set their thresholds, so this is one network"
            )
        sizes = design.sizes_for(self.problem, findings)
        if not held:
            sizes = sizes[-1:] if self.budget is None else affordable[-1:]
        elif self.budget is not None and self._cost(sizes[0]) > _FIRST_RUNG_SHARE * self.budget:
            cheap = [size for size in affordable if self._cost(size) <= _FIRST_RUNG_SHARE * self.budget]
            sizes = [(cheap or affordable)[-1], *sizes]
        sizes = within_memory(self.fit, sizes, self._plan)
        rungs = [TreeModel.draw(self._plan(size), self.problem.classifies, self.rng) for size in sizes]
        recipes = [design.recipe_for(size, self.problem, findings) for size in sizes]
        if design.is_demanding(self.problem, findings) and self.problem.classifies and not self.run.skips_safeguards:
            recipes = [design.hastened(recipe, size == sizes[-1]) for recipe, size in zip(recipes, sizes, strict=True)]
            for rung in rungs:
                filters = whitened_filters(rung, self.training.data, self.run.ops(0))
                rung.weights.update(self.run.communicator.broadcast(filters))
        recipes = list(map(self._with_options, recipes))
        if not held:
            scored = self._hold_out_for_a_score()
            return self._one_network(rungs[0], recipes[0], self._train_all(rungs, recipes)[0], scored)
        focus = self._focus(findings, probe) if probe and sizes[1:] and not sizes[-1].is_tiny else None
        return self._join(rungs, recipes, self._train_all(rungs, recipes, focus), held)

    def _focus(self, findings: Findings, probe: TreeModel) -> Focus | None:
        """Return what the large network trains on: mostly images that the probe finds hard, since those reach it.

        On harder sets, such as Fashion-MNIST and CIFAR-10, that costs accuracy.
        """
        n = len(self.training.data)
        is_worthwhile = self.problem.classifies and n >= _LEAST_FOR_FOCUS and findings.is_easy
        if not is_worthwhile or self.run.skips_safeguards:
            return None
        answers = self._predict(probe, self.training)
        ease = gap(answers)[0] * np.where(answers.argmax(axis=1) == self.training.targets, 1, -1)
        is_hard = np.zeros(n, bool)
        is_hard[np.argsort(ease, kind="stable")[: int(_HARD_SHARE * n)]] = True
        is_hard = self.run.communicator.broadcast(is_hard)
        return Focus(is_hard, int(_EASY_SHARE * (~is_hard).sum()))

    def _plan(self, size: Size) -> Plan:
        dropout = self.fit.options.design.onto(TreeDesign()).dropout
        layers = design.layers_of(size, self.problem, self.fit.output.size, dropout)
        return plain_plan(layers, self.problem.shape, self.fit.output.size)

    def _cost(self, size: Size) -> float:
        return self._plan(size).path_cost.multiplications

    def _within_budget(self, sizes: Sequence[Size]) -> list[Size]:
        """Return those that the budget pays for, from the cheapest."""
        if self.budget is None:
            return list(sizes)
        ordered = sorted(sizes, key=self._cost)
        if self.budget < (least := self._cost(ordered[0])):
            raise ValueError(f"budget={self.budget:,.0f} is below the {least:,.0f} multiplications of any network")
        return [size for size in ordered if self._cost(size) <= self.budget]

    def _hold_out(self) -> Examples | None:
        """Return the samples that set the thresholds, if there are enough; they are then not trained on."""
        n = len(self.training.data)
        if self.validation and len(self.validation.data) >= _LEAST_HELD:
            return self.validation
        groups = self.training.relations.groups
        n_groups = n if groups is None else len(np.unique(groups))
        if n < _LEAST_FOR_EXITS or n_groups < 5 * _LEAST_HELD_GROUPS:
            return None
        count = max(np.clip(_HELD_SHARE * n, _LEAST_HELD, _MOST_HELD), _LEAST_HELD_GROUPS * n / n_groups)
        self.training, held = self.fit.split(self.training, int(count))
        return held


def untrained_ladder(problem: Problem, n_outputs: int, rng: np.random.Generator) -> TreeModel:
    """Return the ladder that easy images get, with random weights."""
    sizes = design.sizes_for(problem, Findings(difficulty=0.0))
    plans = [plain_plan(design.layers_of(size, problem, n_outputs), problem.shape, n_outputs) for size in sizes]
    return drawn_ladder(plans, problem.classifies, rng)
