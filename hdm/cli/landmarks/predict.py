"""hdm predict, on photos"""

import json
import sys
from argparse import Namespace
from collections import Counter
from pathlib import Path

from hdm import store
from hdm.cli.common import check_output
from hdm.cli.landmarks.common import open_photos
from hdm.cli.landmarks.finding import Found, find
from hdm.cli.output import show, table
from hdm.estimators.cascade import LandmarkCascade
from hdm_data.landmarks import csv_text, json_records, pts_text


def run(options: Namespace, model: LandmarkCascade) -> None:
    data, out = open_photos(options.data, "test"), options.out
    suffix = Path(out or "").suffix.lower()
    form = options.format or {".json": "json", ".pts": "pts"}.get(suffix, "csv")
    to_folder = bool(out) and form == "pts" and suffix != ".pts"
    if out and not to_folder:
        check_output(out, options.model, *data.files, *data.photos.paths)
    found = find(model, data, options)
    names, extra = [str(path) for path in found.photos.paths], {"confidence": found.confidence.round(4)}
    result = {"n_samples": len(names)}
    everything = result | {"point_names": model.point_names_, "shapes": json_records(names, found.shapes, extra)}

    def text() -> str:
        if form == "pts" and len(names) > 1:
            raise ValueError(
                f"a .pts file holds one shape, and there are {len(names):,}; use --format pts --out FOLDER"
            )
        if form == "csv":
            return csv_text(names, found.shapes, model.point_names_, extra)
        return pts_text(found.shapes[0]) if form == "pts" else json.dumps(everything) + "\n"

    if to_folder:
        _write_folder(Path(out), found)
    elif out:
        with store.replacing(out) as file:
            file.write(text().encode())
    if out:
        show(options.json, result | {"file": out}, table([("saved", f"{len(names):,} shapes in {out}")]))
    elif options.json:
        show(True, everything, "")
    else:
        sys.stdout.write(text())


def _write_folder(folder: Path, found: Found) -> None:
    """Write a .pts file for each shape. A label looks just like one, so no file is ever replaced."""
    seen, files = Counter[str](), []
    for photo in found.photos.paths:
        name = photo.stem
        while seen[name.casefold()]:
            seen[photo.stem.casefold()] += 1
            name = f"{photo.stem}_{seen[photo.stem.casefold()]}"
        seen[name.casefold()] += 1
        files.append(folder / f"{name}.pts")
    if taken := [file for file in files if file.exists()]:
        raise ValueError(f"{taken[0]} exists, and may be a label; choose an empty folder for --out")
    folder.mkdir(exist_ok=True)
    for path, shape in zip(files, found.shapes, strict=True):
        with store.replacing(path) as file:
            file.write(pts_text(shape).encode())
