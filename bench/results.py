"""Results that are kept as they come, so that a long benchmark can be stopped and resumed."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import hdm


class Results:
    """A file with one JSON object on each line: a run's "key", and its figures.

    A run that is there is not repeated, so compare times only from an empty folder.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def get(self, key: str, measure: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        if found := next((run for run in map(json.loads, lines) if run["key"] == key), None):
            return found
        run = {"key": key, **measure(*arguments)}
        with self.path.open("a") as file:
            file.write(json.dumps(run) + "\n")
        return run


def fitted(model: Any, path: Path, *data: Any) -> Any:
    """Return the model at `path`, which is trained first if need be. An earlier try goes on from its checkpoint."""
    checkpoint = path.with_suffix(".checkpoint")
    if not path.exists():
        model.set_params(checkpoint=checkpoint, resume=checkpoint.exists()).fit(*data).save(path)
    checkpoint.unlink(missing_ok=True)
    return hdm.load(path).set_params(n_jobs=model.n_jobs)


def spread(values: Sequence[float], digits: int = 2) -> str:
    """Return the mean and the range."""
    ends = f" ({min(values):.{digits}f}-{max(values):.{digits}f})" * (len(values) > 1)
    return f"{fmean(values):.{digits}f}{ends}"
