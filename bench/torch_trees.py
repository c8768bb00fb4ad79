"""The paper's four trees in PyTorch, as peers. Each takes its weights from one of our machines."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from hdm.engine.layers import Conv, Dense, MaxPool, Pick, ReLU, TernaryConv
from hdm.engine.network import Network
from hdm.models.tree_model import TreeModel


def probabilities(logits: Tensor, leaves: Tensor) -> Tensor:
    """Eqs. 4 and 6, for logits (samples, nodes) in breadth-first order."""
    left, weights = logits.sigmoid(), logits.new_ones(len(logits), 1)
    while (width := weights.shape[1]) < len(leaves):
        level = left[:, width - 1 : 2 * width - 1]
        weights = torch.stack([weights * level, weights * (1 - level)], dim=2).flatten(1)
    return weights @ leaves


def likelihood_loss(logits: Tensor, leaves: Tensor, labels: Tensor) -> Tensor:
    """Eq. 5, summed over the samples."""
    return functional.nll_loss(probabilities(logits, leaves).log(), labels, reduction="sum")


class Peer(nn.Module):
    """`trained` holds our blocks under our names, so that gradients compare directly."""

    def __init__(self, machine: TreeModel) -> None:
        super().__init__()
        self.plan, self.blocks = machine.plan, machine.weights.arrays()
        self.leaves = torch.tensor(machine.table, dtype=torch.float32)

    def add_gradients(self, images: Tensor, labels: Tensor, scale: float) -> float:
        """Add to every parameter's `grad`, and return the summed loss; images are (n, height, width, 1)."""
        raise NotImplementedError

    def gradients(self) -> dict[str, NDArray]:
        """Return the gradients in our names and axis order."""
        raise NotImplementedError

    def predict(self, images: Tensor) -> Tensor:
        """Return the class probabilities, over all paths."""
        raise NotImplementedError


def _ternary_kernels(terms: NDArray, size: int, channels: int) -> Tensor:
    dense = np.zeros((*terms.shape[:2], size * size * channels + 1), np.float32)
    np.put_along_axis(dense, np.abs(terms), np.sign(terms), axis=2)
    return torch.tensor(dense[..., 1:]).reshape(-1, size, size, channels).permute(0, 3, 1, 2)


class _Group(nn.Module):
    """The networks of some nodes of one level, side by side as grouped convolutions; of one node, a plain CNN.

    The input has `sources` sets of channels: one that all nodes share, or one for each.
    """

    def __init__(self, network: Network, blocks: dict[str, NDArray], slots: range) -> None:
        super().__init__()
        self.network, self.slots, self.arrays, self.fixed = network, slots, nn.ParameterList(), dict[int, Tensor]()
        self.names: dict[str, int] = {}
        shapes = {step.name: step.shape for step in network.chain.steps}
        for position, layer in enumerate(network.layers):
            prefix = f"{network.name}.{position}"
            if isinstance(layer, Conv | Dense):
                for name in (f"{prefix}.weights", f"{prefix}.bias"):
                    self.names[name] = len(self.arrays)
                    self.arrays.append(nn.Parameter(torch.tensor(blocks[name][slots], dtype=torch.float32)))
            elif isinstance(layer, TernaryConv):
                self.fixed[position] = _ternary_kernels(
                    blocks[f"{prefix}.terms"][slots], int(np.max(layer.size)), shapes[prefix][2]
                )
            elif isinstance(layer, Pick):
                self.fixed[position] = torch.tensor(blocks[f"{prefix}.terms"][slots].ravel() - 1)

    def forward(self, x: Tensor, sources: int) -> Tensor:
        nodes = len(self.slots)
        for position, layer in enumerate(self.network.layers):
            weights, bias = (self._array(position, kind) for kind in ("weights", "bias"))
            if isinstance(layer, Conv):
                kernels = weights.flatten(0, 1).permute(0, 3, 1, 2)  # channels-last in memory, as oneDNN likes it
                x, sources = functional.conv2d(x, kernels, bias.flatten(), padding=layer.padding, groups=sources), nodes
            elif isinstance(layer, TernaryConv):
                x, sources = functional.conv2d(x, self.fixed[position], groups=sources), nodes
            elif isinstance(layer, MaxPool):
                x = functional.max_pool2d(x, 2)
            elif isinstance(layer, ReLU):
                x = x.relu()
            elif isinstance(layer, Pick):
                x = x[:, self.fixed[position]]
            elif nodes == 1:
                x = functional.linear(x.permute(0, 2, 3, 1).flatten(1), weights[0], bias[0])
            else:  # one gate for each node, as a product and a sum: faster than a batched matrix product of one row
                pixels = x.permute(0, 2, 3, 1).reshape(len(x), -1, x.shape[1])
                spread = weights.reshape(nodes, pixels.shape[1], -1).transpose(0, 1).flatten(1)
                x = (pixels * spread).sum(1).view(len(x), nodes, -1).sum(2) + bias.flatten()
        return x

    def _array(self, position: int, kind: str) -> Tensor:
        index = self.names.get(f"{self.network.name}.{position}.{kind}")
        return torch.empty(0) if index is None else self.arrays[index]


