"""The paper's formulas for a full binary tree, in its own terms, as plain NumPy.

Nodes are in breadth-first order, and `s[t, i]` is the probability that node i sends sample t to the left. The engine
does not call these: both gradients divide by s and 1 - s, and a float32 sigmoid is exactly 1 from a logit of 17 up.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def path_weights(s: ArrayLike) -> NDArray:
    """Return the probability that each sample reaches each leaf of a full binary tree (the DHM paper's eq. 6).

    Parameters
    ----------
    s : array of shape (n_samples, 2**depth - 1)
        The probability that each node sends each sample to the left. Nodes are numbered level by level.

    Returns
    -------
    ndarray of shape (n_samples, 2**depth)

    Examples
    --------
    >>> hdm.path_weights([[0.5, 0.2, 1.0]])
    array([[0.1, 0.4, 0.5, 0. ]])
    """
    s = np.asarray(s, np.float64)
    if s.ndim != 2 or s.shape[1] & (s.shape[1] + 1):
        raise ValueError(f"s must have shape (n_samples, 2**depth - 1); got {s.shape}")
    weights = np.ones((len(s), 1))
    while (width := weights.shape[1]) <= s.shape[1]:
        left = s[:, width - 1 : 2 * width - 1]
        weights = np.stack([weights * left, weights * (1 - left)], axis=2).reshape(len(s), 2 * width)
    return weights


def likelihood_gradient(s: ArrayLike, leaves: ArrayLike, y: ArrayLike, *, as_printed: bool = False) -> NDArray:
    """Return the gradient of a tree's negative log-likelihood with respect to its routing (the DHM paper's eq. 7).

    Parameters
    ----------
    s : array of shape (n_samples, 2**depth - 1)
        The probability that each node sends each sample to the left.
    leaves : array of shape (2**depth, n_classes)
        The distribution at each leaf.
    y : array of shape (n_samples,)
        The class of each sample, from 0.
    as_printed : bool, default=False
        The paper prints the gradient of the log-likelihood, which has the opposite sign. True returns that.

    Returns
    -------
    ndarray of the shape of `s`
        One term for each sample; the paper's sum over samples is the sum over axis 0.

    Examples
    --------
    >>> hdm.likelihood_gradient([[0.4]], [[0.8, 0.2], [0.3, 0.7]], [0])
    array([[-1.]])
    """
    weights = path_weights(s)
    shares = weights * _leaves(leaves, weights)[:, np.asarray(y)].T
    printed = _left_minus_right(np.asarray(s), shares) / shares.sum(axis=1, keepdims=True)
    return printed if as_printed else -printed


def squared_error_gradient(s: ArrayLike, leaves: ArrayLike, y: ArrayLike) -> NDArray:
    """Return the gradient of half a tree's squared error with respect to its routing (the DHM paper's eq. 11).

    Parameters
    ----------
    s : array of shape (n_samples, 2**depth - 1)
        The probability that each node sends each sample to the left.
    leaves : array of shape (2**depth, n_outputs)
        The values at each leaf.
    y : array of shape (n_samples, n_outputs)
        The targets.

    Returns
    -------
    ndarray of the shape of `s`
        One term for each sample.

    Examples
    --------
    >>> hdm.squared_error_gradient([[0.4]], [[0.8], [0.3]], [[1.0]])
    array([[-0.25]])
    """
    weights = path_weights(s)
    values = _leaves(leaves, weights)
    error = weights @ values - np.reshape(y, (len(weights), values.shape[1]))
    return _left_minus_right(np.asarray(s), weights * (error @ values.T))


def _leaves(leaves: ArrayLike, weights: NDArray) -> NDArray:
    leaves = np.asarray(leaves, np.float64)
    if leaves.ndim != 2 or len(leaves) != weights.shape[1]:
        raise ValueError(f"leaves must have shape ({weights.shape[1]}, n_outputs); got {leaves.shape}")
    return leaves


def _left_minus_right(s: NDArray, shares: NDArray) -> NDArray:
    """Return A_left / s - A_right / (1 - s), where each A sums `shares` (samples, leaves) over one side of a node."""
    result, width = np.empty(s.shape), 1
    while width < shares.shape[1]:
        nodes = slice(width - 1, 2 * width - 1)
        left, right = np.moveaxis(shares.reshape(len(s), width, 2, -1).sum(axis=3), 2, 0)
        result[:, nodes] = left / s[:, nodes] - right / (1 - s[:, nodes])
        width *= 2
    return result
