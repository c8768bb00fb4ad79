"""hdm predict"""

import csv
import io
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from hdm.cli.arrays.data import open_data
from hdm.cli.common import check_output, gives_labels
from hdm.cli.output import as_json, show, table
from hdm.progress import activity
from hdm_data.escaping import safe_cell
from hdm_data.files import replacing
from hdm_kernels.contract import Host


def run(options: Namespace, model: Any) -> None:
    suffix = Path(options.out or "").suffix.lower()
    if suffix == ".pts":
        raise ValueError(f"--out {options.out}: a .pts file holds landmarks, and {options.model} gives none")
    if options.out:
        check_output(options.out, options.model)
    data = open_data(options, model, labelled=False)
    with activity("Predicting", not options.quiet):
        columns = _columns(model, data.samples, options.probabilities)
    if data.names:
        columns["file"] = np.array(data.names)

    result = {"n_samples": len(data.samples)}
    if options.out:
        with replacing(options.out) as file:
            file.write((as_json(result | columns) + "\n" if suffix == ".json" else _as_csv(columns)).encode())
        saved = f"{len(data.samples):,} predictions in {options.out}"
        show(options.json, result | {"file": options.out}, table([("saved", saved)]))
    elif options.json:
        show(True, result | columns, "")
    else:
        sys.stdout.write(_as_csv(columns))


def _columns(model: Any, samples: Host, probabilities: bool) -> dict[str, Host]:
    if probabilities and not is_classifier(model):
        raise ValueError("--probabilities applies to classifiers only")
    if not gives_labels(model):
        parts = {"prediction": model.predict(samples)}
        if probabilities:
            parts["probability"] = model.predict_proba(samples).round(6)
        if parts["prediction"].ndim == 1:
            return parts
        return {
            f"{name}_{i}": column
            for name, part in parts.items()
            for i, column in enumerate(part.reshape(len(part), -1).T)
        }
    shares = model.predict_proba(samples)
    columns = {"prediction": model.classes_[shares.argmax(axis=1)], "probability": shares.max(axis=1).round(6)}
    by_class = {f"probability_{label}": column for label, column in zip(model.classes_, shares.round(6).T, strict=True)}
    return columns | by_class if probabilities else columns


def _as_csv(columns: dict[str, Host]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["sample", *map(safe_cell, columns)])
    writer.writerows(
        [number, *map(safe_cell, row)]
        for number, row in enumerate(zip(*(column.tolist() for column in columns.values()), strict=True))
    )
    return text.getvalue()
