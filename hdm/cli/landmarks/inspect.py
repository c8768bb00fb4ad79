"""hdm inspect, on a model of landmarks or on photos"""

from argparse import Namespace
from typing import Any

import numpy as np

from hdm.cli.networks import costs, network
from hdm.cli.output import Lines, count, epochs_in_words, listed, settings_in_words, show, show_splits, table
from hdm.models.tree_model import TreeModel
from hdm.progress import activity
from hdm_data.landmarks import landmark_splits, read_landmarks


def run(options: Namespace, model: Any) -> None:
    if model:
        result, rows = _model(model)
        show(options.json, result, table(rows))
        return
    with activity("Reading", not options.quiet):
        named = [split for split in landmark_splits(options.data) if split]
        splits = [_split(options.data, split) for split in named] or [_split(options.data, None)]
    show_splits(options.json, splits)


def _model(model: Any) -> tuple[dict[str, Any], Lines]:
    models = [stage.model for stage in model.predictor_.cascade.stages]
    about_stages, stage_rows = _cascade(model, models) if hasattr(model, "prune") else network(models[0])
    result = {
        "kind": type(model).__name__,
        "preset": model.preset,
        "n_points": model.n_points_,
        "point_names": model.point_names_,
        "n_parameters": model.n_parameters_,
        "needs_boxes": model.needs_boxes_,
        **about_stages,
        "recipe": model.recipe_,
        "history": model.history_,
    }
    return result, [
        ("model", f"{result['kind']}, preset {model.preset}"),
        ("points", f"{model.n_points_}" + (f": {listed(model.point_names_)}" if model.point_names_ else "")),
        boxes_in_words(model),
        *stage_rows,
        ("parameters", f"{model.n_parameters_:,}"),
        ("recipe", settings_in_words(model.recipe_)),
        *training_in_words(model),
    ]


def _cascade(model: Any, models: list[TreeModel]) -> tuple[dict[str, Any], Lines]:
    tree = models[0].plan.tree
    result, row = costs(models, model.prune)
    return result, [("stages", f"{len(models)}, each with {tree.n_trees} of depth {tree.depth}"), row]


def boxes_in_words(model: Any) -> tuple[str, str]:
    if finder := model.predictor_.finder:
        looks = ", then ".join(
            "each point" if look.subject == "point" else f"the {look.subject}" for look in finder.looks
        )
        cost = f"{count(sum(look.multiplications() for look in finder.looks))} multiplications"
        return "boxes", f"none needed: its finder looks at {looks}, for {cost}. Given a box, the stages below serve"
    return "boxes", "needed, or the face detector" if model.needs_boxes_ else "none needed: it takes the whole photo"


def training_in_words(model: Any) -> Lines:
    first, last = model.history_[0], model.history_[-1]
    where = " in a box" if model.predictor_.finder else ""  # the finder's own error is what `hdm eval` gives
    titles = {"error": f"training error{where}", "validation_error": f"validation error{where}"}
    return [
        (
            title,
            f"{last[name]:.2%} of the box's side after {last['stage']} stages; the mean shape has {first[name]:.2%}",
        )
        for name, title in titles.items()
        if name in last
    ] or [("training", epochs_in_words(model.history_))]


def _split(paths: list[str], split: str | None) -> tuple[dict[str, Any], Lines]:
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
