"""What the networks of a walk hand to each other: rows of values forward, and their gradients back."""

import numpy as np
from numpy.typing import NDArray

from hdm.engine.layers import Pick
from hdm.engine.layers.step import Arrays, Work
from hdm.engine.network import Network
from hdm.engine.weights import Parameters
from hdm_kernels.contract import Array, Index, Ops


class Features:
    """Rows of values, and the gradients that their readers send back; `received` is None if none is wanted."""

    def __init__(self, ops: Ops, values: Array) -> None:
        self.ops, self.values = ops, values
        self.received: list[tuple[Index, Array]] | None = None
        self.picked: list[tuple[Index, Index, NDArray]] = []  # gradients of single values: rows, columns and amounts
        self._on_host: NDArray | None = None

    def on_host(self) -> NDArray:
        if self._on_host is None:
            self._on_host = self.ops.to_host(self.values)
        return self._on_host

    def distinct(self, rows: Index) -> tuple[Index, Index]:
        """Return those of its rows that are among `rows`, and the place that each row has among them."""
        is_among = np.zeros(len(self.values), bool)
        is_among[rows] = True
        return np.flatnonzero(is_among), np.cumsum(is_among) - 1

    def gradients(self) -> list[tuple[Index, Array]]:
        """Return all that was sent back, as parts of whole rows. The gradients of single values make one last part."""
        if not self.picked:
            return self.received or []
        rows, place = self.distinct(np.concatenate([rows for rows, _, _ in self.picked]))
        width = self.values.shape[1]
        cells = np.concatenate([(place[own, None] * width + columns).ravel() for own, columns, _ in self.picked])
        amounts = np.concatenate([amounts.ravel() for _, _, amounts in self.picked])
        sums = np.bincount(cells, amounts, len(rows) * width).reshape(-1, width)
        return [*(self.received or []), (rows, self.ops.asarray(sums))]


class Output(Features):
    """The result of applying a network to other features."""

    def __init__(self, network: Network, parameters: Parameters, source: Features, work: Work) -> None:
        values, self._backward = parameters.forward(network, source.values, work)
        super().__init__(parameters.ops, values)
        self.source, self.rows, self.received = source, work.rows, []

    def send_back(self, dy: NDArray, live: Index, grads: Arrays) -> None:
        """Run the network backward for the pairs in `live`, and hand the result to its source."""
        self._send_back(self.ops.asarray(dy), live, grads)

    def _send_back(self, dy: Array, live: Index, grads: Arrays) -> None:
        dx = self._backward(dy, live, grads, self.source.received is not None)
        if dx is not None and self.source.received is not None:
            self.source.received.append((self.rows[live], dx))

    def send_back_received(self, grads: Arrays) -> None:
        if not (parts := self.gradients()):
            return
        live, place = self.distinct(np.concatenate([rows for rows, _ in parts]))
        # The last reader is a node's own router or leaf. It often has every row, and the others are then added to it.
        is_whole = np.array_equal(parts[-1][0], live)
        dy = parts.pop()[1] if is_whole else self.ops.zeros(len(live), self.values.shape[1])
        for rows, part in parts:
            self.ops.add_rows(dy, place[rows], part)
        self._send_back(dy, live, grads)


class Picked:
    """The result of a router that only picks features.

    It is read from the host's copy of them. As an `Output`, each pair would send back a whole row, nearly all zeros.
    """

    def __init__(self, network: Network, parameters: Parameters, source: Features, work: Work) -> None:
        (name,) = network.fixed
        terms = parameters.fixed[name][:, :, 0]
        self.source, self.rows = source, work.rows
        self.signs = np.sign(terms).take(work.slots, axis=0)
        self.columns = np.maximum(np.abs(terms) - 1, 0).take(work.slots, axis=0)

    def on_host(self) -> NDArray:
        return self.signs * self.source.on_host()[self.rows[:, None], self.columns]

    def send_back(self, dy: NDArray, live: Index, grads: Arrays) -> None:
        if self.source.received is not None:
            self.source.picked.append((self.rows[live], self.columns[live], self.signs[live] * dy))


def logits_of(router: Network, parameters: Parameters, source: Features, work: Work) -> Output | Picked:
    only_picks = isinstance(router.layers[0], Pick)  # a `Pick` is always a router's last layer
    return (Picked if only_picks else Output)(router, parameters, source, work)
