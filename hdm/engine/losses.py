"""Losses, each with its gradient."""

from dataclasses import dataclass

import numpy as np

from hdm_kernels.contract import Host


class Loss:
    """The base of all losses. Subclass it, as a dataclass, and write `__call__` to define one in NumPy."""

    def __call__(self, prediction: Host, target: Host) -> tuple[Host, Host]:
        """Return each row's loss, of shape (n,), and its gradient with respect to that row of `prediction`.

        Parameters
        ----------
        prediction : ndarray of shape (n, outputs)
            Class probabilities, or values on the scale of `target`.
        target : ndarray of shape (n,) or (n, outputs)
            Positions in `classes_`, or a regressor's targets scaled to mean 0 and deviation 1.
        """
        raise NotImplementedError(f"{type(self).__name__} must define __call__(prediction, target)")

    def checked(self, prediction: Host, target: Host) -> tuple[Host, Host]:
        """Call the loss, and refuse results of the wrong shape."""
        values, gradient = (np.asarray(part, np.float64) for part in self(prediction, target))
        if values.shape != prediction.shape[:1] or gradient.shape != prediction.shape:
            raise ValueError(
                f"{type(self).__name__} must return losses of shape {prediction.shape[:1]} and a gradient of shape "
                f"{prediction.shape}; got {values.shape} and {gradient.shape}"
            )
        return values, gradient


@dataclass(frozen=True)
class NegativeLogLikelihood(Loss):
    """-log P(y | x): eq. 5."""

    def __call__(self, prediction: Host, target: Host) -> tuple[Host, Host]:
        true = np.arange(len(target)), target
        likelihood = np.maximum(prediction[true], 1e-300)
        gradient = np.zeros_like(prediction)
        gradient[true] = -1 / likelihood
        return -np.log(likelihood), gradient


@dataclass(frozen=True)
class SquaredError(Loss):
    """Half the squared distance: eq. 10. A target that is NaN adds nothing."""

    def __call__(self, prediction: Host, target: Host) -> tuple[Host, Host]:
        error = _error(prediction, target)
        return np.einsum("ij,ij->i", error, error) / 2, error


@dataclass(frozen=True)
class PointDistance(Loss):
    """The mean distance between points, given as x, y, x, y...; the measure by which landmarks are scored."""

    def __call__(self, prediction: Host, target: Host) -> tuple[Host, Host]:
        error = _error(prediction, target).view(np.complex128)
        length = np.sqrt(error.real**2 + error.imag**2 + 1e-4)  # smooth at 0
        return length.mean(axis=1), (error * (1 / error.shape[1] / length)).view(np.float64)


def _error(prediction: Host, target: Host) -> Host:
    return np.where(np.isnan(target), 0.0, np.subtract(prediction, target, dtype=np.float64, order="C"))
