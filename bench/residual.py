"""A small residual network beside PyTorch's, for agreement and for speed: python -m bench.residual

The images are random, of CIFAR's size. torch.compile needs a C++ compiler.
"""

import copy
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from torch import nn

import hdm
from bench import hardware
from bench.command import command_line
from bench.markdown import header, row
from bench.timing import interleaved
from bench.torch_layers import arrays_of, modules_of

SHAPE, CLASSES, BATCH = (32, 32, 3), 10, 128
_LIMIT = 1e-3  # of a relative difference
_RATE, _DECAY, _MOMENTUM = 0.01, 0.1, 0.9


def residual_layers(width: int) -> list[hdm.Layer]:
    def pooled(channels: int) -> list[hdm.Layer]:
        return [hdm.Conv(channels, 3, padding=1), hdm.MaxPool(2), hdm.ReLU()]

    def stage(channels: int) -> list[hdm.Layer]:
        return [*pooled(channels), hdm.Residual([hdm.Conv(channels, 3, padding=1), hdm.ReLU()])]

    return [*pooled(width), *stage(2 * width), *stage(4 * width), hdm.AveragePool()]


def separable_layers(width: int) -> list[hdm.Layer]:
    """Return a network of the layers that the residual one leaves out."""
    block = hdm.Residual([hdm.DepthwiseConv(3, padding=1), hdm.GroupNorm(2), hdm.ReLU(), hdm.Conv(width, 1)])
    return [hdm.Conv(width, 4, stride=2), hdm.ReLU(), block, hdm.AveragePool(3, 2, 1), block, hdm.AveragePool()]


def architecture_of(layers: Sequence[hdm.Layer]) -> hdm.Architecture:
    return hdm.Architecture(hdm.Tree.full(0), stem=layers, leaf=[])


def twins(layers: Sequence[hdm.Layer], threads: int) -> tuple[hdm.Machine, nn.Module]:
    """Return our network and PyTorch's, with the same weights."""
    machine = hdm.Machine(architecture_of(layers), SHAPE, CLASSES, random_state=0, backend="cpu", n_jobs=threads)
    peer = modules_of([*layers, hdm.Dense(CLASSES)], SHAPE)
    for theirs, ours in zip(arrays_of(peer), machine.weights.values(), strict=True):
        theirs.copy_(torch.tensor(ours).reshape(theirs.shape))
    return machine, peer


def random_batch(n: int, seed: int = 0) -> tuple[NDArray, NDArray]:
    rng = np.random.default_rng(seed)
    return rng.standard_normal((n, *SHAPE), np.float32), rng.integers(CLASSES, size=n)


def our_gradient(machine: hdm.Machine, X: NDArray, y: NDArray, input_gradient: bool = False) -> tuple[NDArray, Any]:
    """Add the gradient of the mean cross-entropy, and return the logits and the input's gradient."""
    logits, backward = machine.forward(X)
    d_logits = (softmax(logits, axis=1) - np.eye(CLASSES)[y]) / len(X)
    return logits, backward(d_logits, input_gradient=input_gradient)


def our_step(machine: hdm.Machine, optimizer: hdm.Optimizer, X: NDArray, y: NDArray) -> None:
    our_gradient(machine, X, y)
    optimizer.step()


def their_gradient(peer: nn.Module, X: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
    """Do as `our_gradient`, in float64."""
    x = torch.tensor(X, dtype=torch.float64, requires_grad=True)
    peer.zero_grad()
    logits = peer(x.permute(0, 3, 1, 2))
    nn.functional.cross_entropy(logits, torch.tensor(y)).backward()
    return logits.detach().numpy(), x.grad.numpy()


def their_muon(peer: nn.Module) -> Callable[[], None]:
    """Return a step of PyTorch's Muon on the convolutions' kernels, which it takes as matrices, and of Adam."""
    kernels = [module.weight for module in peer.modules() if isinstance(module, nn.Conv2d) and module.groups == 1]
    matrices = [kernel.detach().view(len(kernel), -1) for kernel in kernels]
    muon = torch.optim.Muon(matrices, _RATE, _DECAY, _MOMENTUM)
    adam = torch.optim.Adam(list(set(peer.parameters()) - set(kernels)), _RATE / 4)

    def step() -> None:
        for matrix, kernel in zip(matrices, kernels, strict=True):
            matrix.grad = kernel.grad.reshape(matrix.shape)
        with mock.patch.object(torch.Tensor, "bfloat16", torch.Tensor.clone):  # it would round to three digits
            muon.step()
        adam.step()

    return step


OPTIMIZERS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "Adam": (
        lambda machine: hdm.Adam(machine, _RATE, _DECAY),
        lambda peer: torch.optim.AdamW(peer.parameters(), _RATE, weight_decay=_DECAY).step,
    ),
    "SGD": (
        lambda machine: hdm.SGD(machine, _RATE, momentum=_MOMENTUM),
        lambda peer: torch.optim.SGD(peer.parameters(), _RATE, _MOMENTUM).step,
    ),
    "Muon": (lambda machine: hdm.Muon(machine, _RATE, _DECAY, _MOMENTUM), their_muon),
}


def difference(ours: Sequence[NDArray], theirs: Sequence[NDArray]) -> float:
    """Return the largest relative difference of an array."""
    pairs = [(np.ravel(own), np.ravel(other)) for own, other in zip(ours, theirs, strict=True)]
    return float(np.max([np.linalg.norm(own - other) / np.linalg.norm(other) for own, other in pairs]))


