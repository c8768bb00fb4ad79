"""A block's forward pass with lanes over bands of pixels: for convolutions with few channels."""

from math import prod

from hdm_kernels.contract import Array
from hdm_kernels.cpu import bands
from hdm_kernels.cpu.windows import Inputs, Launch, Outputs
from hdm_kernels.geometry import Block

_STORE_COST = 6  # of one vector, in multiply-adds; fitted to timings on AVX2


class AcrossBands:
    """It reads the weights where they lie, so it has nothing to pack."""

    panel_shape = (0,)

    def __init__(self, block: Block, lanes: int, registers: int) -> None:
        self.bands, self.lanes = bands.Bands.of(block, lanes), lanes
        sums, self.tile = bands.product_tile(len(self.bands.windows), block.channels, registers)
        transposed = self.bands.size + prod(block.output[1:])
        of_a_band = sums * (block.window.taps + _STORE_COST) + bands.TRANSPOSE_COST * transposed
        self.cost = len(self.bands.starts) * of_a_band / lanes

    def pack(self, weights: Array, bias: Array, panels: Array) -> None:
        pass

    def launch(self, inputs: Inputs, outputs: Outputs, weights: Array, bias: Array, panels: Array) -> Launch:
        return bands.launch(self.bands, self.lanes, inputs, outputs, products=bands.Products(weights, bias, self.tile))
