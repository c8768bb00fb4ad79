"""The forest for a table, and its recipe. Both were chosen on validation splits of thirteen public tables."""

import math
from dataclasses import replace

from hdm.engine.layers import Dense, Dropout, Layer, ReLU
from hdm.options.trees import TreeDesign, TreeRecipe
from hdm.training import memory
from hdm.training.fit import Fit, Problem
from hdm.training.run import Run
from hdm.training.tree_recipes import OF_ROUTING, refuse_for_default
from hdm.tree.architecture import Architecture
from hdm.tree.plan import Plan
from hdm.tree.topology import Tree

_MANY = 8000  # rows, from which a few trees vary little
_WIDTHS = (192, 128, 96, 64, 48, 32, 24, 16, 8, 4)
_WIDTHS_BETWEEN = (56, 40, 28, 20, 12)  # so that little of a given flash goes unused


def plan_for(fit: Fit) -> Plan:
    """Return the widest forest, and then the one of the most trees, that the budget pays for and the memory holds."""
    options, problem = fit.options, fit.problem
    design = options.design.onto(TreeDesign(depth=0, n_trees=8 if problem.n_samples < _MANY else 4, leaves="linear"))
    refuse_for_default(options, "the default for tables")
    refuse_for_default(options, "the default for tables at depth 0", () if design.depth else OF_ROUTING)
    for width, n_trees in _sizes(fit, design.n_trees):
        plan = Plan(_architecture(replace(design, n_trees=n_trees), width), problem.shape, fit.output.size)
        is_paid = options.budget is None or plan.path_cost.multiplications <= options.budget
        if is_paid and (not memory.is_limited(fit) or memory.fits(fit, memory.untrained(fit, plan))):
            return plan
    memory.require_fit(fit, memory.untrained(fit, plan))
    least = plan.path_cost.multiplications
    raise ValueError(f"budget={options.budget:,.0f} is below the {least:,.0f} multiplications of the smallest model")


def _sizes(fit: Fit, most_trees: int) -> list[tuple[int, int]]:
    """Return each width with each number of trees, from the best to the smallest."""
    is_limited = memory.is_limited(fit)
    widths = sorted({*_WIDTHS, *_WIDTHS_BETWEEN}, reverse=True) if is_limited else _WIDTHS
    counts = [most_trees] if "n_trees" in fit.options.design else range(most_trees, 0, -1)
    sizes = [(width, count) for width in widths if width <= max(64, 8 * fit.output.size) for count in counts]
    if is_limited and fit.output.size <= 2:  # then two narrow trees do better than one wide one
        sizes.sort(key=lambda size: size[0] < 16 or size[1] < 2)
    return sizes


def _architecture(design: TreeDesign, width: int) -> Architecture:
    """Each tree has features of its own, or averaging the trees would gain little."""
    hidden: list[Layer] = [Dense(width), ReLU(), *([Dropout(design.dropout)] if design.dropout else [])] * 2
    tree = Tree.full(design.depth, n_trees=design.n_trees)
    return Architecture(tree, mapping=[hidden, []], leaf=[]) if design.depth else Architecture(tree, leaf=hidden)


def recipe_for(problem: Problem, run: Run) -> TreeRecipe:
    """Return the forest's recipe. A checkpoint of format 1 or 2 goes on with the slower one that it began with."""
    most_epochs, newton_steps = (16, 5) if run.skips_safeguards else (14, 3)
    batch_size = min(512, max(32, 4 * math.isqrt(problem.n_samples)))
    return TreeRecipe(
        epochs=min(most_epochs, max(6, 1_600_000 // problem.n_samples)),
        batch_size=batch_size,
        optimizer="muon",
        learning_rate=0.06,
        momentum=0.9,
        newton_steps=newton_steps,
        weight_decay=0.2,
        schedule="triangle",
        averaging=0.1,
        objective="each",
        tolerance=0.0,
        balance=0.1,  # without which members of any depth collapse onto one leaf
    )
