"""hdm inspect"""

import math
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from hdm.cli import inspect_data, networks
from hdm.cli.common import gives_labels, refuse_flags
from hdm.cli.landmarks import inspect as landmarks
from hdm.cli.output import Lines, epochs_in_words, listed, settings_in_words, show, sides, table
from hdm.estimators.files import load
from hdm.estimators.landmarks import LandmarkEstimator
from hdm.estimators.trees import BaseDHM
from hdm.progress import activity
from hdm_data import hdf5_kind, read_splits
from hdm_data.landmarks import holds_landmarks


def run(options: Namespace) -> None:
    paths = options.paths
    if len(paths) == 1 and _is_model(Path(paths[0])):
        refuse_flags(options, ["target", "image_shape"], "a model")
        model = load(paths[0])
        result, rows = landmarks.model(model) if isinstance(model, LandmarkEstimator) else _model(model)
        show(options.json, result, table(rows))
        return
    with activity("Reading", not options.quiet):
        if options.target is None and holds_landmarks(paths):
            refuse_flags(options, ["image_shape"], "landmarks")
            parts = landmarks.data(paths)
        else:
            sets = read_splits(paths, target=options.target, image_shape=options.image_shape, lazy=True)
            parts = [inspect_data.describe(data) for data in sets.values()]
    text = "\n\n".join(table(rows) for _, rows in parts)
    show(options.json, {"kind": "data", "splits": [result for result, _ in parts]}, text)


def _model(model: Any) -> tuple[dict[str, Any], Lines]:
    own, own_rows = networks.tree(model) if isinstance(model, BaseDHM) else networks.network(model._fitted())
    outputs = getattr(model, "_target_shape", ())
    names = getattr(model, "feature_names_in_", np.array([])).tolist()
    labelled = gives_labels(model)
    result = {
        "kind": type(model).__name__,
        "preset": model.preset if getattr(model, "architecture", None) is None else None,
        "input_shape": model.input_shape_,
        "columns": names or None,
        **({"classes": model.classes_} if labelled else {"n_outputs": math.prod(outputs)}),
        "n_parameters": model.n_parameters_,
        **own,
        "recipe": model.recipe_,
        "history": model.history_,
    }
    return result, [
        ("model", f"{result['kind']}, " + (f"preset {model.preset}" if result["preset"] else "own architecture")),
        ("input", sides(model.input_shape_)),
        *[("columns", listed(names))] * bool(names),
        ("classes", listed([str(label) for label in model.classes_]))
        if labelled
        else ("outputs", str(math.prod(outputs))),
        *own_rows,
        ("parameters", f"{model.n_parameters_:,}"),
        ("recipe", settings_in_words(model.recipe_)),
        ("training", epochs_in_words(model.history_)),
    ]


def _is_model(path: Path) -> bool:
    """A file that is named like HDF5 and is not gets the message of a broken model."""
    kind = hdf5_kind(path)
    return kind == "model" or (kind is None and path.suffix in (".h5", ".hdf5") and not path.is_dir())
