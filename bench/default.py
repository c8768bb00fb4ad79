"""The default on sets of images: python -m bench.default WORK SET...

A set is a folder or a converted file. One without a test split is read at 64x64, and tested on a seeded fifth.
WORK gets the models and default.jsonl, from which a second run goes on.
"""

from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import hdm
from bench import hardware, lenet
from bench.command import command_line
from bench.data import train_and_test
from bench.markdown import header, row
from bench.results import Results, spread
from bench.timing import alone, seconds


def model_path(work: Path, data: Path, name: object) -> Path:
    return work / f"{data.stem}_{name}.{'onnx' if name == 'lenet' else 'h5'}"


def train(data: Path, path: Path, options: dict[str, Any]) -> dict[str, Any]:
    """Train once the kernels are compiled, and score."""
    (X, y), (new, truth) = train_and_test(data)
    hdm.DHMClassifier(**options).set_params(epochs=1).fit(X[:: len(X) // 200], y[:: len(X) // 200])
    model = hdm.DHMClassifier(**options)
    taken = seconds(model.fit, X, y)
    model.save(path)
    return {
        "seconds": taken,
        "accuracy": model.score(new, truth),
        "multiplications": model.multiplications(new),
        "worst": model.max_multiplications_,
        "megabytes": hardware.peak_megabytes(),
    }


def train_lenet(data: Path, path: Path, threads: int) -> dict[str, Any]:
    (new, truth), result = train_and_test(data)[1], alone(lenet.train, data, path, threads, 0)
    return result | {"accuracy": float(np.mean(lenet.predictor(path, 1, 100)(new) == truth))}


def main() -> None:
    parser = command_line(__doc__, "work")
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--lenet", action="store_true", help="also LeNet-5 in PyTorch, for sets of 28x28")
    options = parser.parse_args()
    print(hardware.describe(options.threads, "torch"))
    results = Results(options.work / "default.jsonl")
    header("Set", "Accuracy", "Multiplications", "On the longest path", "Training", "Peak memory")
    for data in options.sets:
        runs = []
        for seed in range(options.seeds):
            arguments = data, model_path(options.work, data, seed), {"random_state": seed, "n_jobs": options.threads}
            runs.append(results.get(f"{data.stem} {seed}", alone, train, *arguments))
        figures = {name: [run[name] for run in runs] for name in runs[0]}
        row(
            data.stem,
            spread([100 * accuracy for accuracy in figures["accuracy"]]),
            f"{spread([cost / 1e6 for cost in figures['multiplications']], 3)}M",
            f"{max(figures['worst']) / 1e6:.1f}M",
            f"{fmean(figures['seconds']):.0f} s",
            f"{max(figures['megabytes']):.0f} MB",
        )
        if options.lenet:
            path = model_path(options.work, data, "lenet")
            peer = results.get(f"{data.stem} lenet", train_lenet, data, path, options.threads)
            row(f"{data.stem}, LeNet-5", f"{100 * peer['accuracy']:.2f}", "0.42M", "", f"{peer['seconds']:.0f} s", "")


if __name__ == "__main__":
    main()
