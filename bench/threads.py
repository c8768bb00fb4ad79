"""Two threads against one, and an estimate for more cores: python -m bench.threads MNIST CIFAR10"""

import warnings
from functools import partial

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

import hdm
from bench import data, hardware
from bench.command import command_line
from bench.markdown import header, row
from bench.timing import interleaved
from hdm.engine.gradients import SHARDS


def estimate(speed_up: float, cores: int) -> float:
    """Return the speed-up on so many cores by Amdahl's law, with the serial share that two threads have shown."""
    serial = np.clip(2 / speed_up - 1, 0, 1)
    return float(1 / (serial + (1 - serial) / min(cores, SHARDS)))


def product(threads: int) -> None:
    matrix = np.ones((2048, 2048), np.float32)
    with threadpool_limits(threads):
        np.matmul(matrix, matrix)


def compare(digits: tuple[NDArray, NDArray], photos: tuple[NDArray, NDArray]) -> None:
    """These fits are short, so their serial start weighs more than in a whole one."""
    header("Two threads against one", "Training", "Prediction", "Training on 8 cores, an estimate", "On 32")
    one, two = interleaved([partial(product, own) for own in (1, 2)], 9, rest=0.1)
    row("NumPy's matrix product, for what the host allows", f"{one / two:.2f}x", "", "", "")
    for name, options, (X, y), n in (
        ("The default on MNIST", {"epochs": 3}, digits, 60_000),
        ("The default on CIFAR-10", {"epochs": 2}, photos, 20_000),
        ('"separated", exact', {"preset": "separated", "tolerance": 0, "epochs": 1}, digits, 2000),
    ):
        models = [hdm.DHMClassifier(n_jobs=own, random_state=0).set_params(**options) for own in (1, 2)]
        fits = interleaved([partial(model.fit, X[:n], y[:n]) for model in models], 2)
        predictions = interleaved([partial(model.predict, X[:5000]) for model in models], 3)
        training, prediction = (one / two for one, two in (fits, predictions))
        row(name, f"{training:.2f}x", f"{prediction:.2f}x", *(f"{estimate(training, own):.1f}x" for own in (8, 32)))


if __name__ == "__main__":
    options = command_line(__doc__, "mnist", "cifar", threads=False).parse_args()
    print(hardware.describe(2))
    with warnings.catch_warnings(action="ignore", category=hdm.CollapseWarning):
        compare(data.images(options.mnist, "train"), data.images(options.cifar, "train"))
