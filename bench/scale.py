"""Training beyond memory, and over MPI: python -m bench.scale MNIST WORK

WORK gets a file of 4 GB. The cap is on the process's data segment, which Linux enforces; the system may still cache the
file, so its pages are dropped from the cache before the run. The second part needs mpiexec and the mpi extra.
"""

import json
import os
import resource
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import hdm
from bench import hardware
from bench.command import command_line
from bench.markdown import header, row
from bench.timing import alone, seconds
from hdm.training.mpi import world
from hdm_data import Dataset, Rows, read, write_hdf5

CAP = 10**9
_KINDS = {"Exact": (0.0, 1, 8), "Bounded": (None, 2, 40)}  # tolerance, epochs, batches in each
_LINK, _LATENCY = 1.25e9, 50e-6  # bytes a second, and seconds, of 10-gigabit Ethernet


def write_large(folder: Path, path: Path) -> None:
    """Write copies of MNIST as float64, sorted by class."""
    data = read([folder], "train")
    assert data.labels is not None
    order = np.repeat(np.argsort(data.labels, kind="stable"), -(-4 * CAP // (8 * data.samples.size)))
    order = np.concatenate(
        [np.random.default_rng(0).permutation(order[data.labels[order] == digit]) for digit in range(10)]
    )
    rows = Rows((len(order), 28, 28), np.float64, lambda start, stop: data.samples[order[start:stop]].astype(float))
    sets: dict[str | None, Dataset] = {"train": Dataset(rows, data.labels[order], ())}
    write_hdf5(path, sets)


def epoch(folder: Path, path: Path, threads: int, streamed: bool) -> dict[str, float]:
    data, test = read([path], lazy=streamed), read([folder], "test")
    assert data.labels is not None
    model = hdm.DHMClassifier("basic", epochs=1, n_jobs=threads, random_state=0)
    model.fit(data.samples[:3000], np.arange(3000) % 10)
    if streamed:
        resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    taken = seconds(model.fit, data.samples, data.labels)
    return {
        "seconds": taken,
        "accuracy": model.score(test.samples, test.labels),
        "megabytes": hardware.peak_megabytes(),
    }


def _medians(rounds: Sequence[Sequence[dict[str, float]]]) -> list[dict[str, float]]:
    return [{name: median(run[name] for run in own) for name in own[0]} for own in zip(*rounds, strict=True)]


def streaming(folder: Path, work: Path, threads: int, rounds: int) -> None:
    if not (path := work / "large.h5").exists():
        write_large(folder, path)
    header(
        f'An epoch of "basic" on {path.stat().st_size / 1e9:.1f} GB, sorted by class', "Time", "Accuracy", "Peak memory"
    )
    pairs = [[alone(epoch, folder, path, threads, streamed) for streamed in (False, True)] for _ in range(rounds)]
    runs = _medians(pairs)
    for title, run in zip(("In memory", f"Streamed, under a cap of {CAP / 1e9:g} GB"), runs, strict=True):
        speed = f"{run['seconds']:.0f} s ({runs[0]['seconds'] / run['seconds']:.0%})"
        row(title, speed, f"{run['accuracy']:.2%}", f"{run['megabytes']:,.0f} MB")


def member(folder: Path, kind: str, threads: int) -> None:
    """Print the seconds of a step, those of a step of one sample, which MPI cannot shorten, and a gradient's bytes."""
    (tolerance, epochs, batches), data = _KINDS[kind], read([folder], "train")
    assert data.labels is not None
    model = hdm.DHMClassifier("separated", epochs=1, tolerance=tolerance, n_jobs=threads, random_state=0)
    model.fit(data.samples[:50], data.labels[:50]).set_params(epochs=epochs)
    step = seconds(model.fit, data.samples[: 500 * batches], data.labels[: 500 * batches]) / epochs / batches
    fixed = seconds(model.set_params(batch_size=1).fit, data.samples[:40], data.labels[:40]) / epochs / 40
    if not world().rank:
        print(json.dumps({"step": step, "fixed": fixed, "bytes": 4 * model.n_parameters_}))


def launch(ranks: int, *arguments: Any) -> dict[str, float]:
    program = (
        "import sys, pathlib, bench.scale as s; s.member(pathlib.Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))"
    )
    launcher = ["mpiexec", "-n", str(ranks)] * (ranks > 1)
    command = [*launcher, sys.executable, "-W", "ignore", "-c", program, *map(str, arguments)]
    return json.loads(subprocess.check_output(command))


def ranks(folder: Path, rounds: int) -> None:
    """A ring all-reduce sends twice the gradient, whatever the number of machines, and the totals add a round."""
    header(
        'A step of "separated"', "Two threads", "Two ranks", "Of one sample", "Gradient", "Estimate: 8 machines", "64"
    )
    for kind in _KINDS:
        runs = [(launch(1, folder, kind, 2), launch(2, folder, kind, 1)) for _ in range(rounds)]
        one, two = _medians(runs)
        waits = {n: one["fixed"] + 2 * one["bytes"] / _LINK + 3 * np.log2(n) * _LATENCY for n in (8, 64)}
        shares = [one["step"] / (one["step"] - one["fixed"] + n * wait) for n, wait in waits.items()]
        pair = f"{two['step'] * 1e3:.0f} ms ({one['step'] / two['step']:.0%})"
        cells = f"{one['step'] * 1e3:.0f} ms", pair, f"{one['fixed'] * 1e3:.1f} ms", f"{one['bytes'] / 1e6:.2f} MB"
        row(kind, *cells, *(f"{share:.0%}" for share in shares))


def main() -> None:
    parser = command_line(__doc__, "folder", "work")
    parser.add_argument("--rounds", type=int, default=3, help="the median counts")
    options = parser.parse_args()
    print(hardware.describe(options.threads, "h5py"))
    streaming(options.folder, options.work, options.threads, options.rounds)
    ranks(options.folder, options.rounds)


if __name__ == "__main__":
    main()