class Grouped(Peer):
    """Any of the paper's trees, with up to `group` nodes in each convolution, on `micro` samples at a time.

    With one node in a group and the whole batch at once, this is the plain loop over nodes that a user would write.
    """

    def __init__(self, machine: TreeModel, group: int, micro: int) -> None:
        super().__init__(machine)
        self.micro, self.parts = micro, nn.ModuleDict()
        for network in self.plan.networks:
            size = network.slots if isinstance(network.layers[0], Pick) else min(group, network.slots)
            starts = range(0, network.slots, size)
            self.parts[network.name] = nn.ModuleList(
                _Group(network, self.blocks, range(start, start + size)) for start in starts
            )

    def _groups(self, network: Network) -> list[_Group]:
        return [group for group in self.parts[network.name].children() if isinstance(group, _Group)]

    def _logits(self, images: Tensor) -> Iterator[Tensor]:
        x = images.permute(0, 3, 1, 2)
        if self.plan.stem:
            x = self._groups(self.plan.stem)[0](x, 1)
        outputs: list[Tensor] = []
        for mapping, router, _ in self.plan.levels[:-1]:
            assert router
            if not mapping:
                yield from (group(x, 1) for group in self._groups(router))
                continue
            groups = self._groups(mapping)
            parents = max(1, len(groups[0].slots) // 2)  # siblings share their input, so they are one group of channels
            channels = mapping.shape[2] * parents
            inputs = [part for output in outputs for part in output.split(channels, dim=1)] or [x]
            outputs = [group(inputs[group.slots[0] // (2 * parents)], parents) for group in groups]
            yield from (
                gate(output, len(gate.slots)) for gate, output in zip(self._groups(router), outputs, strict=True)
            )

    def add_gradients(self, images: Tensor, labels: Tensor, scale: float) -> float:
        total = 0.0
        for some_images, some_labels in zip(images.split(self.micro), labels.split(self.micro), strict=True):
            loss = likelihood_loss(torch.cat(list(self._logits(some_images)), dim=1), self.leaves, some_labels)
            (loss * scale).backward()
            total += loss.item()
        return total

    def predict(self, images: Tensor) -> Tensor:
        logits = [torch.cat(list(self._logits(some)), dim=1) for some in images.split(self.micro)]
        return probabilities(torch.cat(logits), self.leaves)

    def gradients(self) -> dict[str, NDArray]:
        return {
            name: np.concatenate(
                [group.arrays[group.names[name]].grad.numpy(force=True) for group in self._groups(network)]
            )
            for network in self.plan.networks
            for name in network.trained
        }


class TunedSeparated(Peer):
    """The separated tree in the fastest form that we know for PyTorch.

    All levels are stacked and cut into groups of nodes. The first layer is a 1x1 convolution on unfolded windows,
    which all groups share. In the second, `pair` nodes form one block-diagonal convolution, to fill a wide register.
    """

    BLOCKS = ("0.weights", "0.bias", "3.weights", "3.bias", "6.weights", "6.bias")

    def __init__(self, machine: TreeModel, group: int, micro: int, pair: int) -> None:
        super().__init__(machine)
        self.group, self.micro, self.pair, self.depth = group, micro, pair, machine.plan.tree.depth
        stacks = [
            np.concatenate([self.blocks[f"router{level}.{name}"] for level in (*range(self.depth), 0)])
            for name in self.BLOCKS
        ]
        # The last node is a spare.
        self.stacks = nn.ParameterList(nn.Parameter(torch.tensor(stack, dtype=torch.float32)) for stack in stacks)

    def _arrange(self) -> list[tuple[Tensor, ...]]:
        first, first_bias, second, second_bias, gate, gate_bias = self.stacks
        diagonal = torch.eye(self.pair, device=second.device).view(1, self.pair, 1, 1, 1, self.pair, 1)
        second = (second.view(-1, self.pair, 8, 5, 5, 1, 6) * diagonal).reshape(-1, 5, 5, 6 * self.pair)
        count = len(gate) // self.group
        kernels = [part.permute(0, 3, 1, 2).chunk(count) for part in (first.view(-1, 1, 1, 25), second)]
        gates = gate.view(count, self.group, 16, 8).transpose(1, 2).flatten(2).unbind()
        biases = [part.flatten().chunk(count) for part in (first_bias, second_bias, gate_bias)]
        return list(zip(*kernels, gates, *biases, strict=True))

    def _nodes(self, windows: Tensor, first: Tensor, second: Tensor, gate: Tensor, *biases: Tensor) -> Tensor:
        x = functional.max_pool2d(functional.conv2d(windows, first, biases[0]), 2).relu()
        x = functional.max_pool2d(functional.conv2d(x, second, biases[1], groups=self.group // self.pair), 2).relu()
        return (x.permute(0, 2, 3, 1).flatten(1, 2) * gate).sum(1).unflatten(1, (self.group, 8)).sum(2) + biases[2]

    def _logits(self, images: Tensor, groups: Sequence[Sequence[Tensor]]) -> Tensor:
        windows = images[..., 0].unfold(1, 5, 1).unfold(2, 5, 1).flatten(3).permute(0, 3, 1, 2)
        return torch.cat([self._nodes(windows, *group) for group in groups], dim=1)

    def predict(self, images: Tensor) -> Tensor:
        groups = self._arrange()
        return probabilities(torch.cat([self._logits(some, groups) for some in images.split(self.micro)]), self.leaves)

    def add_gradients(self, images: Tensor, labels: Tensor, scale: float) -> float:
        arranged, total = self._arrange(), 0.0
        cut = [
            [part.detach().requires_grad_() for part in group] for group in arranged
        ]  # arrange once for all micro-batches
        for some_images, some_labels in zip(images.split(self.micro), labels.split(self.micro), strict=True):
            loss = likelihood_loss(self._logits(some_images, cut), self.leaves, some_labels)
            (loss * scale).backward()
            total += loss.item()
        torch.autograd.backward(
            [part for group in arranged for part in group], [part.grad for group in cut for part in group]
        )
        return total

    def gradients(self) -> dict[str, NDArray]:
        return {
            f"router{level}.{name}": stack.grad.numpy(force=True)[2**level - 1 : 2 ** (level + 1) - 1]
            for name, stack in zip(self.BLOCKS, self.stacks, strict=True)
            for level in range(self.depth)
        }
