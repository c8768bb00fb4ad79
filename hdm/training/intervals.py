"""Learning prediction intervals from held-out errors; see `hdm.models.intervals`."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from hdm.models.intervals import Intervals, network_inputs, ramps
from hdm.models.outputs import Values
from hdm.training import blas
from hdm.training.fit import Fit, Outcome
from hdm.training.holding_out import deal_folds
from hdm_kernels.contract import Index

_LEAST_ROWS, _MOST_ROWS = 19, 12_000
_MOST_OUTPUTS, _MOST_FEATURES = 16, 1024
_KNOTS = (0, 0.05, 0.2, 0.5, 0.8, 0.95, 1)  # quantiles of the predictions
_RAMP_GAIN = 4.0  # which spares the ramps most of the penalty
_PENALTIES = np.array([1e7, 1e4, 2e3, 400, 80])
_FOLDS, _STEPS = 4, 5
_MOST_RATIO = 6.0  # of an error to its spread, so that one outlier cannot steer the fit
_MOST_QUANTILES = 399


@blas.on_one_thread()
def learn_intervals(fit: Fit, outcome: Outcome) -> Intervals | None:
    """Each error is measured against a spread that was fitted without it, as split conformal prediction requires."""
    output = fit.output
    if not (isinstance(output, Values) and outcome.held_out) or output.size > _MOST_OUTPUTS:
        return None
    held, rows = outcome.held_out
    if len(rows) < _LEAST_ROWS or not np.isfinite(rows).all():
        return None
    rng = np.random.default_rng(0)
    chosen = np.sort(rng.permutation(len(rows))[:_MOST_ROWS])
    rows = rows[chosen]
    errors = output.errors_of_rows(rows, held.targets[chosen])
    folds = deal_folds(len(chosen), _FOLDS, rng, None, held.relations[chosen])

    shape = fit.format.network_shape
    width = shape[0] if len(shape) == 1 and shape[0] <= _MOST_FEATURES else 0
    is_own = held.data.features is fit.training.data.features  # unless another model was scored in this one's place
    features = network_inputs(
        held.data if is_own else fit.format.samples(held.data.values), fit.run.ops(0), chosen, width
    )
    knots = np.quantile(rows, _KNOTS, axis=0).T + 1e-4 * np.arange(len(_KNOTS))  # no two may be equal
    steps = _RAMP_GAIN * ramps(rows, knots)
    fits = [_fit_spread(np.hstack([steps[:, k], features]), np.abs(errors[:, k]), folds) for k in range(output.size)]
    weights, spreads = map(np.array, zip(*fits, strict=True))
    weights[:, 1 : len(_KNOTS)] *= _RAMP_GAIN

    ratios = errors.T / spreads
    if outcome.disagreement is not None:  # these are errors of single members, part of which cancels in their mean
        cancelled = np.minimum(outcome.disagreement[chosen].T / spreads**2, _MOST_RATIO**2).mean(axis=1)
        whole = np.minimum(ratios**2, _MOST_RATIO**2).mean(axis=1) + 1e-300
        ratios *= np.sqrt(np.maximum(1 - cancelled / whole, 0.5))[:, None]
    count = min(len(chosen), _MOST_QUANTILES)
    return Intervals(knots, weights, np.quantile(ratios, np.arange(1, count + 1) / (count + 1), 1, method="weibull").T)


def _fit_spread(inputs: NDArray, sizes: NDArray, folds: Index) -> tuple[NDArray, NDArray]:
    """Return the bias and weights of a gamma regression of the errors' sizes; and each one's out-of-fold spread."""
    centre = inputs.mean(axis=0)
    design = np.column_stack([np.ones(len(inputs)), inputs - centre])
    unit = sizes.mean() + 1e-9
    sizes = sizes / unit
    gram = design.T @ design
    logs = np.zeros((len(sizes), len(_PENALTIES)))
    for fold in np.unique(folds) if folds.any() else ():
        left_out = design[folds == fold]
        others = folds != fold
        logs[~others] = left_out @ _ridges(design[others], gram - left_out.T @ left_out, sizes[others], _PENALTIES)
    logs = logs.clip(-20, 20)
    best = (logs + np.minimum(sizes[:, None] * np.exp(-logs), 2 * _MOST_RATIO)).mean(axis=0).argmin()
    weights = _ridges(design, gram, sizes, _PENALTIES[[best]])[:, 0]
    weights[0] += np.log(unit) - centre @ weights[1:]
    return weights, unit * np.exp(logs[:, best])


def _ridges(design: NDArray, gram: NDArray, sizes: NDArray, penalties: NDArray) -> NDArray:
    """Return the weights for each penalty, by Fisher scoring. The first column of `design` is not penalised."""
    is_penalised = np.arange(len(gram)) > 0
    factors = [cho_factor(gram + np.diag(penalty * is_penalised), check_finite=False) for penalty in penalties]
    weights = np.zeros((len(gram), len(penalties)))
    for _ in range(_STEPS):
        ratios = np.minimum(sizes[:, None] * np.exp(-(design @ weights).clip(-20, 20)), _MOST_RATIO)
        gradients = design.T @ (ratios - 1) - is_penalised[:, None] * penalties * weights
        weights += np.transpose(
            [cho_solve(*pair, check_finite=False) for pair in zip(factors, gradients.T, strict=True)]
        )
    return weights
