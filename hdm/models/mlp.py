"""A stack of dense layers, ready to predict: IODA's network, and a decoder of a tree's leaves."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from hdm.engine.batches import micro_batches
from hdm.engine.layers import Layer, Shape
from hdm.engine.network import Network
from hdm.engine.parameters import Parameters
from hdm.engine.steps import Blocks, Work
from hdm.models.scaling import Scaling
from hdm.models.weighted import Data, Weighted
from hdm_kernels.contract import Array, Host, Index, Ops


def stack(
    shape: Shape, front: Sequence[Layer], layers: Sequence[Sequence[Layer]]
) -> tuple[Network | None, list[Network]]:
    """Return the network "front", which has no weights and may be absent, and the networks "layer1" and so on."""
    first, networks = Network("front", front, shape) if front else None, list[Network]()
    for number, own in enumerate(layers, 1):
        source = networks[-1] if networks else first
        networks.append(Network(f"layer{number}", own, (prod(source.output_shape if source else shape),)))
    return first, networks


def through(
    networks: Sequence[Network], parameters: Parameters, x: Array, training: bool = False
) -> tuple[Array, Callable[[Array, Blocks, bool], Array | None]]:
    """Apply networks in turn. The backward pass takes (dy, grads, need_dx)."""
    rows, backwards = np.arange(len(x)), []
    work = Work(np.zeros_like(rows), rows, rows, rows.astype(np.uint64) if training else None, x)
    for network in networks:
        x, own = network.forward(parameters, x, work)
        backwards.append(own)

    def backward(dy: Array, grads: Blocks, need_dx: bool) -> Array | None:
        for position in reversed(range(len(backwards))):
            dy = backwards[position](dy, rows, grads, need_dx or position > 0)
        return dy

    return x, backward


class MLP(Weighted):
    """Each of `layers` is a `Dense` with its activation. `front` turns a sample into the first one's input."""

    def __init__(
        self,
        shape: Shape,
        front: Sequence[Layer],
        layers: Sequence[Sequence[Layer]],
        inputs: Scaling | None,
        blocks: dict[str, Host],
    ) -> None:
        self.shape = shape
        self.front, self.layers = stack(shape, front, layers)
        super().__init__([*filter(None, [self.front]), *self.layers], shape[-1], inputs, blocks)
        self.n_outputs: int = prod(self.layers[-1].output_shape)
        self.n_parameters = sum(prod(size) for network in self.networks for size in network.trained.values())
        self.n_multiplications = sum(network.multiplications for network in self.networks)

    def features(self, ops: Ops, data: Data, samples: Index) -> Array:
        """Return the input of the first layer."""
        x = self.load(ops, data, samples)
        return through([self.front], self.parameters(ops), x)[0] if self.front else x

    def most_multiplications(self, prune: float) -> float:
        return self.n_multiplications

    def multiplications(self, ops: Ops, data: Data, prune: float = 0.0) -> float:
        return float(self.n_multiplications)

    def predict(self, ops: Ops, data: Data, prune: float = 0.0) -> Host:
        """It takes a machine's arguments, so that either can be a cascade's stage; there is nothing to prune."""
        parameters, samples = self.parameters(ops), np.arange(len(data))

        def run(part: slice) -> Host:
            return ops.to_host(through(self.layers, parameters, self.features(ops, data, samples[part]))[0])

        activations = prod(self.shape) + sum(network.activations for network in self.networks)
        return np.concatenate(ops.map(run, micro_batches(len(data), self.n_multiplications, activations, ops.budget)))
