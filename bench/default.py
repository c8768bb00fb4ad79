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
from bench.markdown import header, row
from bench.results import Results, spread
from bench.timing import alone, interleaved, seconds
from hdm_data import read
from hdm_kernels.contract import Host

OURS: dict[str, dict[str, Any]] = {'"auto"': {}, '"auto" at depth 0': {"depth": 0}}
_ALONE = 1000  # images that are timed one by one


def train(folder: Path, path: Path, options: dict[str, Any]) -> dict[str, Any]:
    """Train once the kernels are compiled, and score on one path."""
    data, test, model = read([folder], "train"), read([folder], "test"), hdm.DHMClassifier(**options)
    assert data.labels is not None
    hdm.DHMClassifier(**options).set_params(epochs=1).fit(data.samples[:1000], data.labels[:1000])
    taken = seconds(model.fit, data.samples, data.labels)
    model.save(path)
    return {
        "seconds": taken,
        "accuracy": model.score(test.samples, test.labels),
        "multiplications": model.multiplications(test.samples),
        "busy_leaves": int((model.leaf_use(test.samples) >= 0.05).sum()),
    }


def train_lenet(folder: Path, path: Path, threads: int, seed: int) -> dict[str, Any]:
    test, result = read([folder], "test"), alone(lenet.train, folder, path, threads, seed)
    return result | {"accuracy": float(np.mean(lenet.predictor(path, 1, 100)(test.samples) == test.labels))}


def model_path(work: Path, folder: Path, name: str, seed: int) -> Path:
    return work / f"{folder.name}_{''.join(filter(str.isalnum, name))}_{seed}.{'onnx' if name == 'LeNet-5' else 'h5'}"


def accuracy(results: Results, folders: list[Path], options: argparse.Namespace) -> None:
    header(
        "Model", "MNIST", "Fashion-MNIST", "Multiplications", "Leaves with 5%, at least", "Training on MNIST, seed 0"
    )
    for name in [*OURS, "LeNet-5"]:

        def run(folder: Path, seed: int, name: str = name) -> dict[str, Any]:
            key, path = f"{folder.name} {name} {seed}", model_path(options.work, folder, name, seed)
            if name == "LeNet-5":
                return results.get(key, train_lenet, folder, path, options.threads, seed)
            return results.get(
                key, alone, train, folder, path, OURS[name] | {"random_state": seed, "n_jobs": options.threads}
            )

        seeds = range(options.seeds if name == '"auto"' else options.other_seeds)
        runs = [[run(folder, seed) for seed in seeds] for folder in folders]
        cells = [spread([100 * own["accuracy"] for own in some]) for some in runs]
        if name in OURS:
            cells += [
                f"{runs[0][0]['multiplications'] / 1e6:.2f}M",
                str(min(own["busy_leaves"] for some in runs for own in some)),
            ]
        row(name, *cells, *["0.42M", ""] * (name not in OURS), f"{runs[0][0]['seconds']:.0f} s")


def one_by_one(predict: Callable[[Host], Host], images: Host) -> None:
    for number in range(_ALONE):
        predict(images[number : number + 1])


def lenet_settings(
    path: Path, images: Host, threads: int
) -> tuple[list[Callable[[], object]], list[Callable[[], object]]]:
    """Return the ways to run ONNX Runtime on all the images, and on one a call. The fastest of each counts."""
    batched: list[Callable[[], object]] = [
        partial(lenet.predictor(path, threads, batch), images) for batch in (64, 250, 1000)
    ]
    return batched, [partial(one_by_one, lenet.predictor(path, own, 1), images) for own in {1, threads}]


def prediction(work: Path, folder: Path, threads: int) -> None:
    images, model = (
        read([folder], "test").samples,
        hdm.load(model_path(work, folder, '"auto"', 0)).set_params(n_jobs=threads),
    )
    ours = partial(model.predict, images), partial(one_by_one, model.predict, images)
    theirs = lenet_settings(model_path(work, folder, "LeNet-5", 0), images, threads)
    header("An image, from bytes to its class", '"auto"', "LeNet-5 in ONNX Runtime")
    for (title, count), mine, peer in zip(
        {"In a batch": len(images), "Alone": _ALONE}.items(), ours, theirs, strict=True
    ):
        own, *others = (taken / count * 1e6 for taken in interleaved([mine, *peer], 11, rest=0.05))
        row(title, f"{own:.1f} us ({min(others) / own:.2f}x)", f"{min(others):.1f} us")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("mnist", type=Path)
    parser.add_argument("fashion", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=3, help='of "auto"')
    parser.add_argument("--other-seeds", type=int, default=1, help="of depth 0 and of LeNet-5")


def report(options: argparse.Namespace) -> None:
    accuracy(Results(options.work / "default.jsonl"), [options.mnist, options.fashion], options)
    prediction(options.work, options.mnist, options.threads)


if __name__ == "__main__":
    add_arguments(
        parser := argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    )
    print(hardware.describe((options := parser.parse_args()).threads, "torch", "onnxruntime"))
    report(options)
