"""hdm inspect"""

import math
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from hdm import store
from hdm.cli import networks
from hdm.cli.landmarks import inspect as landmarks
from hdm.cli.output import Rows, epochs_in_words, listed, settings_in_words, show, sides, table
from hdm.estimators.files import load
from hdm.estimators.landmarks import LandmarkEstimator
from hdm.estimators.trees import BaseDHM
from hdm_data import Dataset, read, splits
from hdm_data.landmarks import holds_landmarks


def run(options: Namespace) -> None:
    paths = options.paths
    if len(paths) == 1 and (store.is_model_file(paths[0]) or Path(paths[0]).suffix in (".h5", ".hdf5")):
        model = load(paths[0])
        result, rows = landmarks.model(model) if isinstance(model, LandmarkEstimator) else _model(model)
        show(options.json, result, table(rows))
        return
    if holds_landmarks(paths):
        parts = landmarks.data(paths)
    else:
        parts = [_data(read(paths, split)) for split in (splits(paths) if len(paths) == 1 else [None])]
    show(
        options.json,
        {"kind": "data", "splits": [result for result, _ in parts]},
        "\n\n".join(table(rows) for _, rows in parts),
    )


def _model(model: Any) -> tuple[dict[str, Any], Rows]:
    own, own_rows = networks.tree(model) if isinstance(model, BaseDHM) else networks.network(model._fitted())
    outputs = getattr(model, "_target_shape", ())
    labelled = is_classifier(model) and not outputs
    result = {
        "kind": type(model).__name__,
        "preset": model.preset if getattr(model, "architecture", None) is None else None,
        "input_shape": model.input_shape_,
        **({"classes": model.classes_} if labelled else {"n_outputs": math.prod(outputs)}),
        "n_parameters": model.n_parameters_,
        **own,
        "recipe": model.recipe_,
        "history": model.history_,
    }
    return result, [
        ("model", f"{result['kind']}, " + (f"preset {model.preset}" if result["preset"] else "own architecture")),
        ("input", sides(model.input_shape_)),
        ("classes", listed([str(label) for label in model.classes_]))
        if labelled
        else ("outputs", str(math.prod(outputs))),
        *own_rows,
        ("parameters", f"{model.n_parameters_:,}"),
        ("recipe", settings_in_words(model.recipe_)),
        ("training", epochs_in_words(model.history_)),
    ]


def _data(data: Dataset) -> tuple[dict[str, Any], Rows]:
    samples, flat = data.samples, data.samples.reshape(len(data.samples), -1)
    result: dict[str, Any] = {
        "split": data.split,
        "files": [str(file) for file in data.files],
        "n_samples": len(samples),
        "shape": samples.shape[1:],
        "dtype": samples.dtype.name,
        "range": [samples.min(), samples.max()],
    }
    rows = [
        (f"{data.split or 'data'}", data.source),
        (
            "samples",
            f"{len(samples):,} of {sides(samples.shape[1:])}, "
            f"{samples.dtype.name} from {samples.min():g} to {samples.max():g}",
        ),
    ]
    odd = {
        "are blank": int((flat.min(axis=1) == flat.max(axis=1)).sum()),
        "repeat another": len(flat) - len({row.tobytes() for row in flat}),
    }
    notes = [f"{number:,} samples {what}" for what, number in odd.items() if number]
    if data.labels is None:
        notes.append("there are no labels")
    elif np.array_equal(data.labels, np.round(data.labels)):
        classes, counts = np.unique(data.labels, return_counts=True)
        result["classes"] = dict(zip(classes.tolist(), counts, strict=True))
        rows.append(("classes", listed([f"{label} ({number:,})" for label, number in result["classes"].items()])))
        notes += ["there is only one class"] * (len(classes) == 1)
        notes += ["the largest class is over 10 times the smallest; consider --class-weight balanced"] * bool(
            counts.max() > 10 * counts.min()
        )
    else:
        rows.append(("targets", f"numbers from {data.labels.min():g} to {data.labels.max():g}"))
    return result | {"notes": notes}, rows + [("note", note) for note in notes]
