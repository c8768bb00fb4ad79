"""The DHM paper's Tables 1 to 3, and its figures 4 and 5: python -m bench.dhm MNIST WORK

WORK gets the models, the figures and dhm.jsonl. A second run goes on from the last epoch that the first one finished,
and runs with different --rows can share WORK.
"""

from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

import hdm
from bench.command import command_line
from bench.data import images
from bench.markdown import header, row
from bench.results import Results, fitted
from hdm import plots


class Row(NamedTuple):
    options: dict[str, Any]
    accuracy: tuple[str, str]  # the paper's, on all paths and on one
    multiplications: tuple[str, str]
    seeds: int = 3


_RISING = {"final_tolerance": 0.01}  # for the sparse trees, whose nine runs are half of the work even so
ROWS = {
    "ndf": Row({"preset": "ndf"}, ("98.96 ± 0.23", ""), ("3.08M", "")),
    "separated": Row({"preset": "separated"}, ("98.60 ± 0.10", "98.53 ± 0.10"), ("20.9M", "1.14M"), seeds=10),
    "separated-rising": Row({"preset": "separated", **_RISING}, ("", ""), ("", ""), seeds=2),
    "connected": Row({"preset": "connected"}, ("98.61 ± 0.19", "98.56 ± 0.20"), ("15.1M", "1.25M")),
    "sparse-0.3": Row({"preset": "sparse", "density": 0.3, **_RISING}, ("97.19 ± 0.11", ""), ("8.05M", "")),
    "sparse-0.5": Row({"preset": "sparse", "density": 0.5, **_RISING}, ("97.25 ± 0.21", ""), ("8.05M", "")),
    "sparse-0.7": Row({"preset": "sparse", "density": 0.7, **_RISING}, ("97.09 ± 0.24", ""), ("8.05M", "")),
}
_PRUNE = {"all": 0.0, "one": 0.5}


def measure(folder: Path, path: Path, options: dict[str, Any]) -> dict[str, Any]:
    model = fitted(hdm.DHMClassifier(**options), path, *images(folder, "train"))
    (new, truth), result = images(folder, "test"), {"nodes": fmean(record["nodes"] for record in model.history_)}
    for paths, prune in _PRUNE.items():
        result[f"{paths}_accuracy"] = model.set_params(prune=prune).score(new, truth)
        result[f"{paths}_multiplications"] = model.multiplications(new[:100])
    return result


def report(name: str, runs: list[dict[str, Any]]) -> None:
    cells = []
    for paths, paper in zip(_PRUNE, ROWS[name].accuracy, strict=True):
        values = [100 * run[f"{paths}_accuracy"] for run in runs]
        cells += [f"{fmean(values):.2f}" + (f" ± {stdev(values):.2f}" if len(runs) > 1 else ""), paper]
    counts = ", ".join(f"{runs[0][f'{paths}_multiplications'] / 1e6:.2f}M" for paths in _PRUNE)
    row(name, len(runs), *cells, counts, ", ".join(filter(None, ROWS[name].multiplications)))


def main() -> None:
    parser = command_line(__doc__, "mnist", "work")
    parser.add_argument("--rows", nargs="+", choices=list(ROWS), default=list(ROWS))
    parser.add_argument("--seeds", type=int, help="of each row, in place of its own number")
    options = parser.parse_args()
    results, paper = Results(options.work / "dhm.jsonl"), "The paper's"
    header("Model", "Seeds", "All paths", paper, "One path", paper, "Multiplications", paper)
    for name in options.rows:
        runs = []
        for seed in range(options.seeds or ROWS[name].seeds):
            settings = ROWS[name].options | {"random_state": seed, "n_jobs": options.threads}
            path = options.work / f"{name}_{seed}.h5"
            runs.append(results.get(f"{name} {seed}", measure, options.mnist, path, settings))
        report(name, runs)
    for name in {"ndf", "separated"} & set(options.rows):
        if (path := options.work / f"{name}_0.h5").exists():
            with plots.style():
                figure = plots.scores(hdm.load(path), images(options.mnist, "test")[0])
                figure.savefig(options.work / f"scores_{name}.png")


if __name__ == "__main__":
    main()
