"""What a file holds of a machine or of a stack of dense layers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hdm.engine.layers import Constant, Shape
from hdm.engine.network import Network
from hdm.engine.scenes import AppendShape, Patches
from hdm.errors import check_memory, check_whole
from hdm.estimators.encoding import decode, encode
from hdm.models.machine import Machine
from hdm.models.mlp import MLP
from hdm.models.scaling import Scaling
from hdm.tree.architecture import Plan
from hdm_kernels.contract import Host


def prefixed(prefix: str, arrays: dict[str, Host]) -> dict[str, Host]:
    return {prefix + name: array for name, array in arrays.items()}


def under(prefix: str, arrays: dict[str, Host]) -> dict[str, Host]:
    """Take out the arrays whose names have this prefix, and return them without it."""
    return {name.removeprefix(prefix): arrays.pop(name) for name in list(arrays) if name.startswith(prefix)}


def describe_model(model: Machine | MLP) -> tuple[dict[str, Any], dict[str, Host]]:
    arrays = model.blocks | ({"inputs": np.array(model.inputs)} if model.inputs else {})
    if isinstance(model, MLP):
        front = model.front.layers if model.front else ()
        return {"front": encode(front), "layers": encode([network.layers for network in model.layers])}, arrays
    description = {"architecture": encode(model.plan.architecture)}
    if model.decoder:
        decoder, own = describe_model(model.decoder)
        description["decoder"] = decoder | {"code": model.plan.n_outputs}
        arrays |= prefixed("decoder.", own)
    return description, arrays | ({} if model.table is None else {"leaves": model.table})


def restore_model(
    description: dict[str, Any], arrays: dict[str, Host], shape: Shape, n_outputs: int, probabilities: bool = False
) -> Any:
    inputs = Scaling(*arrays.pop("inputs")) if "inputs" in arrays else None
    if "layers" in description:
        mlp = MLP(shape, decode(description["front"]), decode(description["layers"]), inputs, arrays)
        if mlp.n_outputs != n_outputs:
            raise ValueError(f"a network has {mlp.n_outputs} outputs, and should have {n_outputs}")
        _check_wiring(mlp, mlp.networks[:1], shape)
        return mlp
    decoder = None
    if own := description.get("decoder"):
        code = check_whole("the decoder's code", own["code"], 1)
        decoder, n_outputs = restore_model(own, under("decoder.", arrays), (code,), n_outputs), code
        if not isinstance(decoder, MLP):
            raise ValueError("its decoder is not a stack of dense layers")
    table = arrays.pop("leaves").astype(np.float64) if "leaves" in arrays else None
    plan = Plan(decode(description["architecture"]), shape, n_outputs, trained_constants=table is None)
    machine = Machine(plan, probabilities, inputs, arrays, table, decoder)
    _check_wiring(machine, plan.first_networks(), shape)
    return machine


def _check_wiring(model: Machine | MLP, first: Sequence[Network], shape: Shape) -> None:
    """Refuse layers that do not fit the kind of input, and sizes that no computer could run."""
    scenes = model.inputs is None
    for network in model.networks:
        check_memory(f"one sample in its {network.name}", 8 * network.activations)
        for position, layer in enumerate(network.layers):
            sees_scenes = scenes and not position and network in first and not isinstance(layer, Constant)
            appends_badly = isinstance(layer, AppendShape) and not (scenes and (layer.size,) == shape)
            if isinstance(layer, Patches) != sees_scenes or appends_badly:
                raise ValueError(f"its {network.name} has {layer}, which does not fit its input")
