"""What several commands do: open a model and its data, and score it."""

import math
import time
import warnings
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import r2_score

from hdm.cli.data import labels_of
from hdm.cli.output import count
from hdm.errors import DataWarning
from hdm.estimators.files import load
from hdm.estimators.landmarks import LandmarkEstimator
from hdm_data import DataError, Dataset
from hdm_data.files import check_writable

_TREE_FLAGS, _CASCADE_FLAGS = ("probabilities", "target"), ("normaliser", "box", "detect", "format")
_COUNTED = 2**24  # values, in the samples whose multiplications are averaged
_SWITCHES = ("probabilities", "detect")  # False by default; --no-flip and --mirror none give False too


def refuse_flags(options: Namespace, names: Iterable[str], subject: str) -> None:
    """Refuse the first of these flags that was given. A switch that is off was not; a number that is 0 was."""
    for name in names:
        if (value := getattr(options, name, None)) is not None and (value is not False or name not in _SWITCHES):
            raise ValueError(f"--{name.replace('_', '-')} does not apply to {subject}")


def open_model(options: Namespace) -> Any:
    model = load(options.model).set_params(n_jobs=options.threads, backend=options.backend)
    others = _TREE_FLAGS if isinstance(model, LandmarkEstimator) else _CASCADE_FLAGS
    refuse_flags(options, [*others, *["prune"] * (not hasattr(model, "prune"))], f"a {type(model).__name__}")
    return model if options.prune is None else model.set_params(prune=options.prune)


def check_output(path: str | Path, *inputs: str | Path) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace an input."""
    check_writable(path)
    if Path(path).exists() and any(Path(file).exists() and Path(file).samefile(path) for file in inputs):
        raise ValueError(f"--out {path} is one of the inputs; choose another name")


def pruning(model: Any) -> dict[str, float]:
    """IODA has no threshold."""
    return {"prune": model.prune} if hasattr(model, "prune") else {}


def measure(model: Any, data: Dataset) -> dict[str, Any]:
    """Return the score, the cost and the time of predicting, at the model's `prune`."""
    labels = labels_of(data)
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # the timed call reports them
        multiplications = model.multiplications(data.samples[: 1 + _COUNTED // math.prod(data.samples.shape[1:])])
        model.predict(data.samples[:8])  # compile first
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
        if not (
            known := np.isin(labels, model.classes_.astype(object) if labels.dtype == object else model.classes_)
        ).any():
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
    return score | {
        "multiplications": count(result["multiplications"]),
        "time a sample": f"{result['seconds'] / result['n_samples'] * 1e6:.1f} us",
    }
