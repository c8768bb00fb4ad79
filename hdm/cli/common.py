"""What several commands do: open a model and its data, and score it."""

import time
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import r2_score

from hdm import store
from hdm.cli.output import count, sides
from hdm.estimators.files import load
from hdm.estimators.landmarks import LandmarkEstimator
from hdm_data import DataError, Dataset, read
from hdm_kernels.contract import Host

_TREE_FLAGS, _CASCADE_FLAGS = ("probabilities",), ("normaliser", "box", "detect", "format")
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


def open_data(options: Namespace, model: Any) -> Dataset:
    data = read(options.data, "test")
    shape = data.samples.shape[1:]
    if model.input_shape_ not in (shape, (*shape, 1)):
        raise DataError(
            f"{data.files[0]} has samples of {sides(shape)}, and {options.model} takes {sides(model.input_shape_)}"
        )
    return data


def check_output(path: str | Path, *inputs: str | Path) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace an input."""
    store.check_writable(path)
    if Path(path).exists() and any(Path(file).samefile(path) for file in inputs):
        raise ValueError(f"--out {path} is one of the inputs; choose another name")


def labels_of(data: Dataset) -> Host:
    if data.labels is None:
        raise DataError(f"{data.source} has no labels; give the file of labels too, or the folder that has both")
    return data.labels


def pruning(model: Any) -> dict[str, float]:
    """IODA has no threshold."""
    return {"prune": model.prune} if hasattr(model, "prune") else {}


def measure(model: Any, data: Dataset) -> dict[str, Any]:
    """Return the score, the cost and the time of predicting, at the model's `prune`."""
    labels = labels_of(data)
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
        if not (known := np.isin(labels, model.classes_)).any():
            raise DataError(f"{data.files[-1]} has none of the model's classes; its first label is {labels[0]}")
        score = {"accuracy": np.mean(predicted == labels), "unknown_labels": (~known).sum()}
    else:
        score = {"r2": r2_score(labels, predicted)}
    return {
        "n_samples": len(labels),
        **score,
        **pruning(model),
        "multiplications": model.multiplications(data.samples),
        "seconds": seconds,
    }


def describe(result: dict[str, Any]) -> dict[str, str]:
    """Return the figures of `measure` in words."""
    score = {"accuracy": f"{result['accuracy']:.2%}"} if "accuracy" in result else {"R2": f"{result['r2']:.4f}"}
    return score | {
        "multiplications": count(result["multiplications"]),
        "time a sample": f"{result['seconds'] / result['n_samples'] * 1e6:.1f} us",
    }
