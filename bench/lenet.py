"""The peer that a user would pick: LeNet-5, trained in PyTorch and run in ONNX Runtime."""

import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from bench.timing import interleaved
from hdm_data import read

EPOCHS, BATCH, RATE, SHIFT = 30, 128, 4e-3, 2


def scaled(images: NDArray) -> NDArray:
    """Return bytes as floats, with the channels first."""
    return (images[:, None] if images.ndim == 3 else images.transpose(0, 3, 1, 2)) * np.float32(1 / 255)


def write_onnx(network: Any, shape: tuple[int, ...], path: Path) -> None:
    import torch

    with warnings.catch_warnings(action="ignore"):
        names = {"input_names": ["x"], "dynamic_axes": {"x": {0: "n"}}}
        torch.onnx.export(network.eval(), (torch.zeros(1, *shape),), path, opset_version=17, dynamo=False, **names)


def train(folder: Path, path: Path, threads: int, seed: int) -> dict[str, float]:
    """Train with shifts and cosine decay, in the faster of PyTorch's two memory formats, and write the ONNX file."""
    import torch
    from torch import nn

    torch.set_num_threads(threads)
    torch.manual_seed(seed)
    data = read([folder], "train")
    images = nn.functional.pad(torch.from_numpy(scaled(data.samples))[:, 0], [SHIFT] * 4)
    labels = torch.tensor(data.labels).long()
    moved = images.unfold(1, 28, 1).unfold(2, 28, 1)  # every shift, as a view
    features = (
        nn.Conv2d(1, 6, 5, padding=2),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(6, 16, 5),
        nn.MaxPool2d(2),
        nn.ReLU(),
    )
    head = nn.Flatten(), nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)
    network = nn.Sequential(*features, *head)

    def backward(samples: Any) -> None:
        x = moved[samples, *torch.randint(2 * SHIFT + 1, (2, len(samples)))][:, None]
        network.zero_grad()
        nn.functional.cross_entropy(network(x), labels[samples]).backward()

    def step_time(layout: Any) -> float:
        network.to(memory_format=layout)
        return interleaved([lambda: backward(torch.arange(BATCH))], 30)[0]

    network.to(memory_format=min(torch.contiguous_format, torch.channels_last, key=step_time))
    optimizer = torch.optim.Adam(network.parameters(), RATE, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS * -(-len(images) // BATCH))
    start = time.perf_counter()
    for _ in range(EPOCHS):
        for samples in torch.randperm(len(images)).split(BATCH):
            backward(samples)
            optimizer.step()
            schedule.step()
    taken = time.perf_counter() - start
    write_onnx(network, (1, 28, 28), path)
    return {"seconds": taken}


def predictor(path: Path, threads: int, batch: int) -> Callable[[NDArray], NDArray]:
    """Return a function from bytes to classes, as our `predict` is."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def some(images: NDArray) -> NDArray:
        return session.run(None, {"x": scaled(images)})[0].argmax(axis=1)

    def in_batches(images: NDArray) -> NDArray:
        return np.concatenate([some(images[i : i + batch]) for i in range(0, len(images), batch)])

    return some if batch == 1 else in_batches
