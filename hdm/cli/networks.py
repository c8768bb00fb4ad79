"""Describing the networks inside a model, as JSON and as rows of text."""

from typing import Any

from hdm.cli.output import Lines, count
from hdm.models.machine import ONE_PATH, Machine
from hdm.models.mlp import MLP


def costs(machines: list[Machine], prune: float) -> tuple[dict[str, Any], tuple[str, str]]:
    decoding = sum(machine.decoder.n_multiplications for machine in machines if machine.decoder)
    every, one = (decoding + sum(machine.most_multiplications(own) for machine in machines) for own in (0, ONE_PATH))
    text = f"{count(every)} on all paths, {count(one)} on the longest; prune is {prune:g}"
    return {"most_multiplications": {"all_paths": every, "longest_path": one}, "prune": prune}, (
        "multiplications",
        text,
    )


def _layers(model: Machine | MLP) -> dict[str, str]:
    return {own.name: ", ".join(map(repr, own.layers)) for own in model.networks}


def network(mlp: MLP) -> tuple[dict[str, Any], Lines]:
    layers = _layers(mlp)
    result = {
        "networks": layers,
        "most_multiplications": dict.fromkeys(("all_paths", "longest_path"), mlp.n_multiplications),
    }
    return result, [*layers.items(), ("multiplications", count(mlp.n_multiplications))]


def tree(model: Any) -> tuple[dict[str, Any], Lines]:
    machine, shape, used = model._fitted(), model.architecture_.tree, int((model.leaf_use_ > 0).sum())
    layers = _layers(machine)
    alike: dict[tuple[str, str], list[str]] = {}
    for name, text in layers.items():
        part = name.rstrip("0123456789")
        alike.setdefault((part, text), []).append(name.removeprefix(part))
    result, cost = costs([machine], model.prune)
    result |= {name: getattr(shape, name) for name in ("n_trees", "depth", "n_nodes", "n_leaves")}
    nodes = f"{shape.n_nodes - shape.n_leaves:,} dividing nodes, {shape.n_leaves:,} leaves"
    return result | {"leaves_used": used, "networks": layers}, [
        ("tree", f"{shape.n_trees} of depth {shape.depth}; {nodes}"),
        ("leaf use", f"{used:,} leaves take training samples; the busiest takes {model.leaf_use_.max():.1%}"),
        *(
            (f"{part} {levels[0]}" + f"-{levels[-1]}" * (len(levels) > 1), text)
            for (part, text), levels in alike.items()
        ),
        cost,
    ]
