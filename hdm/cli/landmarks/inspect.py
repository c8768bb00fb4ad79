"""hdm inspect, on a cascade or on photos"""

from typing import Any

import numpy as np

from hdm.cli.output import Rows, count, listed
from hdm.estimators.cascade import LandmarkCascade
from hdm_data.landmarks import landmark_splits, read_landmarks


def model(model: LandmarkCascade) -> tuple[dict[str, Any], Rows]:
    plans = [stage.machine.plan for stage in model._fitted().stages]
    tree, first, last = plans[0].tree, model.history_[0], model.history_[-1]
    every, one = sum(plan.full_cost[0] for plan in plans), sum(plan.path_cost[0] for plan in plans)
    result = {
        "kind": type(model).__name__,
        "preset": model.preset,
        "n_points": model.n_points_,
        "point_names": model.point_names_,
        "n_parameters": model.n_parameters_,
        "multiplications": {"all_paths": every, "longest_path": one},
        "prune": model.prune,
        "recipe": model.recipe_,
        "history": model.history_,
    }
    return result, [
        ("model", f"{result['kind']}, preset {model.preset}"),
        ("points", f"{model.n_points_}" + (f": {listed(model.point_names_)}" if model.point_names_ else "")),
        ("stages", f"{len(plans)}, each with {tree.n_trees} of depth {tree.depth}"),
        ("parameters", f"{model.n_parameters_:,}"),
        ("multiplications", f"{count(every)} on all paths, {count(one)} on the longest; prune is {model.prune:g}"),
        ("recipe", ", ".join(f"{name} {value}" for name, value in model.recipe_.items() if value)),
        ("training", f"error {last['error']:.2%} of the box's side; the mean shape has {first['error']:.2%}"),
    ]


def data(paths: list[str]) -> list[tuple[dict[str, Any], Rows]]:
    named = [split for split in landmark_splits(paths) if split]
    return [_split(paths, split) for split in named] or [_split(paths, None)]


def _split(paths: list[str], split: str | None) -> tuple[dict[str, Any], Rows]:
    data = read_landmarks(paths, split)
    photos, notes = len({*data.photos.paths}), list(data.notes)
    result: dict[str, Any] = {
        "split": split,
        "formats": data.formats,
        "n_samples": len(data.photos),
        "n_photos": photos,
    }
    rows = [(split or "data", f"{data.source} ({', '.join(data.formats)})"), ("photos", f"{photos:,}")]
    if data.shapes is None:
        notes.append("there are no landmarks")
    else:
        n, points, _ = data.shapes.shape
        result |= {"n_points": points, "point_names": data.point_names, "n_groups": len(np.unique(data.groups))}
        result["missing_points"] = int(np.isnan(data.shapes).any(axis=2).sum())
        rows.append(("shapes", f"{n:,} of {points} points, from {result['n_groups']:,} sources"))
        rows += [("points", listed(data.point_names))] if data.point_names else []
        rows += [("missing", f"{result['missing_points']:,} points")] if result["missing_points"] else []
    rows.append(("boxes", "none" if data.boxes is None else f"{len(data.boxes):,}"))
    if data.yaw is not None:
        rows.append(("yaw", f"from {np.nanmin(data.yaw):.0f} to {np.nanmax(data.yaw):.0f} degrees"))
    return result | {"has_boxes": data.boxes is not None, "notes": notes}, rows + [("note", note) for note in notes]
