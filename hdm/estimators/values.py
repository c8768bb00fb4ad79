"""What the regressors share."""

from collections.abc import Callable
from typing import Any

from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from hdm.estimators.targets import flat
from hdm.models.scaling import Scaling
from hdm_kernels.contract import Host


class ValuesMixin(RegressorMixin):
    """For a model that gives a sample's outputs, of any shape, as one scaled row."""

    _predict: Callable[[Any], Host]
    _targets: Scaling
    _target_shape: tuple[int, ...]

    def predict(self, X: Any) -> Host:
        """Return (n, ...), as `y` was in `fit`."""
        prediction = self._predict(X)
        return self._targets.undo(prediction).reshape(len(prediction), *self._target_shape)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R2, as a mean over the outputs."""
        return r2_score(flat(y), flat(self.predict(X)), sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
