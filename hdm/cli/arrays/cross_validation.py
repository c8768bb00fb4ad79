"""hdm train --cv: scoring a model's options on folds of the training data."""

import copy
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import KFold, StratifiedKFold

from hdm.errors import DataWarning
from hdm.evaluation.scores import Scores, main_score
from hdm.inputs.containers import is_large
from hdm.inputs.targets import flat
from hdm.models.outputs import Classes, Values
from hdm_data import Dataset
from hdm_kernels.contract import Index


def cross_validate(model: Any, data: Dataset, labels: NDArray, n_folds: int) -> Scores:
    """Predict each fold by a model of the others. Return the score of all those predictions, and that of each fold."""
    if is_large(data.samples):
        raise ValueError(
            f"--cv needs data that fit in memory, and {data.source} is streamed; use --validation-fraction"
        )
    if not 2 <= n_folds <= len(labels) // 2:
        raise ValueError(f"--cv must be from 2 to half the number of samples; got {n_folds}")
    has_classes = hasattr(model, "predict_proba") and labels.ndim == 1
    can_stratify = has_classes and np.unique(labels, return_counts=True)[1].min() >= n_folds
    folds = (StratifiedKFold if can_stratify else KFold)(n_folds, shuffle=True, random_state=model.random_state)
    samples = data.samples[:]

    def part(rows: Index) -> Dataset:
        return replace(data, samples=samples.iloc[rows] if data.columns else samples[rows])

    pairs = []
    for kept, held in folds.split(labels, labels):
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # the fit on all the data gives them
            fitted = copy.copy(model).set_params(checkpoint=None, resume=False).fit(part(kept), labels[kept])
            output, true, predicted = fitted.predictor_.output, labels[held], fitted.predict(part(held))
        if isinstance(output, Classes):  # a fold's model may lack a class, so they are compared by name
            pairs.append((true.astype(str), predicted.astype(str)))
        else:
            pairs.append((flat(true), flat(predicted)))
    name = "r2" if isinstance(output, Values) else "accuracy"
    by_fold = [main_score(output, *pair)[name] for pair in pairs]
    return main_score(output, *map(np.concatenate, zip(*pairs, strict=True))) | {"folds": by_fold}
