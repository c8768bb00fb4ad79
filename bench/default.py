"""Preset "auto" beside LeNet-5: python -m bench.default MNIST FASHION WORK

WORK gets the models and default.jsonl, from which a second run goes on.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import hdm
from bench import hardware, lenet
from bench.command import command_line
from bench.data import images
from bench.markdown import header, row
from bench.results import Results, spread
from bench.timing import alone, interleaved, seconds
from hdm_kernels.contract import Host

OURS: dict[str, dict[str, Any]] = {'"auto"': {}, '"auto" at depth 0': {"depth": 0}}
_ALONE = 1000  # images that are timed one by one


def train(folder: Path, path: Path, options: dict[str, Any]) -> dict[str, Any]:
    """Train once the kernels are compiled, and score on one path."""
    (X, y), (new, truth), model = images(folder, "train"), images(folder, "test"), hdm.DHMClassifier(**options)
    hdm.DHMClassifier(**options).set_params(epochs=1).fit(X[:1000], y[:1000])
    taken = seconds(model.fit, X, y)
    model.save(path)
    return {
        "seconds": taken,
        "accuracy": model.score(new, truth),
        "multiplications": model.multiplications(new),
        "busy_leaves": int((model.leaf_use(new) >= 0.05).sum()),
    }


def train_lenet(folder: Path, path: Path, threads: int, seed: int) -> dict[str, Any]:
    (new, truth), result = images(folder, "test"), alone(lenet.train, folder, path, threads, seed)
    return result | {"accuracy": float(np.mean(lenet.predictor(path, 1, 100)(new) == truth))}


def model_path(work: Path, data: str, name: str, seed: int) -> Path:
    return work / f"{data}_{''.join(filter(str.isalnum, name))}_{seed}.{'onnx' if name == 'LeNet-5' else 'h5'}"


def accuracy(results: Results, options: argparse.Namespace) -> None:
    header(
        "Model", "MNIST", "Fashion-MNIST", "Multiplications", "Leaves with 5%, at least", "Training on MNIST, seed 0"
    )
    for name in [*OURS, "LeNet-5"]:

        def run(data: str, seed: int, name: str = name) -> dict[str, Any]:
            folder, key = getattr(options, data), f"{data} {name} {seed}"
            path = model_path(options.work, data, name, seed)
            if name == "LeNet-5":
                return results.get(key, train_lenet, folder, path, options.threads, seed)
            return results.get(
                key, alone, train, folder, path, OURS[name] | {"random_state": seed, "n_jobs": options.threads}
            )

        seeds = range(options.seeds if name == '"auto"' else options.other_seeds)
        runs = [[run(data, seed) for seed in seeds] for data in ("mnist", "fashion")]
        cells = [spread([100 * own["accuracy"] for own in some]) for some in runs]
        if name in OURS:
            cells += [
                f"{runs[0][0]['multiplications'] / 1e6:.2f}M",
                str(min(own["busy_leaves"] for some in runs for own in some)),
            ]
        row(name, *cells, *["0.42M", ""] * (name not in OURS), f"{runs[0][0]['seconds']:.0f} s")


def one_by_one(predict: Callable[[Host], Host], digits: Host) -> None:
    for number in range(_ALONE):
        predict(digits[number : number + 1])


def lenet_settings(
    path: Path, digits: Host, threads: int
) -> tuple[list[Callable[[], object]], list[Callable[[], object]]]:
    """Return the ways to run ONNX Runtime on all the images, and on one a call. The fastest of each counts."""
    batched: list[Callable[[], object]] = [
        partial(lenet.predictor(path, threads, batch), digits) for batch in (64, 250, 1000)
    ]
    return batched, [partial(one_by_one, lenet.predictor(path, own, 1), digits) for own in {1, threads}]


def prediction(work: Path, folder: Path, threads: int) -> None:
    digits, _ = images(folder, "test")
    model = hdm.load(model_path(work, "mnist", '"auto"', 0)).set_params(n_jobs=threads)
    ours = partial(model.predict, digits), partial(one_by_one, model.predict, digits)
    theirs = lenet_settings(model_path(work, "mnist", "LeNet-5", 0), digits, threads)
    header("An image, from bytes to its class", '"auto"', "LeNet-5 in ONNX Runtime")
    for (title, count), mine, peer in zip(
        {"In a batch": len(digits), "Alone": _ALONE}.items(), ours, theirs, strict=True
    ):
        own, *others = (taken / count * 1e6 for taken in interleaved([mine, *peer], 11, rest=0.05))
        row(title, f"{own:.1f} us ({min(others) / own:.2f}x)", f"{min(others):.1f} us")


def parse(description: str | None) -> argparse.Namespace:
    parser = command_line(description, "mnist", "fashion", "work")
    parser.add_argument("--seeds", type=int, default=3, help='of "auto"')
    parser.add_argument("--other-seeds", type=int, default=1, help="of depth 0 and of LeNet-5")
    return parser.parse_args()


def main() -> None:
    options = parse(__doc__)
    print(hardware.describe(options.threads, "torch", "onnxruntime"))
    accuracy(Results(options.work / "default.jsonl"), options)
    prediction(options.work, options.mnist, options.threads)


if __name__ == "__main__":
    main()
