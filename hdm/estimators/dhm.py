"""The Deep Hierarchical Machine as a classifier and as a regressor."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_sample_weight

from hdm.engine.losses import NegativeLogLikelihood, SquaredError
from hdm.estimators import targets
from hdm.estimators.trees import BaseDHM
from hdm.estimators.values import ValuesMixin
from hdm.models.scaling import Scaling, Summary
from hdm.training.array_task import Examples
from hdm_kernels.contract import Host


@dataclass(repr=False, eq=False)
class DHMClassifier(ClassifierMixin, BaseDHM):
    __doc__ = f"""A neural decision tree for classes, which computes only the path that a sample takes.

    Besides the parameters below it takes `class_weight`: "balanced", or a dict from label to weight. Besides the
    attributes below it has `classes_`.

    {BaseDHM.__doc__}"""

    class_weight: Any = field(default=None, kw_only=True)

    _classifies = True
    _default_loss = NegativeLogLikelihood()

    def _read_targets(self, y: Any, weights: Host) -> tuple[Host, Host, int]:
        y = targets.read_labels(y, len(weights))
        self.classes_, labels = np.unique(y, return_inverse=True)
        if self.class_weight is not None:
            factors = compute_sample_weight(self.class_weight, y)
            if not (np.isfinite(factors) & (factors >= 0)).all():
                raise ValueError(f"class_weight must be finite and not negative; got {self.class_weight!r}")
            weights = weights * factors
        return labels.astype(np.int64), weights, len(self.classes_)

    def _encode(self, y: Any) -> Host:
        return targets.positions("y", y, self.classes_)

    def _leaves_needed(self, examples: Examples) -> int:
        """A constant leaf predicts one class, so each class that is not rare needs a leaf."""
        shares = np.minimum(np.bincount(examples.targets), np.bincount(examples.targets, examples.weights)) / len(
            examples.targets
        )
        classes = int((shares > 0.01).sum())
        return classes if self.architecture_.leaf is None else min(2, classes)

    def predict_proba(self, X: Any) -> Host:
        """Return the probability (n, n_classes) of each of `classes_`, from the paths that `prune` keeps."""
        return self._predict(X)

    def predict(self, X: Any) -> Host:
        """Return the most probable class of each sample."""
        best = self._predict(X).argmax(axis=1)
        return self.classes_[best]


@dataclass(repr=False, eq=False)
class DHMRegressor(ValuesMixin, BaseDHM):
    __doc__ = f"""A neural regression tree for one or many outputs, which computes only the path that a sample takes.

    Each output is scaled to mean 0 and deviation 1 for training, so all count equally.

    Besides the parameters below it takes `decoder_layer_sizes`. With (16, 64), an autoencoder first learns a code of 16
    numbers for the outputs, through a layer of 64. The leaves then give codes, and its decoder stays fixed behind them.

    {BaseDHM.__doc__}"""

    decoder_layer_sizes: Sequence[int] | None = field(default=None, kw_only=True)

    _classifies = False
    _default_loss = SquaredError()

    def _read_targets(self, y: Any, weights: Host) -> tuple[Host, Host, int]:
        y = targets.read_values("y", y, len(weights))
        columns = y.reshape(len(y), -1)
        self._target_shape = y.shape[1:]
        self._targets = Scaling.standard(Summary.whole(columns[weights > 0] if weights.any() else columns))
        return self._encode(y), weights, columns.shape[1]

    def _encode(self, y: Any) -> Host:
        return self._targets.apply(np.reshape(y, (len(y), -1)))
