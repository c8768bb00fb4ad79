"""A tree with networks at its nodes: the public description, and its sizes for a given input."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from math import prod
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from hdm.engine.layers import Constant, Dense, Layer, Pick, Shape
from hdm.engine.network import Network
from hdm.errors import ArchitectureError, check_choice
from hdm.tree.topology import Tree
from hdm_kernels.contract import Host

Layers: TypeAlias = Sequence[Layer]


@dataclass(frozen=True)
class Architecture:
    """A tree, and the layers at its nodes (section 3.1 of the paper).

    Every node has weights of its own. `mapping`, `router` and `leaf` take one list of layers for all levels, or one
    list for each level from the root down, of which the last serves all deeper levels too.

    Parameters
    ----------
    tree : Tree
    stem : list of Layer
        Applied once to each sample; its output is the input of every root.
    mapping : list of Layer
        A dividing node's mapping function. Its output goes to the node's router and to its children.
    router : list of Layer
        A dividing node's recommendation function, without the final gates.
    leaf : list of Layer, or None
        A leaf's function, without the final dense layer; so `[]` is a linear leaf. None is a constant leaf.
    gates : {"dense", "picked"}
        How a node of K children gets its K - 1 logits from the router's output: by a dense layer, or as randomly
        chosen features. With a stem alone, "picked" is a neural decision forest.
    """

    tree: Tree
    _: KW_ONLY
    stem: Layers = ()
    mapping: Layers | Sequence[Layers] = ()
    router: Layers | Sequence[Layers] = ()
    leaf: Layers | Sequence[Layers] | None = None
    gates: Literal["dense", "picked"] = "dense"

    def __post_init__(self) -> None:
        if not isinstance(self.tree, Tree):
            raise ArchitectureError(f"tree must be an hdm.Tree; got {self.tree!r}")
        check_choice("gates", self.gates, ("dense", "picked"))
        for part in ("stem", "mapping", "router", *(["leaf"] if self.leaf is not None else [])):
            given = getattr(self, part)
            by_level = (
                part != "stem" and isinstance(given, list | tuple) and any(isinstance(x, list | tuple) for x in given)
            )
            object.__setattr__(
                self, part, tuple(_layers(part, own) for own in given) if by_level else _layers(part, given)
            )

    def layers(self, part: str, depth: int) -> Layers:
        """Return the layers of "mapping", "router" or "leaf" on one level."""
        given = getattr(self, part)
        return given[min(depth, len(given) - 1)] if given and isinstance(given[0], tuple) else given


def _layers(part: str, given: object) -> Layers:
    if not isinstance(given, list | tuple) or not all(isinstance(layer, Layer) for layer in given):
        raise ArchitectureError(f"{part} must be a list of layers, such as [hdm.Dense(8), hdm.ReLU()]; got {given!r}")
    return tuple(given)


class Level(NamedTuple):
    """The networks of one level; None where it has no such node, or the function is the identity or a table."""

    mapping: Network | None
    router: Network | None
    leaf: Network | None


class Plan:
    """An architecture's networks for one input shape and number of outputs, and what each node costs.

    Constant leaves are rows of a table, unless `trained_constants` makes them parameters.
    """

    def __init__(
        self, architecture: Architecture, shape: Shape, n_outputs: int, trained_constants: bool = False
    ) -> None:
        self.architecture, self.shape, self.n_outputs = architecture, shape, n_outputs
        self.tree = tree = architecture.tree
        self.has_table = architecture.leaf is None and not trained_constants
        self.stem = _network("stem", architecture.stem, shape, 1)
        self.slot = np.empty(tree.n_nodes, np.int64)  # a node's place among its own kind on its level
        self.leaf_number = np.cumsum(tree.arity == 0) - 1
        self.levels: list[Level] = []
        for depth, nodes in enumerate(tree.levels):
            source = self.levels[-1].mapping if depth else self.stem
            shape = source.output_shape if source else shape
            self.levels.append(self._level(depth, shape))
            divides = tree.arity[nodes] > 0
            self.slot[nodes] = np.where(divides, np.cumsum(divides), np.cumsum(~divides)) - 1
        self.networks = [network for network in (self.stem, *sum(self.levels, ())) if network]
        self.n_parameters = sum(prod(size) for network in self.networks for size in network.trained.values())

        # Multiplications, all operations and stored floats: for a sample before it enters the tree, and at each node.
        self.entry_cost = _cost(self.stem) + np.array([0, 0, prod(self.shape)])
        by_level = np.array([[_cost(leaf), _cost(mapping) + _cost(router)] for mapping, router, leaf in self.levels])
        self.node_cost = by_level[tree.level, np.minimum(tree.arity, 1)] + np.array([0, 0, 16 + 4 * n_outputs])
        path = self.node_cost.copy()
        for nodes in tree.levels[1:]:
            path[nodes] += path[tree.parent[nodes]]
        self.path_cost = self.entry_cost + tree.n_trees * path.max(axis=0)
        self.full_cost = self.entry_cost + self.node_cost.sum(axis=0)

    def _level(self, depth: int, shape: Shape) -> Level:
        architecture, arity = self.architecture, self.tree.arity[self.tree.levels[depth]]
        n_leaves, mapping, router, leaf = int((arity == 0).sum()), None, None, None
        if n_leaves and not self.has_table:
            constant = architecture.leaf is None
            layers = (
                [Constant(self.n_outputs)] if constant else [*architecture.layers("leaf", depth), Dense(self.n_outputs)]
            )
            leaf = _network(f"leaf{depth}", layers, shape, n_leaves)
        if n_dividing := len(arity) - n_leaves:
            mapping = _network(f"mapping{depth}", architecture.layers("mapping", depth), shape, n_dividing)
            gate: Callable[[int], Layer] = Dense if architecture.gates == "dense" else Pick
            layers = [*architecture.layers("router", depth), gate(max(1, int(arity.max()) - 1))]
            router = _network(f"router{depth}", layers, mapping.output_shape if mapping else shape, n_dividing)
        return Level(mapping, router, leaf)

    def first_networks(self) -> list[Network]:
        """Return the networks that read the input itself."""
        if self.stem:
            return [self.stem]
        found = []
        for mapping, router, leaf in self.levels:
            found += [leaf, mapping or router]
            if mapping:
                break
        return [network for network in found if network]

    def initialize(self, rng: np.random.Generator) -> dict[str, Host]:
        """Features start large enough to reach the deep nodes; routers start small, or they would decide too soon."""
        routers, blocks = [level.router for level in self.levels if level.router], dict[str, Host]()
        for network in self.networks:  # where gates are picked features, every network is a router in effect
            blocks |= network.initialize(rng, amplified=self.architecture.gates == "dense" and network not in routers)
        if self.architecture.gates == "picked":  # deal the features out, so that gates share one only when they must
            gates = [router.steps[-1] for router in routers]
            decks = {size: rng.permutation(size) for size in sorted({prod(step.shape) for step in gates})}
            for step in gates:
                terms, size = blocks[f"{step.name}.terms"], prod(step.shape)
                terms[...] = 1 + np.resize(decks[size], terms.shape)
                decks[size] = np.roll(decks[size], -terms.size)
        return blocks


def _network(name: str, layers: Layers, shape: Shape, slots: int) -> Network | None:
    try:
        return Network(name, layers, shape, slots) if layers else None
    except ValueError as error:
        part = name.rstrip("0123456789")
        place = f"the {part} on level {name.removeprefix(part)}" if part != name else f"the {part}"
        raise ArchitectureError(f"in {place}, whose input is {'x'.join(map(str, shape))}: {error}") from None


def _cost(network: Network | None) -> Host:
    return np.array([network.multiplications, network.operations, network.activations] if network else [0, 0, 0], float)
