"""Our side of the MNIST benchmark. It runs in a process that has not loaded PyTorch, so its memory is its own."""

from pathlib import Path
from statistics import median
from typing import Any

import hdm
from bench.data import images
from bench.hardware import peak_megabytes
from bench.timing import seconds
from hdm_data import read


def _warmed_up(folder: Path, preset: str, threads: int, **options: Any) -> tuple[hdm.DHMClassifier, Any]:
    train, model = read([folder], "train"), hdm.DHMClassifier(preset, n_jobs=threads, random_state=0, **options)
    assert train.labels is not None
    model.set_params(epochs=1).fit(train.samples[:50], train.labels[:50]).predict(train.samples[:50])
    return model.set_params(epochs=options.get("epochs")), train


def exact_epoch(folder: Path, preset: str, threads: int, batches: int) -> dict[str, float]:
    """Time a whole `fit` of some batches without bounding, and scale it to an epoch."""
    model, train = _warmed_up(folder, preset, threads, tolerance=0, epochs=1)
    n = min(500 * batches, len(train.samples))
    return {
        "seconds": seconds(model.fit, train.samples[:n], train.labels[:n]) * len(train.samples) / n,
        "megabytes": peak_megabytes(),
    }


def whole_recipe(folder: Path, preset: str, threads: int, work: Path | None) -> dict[str, float]:
    model, train = _warmed_up(folder, preset, threads)
    (new, truth), result = images(folder, "test"), {"seconds": seconds(model.fit, train.samples, train.labels)}
    if work:
        model.save(work / f"paper_{preset}.h5")
    result["nodes"] = model.history_[-1]["nodes"]
    rounds: dict[str, list[float]] = {}
    for name, prune in [("one", 0.5), ("all", 0.0)] * 3:
        model.set_params(prune=prune)
        rounds.setdefault(f"{name}_batch", []).append(seconds(model.predict, new) / len(new))
        rounds.setdefault(f"{name}_single", []).append(
            median(seconds(model.predict, image[None]) for image in new[:100])
        )
        if f"{name}_accuracy" not in result:
            result[f"{name}_accuracy"] = model.score(new, truth)
            result[f"{name}_multiplications"] = model.multiplications(new[:100])
    return result | {name: median(times) for name, times in rounds.items()} | {"megabytes": peak_megabytes()}
