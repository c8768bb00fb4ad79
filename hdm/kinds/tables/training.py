"""What training asks of a table; see `hdm.training.kind.Kind`."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hdm.inputs.ranges import TrainingRange
from hdm.inputs.samples import Samples, Values
from hdm.inputs.scaling import Scaling, Summary
from hdm.kinds.tables import design, links, members, seasons, warm_start
from hdm.kinds.tables.features import CYCLES, FOLDS, Labelled, extended_embedding, learn_embedding, sampled_rows
from hdm.kinds.tables.forest_task import Calibration, ForestTask
from hdm.kinds.tables.format import EmbeddedFormat, Format
from hdm.kinds.tables.importances import importances
from hdm.kinds.tables.presets import PRESETS
from hdm.kinds.tables.relations import find_relations
from hdm.kinds.tables.trends import has_failed, learn_trends
from hdm.models.format import InputFormat
from hdm.models.predictor import Predictor
from hdm.models.tree_model import TreeModel
from hdm.models.trends import Trends
from hdm.options.declaration import refuse
from hdm.options.trees import TreeRecipe
from hdm.training import tree_recipes
from hdm.training.array_task import ArrayTask
from hdm.training.fit import Fit, Outcome, Problem
from hdm.training.given import Given
from hdm.training.holding_out import deal_folds
from hdm.training.kind import Kind, Unscaled
from hdm.training.run import Run
from hdm.training.scanning import summarize
from hdm.training.tree_task import check_trainable


class Tables:
    presets = PRESETS
    takes_photos = False
    read_more = staticmethod(warm_start.read_more)
    starting_weights = staticmethod(warm_start.starting_weights)
    importances = staticmethod(importances)
    relations = staticmethod(find_relations)

    def prepare(self, given: Given, start: Predictor | None) -> Given:
        return given

    def learn(self, X: Any, model: str, for_default: bool, run: Run | None = None) -> tuple[InputFormat, Values]:
        return (EmbeddedFormat if for_default else Format).learn(X, model, bool(run and run.skips_safeguards))

    def scale(
        self, format: Any, unscaled: Unscaled, rng: np.random.Generator, run: Run, start: Predictor | None
    ) -> tuple[InputFormat, Samples, Summary]:
        values, targets, relations = unscaled
        if not format.coded:
            summary = summarize(run, values)
            scaling = warm_start.scaling_after(start, format, summary) if start else Scaling.standard(summary)
            return replace(format, scaling=scaling), Samples(values, scaling), summary
        folds = deal_folds(len(values), FOLDS, rng, targets if targets.ndim == 1 else None, relations)
        table = Labelled(values, targets, folds)
        chosen = sampled_rows(table, evenly=run.skips_safeguards)
        if start:
            renews = 2 * len(values) >= start.report.n_samples
            embedding = extended_embedding(
                format.embedding, table, format.used_columns, chosen, format.training_range, renews
            )
        else:
            cycles = 1 if run.skips_safeguards else CYCLES
            embedding = learn_embedding(table, format.used_columns, chosen, cycles, run.threads)
        for_prediction = replace(embedding, statistics=embedding.statistics[:1].copy())
        samples = Samples(values, embedding, table.folds)
        return replace(format, embedding=for_prediction), samples, summarize(run, embedding.filled(values))

    def train_default(self, fit: Fit) -> Outcome:
        """A series in time gets two forests: one of the earlier rows, to be scored on the latest; and one of all."""
        is_series = fit.training.relations.times is not None and fit.wants_a_score
        scored = self._of_earlier_rows(fit) if is_series else fit
        outputs = links.candidates(fit)
        calibrations = [Calibration() for _ in outputs]
        with fit.run.without_callback() if is_series else nullcontext():
            trials = [self._train_forest(replace(scored, output=own), calibrations[k]) for k, own in enumerate(outputs)]
        best = links.best(fit, outputs, trials)
        fit.output = outputs[best]
        if not is_series:
            return trials[best]
        fit.note("the score is that of a model of the earlier rows; this one was then trained on all")
        return self._train_forest(fit, calibrations[best])._replace(held_out=trials[best].held_out)

    def _of_earlier_rows(self, fit: Fit) -> Fit:
        earlier, latest = fit.split(fit.training, max(2, fit.problem.n_samples // 5))
        unscaled = Unscaled(earlier.data.values, earlier.targets, earlier.relations)
        format, samples, summary = self.scale(fit.format, unscaled, fit.rng, fit.run, None)
        format = replace(format, training_range=TrainingRange.of(summary))
        latest = latest._replace(data=Samples(latest.data.values, samples.features))
        return replace(fit, format=format, training=earlier._replace(data=samples), validation=latest)

    def _train_forest(self, fit: Fit, calibration: Calibration) -> Outcome:
        recipe = tree_recipes.with_options(design.recipe_for(fit.problem, fit.run), fit.options, fit.problem)
        self.check_recipe(recipe, fit.problem)
        model = self.untrained_default(fit)
        check_trainable(model.plan, recipe)
        return _trained_forest(fit, calibration, model, recipe)

    def untrained_default(self, fit: Fit) -> TreeModel:
        plan = design.plan_for(fit)
        return TreeModel.draw(plan, fit.problem.classifies, fit.rng)

    def check_recipe(self, recipe: TreeRecipe, problem: Problem) -> None:
        refuse(recipe.shift or recipe.flip, "shift and flip apply to images only, and X is a table")
        warps = recipe.rotation or recipe.zoom or recipe.colour or recipe.exposure
        refuse(warps, "exposure, rotation, zoom and colour apply to images only, and X is a table")

    def train(self, fit: Fit, model: TreeModel, recipe: TreeRecipe) -> Outcome:
        if fit.training.data.folds is None:
            return fit.train(ArrayTask, model, recipe)
        return _trained_forest(fit, Calibration(), model, recipe)


def _trained_forest(fit: Fit, calibration: Calibration, model: TreeModel, recipe: TreeRecipe) -> Outcome:
    """Train it on what a yearly trend leaves of the targets, and then find the trends at the ends of the columns."""
    if yearly := seasons.yearly_trend(fit):
        validation = fit.validation and seasons.without(yearly, fit.validation)
        fit = replace(fit, training=seasons.without(yearly, fit.training), validation=validation)
    outcome = fit.train(partial(ForestTask, calibration=calibration), model, recipe)
    outcome = members.with_disagreement(fit, members.with_true_total(fit, outcome))
    outcome = members.on_the_forests_scale(fit, outcome)
    trends = _unless_failed(fit, outcome, yearly, calibration.ended)
    if trends and outcome.held_out:
        held, rows = outcome.held_out
        if yearly:
            held = held._replace(targets=held.targets + yearly.of_all(held.data.values))
        outcome = outcome._replace(held_out=(held, rows + trends.of_all(held.data.values)))
    return outcome._replace(trends=trends)


def _unless_failed(fit: Fit, outcome: Outcome, yearly: Trends | None, ended: set[tuple[int, bool]]) -> Trends | None:
    """Return the trends, without any that fail on validation rows beyond the range, now or for an earlier forest."""

    def name(trend: Trends) -> tuple[int, bool]:
        return int(trend.columns[0]), bool(trend.widths[0] > 0)

    edges = learn_trends(fit, outcome.model)
    continued = [seasons.continuation(yearly)] if yearly else []
    if fit.validation and outcome.held_out:
        rows = outcome.held_out[1] + sum(trend.of_all(fit.validation.data.values) for trend in edges)
        ended.update(name(trend) for trend in edges + continued if has_failed(fit, trend, rows))
    stops = [replace(trend, rises=-trend.rises) for trend in continued if name(trend) in ended]
    return Trends.joined([*filter(None, [yearly]), *stops, *(trend for trend in edges if name(trend) not in ended)])


KIND: Kind = Tables()
