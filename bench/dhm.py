"""The DHM paper's Tables 1 to 3, and its figures 4 and 5: python -m bench.dhm MNIST WORK

WORK gets the models, the figures and dhm.jsonl. A second run goes on from the last epoch that the first one finished,
and runs with different --rows can share WORK.
"""

import argparse
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

import hdm
from bench.markdown import header, row
from bench.results import Results
from hdm import plots
from hdm_data import read


class Row(NamedTuple):
    options: dict[str, Any]
    accuracy: tuple[str, str]  # the paper's, on all paths and on one
    multiplications: tuple[str, str]


ROWS = {
    "ndf": Row({"preset": "ndf"}, ("98.96 ± 0.23", ""), ("3.08M", "")),
    "separated": Row({"preset": "separated"}, ("98.60 ± 0.10", "98.53 ± 0.10"), ("20.9M", "1.14M")),
    "connected": Row({"preset": "connected"}, ("98.61 ± 0.19", "98.56 ± 0.20"), ("15.1M", "1.25M")),
    "sparse-0.3": Row({"preset": "sparse", "density": 0.3}, ("97.19 ± 0.11", ""), ("8.05M", "")),
    "sparse-0.5": Row({"preset": "sparse", "density": 0.5}, ("97.25 ± 0.21", ""), ("8.05M", "")),
    "sparse-0.7": Row({"preset": "sparse", "density": 0.7}, ("97.09 ± 0.24", ""), ("8.05M", "")),
}
_PRUNE = {"all": 0.0, "one": 0.5}


def measure(folder: Path, path: Path, options: dict[str, Any]) -> dict[str, Any]:
    train, test, checkpoint = read([folder], "train"), read([folder], "test"), path.with_suffix(".checkpoint")
    model = hdm.DHMClassifier(**options, checkpoint=checkpoint, resume=checkpoint.exists())
    model.fit(train.samples, train.labels).save(path)
    result = {"nodes": fmean(record["nodes"] for record in model.history_)}
    for paths, prune in _PRUNE.items():
        result[f"{paths}_accuracy"] = model.set_params(prune=prune).score(test.samples, test.labels)
        result[f"{paths}_multiplications"] = model.multiplications(test.samples[:100])
    checkpoint.unlink(missing_ok=True)
    return result


def report(name: str, runs: list[dict[str, Any]]) -> None:
    cells = []
    for paths, paper in zip(_PRUNE, ROWS[name].accuracy, strict=True):
        values = [100 * run[f"{paths}_accuracy"] for run in runs]
        cells += [f"{fmean(values):.2f}" + (f" ± {stdev(values):.2f}" if len(runs) > 1 else ""), paper]
    counts = ", ".join(f"{runs[0][f'{paths}_multiplications'] / 1e6:.2f}M" for paths in _PRUNE)
    row(name, len(runs), *cells, counts, ", ".join(filter(None, ROWS[name].multiplications)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mnist", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--rows", nargs="+", choices=list(ROWS), default=list(ROWS))
    parser.add_argument("--seeds", type=int, help="of each row; by default 10 for the separated tree, and otherwise 3")
    parser.add_argument("--threads", type=int, help="the results do not depend on it")
    options = parser.parse_args()
    results, paper = Results(options.work / "dhm.jsonl"), "The paper's"
    header("Model", "Seeds", "All paths", paper, "One path", paper, "Multiplications", paper)
    for name in options.rows:
        runs = []
        for seed in range(options.seeds or (10 if name == "separated" else 3)):
            settings = ROWS[name].options | {"random_state": seed, "n_jobs": options.threads}
            path = options.work / f"{name}_{seed}.h5"
            runs.append(results.get(f"{name} {seed}", measure, options.mnist, path, settings))
        report(name, runs)
    for name in {"ndf", "separated"} & set(options.rows):
        model, test = hdm.load(options.work / f"{name}_0.h5"), read([options.mnist], "test")
        with plots.style():
            plots.scores(model, test.samples).savefig(options.work / f"scores_{name}.png")


if __name__ == "__main__":
    main()
