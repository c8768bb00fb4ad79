"""Finding the columns whose trend should go on beyond the training range; see `hdm.models.trends`."""

from typing import cast

import numpy as np
from numpy.typing import NDArray

from hdm.inputs.samples import Samples
from hdm.inputs.scaling import Scaling
from hdm.inputs.stream import read_rows
from hdm.kinds.tables.format import EmbeddedFormat
from hdm.models.outputs import Values
from hdm.models.tree_model import TreeModel
from hdm.models.trends import Trends
from hdm.options.trees import ONE_PATH
from hdm.program.table_features import Kind
from hdm.program.values import FAR
from hdm.training import blas, memory
from hdm.training.fit import Fit

_MOST_ROWS, _MOST_VALUES = 4000, 2**22
_MOST_COLUMNS = 12  # those that are most correlated with the target are tried
_PROBES = 48  # rows whose column is moved, to see the model's slope
_LEAST_EDGE, _MOST_EDGE = 8, 250  # rows
_LEAST_VALUES = 4  # distinct ones
_LEAST_RISE = 0.05  # of the core's row, over the width of the range
_STANDARD_ERRORS = 3
_LEAST_KEPT = 0.5  # of the slope, at the edge; with less, the curve is levelling off


@blas.on_one_thread()
def learn_trends(fit: Fit, model: TreeModel) -> list[Trends]:
    """Take the model's slope from a column's median to its outer quartile, and test it on the rows beyond.

    Their true targets must go on rising from what the model says with the column held at that quartile.
    """
    if fit.problem.classifies or fit.run.skips_safeguards or memory.is_limited(fit):
        return []
    probe = _Probe(fit, model)
    return [trend for column in probe.columns() for side in (-1, 1) if (trend := probe.trend(column, side))]


def has_failed(fit: Fit, trend: Trends, rows: NDArray) -> bool:
    """Say whether the validation rows, which the core and all trends give as `rows`, are better off without a trend."""
    held = fit.validation
    assert held
    errors = cast(Values, fit.output).errors_of_rows(rows, held.targets)
    return bool(np.square(errors + trend.of_all(held.data.values)).sum() < np.square(errors).sum())


class _Probe:
    """Some training rows, and what the model says when one of their columns is moved."""

    def __init__(self, fit: Fit, model: TreeModel) -> None:
        self.fit = fit
        self.model = model
        self.embedding = cast(EmbeddedFormat, fit.format).embedding
        count = min(_MOST_ROWS, max(200, _MOST_VALUES // len(self.embedding)))
        chosen = np.random.default_rng(0).permutation(fit.problem.n_samples)[:count]
        self.rows = read_rows(fit.training.data.values, np.sort(chosen))[chosen.argsort().argsort(), 0, 0].astype(float)
        self.targets = fit.training.targets[chosen]
        self.ops = fit.run.ops(0)
        self.predicted = self._predict(self.embedding.apply(self.rows))
        errors = cast(Values, fit.output).errors_of_rows(self.predicted, self.targets)
        self.observed = self.predicted + errors - errors.mean(axis=0)  # a quantile's errors are off centre

    def _predict(self, features: NDArray) -> NDArray:
        samples = Samples(features[:, None, None], Scaling.identity(features.shape[1]))
        return self.model.predict(self.ops, samples, ONE_PATH)

    def moved(self, rows: NDArray, column: int, value: float) -> NDArray:
        """Return the core's rows with a column at this value. A date keeps its hour, weekday and season."""
        changed = rows.copy()
        changed[:, column] = value
        is_calendar = np.array([feature.period > 0 for feature in self.embedding.features])
        return self._predict(np.where(is_calendar, self.embedding.apply(rows), self.embedding.apply(changed)))

    def columns(self) -> list[int]:
        features = self.embedding.features
        places = [k for k, feature in enumerate(features) if feature.kind == Kind.CLIPPED and not feature.period]
        inputs = self.embedding.apply(self.rows)[:, places]
        standard = (inputs - inputs.mean(axis=0)) / (inputs.std(axis=0) + 1e-9)
        order = np.argsort(-np.abs(standard.T @ self.targets).max(axis=1), kind="stable")
        return list(dict.fromkeys(features[places[k]].column for k in order))[:_MOST_COLUMNS]

    def trend(self, column: int, side: int) -> Trends | None:
        """Return the trend at the upper or the lower end of a column, if it holds there."""
        values = side * self.rows[:, column]  # so that this end is the upper one
        known = values[np.isfinite(values)]
        if len(np.unique(known)) < _LEAST_VALUES or np.abs(known).max() > 1e300:
            return None
        low, median, quartile, high = np.quantile(known, [0.02, 0.5, 0.75, 0.98], method="lower")
        reach = FAR * (high - low)
        usual = known[(known >= low - reach) & (known <= high + reach)]
        width = np.ptp(usual)
        end = self._end(column, side, usual.max(), high + reach)
        edge = np.flatnonzero((values > quartile) & (values <= usual.max()))[:_MOST_EDGE]
        if end is None or quartile == median or len(edge) < _LEAST_EDGE:
            return None

        def level(value: float) -> NDArray:
            return self.moved(self.rows[:_PROBES], column, side * value).mean(axis=0)

        at_median = level(median)
        inner = (level(quartile) - at_median) / (quartile - median) * width  # each slope is the rise over one width
        if np.abs(inner).max() < _LEAST_RISE:
            return None
        distances = (values[edge] - quartile) / width
        gained = np.sign(inner) * (self.observed[edge] - self.moved(self.rows[edge], column, side * quartile))
        outer = distances @ gained / (distances @ distances)
        error = np.sqrt(distances**2 @ (gained - np.outer(distances, outer)) ** 2) / (distances @ distances)
        holds = (outer > _STANDARD_ERRORS * error) & (outer > _LEAST_KEPT * np.abs(inner))
        if not holds.any():
            return None
        at_end = level(end)
        slope = np.sign(inner) * np.minimum(np.abs(at_end - at_median) / (end - median) * width, outer + 2 * error)
        own = 2 * (level(end + width / 2) - at_end)  # the network goes on a little by itself
        return Trends.one(column, side * end, side * width, holds * (slope - own))

    def _end(self, column: int, side: int, sampled: float, fence: float) -> float | None:
        """Return the end of the training range, short of any outliers; or None if only an earlier fit reached it."""
        known = self.fit.format.training_range
        assert known
        end = float(side * (known.high if side > 0 else known.low)[column])
        if self.fit.start and end > sampled + (fence - sampled) / 50:
            return None
        return end if end <= fence else sampled
