"""Scoring a model of arrays or tables, for the commands."""

import math
import time
import warnings
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import r2_score

from hdm.cli.arrays.labels import labels_of
from hdm.cli.common import pruning
from hdm.cli.output import count
from hdm.errors import DataWarning
from hdm_data import DataError, Dataset

_COUNTED = 2**24  # values, in the samples whose multiplications are averaged


def measure(model: Any, data: Dataset) -> dict[str, Any]:
    """Return the score, the cost and the time of predicting, at the model's `prune`."""
    labels = labels_of(data)
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # the timed call reports them
        multiplications = model.multiplications(data.samples[: 1 + _COUNTED // math.prod(data.samples.shape[1:])])
        model.predict(data.samples[:8])  # compile first
    model.predictor_.format.warn_once.forget()
    start = time.perf_counter()
    predicted = model.predict(data.samples)
    seconds = time.perf_counter() - start
    if predicted.size != labels.size:
        raise DataError(f"{data.files[-1]} has {labels[0].size} targets a sample, and the model {predicted[0].size}")
    if predicted.ndim > 1:
        predicted, labels = predicted.reshape(len(labels), -1), labels.reshape(len(labels), -1)
    if is_classifier(model) and predicted.ndim > 1:
        score = {"accuracy": (predicted == labels).all(axis=1).mean(), "output_accuracy": np.mean(predicted == labels)}
    elif is_classifier(model):
        known = np.isin(labels, model.classes_.astype(object) if labels.dtype == object else model.classes_)
        if not known.any():
            raise DataError(f"{data.files[-1]} has none of the model's classes; its first label is {labels[0]}")
        score = {"accuracy": np.mean(predicted == labels), "unknown_labels": (~known).sum()}
    else:
        score = {"r2": r2_score(labels, predicted)}
    return {
        "n_samples": len(labels),
        **score,
        **pruning(model),
        "multiplications": multiplications,
        "seconds": seconds,
    }


def describe(result: dict[str, Any]) -> dict[str, str]:
    """Return the figures of `measure` in words."""
    score = {"accuracy": f"{result['accuracy']:.2%}"} if "accuracy" in result else {"R2": f"{result['r2']:.4f}"}
    if "output_accuracy" in result:
        score = {
            "samples with all outputs right": score["accuracy"],
            "outputs right": f"{result['output_accuracy']:.2%}",
        }
    return score | {
        "multiplications": count(result["multiplications"]),
        "time a sample": f"{result['seconds'] / result['n_samples'] * 1e6:.1f} us",
    }
