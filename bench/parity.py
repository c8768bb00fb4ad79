"""Checking that a back end and a PyTorch peer compute the loss and gradients of the float64 reference."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import hdm
from bench.torch_steps import Form
from hdm.models.tree_model import TreeModel
from hdm.training.tree_loss import TreeLoss
from hdm_kernels import get_ops

_BATCHES, _LIMIT = np.arange(50).reshape(5, 10), 2e-3


def _gradients(backend: str, machine: TreeModel, images: NDArray, labels: NDArray) -> dict[str, Any]:
    ops, n = get_ops(backend), len(images)
    parameters, loss = machine.weights.on(ops), TreeLoss(machine, hdm.NegativeLogLikelihood(), "blend")
    flat, x = ops.zeros(len(parameters.values)), ops.asarray(images.reshape(n, -1))
    totals = loss(parameters, x, labels, np.ones(n), np.zeros(n, np.uint64), parameters.views(flat))
    return {"loss": totals["loss"]} | parameters.views(ops.to_host(flat))


def _peers_gradients(device: str, form: Form, machine: TreeModel, images: NDArray, labels: NDArray) -> dict[str, Any]:
    peer, x = form.build(machine, device), torch.tensor(images, dtype=torch.float32, device=device)
    return {"loss": peer.add_gradients(x, torch.tensor(labels, device=device), 1.0)} | peer.gradients()


def _difference(actual: dict[str, Any], expected: dict[str, Any]) -> float:
    return float(np.max([np.linalg.norm(actual[name] - own) / np.linalg.norm(own) for name, own in expected.items()]))


def _differences(device: str, forms: list[Form], *case: Any) -> tuple[float, float]:
    expected = _gradients("numpy", *case)
    theirs = np.max([_difference(_peers_gradients(device, form, *case), expected) for form in forms])
    return _difference(_gradients(device, *case), expected), float(theirs)


def check(
    preset: str, device: str, forms: list[Form], machine: TreeModel, images: NDArray, labels: NDArray
) -> list[str]:
    """Return our largest relative difference and PyTorch's, or end the benchmark.

    The median of some batches counts: in float32 a pool's near tie may go the other way, which spoils its batch.
    """
    errors = np.median([_differences(device, forms, machine, images[own], labels[own]) for own in _BATCHES], axis=0)
    if not (errors < _LIMIT).all():
        raise SystemExit(f"the gradients of {preset} differ from the reference's: ours and PyTorch's by {errors}")
    return [f"{error:.0e}" for error in errors]
