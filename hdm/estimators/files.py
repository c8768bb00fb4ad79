"""Saving and loading estimators. Each family turns its fitted state into a description and arrays, and back."""

import os
from typing import Any

import numpy as np

from hdm import __version__, store
from hdm.errors import ModelFileError
from hdm.estimators import array_state, cascade_state
from hdm.estimators.base import Estimator
from hdm.estimators.cascade import LandmarkCascade
from hdm.estimators.dhm import DHMClassifier, DHMRegressor
from hdm.estimators.encoding import UnknownClassError, decode, encode
from hdm.estimators.ioda import IODAClassifier, IODARegressor
from hdm.estimators.landmark_ioda import LandmarkIODA
from hdm.training import journal
from hdm_kernels.contract import Host

_KINDS: dict[str, tuple[type, Any]] = {
    "DHMClassifier": (DHMClassifier, array_state),
    "DHMRegressor": (DHMRegressor, array_state),
    "LandmarkCascade": (LandmarkCascade, cascade_state),
    "IODAClassifier": (IODAClassifier, array_state),
    "IODARegressor": (IODARegressor, array_state),
    "LandmarkIODA": (LandmarkIODA, cascade_state),
}


def save(model: Estimator, path: str | os.PathLike[str]) -> None:
    name, family = next((name, family) for name, (kind, family) in _KINDS.items() if isinstance(model, kind))
    state, arrays = family.describe(model)
    description = {
        "kind": name,
        "written_by": f"hdm {__version__}",
        "options": model._options(),
        "recipe": {name: encode(value) for name, value in model.recipe_.items()},
        "history": model.history_,
    }
    store.write(path, description | state, arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, of any kind. Nothing in the file is run as code.

    If the model has layers or a loss of your own, define their classes first.

    Raises
    ------
    ModelFileError
        If the file is not a whole, valid model.
    """
    description, arrays = store.read(path)
    if description.get("kind") == journal.KIND:
        raise ModelFileError(f"{path} is a checkpoint, and not a finished model; resume the training")
    try:
        return _restore(description, arrays)
    except UnknownClassError as error:
        raise ModelFileError(f"{path} uses the layer or loss {error}; define that class before loading it") from None
    except KeyError as error:
        raise ModelFileError(f"{path} is not a valid model: it lacks or misnames {error}") from error
    except (ValueError, TypeError, AttributeError, IndexError, ArithmeticError, RecursionError, MemoryError) as error:
        raise ModelFileError(f"{path} is not a valid model: {error}") from error


def _restore(description: dict[str, Any], arrays: dict[str, Host]) -> Estimator:
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise ValueError(f"the array {name} holds values that are not finite")
    kind, family = _KINDS[description["kind"]]
    if stray := set(description["options"]) & set(Estimator._OF_THIS_RUN):
        raise ValueError(f"it sets {min(stray)}, which belongs to the computer that runs it")
    model = kind(**{name: decode(value) for name, value in description["options"].items()})
    model.recipe_, model.history_ = (
        {name: decode(value) for name, value in description["recipe"].items()},
        description["history"],
    )
    family.restore(model, description, arrays)
    return model
