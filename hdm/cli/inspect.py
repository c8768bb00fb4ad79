"""hdm inspect"""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from hdm import store
from hdm.cli.landmarks import inspect as landmarks
from hdm.cli.output import Rows, count, listed, show, sides, table
from hdm.estimators.cascade import LandmarkCascade
from hdm.estimators.files import load
from hdm_data import Dataset, read, splits
from hdm_data.landmarks import holds_landmarks


def run(options: Namespace) -> None:
    paths = options.paths
    if len(paths) == 1 and (store.is_model_file(paths[0]) or Path(paths[0]).suffix in (".h5", ".hdf5")):
        model = load(paths[0])
        result, rows = landmarks.model(model) if isinstance(model, LandmarkCascade) else _model(model)
        show(options.json, result, table(rows))
        return
    if holds_landmarks(paths):
        parts = landmarks.data(paths)
    else:
        parts = [_data(read(paths, split)) for split in (splits(paths) if len(paths) == 1 else [None])]
    show(
        options.json,
        {"kind": "data", "splits": [result for result, _ in parts]},
        "\n\n".join(table(rows) for _, rows in parts),
    )


def _model(model: Any) -> tuple[dict[str, Any], Rows]:
    plan, tree, used = model._machine.plan, model.architecture_.tree, int((model.leaf_use_ > 0).sum())
    networks = {network.name: ", ".join(map(repr, network.layers)) for network in plan.networks}
    result = {
        "kind": type(model).__name__,
        "preset": model.preset if model.architecture is None else None,
        "input_shape": model.input_shape_,
        **({"classes": model.classes_} if is_classifier(model) else {"n_outputs": plan.n_outputs}),
        **{name: getattr(tree, name) for name in ("n_trees", "depth", "n_nodes", "n_leaves")},
        "leaves_used": used,
        "n_parameters": model.n_parameters_,
        "multiplications": {"all_paths": plan.full_cost[0], "longest_path": plan.path_cost[0]},
        "prune": model.prune,
        "networks": networks,
        "recipe": model.recipe_,
        "history": model.history_,
    }
    alike: dict[tuple[str, str], list[str]] = {}
    for name, layers in networks.items():
        part = name.rstrip("0123456789")
        alike.setdefault((part, layers), []).append(name.removeprefix(part))
    rows = [
        ("model", f"{result['kind']}, " + (f"preset {model.preset}" if result["preset"] else "own architecture")),
        ("input", sides(model.input_shape_)),
        ("classes", listed([str(label) for label in model.classes_]))
        if is_classifier(model)
        else ("outputs", str(plan.n_outputs)),
        (
            "tree",
            f"{tree.n_trees} of depth {tree.depth}; "
            f"{tree.n_nodes - tree.n_leaves:,} dividing nodes, {tree.n_leaves:,} leaves",
        ),
        ("leaf use", f"{used:,} leaves take training samples; the busiest takes {model.leaf_use_.max():.1%}"),
        *(
            (f"{part} {levels[0]}" + f"-{levels[-1]}" * (len(levels) > 1), layers)
            for (part, layers), levels in alike.items()
        ),
        ("parameters", f"{model.n_parameters_:,}"),
        (
            "multiplications",
            f"{count(plan.full_cost[0])} on all paths, {count(plan.path_cost[0])} on the longest; "
            f"prune is {model.prune:g}",
        ),
        ("recipe", ", ".join(f"{name} {value}" for name, value in model.recipe_.items() if value)),
        ("training", f"{len(model.history_)} epochs, final loss {model.history_[-1]['loss']:.4f}"),
    ]
    return result, rows


def _data(data: Dataset) -> tuple[dict[str, Any], Rows]:
    samples, flat = data.samples, data.samples.reshape(len(data.samples), -1)
    result: dict[str, Any] = {
        "split": data.split,
        "files": [str(file) for file in data.files],
        "n_samples": len(samples),
        "shape": samples.shape[1:],
        "dtype": samples.dtype.name,
        "range": [samples.min(), samples.max()],
    }
    rows = [
        (f"{data.split or 'data'}", data.source),
        (
            "samples",
            f"{len(samples):,} of {sides(samples.shape[1:])}, "
            f"{samples.dtype.name} from {samples.min():g} to {samples.max():g}",
        ),
    ]
    odd = {
        "are blank": int((flat.min(axis=1) == flat.max(axis=1)).sum()),
        "repeat another": len(flat) - len({row.tobytes() for row in flat}),
    }
    notes = [f"{number:,} samples {what}" for what, number in odd.items() if number]
    if data.labels is None:
        notes.append("there are no labels")
    elif np.array_equal(data.labels, np.round(data.labels)):
        classes, counts = np.unique(data.labels, return_counts=True)
        result["classes"] = dict(zip(classes.tolist(), counts, strict=True))
        rows.append(("classes", listed([f"{label} ({number:,})" for label, number in result["classes"].items()])))
        notes += ["there is only one class"] * (len(classes) == 1)
        notes += ["the largest class is over 10 times the smallest; consider --class-weight balanced"] * bool(
            counts.max() > 10 * counts.min()
        )
    else:
        rows.append(("targets", f"numbers from {data.labels.min():g} to {data.labels.max():g}"))
    return result | {"notes": notes}, rows + [("note", note) for note in notes]
