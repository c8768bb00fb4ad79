"""Learning what the training samples are like; see `hdm.models.familiarity`."""

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd

from hdm.inputs.samples import Values
from hdm.inputs.stream import read_rows
from hdm.models import familiarity
from hdm.models.familiarity import Familiarity
from hdm.models.format import InputFormat
from hdm.models.tree_model import TreeModel
from hdm.training import blas
from hdm.training.holding_out import Relations, deal_folds

_LEAST_SAMPLES, _MOST_SAMPLES = 200, 4000
_MOST_VALUES = 2**22
_MOST_AXES = 16
_SAMPLES_AN_AXIS = 10  # with fewer, the axes would come close to spelling out the samples
_QUANTILES = 100
_FOLDS = 4
_COST_SHARE = 0.04  # of the multiplications on the model's shortest path


@blas.on_one_thread()
def learn_familiarity(format: InputFormat, values: Values, relations: Relations, model: TreeModel) -> Familiarity:
    rng = np.random.default_rng(0)
    allowance = _allowance(format, model)
    count = min(_MOST_SAMPLES, max(_LEAST_SAMPLES, _MOST_VALUES // int(np.prod(format.shape))))
    chosen = np.sort(rng.permutation(len(values))[:count])
    samples = format.samples(read_rows(values, chosen))
    program = familiarity.compiled([format.statistics(allowance, samples)])
    statistics = np.nan_to_num(familiarity.run(program, format, samples), posinf=0, neginf=0)

    n_axes = min(_MOST_AXES, allowance // statistics.shape[1], len(chosen) // _SAMPLES_AN_AXIS)
    folds = deal_folds(len(chosen), _FOLDS, rng, None, relations[chosen])
    distances = []
    for fold in np.unique(folds):
        others = statistics[folds != fold] if folds.any() else statistics
        centre, scale, axes = _shape(others, n_axes, format.shrinkage)
        standard = (statistics[folds == fold] - centre) * scale
        distances.append(np.square(standard).sum(axis=1) - np.square(standard @ axes.T).sum(axis=1))
    quantiles = np.quantile(np.concatenate(distances), (np.arange(_QUANTILES) + 0.5) / _QUANTILES)
    rounding = 1e-4 * (quantiles + 1)  # a sample that is just as far must count, also in float32
    return Familiarity(allowance, *_shape(statistics, n_axes, format.shrinkage), quantiles + rounding)


def largest_familiarity(format: InputFormat, model: TreeModel) -> Familiarity:
    """Return one of zeros, which takes at least as much memory as the one that training will learn."""
    allowance = _allowance(format, model)
    zeros = np.zeros(format.statistics(allowance).y.size)
    n_axes = min(_MOST_AXES, allowance // len(zeros), len(zeros))
    return Familiarity(allowance, zeros, zeros, np.zeros((n_axes, len(zeros))), np.zeros(_QUANTILES))


def _allowance(format: InputFormat, model: TreeModel) -> int:
    plan = model.plan
    shortest = format.multiplications + plan.tree.n_trees * min(map(plan.cost_to, plan.tree.leaves[:2]))
    return int(_COST_SHARE * shortest)


def _shape(statistics: NDArray, n_axes: int, shrinkage: float) -> tuple[NDArray, NDArray, NDArray]:
    """Return the arrays of `Distance`, for a covariance of the standardised statistics with `shrinkage` added."""
    centre = statistics.mean(axis=0)
    scale = 1 / np.maximum(statistics.std(axis=0), 1)
    n_axes = min(n_axes, *statistics.shape)
    if not n_axes:
        return centre, scale, np.empty((0, len(centre)))
    _, lengths, axes = randomized_svd((statistics - centre) * scale, n_axes, n_iter=2, random_state=0)
    variances = lengths**2 / len(statistics)
    return centre, scale, axes * np.sqrt(variances / (variances + shrinkage))[:, None]
