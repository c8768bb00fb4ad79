"""Scoring a model of arrays or tables, for the commands."""

import math
import time
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdm.cli.arrays.labels import labels_of
from hdm.cli.common import pruning
from hdm.cli.output import count
from hdm.errors import DataWarning
from hdm.evaluation.scores import Scores, all_scores, main_score
from hdm.models.outputs import Classes, Output, Values
from hdm_data import DataError, Dataset

_COUNTED = 2**24  # values, in the samples whose multiplications are averaged


def measure(model: Any, data: Dataset, counted: int | None = None) -> dict[str, Any]:
    """Return the scores, the cost and the time of predicting, at the model's `prune` and `budget`.

    The cost is the mean over the first `counted` samples; by default, over many.
    """
    predictor, samples = model._fitted(), data.samples
    output, true = predictor.output, _true(predictor.output, data)
    predict = model.predict if isinstance(output, Values) else model.predict_proba
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # the timed call reports them
        multiplications = model.multiplications(samples[: counted or 1 + _COUNTED // math.prod(samples.shape[1:])])
        predict(samples[:8])  # compile first
        n_seen, seen = predictor.seen_in_training(samples)
    predictor.format.warn_once.forget()
    start = time.perf_counter()
    answers = predict(samples).reshape(len(true), -1)
    seconds = time.perf_counter() - start

    predicted = decisions(output, answers)
    scores = all_scores(output, true, predicted, None if isinstance(output, Values) else answers)
    scores["seen_in_training"] = n_seen
    if seen is not None and 0 < seen.sum() < len(true):
        scores["unseen"] = main_score(output, true[~seen], predicted[~seen])
    cost = {
        "multiplications": multiplications,
        "max_multiplications": predictor.most_multiplications(getattr(model, "prune", 0)),
    }
    return scores | pruning(model) | cost | {"seconds": seconds}


def decisions(output: Output, answers: NDArray) -> NDArray:
    """Return the classes' positions, the answers of yes or no, or the values themselves."""
    if isinstance(output, Classes):
        return output.decide(answers)
    return answers if isinstance(output, Values) else (answers > 0.5).astype(np.int64)


def require_targets(output: Output, data: Dataset) -> None:
    """Refuse labels of which a sample has more or fewer than the model gives."""
    size = 1 if isinstance(output, Classes) else output.size
    if data.labels is not None and data.labels[:1].size != size:
        raise DataError(f"{data.files[-1]} has {data.labels[:1].size} targets a sample, and the model {size}")


def _true(output: Output, data: Dataset) -> NDArray:
    """A label that the model does not know gets the position after the last class."""
    require_targets(output, data)
    labels = labels_of(data)
    if not isinstance(output, Classes):
        return labels.reshape(len(labels), -1)
    places = {label: place for place, label in enumerate(output.classes.tolist())}
    true = np.array([places.get(label, len(places)) for label in labels.ravel().tolist()])
    if true.min() == len(places):
        raise DataError(f"{data.files[-1]} has none of the model's classes; its first label is {labels[0]}")
    return true


def in_words(scores: Scores) -> tuple[str, str]:
    """Return the name of the main score; and its value, its interval and its baseline."""
    if "iou" in scores:
        figures = scores["iou"], *scores["interval"], scores["baseline"]
        return "IoU", "{:.4f} (95%: {:.4f} to {:.4f}); marking every pixel scores {:.4f}".format(*figures)
    if "mean_pixels" in scores:
        figures = scores["mean_pixels"], *scores["interval"], scores["baseline"]
        return "error", "{:.2f} pixels (95%: {:.2f} to {:.2f}); the mean shape scores {:.2f}".format(*figures)
    if "r2" in scores:
        return "R2", "{:.4f} (95%: {:.4f} to {:.4f}); the mean scores 0".format(scores["r2"], *scores["interval"])
    figures = scores["accuracy"], *scores["interval"], scores["baseline"]
    return "accuracy", "{:.2%} (95%: {:.2%} to {:.2%}); the commonest answer scores {:.2%}".format(*figures)


def cost_in_words(result: dict[str, Any]) -> dict[str, str]:
    return {
        "multiplications": count(result["multiplications"]),
        "time a sample": f"{result['seconds'] / result['n_samples'] * 1e6:.1f} us",
    }
