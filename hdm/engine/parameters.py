"""The weights of a set of networks on one back end, as one flat vector with named views."""

from collections.abc import Iterable
from math import prod

import numpy as np

from hdm.engine.network import Network
from hdm.engine.steps import Blocks
from hdm_kernels.contract import Array, Host, Ops


class Parameters:
    """Call `repack` after any change to `values`."""

    def __init__(self, ops: Ops, networks: Iterable[Network], blocks: Blocks) -> None:
        networks = list(networks)
        self.ops = ops
        self.shapes = {name: shape for network in networks for name, shape in network.trained.items()}
        self.values = ops.asarray(
            np.concatenate([np.empty(0, np.float32), *(blocks[name].ravel() for name in self.shapes)])
        )
        self._steps = [step for network in networks for step in network.program]
        available = {**blocks, **self.views(self.values)}
        self.packed = {step.name: step.pack(ops, available) for step in self._steps}

    def views(self, flat: Array) -> dict[str, Array]:
        """Name the parts of a vector that is laid out like `values`."""
        views, start = {}, 0
        for name, shape in self.shapes.items():
            views[name] = flat[start : start + prod(shape)].reshape(shape)
            start += prod(shape)
        return views

    def repack(self) -> None:
        for step in self._steps:
            step.repack(self.ops, self.packed[step.name])

    def to_host(self) -> dict[str, Host]:
        """Return a copy of each trained array, in the back end's precision."""
        return self.views(self.ops.to_host(self.values, self.ops.dtype))
