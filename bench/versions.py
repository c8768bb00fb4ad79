"""Training beside a checkout of another version: python -m bench.versions PEER --mnist FOLDER --suite FOLDER ...

Each version fits in a process of its own, after a short fit that compiles its kernels. Scores are on the test data.
"""

import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from bench import data, hardware, suite
from bench.command import command_line, environment_of
from bench.markdown import header, row

_FITS = """
import pickle, sys, time, warnings
import hdm

warnings.simplefilter("ignore")
results = []
for name, options, (X, y), test in pickle.load(sys.stdin.buffer):
    kind = getattr(hdm, name)
    kind(**options | {"epochs": 1}).fit(X[:600], y[:600])
    start = time.perf_counter()
    model = kind(**options).fit(X, y)
    results.append((time.perf_counter() - start, model.score(*test)))
pickle.dump(results, sys.stdout.buffer)
"""


def compare(title: str, fits: list[tuple[Any, ...]], peer: Path) -> None:
    """Print the total time and the mean score of each version. A fit is (estimator, options, training, test)."""
    figures = []
    for checkout in Path(__file__).parent.parent, peer.resolve():
        command = [sys.executable, "-P", "-c", _FITS]
        output = subprocess.check_output(command, input=pickle.dumps(fits), env=environment_of(checkout))
        seconds, scores = np.transpose(pickle.loads(output))
        figures.append((seconds.sum(), scores.mean()))
    (ours, _), (theirs, _) = figures
    row(title, *(f"{seconds:.1f} s, {score:.4f}" for seconds, score in figures), f"{theirs / ours:.2f}x")


def main() -> None:
    parser = command_line(__doc__, "peer")
    for name in "suite", "mnist", "cifar10":
        parser.add_argument(f"--{name}", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    settings = {"n_jobs": options.threads, "random_state": 0}
    print(hardware.describe(options.threads))
    header("Work", "This version: time, score", "The peer", "Speed-up")
    if options.suite:
        tables = suite.tables(options.suite, validate=False)
        fits = [
            ("DHMClassifier" if own.classifies else "DHMRegressor", settings, own.train, own.test) for own in tables
        ]
        compare("The default on all tables", fits, options.peer)
    if options.mnist:
        (X, y), (new, true) = data.train_and_test(options.mnist)
        exact = settings | {"preset": "separated", "tolerance": 0, "epochs": 1}
        fit = "DHMClassifier", exact, (X[:15_000], y[:15_000]), (new, true)
        compare("A quarter of an exact epoch of the separated tree", [fit], options.peer)
    for title, folder in ("MNIST", options.mnist), ("CIFAR-10", options.cifar10):
        if folder:
            compare(
                f"The default on {title}", [("DHMClassifier", settings, *data.train_and_test(folder))], options.peer
            )


if __name__ == "__main__":
    main()
