"""Saving and loading estimators."""

import os
from typing import Any

import numpy as np

from hdm import __version__, store
from hdm.errors import ModelFileError, check_whole
from hdm.estimators.dhm import DHMClassifier, DHMRegressor
from hdm.estimators.encoding import UnknownClassError, decode, encode
from hdm.estimators.trees import BaseDHM
from hdm.models.machine import SCORE_BINS, Machine
from hdm.models.scaling import Scaling
from hdm.tree.architecture import Plan
from hdm_kernels.contract import Host

_KINDS = {"DHMClassifier": DHMClassifier, "DHMRegressor": DHMRegressor}
_OF_THIS_RUN = ("backend", "n_jobs", "verbose")  # these belong to the computer, and not to the model


def save(model: BaseDHM, path: str | os.PathLike[str]) -> None:
    machine = model._fitted()
    options = {name: value for name, value in model.get_params(deep=False).items() if name not in _OF_THIS_RUN}
    if isinstance(model.random_state, np.random.RandomState):
        options["random_state"] = None
    description: dict[str, Any] = {
        "kind": next(name for name, kind in _KINDS.items() if isinstance(model, kind)),
        "written_by": f"hdm {__version__}",
        "options": {name: encode(value) for name, value in options.items()},
        "architecture": encode(model.architecture_),
        "input_shape": model.input_shape_,
        "feature_names": getattr(model, "feature_names_in_", np.array([])).tolist(),
        "recipe": model.recipe_,
        "history": model.history_,
        "histogram_steps": list(model.score_histograms_),
    }
    arrays = machine.blocks | {
        "inputs": np.array(machine.inputs),
        "leaf_use": model.leaf_use_,
        "score_histograms": np.array(list(model.score_histograms_.values())),
    }
    if machine.table is not None:
        arrays["leaves"] = machine.table
    if isinstance(model, DHMClassifier):
        description["classes"] = {"dtype": model.classes_.dtype.str, "values": _plain_labels(model.classes_)}
    elif isinstance(model, DHMRegressor):
        description["target_shape"] = model._target_shape
        arrays["targets"] = np.array(model._targets)
    store.write(path, description, arrays)


def _plain_labels(classes: Host) -> list[Any]:
    return encode((classes.astype(np.int64) if classes.dtype.kind in "mM" else classes).tolist())


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, of any kind. Nothing in the file is run as code.

    If the model has layers or a loss of your own, define their classes first.

    Raises
    ------
    ModelFileError
        If the file is not a whole, valid model.
    """
    description, arrays = store.read(path)
    try:
        return _restore(description, arrays)
    except UnknownClassError as error:
        raise ModelFileError(f"{path} uses the layer or loss {error}; define that class before loading it") from None
    except KeyError as error:
        raise ModelFileError(f"{path} is not a valid model: it lacks or misnames {error}") from error
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        raise ModelFileError(f"{path} is not a valid model: {error}") from error


def _restore(description: dict[str, Any], arrays: dict[str, Host]) -> BaseDHM:
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise ValueError(f"the array {name} holds values that are not finite")
    model = _KINDS[description["kind"]](**{name: decode(value) for name, value in description["options"].items()})
    if isinstance(model, DHMClassifier):
        model.classes_ = np.array(description["classes"]["values"], description["classes"]["dtype"])
        n_outputs = len(model.classes_)
    else:
        model._target_shape = tuple(description["target_shape"])
        n_outputs = int(np.prod(model._target_shape))
        model._targets = Scaling(*arrays.pop("targets").reshape(2, n_outputs))

    shape = tuple(check_whole("the input's size", side, 1) for side in description["input_shape"])
    if len(shape) not in (1, 3):
        raise ValueError(f"the input has shape {shape}")
    model.n_features_in_ = shape[0]
    if description["feature_names"]:
        model.feature_names_in_ = np.array(description["feature_names"], object)
    model.recipe_, model.history_ = description["recipe"], description["history"]
    histograms = arrays.pop("score_histograms").reshape(-1, SCORE_BINS)
    model.score_histograms_ = dict(zip(description["histogram_steps"], histograms, strict=True))

    table = arrays.pop("leaves").astype(np.float64) if "leaves" in arrays else None
    plan = Plan(decode(description["architecture"]), shape, n_outputs, trained_constants=table is None)
    model.leaf_use_ = arrays.pop("leaf_use").reshape(plan.tree.n_leaves)
    model._machine = Machine(plan, model._classifies, Scaling(*arrays.pop("inputs")), arrays, table)
    return model
