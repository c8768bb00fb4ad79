"""What every model that has weights shares."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from hdm.engine.network import Network
from hdm.engine.parameters import Parameters
from hdm.engine.scenes import Scenes
from hdm.engine.stream import Stream
from hdm.models.scaling import Scaling
from hdm_kernels.contract import Array, Host, Index, Ops

Data: TypeAlias = Host | Stream | Scenes


class Weighted:
    """`blocks` are NumPy arrays; a back end gets its own copy when it is first used. `inputs` is None for scenes."""

    def __init__(
        self, networks: Sequence[Network], channels: int, inputs: Scaling | None, blocks: dict[str, Host]
    ) -> None:
        for network in networks:
            network.check(blocks)
        if inputs is not None and any(part.shape != (channels,) for part in inputs):
            raise ValueError("the input scaling does not fit the input's shape")
        self.networks, self.blocks = networks, blocks
        self.inputs = None if inputs is None else Scaling(*(np.array(part, np.float64) for part in inputs))
        self._loaded: dict[str, Parameters] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loaded": {}}

    def parameters(self, ops: Ops) -> Parameters:
        """Call this first outside `ops.map`, since the arrays of a task end with it."""
        if ops.name not in self._loaded or not (ops.on_host or self._loaded[ops.name].ops is ops):  # another GPU
            self._loaded[ops.name] = Parameters(ops, self.networks, self.blocks)
        return self._loaded[ops.name]

    def settle(self, trained: dict[str, Host]) -> None:
        """Take over the arrays that training has changed, as far as they are the model's."""
        self.blocks |= {name: block for name, block in trained.items() if name in self.blocks}
        self._loaded.clear()

    def load(self, ops: Ops, data: Data, samples: Index, moves: Index | None = None) -> Array:
        """Return scaled rows of `data`, which is (n, height, width, channels); a table is an image of one pixel."""
        if isinstance(data, Scenes):
            return data[samples]
        assert self.inputs
        return self.inputs.load(ops, data, samples, moves)
