"""Accuracy against time on MNIST, as WORK/frontier.png: python -m bench.frontier MNIST WORK

It draws the models that bench.default and bench.mnist have left in WORK, and trains two smaller ones.
"""

import copy
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter, ScalarFormatter

import hdm
from bench import default
from bench.command import command_line
from bench.markdown import header, row
from bench.timing import interleaved
from hdm import Architecture, Conv, Dense, MaxPool, ReLU, Tree, plots
from hdm_data import read

THRESHOLDS = 0.5, 0.01, 0.0
SMALLER = {
    "half as wide": [Conv(8, 3), MaxPool(), ReLU(), Conv(8, 3), MaxPool(), ReLU()],
    "one convolution": [Conv(8, 5, stride=2), MaxPool(), ReLU()],
}


def models(folder: Path, work: Path, threads: int) -> dict[str, hdm.DHMClassifier]:
    paths = {name: default.model_path(work, "mnist", name, 0) for name in [*default.OURS, *SMALLER]}
    for name, stem in SMALLER.items():
        if not paths[name].exists():
            architecture = Architecture(Tree.full(2), stem=stem, leaf=[Dense(32), ReLU()])
            default.train(
                folder, paths[name], {"architecture": architecture, "epochs": 12, "n_jobs": threads, "random_state": 0}
            )
    paths |= {f'"{path.stem.removeprefix("paper_")}"': path for path in sorted(work.glob("paper_*.h5"))}
    return {name: hdm.load(path).set_params(n_jobs=threads) for name, path in paths.items() if path.exists()}


def report(folder: Path, work: Path, threads: int) -> None:
    test, peer = read([folder], "test"), default.model_path(work, "mnist", "LeNet-5", 0)
    settings, _ = default.lenet_settings(peer, test.samples, threads)
    calls = {("LeNet-5, ONNX Runtime", 1.0): settings[np.argmin(interleaved(settings, 3, rest=0.1))]}
    for name, model in models(folder, work, threads).items():
        for prune in THRESHOLDS if name.endswith('"') else THRESHOLDS[:1]:
            calls[name, prune] = partial(copy.copy(model).set_params(prune=prune).predict, test.samples)
    curves: dict[str, list[tuple[float, float]]] = {}
    header("Model", "Threshold", "Accuracy", "An image in a batch")
    for ((name, prune), call), taken in zip(calls.items(), interleaved(list(calls.values()), 5, rest=0.1), strict=True):
        curves.setdefault(name, []).append(
            point := (taken / len(test.samples) * 1e6, float(np.mean(call() == test.labels)))
        )
        row(name, prune if prune < 1 else "", f"{point[1]:.2%}", f"{point[0]:.1f} us")
    draw(curves, work / "frontier.png", threads)


def draw(curves: dict[str, list[tuple[float, float]]], path: Path, threads: int) -> None:
    with plots.style():
        axes = (figure := Figure((7, 3.3))).subplots()
        for name, points in curves.items():
            style = "ks" if "LeNet" in name else "o-" if len(points) > 1 else "o"
            axes.plot(*np.transpose(points), style, label=name)
        axes.set(
            xscale="log", xlabel=f"microseconds an image, in a batch on {threads} threads", ylabel="accuracy on MNIST"
        )
        axes.set_title("Lines go from one path to all paths")
        axes.set_xticks(
            [tick for tick in (2, 5, 10, 20, 50, 100, 200, 500) if axes.get_xlim()[0] <= tick <= axes.get_xlim()[1]]
        )
        axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
        axes.yaxis.set_major_formatter(PercentFormatter(1, 1))
        figure.legend(loc="outside right center")
        figure.savefig(path)


if __name__ == "__main__":
    parser = command_line(__doc__, "folder", "work")
    report(**vars(parser.parse_args()))
