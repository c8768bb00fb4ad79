"""hdm predict, on photos"""

import itertools
import json
import os
import sys
from argparse import Namespace
from pathlib import Path

from hdm.cli.common import check_output
from hdm.cli.landmarks.common import matched, open_photos
from hdm.cli.landmarks.finding import Found, find
from hdm.cli.output import show, table
from hdm.landmarks.estimators import LandmarkEstimator
from hdm_data.files import replacing
from hdm_data.landmarks import csv_text, json_records, pts_text


def run(options: Namespace, model: LandmarkEstimator) -> None:
    data, out = open_photos(options, "test"), options.out
    suffix = Path(out or "").suffix.lower()
    form = options.format or {".json": "json", ".pts": "pts"}.get(suffix, "csv")
    to_folder = bool(out) and form == "pts" and suffix != ".pts"
    if out and not to_folder:
        check_output(out, options.model)
        _keep_labels([Path(out)] * (suffix == ".pts"))
    if data.shapes is not None and data.shapes.shape[1] == model.n_points_:
        data = matched(data, model)
    found = find(model, data, options)
    names, extra = [str(path) for path in found.photos.paths], {"confidence": found.confidence.round(4)}
    result = {"n_samples": len(names)}

    def everything() -> dict[str, object]:
        return {**result, "point_names": model.point_names_, "shapes": json_records(names, found.shapes, extra)}

    def text() -> str:
        if form == "pts" and len(names) > 1:
            raise ValueError(
                f"a .pts file holds one shape, and there are {len(names):,}; use --format pts --out FOLDER"
            )
        if form == "csv":
            return csv_text(names, found.shapes, model.point_names_, extra)
        return pts_text(found.shapes[0]) if form == "pts" else json.dumps(everything()) + "\n"

    if to_folder:
        _write_folder(Path(out), found)
    elif out:
        with replacing(out) as file:
            file.write(text().encode())
    if out:
        show(options.json, result | {"file": out}, table([("saved", f"{len(names):,} shapes in {out}")]))
    elif options.json:
        show(True, everything(), "")
    else:
        sys.stdout.write(text())


def _keep_labels(files: list[Path]) -> None:
    if taken := [file for file in files if file.exists()]:
        raise ValueError(f"{taken[0]} exists, and may be a label; remove it, or choose another --out")


def _write_folder(folder: Path, found: Found) -> None:
    """Write a .pts file for each shape, in the photos' own subfolders. Further shapes on a photo are numbered."""
    photos = [Path(os.path.normpath(photo.absolute())) for photo in found.photos.paths]
    root = os.path.commonpath([photo.parent for photo in photos])
    stems = [str(photo.relative_to(root).with_suffix("")) for photo in photos]
    reserved, used, files = {stem.casefold() for stem in stems}, set(), []
    for stem in stems:
        numbered = (f"{stem}_{number}" for number in itertools.count(2))
        free = (name for name in numbered if name.casefold() not in reserved and name.casefold() not in used)
        name = next(free) if stem.casefold() in used else stem
        used.add(name.casefold())
        files.append(folder / f"{name}.pts")
    _keep_labels(files)
    for path, shape in zip(files, found.shapes, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(pts_text(shape).encode())
