"""Each input's part in a prediction, as Shapley values that are estimated from a few orders of the inputs.

A sample is built up from a typical one, by putting in its own inputs one at a time. An input's part is the change in
the prediction when it comes in, averaged over the orders. So the parts add up to exactly the whole change.
"""

from collections.abc import Callable
from functools import partial
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdm.engine.layers import Shape
from hdm.inputs.embedding import Embedding
from hdm.inputs.samples import Samples
from hdm.inputs.stream import Stream, in_memory, read_rows
from hdm.models.base import Settings
from hdm.models.outputs import Classes, Values
from hdm.models.predictor import Predictor
from hdm.options.trees import ONE_PATH
from hdm_kernels.contract import Index, Ops

_PATCHES = 8  # along each side of an image
_AT_ONCE = 2**23  # values
_ORDERS, _ORDERS_FOR_IMAGES = 16, 4
_MOST_RANKED = 2048  # inputs, of which `fit` finds the importances
_MOST_RANKING, _RANKING_STEPS = 256, 2**13  # the rows that those come from, and their number times that of the columns


def explain(model: Predictor, X: Any, settings: Settings) -> NDArray:
    """Return each column's or pixel's part in each prediction, as the estimator's `explain` describes."""
    ops, samples, prune = model.query(X, settings)
    rows = in_memory(samples.values).reshape(len(samples), -1)
    is_image = len(model.format.shape) == 3
    parts = _parts(model, ops, rows, prune, _ORDERS_FOR_IMAGES if is_image else _ORDERS)
    if is_image:
        parts = _spread_over_pixels(parts, rows, _typical(model), model.format.shape)
    return parts.reshape(*parts.shape[:-1], *_answer_shape(model))


def baseline(model: Predictor, settings: Settings) -> NDArray:
    """Return the answer for the typical sample, from which `explain` starts."""
    answers = _answers(model, settings.ops(0), _typical(model)[None], settings.checked_prune())
    return answers.reshape(_answer_shape(model))


def importances(model: Predictor, ops: Ops, values: NDArray | Stream) -> NDArray | None:
    """Return each column's share of the squared parts in the predictions for some rows, unless that takes long."""
    if len(model.format.shape) == 3 or model.format.shape[0] > _MOST_RANKED:
        return None
    count = min(len(values), _MOST_RANKING, _RANKING_STEPS // model.format.n_features)
    rows = read_rows(values, slice(count))[:, 0, 0]
    with np.errstate(all="ignore"):
        parts = _parts(model, ops, rows, ONE_PATH, 2)
        parts = parts * model.output.scaling.scale if isinstance(model.output, Values) else parts
        squares = np.nan_to_num(np.square(parts)).mean(axis=(0, 2))
    return squares / (squares.sum() or 1)


def _typical(model: Predictor) -> NDArray:
    if isinstance(model.scaling, Embedding):
        return model.scaling.typical
    return np.broadcast_to(model.scaling.offset, model.format.shape).ravel()


def _answer_shape(model: Predictor) -> tuple[int, ...]:
    return (model.output.size,) if isinstance(model.output, Classes) else model.output.shape


def _answers(model: Predictor, ops: Ops, rows: NDArray, prune: float) -> NDArray:
    """Return the probabilities or the values for flat, unscaled rows."""
    samples = Samples(rows.reshape(len(rows), *(1, 1, *model.format.shape)[-3:]), model.scaling)
    outputs = model.core.predict(ops, samples, prune)
    if isinstance(model.output, Values):
        return model.output.predictions(outputs)
    return model.output.probabilities(outputs)


def _parts(model: Predictor, ops: Ops, rows: NDArray, prune: float, n_orders: int) -> NDArray:
    format = model.format
    groups = _patches(format.shape) if len(format.shape) == 3 else format.input_columns
    n_groups = groups.max() + 1 if len(format.shape) == 3 else format.n_features
    answers = partial(_answers, model, ops, prune=prune)
    return _shapley_values(answers, rows, _typical(model), groups, n_groups, n_orders)


def _patches(shape: Shape) -> Index:
    """Return the number of the patch that each of an image's values is in."""
    down, across = (np.arange(side) // ceil(side / _PATCHES) for side in shape[:2])
    return np.broadcast_to((down[:, None] * (across[-1] + 1) + across)[..., None], shape).ravel()


def _shapley_values(
    predict: Callable[[NDArray], NDArray], rows: NDArray, typical: NDArray, groups: Index, n_groups: int, n_orders: int
) -> NDArray:
    """Return (n, groups, outputs). `groups` has the group of each value in a row; a group comes in as a whole.

    Each order is also taken backwards, which makes the parts exact where inputs act alone or in pairs.
    """
    rng = np.random.default_rng(0)
    turns = [rng.permutation(n_groups) for _ in range(ceil(n_orders / 2))]  # when each group comes in
    turns += [n_groups - 1 - turn for turn in turns]
    steps, size = np.arange(n_groups + 1)[:, None], max(1, _AT_ONCE // ((n_groups + 1) * len(groups)))

    def parts(block: NDArray, turn: Index) -> NDArray:
        stages = np.where(turn[groups] < steps, block[:, None], typical)
        predictions = predict(stages.reshape(-1, len(groups))).reshape(len(block), n_groups + 1, -1)
        return np.diff(predictions, axis=1)[:, turn]

    blocks = np.split(rows, range(size, len(rows), size))
    return np.concatenate([np.mean([parts(block, turn) for turn in turns], axis=0) for block in blocks])


def _spread_over_pixels(parts: NDArray, images: NDArray, typical: NDArray, shape: Shape) -> NDArray:
    """Share each patch's part among its pixels, by how far each is from typical. Return (n, height, width, outputs)."""
    patch = _patches((*shape[:2], 1))
    distances = np.abs(images - typical).reshape(len(images), len(patch), -1).sum(axis=2) + 1e-30
    totals = distances @ (patch[:, None] == np.arange(parts.shape[1]))
    return (parts[:, patch] * (distances / totals[:, patch])[..., None]).reshape(len(images), *shape[:2], -1)