def pass_differences(layers: Sequence[hdm.Layer]) -> list[float]:
    (machine, peer), batch = twins(layers, 1), random_batch(16)
    (logits, dX), (their_logits, their_dX) = our_gradient(machine, *batch, True), their_gradient(peer.double(), *batch)
    gradients = difference(list(machine.gradients.values()), arrays_of(peer, gradients=True))
    return [difference([logits], [their_logits]), gradients, difference([dX], [their_dX])]


def step_difference(layers: Sequence[hdm.Layer], name: str) -> float:
    """Compare how far three steps move the weights. Both get PyTorch's gradients, so only the optimisers differ."""
    machine, peer = twins(layers, 1)
    start = [array.numpy().copy() for array in arrays_of(peer.double())]
    optimizer, their_step = (make(model) for make, model in zip(OPTIMIZERS[name], (machine, peer), strict=True))
    for seed in range(3):
        their_gradient(peer, *random_batch(16, seed))
        for ours, theirs in zip(machine.gradients.values(), arrays_of(peer, gradients=True), strict=True):
            ours[...] = theirs.reshape(ours.shape)
        optimizer.step()
        their_step()
    our_moves, their_moves = (
        [np.ravel(now) - before.ravel() for now, before in zip(arrays, start, strict=True)]
        for arrays in (machine.weights.values(), arrays_of(peer))
    )
    return difference(our_moves, their_moves)


def agreement() -> None:
    header("Difference from PyTorch in float64", "Outputs", "Gradients", "The input's", *OPTIMIZERS)
    for title, layers in ("Residual", residual_layers(16)), ("Depthwise, group norm", separable_layers(16)):
        differences = pass_differences(layers) + [step_difference(layers, name) for name in OPTIMIZERS]
        row(title, *(f"{value:.0e}" for value in differences))
        if not np.max(differences) < _LIMIT:
            raise SystemExit("our network and PyTorch's differ")


def their_form(peer: nn.Module, layout: torch.memory_format, compiled: bool, bfloat16: bool) -> Callable[[], None]:
    """Return a training step of a copy of `peer`."""
    network, (X, y) = copy.deepcopy(peer).to(memory_format=layout), random_batch(BATCH)
    x, labels = torch.tensor(X).permute(0, 3, 1, 2).contiguous(memory_format=layout), torch.tensor(y)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    forward = torch.compile(network, dynamic=False) if compiled else network

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            loss = nn.functional.cross_entropy(forward(x), labels)
        loss.backward()
        optimizer.step()

    return step


def speed(widths: Sequence[int], threads: int, rounds: int) -> None:
    forms = {
        "PyTorch": (torch.contiguous_format, False, False),
        "channels_last": (torch.channels_last, False, False),
        "and compiled": (torch.channels_last, True, False),
    }
    header("Microseconds a sample", "hdm", *forms, "Speed-up", "channels_last in bfloat16", "hdm with Muon")
    for width in widths:
        machine, peer = twins(residual_layers(width), threads)
        adam, muon = (
            partial(our_step, machine, kind(machine, 1e-3), *random_batch(BATCH)) for kind in (hdm.Adam, hdm.Muon)
        )
        steps: list[Callable[[], object]] = [adam, muon, *(their_form(peer, *form) for form in forms.values())]
        for step in steps:  # a compiled form settles in its second call
            step()
        own, with_muon, *others = 1e6 / BATCH * np.array(interleaved(steps, rounds, rest=0.02 * (threads > 1)))
        (halved,) = 1e6 / BATCH * np.array(interleaved([their_form(peer, torch.channels_last, False, True)], 1))
        times = (f"{taken:.0f}" for taken in (own, *others))
        row(f"Width {width}", *times, f"{min(others) / own:.1f}x", f"{halved:.0f}", f"{with_muon:.0f}")


def own_loop(width: int, threads: int, rounds: int) -> tuple[float, float]:
    """Return the seconds of a sample in `fit` and in a loop of one's own, whose epochs take turns."""
    (X, y), architecture = random_batch(16 * BATCH), architecture_of(residual_layers(width))
    settings: dict[str, Any] = {"random_state": 0, "backend": "cpu", "n_jobs": threads}
    machine = hdm.Machine(architecture, SHAPE, CLASSES, **settings)
    optimizer, rng = hdm.Adam(machine), np.random.default_rng(0)
    marks: list[float] = []  # when each epoch of the loop began and ended; those of `fit` lie between

    def epoch(_: object) -> None:
        marks.append(time.perf_counter())
        for batch in rng.permutation(len(X)).reshape(-1, BATCH):
            our_step(machine, optimizer, X[batch], y[batch])
        marks.append(time.perf_counter())

    settings |= {"epochs": 1 + rounds, "batch_size": BATCH, "optimizer": "adam", "shift": 0}
    hdm.DHMClassifier(architecture=architecture, callback=epoch, **settings).fit(X, y)
    fit, own = np.median(np.diff(marks)[1:].reshape(-1, 2), axis=0) / len(X)
    return fit, own


def loops(widths: Sequence[int], threads: int, rounds: int) -> None:
    header("Microseconds a sample", "fit", "A loop of one's own", "Its share of fit's time")
    for width in widths:
        fit, own = own_loop(width, threads, rounds)
        row(f"Width {width}", f"{1e6 * fit:.0f}", f"{1e6 * own:.0f}", f"{own / fit:.0%}")


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--widths", type=int, nargs="+", default=[8, 16, 32])
    options = parser.parse_args()
    hardware.keep_freed_memory()
    torch.set_num_threads(options.threads)
    print(hardware.describe(options.threads, "torch"))
    agreement()
    speed(options.widths, options.threads, rounds=7)
    loops(options.widths, options.threads, rounds=5)


if __name__ == "__main__":
    main()
